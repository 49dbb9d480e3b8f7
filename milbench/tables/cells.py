"""Blank and textual cells of a DataFrame."""

import numpy as np
import pandas as pd

from milbench.text import as_text

SAMPLE_ROWS = 200
Head = list[list[str]]  # a table's first rows as stripped text, empty ones included


def filled(row: list[str]) -> int:
    """How many of the cells are not blank."""
    return sum(map(bool, row))


def are_positions(cells: list[str]) -> bool:
    """Whether they count from 0 or 1, as pandas and R do for rows and columns without names."""
    counting = [str(number) for number in range(len(cells) + 1)]
    return cells in (counting[:-1], counting[1:])


def could_be_counts(row: list[str], below: Head) -> bool:
    """Whether a row such as 0, 1, 2 could be values like those below it, as well as a header of positions."""
    if len(row) >= 8:  # values hardly count up so far by chance
        return False
    cells = (cell for other in below for cell in other if cell)
    return all(cell.lstrip("-").isdigit() for cell in cells)


def holds_numbers(dtype: np.dtype) -> bool:
    """Truth values, whole numbers or real numbers."""
    return dtype.kind in "biuf"


def as_texts(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.map(lambda value: "" if pd.isna(value) else as_text(value))


def without_trailing_separators(frame: pd.DataFrame, keep: int = 1) -> pd.DataFrame:
    """A separator at the end of each line leaves an empty last column."""
    while frame.shape[1] > keep and frame.iloc[:, -1].isna().all():
        frame = frame.iloc[:, :-1]
    return frame


def without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    # Only the rows that are blank so far are looked at, so the first column settles most tables.
    empty = frame.index
    for name in frame.columns:
        empty = empty[_is_blank(frame.loc[empty, name]).to_numpy()]
        if not len(empty):
            return frame
    return frame.drop(index=empty)


def _is_blank(column: pd.Series) -> pd.Series:
    if holds_numbers(column.dtype):
        return column.isna()
    return column.isna() | (column.astype(str).str.strip() == "")
