"""Blank and textual cells of a DataFrame."""

import pandas as pd

from milbench.text import as_text

SAMPLE_ROWS = 200
Head = list[list[str]]  # a table's first rows as stripped text, empty ones included


def filled(row: list[str]) -> int:
    return sum(map(bool, row))


def are_positions(cells: list[str]) -> bool:
    """Whether they count from 0 or 1, as pandas and R do for rows and columns without names."""
    counting = [str(number) for number in range(len(cells) + 1)]
    return cells in (counting[:-1], counting[1:])


def could_be_counts(row: list[str], below: Head) -> bool:
    """Whether a row such as 0, 1, 2 could be values like those below it, as well as a header of positions."""
    return len(row) < 8 and all(cell.lstrip("-").isdigit() for other in below for cell in other if cell)


def as_texts(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.map(lambda value: "" if pd.isna(value) else as_text(value))


def without_trailing_separators(frame: pd.DataFrame, keep: int = 1) -> pd.DataFrame:
    """A separator at the end of each line leaves an empty last column."""
    while frame.shape[1] > keep and frame.iloc[:, -1].isna().all():
        frame = frame.iloc[:, :-1]
    return frame


def without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    def blank(column: pd.Series) -> pd.Series:
        return column.isna() if column.dtype.kind in "biuf" else column.isna() | (column.astype(str).str.strip() == "")

    empty = frame.index
    for name in frame.columns:
        if not len(empty := empty[blank(frame.loc[empty, name]).to_numpy()]):
            return frame
    return frame.drop(index=empty)
