"""Cells as numbers, whichever decimal mark they have."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from milbench.errors import InputError
from milbench.tables.cells import holds_numbers
from milbench.tables.options import TableOptions
from milbench.text import MISSING

NUMBER = re.compile(r"[+\-\N{MINUS SIGN}]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
# By the mark between the thousands: 1.234,5 and 1,234.5.
_GROUPED = {".": r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?", ",": r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"}
_OTHER_MARK = {".": ",", ",": "."}
_SPACE = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
_SPACED = rf"[+-]?[1-9]\d{{0,2}}(?:{_SPACE}\d{{3}})+(?:[.,]\d+)?"  # 1 234,5


class StrayText(InputError):
    """Words among numbers. What to do about them depends on what the column is for."""

    column = ""
    texts: Sequence[str] = ()


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def may_group_thousands(cell: str, mark: str) -> bool:
    return re.fullmatch(_GROUPED[mark], cell.replace("\N{MINUS SIGN}", "-")) is not None


def surely_decimal_comma(cell: str) -> bool:
    return _is_decimal_mark(",", cell)


def _is_decimal_mark(mark: str, cell: str) -> bool:
    """Whether the cell proves it: a comma is in 1.234,5 and in 1,5, but in 1,234 it could separate thousands."""
    if mark not in cell:
        return False
    if _has_both_marks(cell, thousands=_OTHER_MARK[mark]):
        return True
    return is_number(cell) and not may_group_thousands(cell, mark)


def _has_both_marks(cell: str, thousands: str) -> bool:
    return "." in cell and "," in cell and may_group_thousands(cell, thousands)


def to_numbers(
    frame: pd.DataFrame, options: TableOptions, remedy: str, place: Callable[[int], str] = "Row {}".format
) -> pd.DataFrame:
    """Every column as numbers, with NaN for what is missing. The index holds what `place` names a row by."""
    texts = {name: _texts(frame[name]) for name, dtype in frame.dtypes.items() if not holds_numbers(dtype)}
    if not texts:
        return frame
    given = frame.attrs.get("given_decimal", options.decimal)
    if given == "," or frame.attrs.get("decimal_commas"):
        mark = ","
    else:
        mark = "." if given else _shown_decimal_mark(texts.values())
    thousands = _separates_thousands(_OTHER_MARK[mark], texts.values(), mark_was_given=bool(given))
    converted = frame.copy(deep=False)
    for name, cells in texts.items():
        numbers = _parsed(cells, mark, thousands)
        bad = numbers.isna() & ~cells.str.casefold().isin(MISSING)
        if bad.any():
            raise _refusal(str(name), cells[bad], given, remedy, place)
        # The cells that were numbers already keep their values.
        without_texts = frame[name].astype(object).mask(frame.index.isin(cells.index))
        column = pd.to_numeric(without_texts).astype(np.float64)
        column[cells.index] = numbers.astype(np.float64)
        converted[name] = column
    return converted


def _texts(column: pd.Series) -> pd.Series:
    """The cells that are text. pandas leaves numbers beside text in a column that it read in chunks."""
    cells = column.dropna().astype(object)
    is_text = np.array([not isinstance(cell, int | float) for cell in cells], bool)
    cells = cells.loc[is_text].astype(str).str.strip().str.replace("\N{MINUS SIGN}", "-")
    is_spaced = cells.str.fullmatch(_SPACED).astype(bool)
    return cells.mask(is_spaced, cells.str.replace(_SPACE, "", regex=True))


def _shown_decimal_mark(columns: Iterable[pd.Series]) -> str:
    has_commas = any(surely_decimal_comma(cell) for cells in columns for cell in cells)
    return "," if has_commas else "."


def _separates_thousands(mark: str, columns: Iterable[pd.Series], mark_was_given: bool) -> bool:
    """It does if the user or a number such as 1,234.5 says so, and no number belies it."""
    marked = [cell for cells in columns for cell in cells if mark in cell]
    is_attested = mark_was_given or any(_has_both_marks(cell, mark) for cell in marked)
    return is_attested and not any(_is_decimal_mark(mark, cell) for cell in marked)


def _parsed(cells: pd.Series, decimal_mark: str, has_thousands: bool) -> pd.Series:
    """NaN for what is no number, or could be either of two."""
    other_mark = _OTHER_MARK[decimal_mark]
    is_grouped = cells.str.fullmatch(_GROUPED[other_mark]).astype(bool)
    spelt = cells.mask(is_grouped, cells.str.replace(other_mark, "") if has_thousands else "ambiguous")
    if decimal_mark == ",":
        spelt = spelt.str.replace(",", ".")
    spelt = spelt.str.lower().replace({"true": "1", "false": "0"})
    return pd.to_numeric(spelt, errors="coerce")


def _refusal(name: str, cells: pd.Series, decimal: str | None, remedy: str, place: Callable[[int], str]) -> InputError:
    cell = cells.iloc[0]
    where = f"{place(cells.index[0])}, column {name!r}: {cell[:40]!r}"
    is_digits_and_marks = re.fullmatch(r"[+-]?[\d.,]+", cell) and re.search("[.,]", cell) and re.search(r"\d", cell)
    if not is_digits_and_marks:
        error = StrayText(f"{where} is not a number. {remedy}".strip())
        error.column = name
        error.texts = cells.unique().tolist()
        return error
    if decimal:
        return InputError(f"{where} is ambiguous: the table's numbers do not all fit --decimal {decimal!r}.")
    return InputError(
        f"{where} is ambiguous. Give the decimal mark with --decimal; the other mark then separates thousands."
    )
