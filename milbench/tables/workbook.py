"""One sheet of an .xlsx file, with the same interface as delimited text."""

import re
import warnings
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from milbench.errors import InputError, check_limit, some
from milbench.notes import Note, warning
from milbench.tables.cells import SAMPLE_ROWS, Head, as_texts, filled, without_empty_rows
from milbench.tables.faults import parsing
from milbench.tables.options import MAX_WORKBOOK_BYTES, TableOptions

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")


class Workbook:
    def __init__(self, path: Path, options: TableOptions, fits: Callable[[Head], bool] | None) -> None:
        with parsing("workbook"), warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            check_limit(unpacked, MAX_WORKBOOK_BYTES, "bytes of workbook", "Save it as CSV.")
            with pd.ExcelFile(path, engine="openpyxl") as book:
                name, self.notes = _choose_sheet(book, options.sheet, fits)
                self.sheet = _read(book, name)
                # openpyxl lists merged cells only in a mode that takes several times the memory.
                _fill_merged(self.sheet, archive.read(book.book[name]._worksheet_path))
        self.sheet.index += 1
        self.head = _head(self.sheet)

    def body(self, start: int, text_columns: Collection[int] | None) -> pd.DataFrame:
        return without_empty_rows(self.sheet.iloc[start:])

    def first_short_row(self, start: int, width: int) -> int | None:
        """A sheet's cells keep their columns, whichever are blank."""
        return None


def _read(book: pd.ExcelFile, name: str, rows: int | None = None) -> pd.DataFrame:
    return book.parse(name, header=None, nrows=rows, dtype=object, keep_default_na=False, na_values=[""])


def _head(sheet: pd.DataFrame) -> Head:
    return as_texts(sheet.head(SAMPLE_ROWS)).to_numpy().tolist()


def _choose_sheet(book: pd.ExcelFile, given: str | None, fits: Callable[[Head], bool] | None) -> tuple[str, list[Note]]:
    """The sheet's name, and a note if there was a choice."""
    names = book.sheet_names
    if given is not None:
        return _named_sheet(names, given)
    if len(names) == 1:
        return names[0], []
    heads = {name: _head(_read(book, name, SAMPLE_ROWS)) for name in names}
    used = [name for name in names if any(map(any, heads[name]))]
    if len(used) < 2:
        return (used or names)[0], []
    tables = [name for name in used if _is_table(heads[name])]
    fitting = [name for name in tables if fits and fits(heads[name])]
    candidates = fitting or tables or used
    if len(candidates) > 1:
        raise InputError(f"the sheets {some(candidates, 12)} could each be meant. Choose one with --sheet NAME.")
    chosen = candidates[0]
    others = some(repr(name) for name in used if name != chosen)
    return chosen, [Note(f"The sheet {chosen!r} is read, and not {others}. --sheet chooses another.")]


def _named_sheet(names: list[str], given: str) -> tuple[str, list[Note]]:
    if given in names:
        return given, []
    alike = [name for name in names if name.strip().casefold() == given.strip().casefold()]
    if alike:
        return alike[0], []
    if len(names) > 1:
        raise InputError(f"there is no sheet {given!r} for --sheet. The sheets are {some(names, 12)}.")
    # One --sheet reaches every workbook of a command, such as its splits, and may be meant for another.
    return names[0], [warning(f"there is no sheet {given!r}, so the only one, {names[0]!r}, is read.")]


def _is_table(head: Head) -> bool:
    """At least two rows of two cells, which a page of remarks lacks."""
    return sum(filled(row) > 1 for row in head) > 1


def _fill_merged(sheet: pd.DataFrame, xml: bytes) -> None:
    """A merged cell counts for each of its rows. It is not spread sideways, or a title would pass for a header."""
    from openpyxl.utils import range_boundaries

    for merged in _MERGED.findall(xml):
        column, top, _, bottom = range_boundaries(merged.decode())
        if top < min(bottom, len(sheet)) and column <= sheet.shape[1]:
            sheet.iloc[top:bottom, column - 1] = sheet.iat[top - 1, column - 1]
