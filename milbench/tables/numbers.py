"""Cells as numbers, whichever decimal mark they have."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from milbench.errors import InputError
from milbench.tables.options import TableOptions
from milbench.text import MISSING

NUMBER = re.compile(r"[+\-\N{MINUS SIGN}]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = {".": r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?", ",": r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"}
_SPACE = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
_SPACED = rf"[+-]?[1-9]\d{{0,2}}(?:{_SPACE}\d{{3}})+(?:[.,]\d+)?"  # 1 234,5


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def may_group_thousands(cell: str, mark: str) -> bool:
    return re.fullmatch(_GROUPED[mark], cell.replace("\N{MINUS SIGN}", "-")) is not None


def surely_decimal_comma(cell: str) -> bool:
    return _is_decimal_mark(",", cell)


def _is_decimal_mark(mark: str, cell: str) -> bool:
    if mark not in cell:
        return False
    return _has_both_marks(cell, "." if mark == "," else ",") or (
        is_number(cell) and not may_group_thousands(cell, mark)
    )


def _has_both_marks(cell: str, thousands: str) -> bool:
    return "." in cell and "," in cell and may_group_thousands(cell, thousands)


def to_numbers(
    frame: pd.DataFrame, options: TableOptions, remedy: str, place: Callable[[Any], str] = "Row {}".format
) -> pd.DataFrame:
    """Every column as numbers, with NaN for what is missing. The index holds what `place` names a row by."""
    texts = {name: _texts(frame[name]) for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"}
    if not texts:
        return frame
    given = frame.attrs.get("given_decimal", options.decimal)
    commas = given == "," or frame.attrs.get("decimal_commas", False)
    if not commas and not given:
        commas = any(any(map(surely_decimal_comma, cells)) for cells in texts.values())
    other_mark = "." if commas else ","
    # The other mark separates thousands if the user or a number such as 1,234.5 says so, and no number belies it.
    marked = [cell for cells in texts.values() for cell in cells if other_mark in cell]
    thousands = bool(given) or any(_has_both_marks(cell, other_mark) for cell in marked)
    thousands = thousands and not any(_is_decimal_mark(other_mark, cell) for cell in marked)
    converted = frame.copy(deep=False)
    for name, cells in texts.items():
        grouped = cells.str.fullmatch(_GROUPED[other_mark]).astype(bool)
        spelt = cells.mask(grouped, cells.str.replace(other_mark, "") if thousands else "ambiguous")
        if commas:
            spelt = spelt.str.replace(",", ".")
        numbers = pd.to_numeric(spelt.str.lower().replace({"true": "1", "false": "0"}), errors="coerce")
        if (bad := numbers.isna() & ~cells.str.casefold().isin(MISSING)).any():
            row = bad.idxmax()
            raise InputError(f"{place(row)}, column {name!r}: {cells[row][:40]!r} {_fault(cells[row], given, remedy)}")
        column = pd.to_numeric(frame[name].astype(object).mask(frame.index.isin(cells.index))).astype(np.float64)
        column[cells.index] = numbers.astype(np.float64)
        converted[name] = column
    return converted


def _texts(column: pd.Series) -> pd.Series:
    """pandas leaves numbers beside text in a column that it read in chunks."""
    cells = column.dropna().astype(object)
    cells = cells.loc[np.array([not isinstance(cell, int | float) for cell in cells], bool)].astype(str)
    cells = cells.str.strip().str.replace("\N{MINUS SIGN}", "-")
    return cells.mask(cells.str.fullmatch(_SPACED).astype(bool), cells.str.replace(_SPACE, "", regex=True))


def _fault(cell: str, decimal: str | None, remedy: str) -> str:
    if not (re.fullmatch(r"[+-]?[\d.,]+", cell) and re.search("[.,]", cell) and re.search(r"\d", cell)):
        return f"is not a number. {remedy}"
    if decimal:
        return f"is ambiguous: the table's numbers do not all fit --decimal {decimal!r}. Write them all one way."
    return "is ambiguous. Give the decimal mark with --decimal; the other mark then separates thousands."
