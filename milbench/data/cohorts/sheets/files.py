"""Finding and reading a cohort's sheets."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from milbench.data.expressions import named_columns
from milbench.data.options import ReadOptions
from milbench.errors import InputError
from milbench.files import find_file
from milbench.notes import Note
from milbench.spelling import plain
from milbench.tables.cells import Head, filled
from milbench.tables.columns import BAG_NAMES, LABEL_NAMES, PATIENT_NAMES, SLIDE_NAMES, header_row
from milbench.tables.delimited import read_small_table
from milbench.tables.faults import blaming_file

VAGUE_ID_NAMES = ("id", "name")
# Tried in this order: CLAM's tables have both a case_id and a slide_id.
ID_NAMES = (BAG_NAMES, SLIDE_NAMES, VAGUE_ID_NAMES)


@dataclass
class Sheet:
    name: str
    table: pd.DataFrame  # every cell is text, and the index holds the rows' numbers in the file
    notes: list[Note] = field(default_factory=list)
    # A clinical sheet has many columns, so a fault in one matters only if that column is used.
    faults: dict[str, str] = field(default_factory=dict)
    unmatched: list[pd.DataFrame] = field(default_factory=list)  # of each joined sheet, the rows that match no slide
    join_keys: list[str] = field(default_factory=list)  # for each --join, the column that says which row matched
    patient_column: str | None = None  # where --join has shown the patients, and no column has a usual name for them
    lists_files: bool = False  # it was made from the folder, so a row that nothing matches is an unlisted file

    def columns_named(self, names: Collection[str]) -> list[str]:
        return [name for name in self.table.columns if plain(name) in names]


def sheet_paths(folder: Path, options: ReadOptions) -> list[Path]:
    if options.label_files:
        return list(dict.fromkeys(Path(name).expanduser() for name in options.label_files))
    usual = find_file(folder, "labels.csv") or find_file(folder, "labels.csv.gz")
    return [usual] if usual else []


def read_sheet(
    path: Path, name: str, options: ReadOptions, names_a_file: Callable[[list[str]], bool] | None = None
) -> Sheet:
    named = options.bag_column, options.label_column, options.main_target_column, options.merge_by
    given = [*(plain(column) for column in named if column), *named_columns(options)]

    def header(head: Head) -> int | None:
        """The row with the most telling names of columns."""
        for names in ([*given, *BAG_NAMES, *SLIDE_NAMES], [*VAGUE_ID_NAMES, *PATIENT_NAMES], LABEL_NAMES):
            row = _wide_header(head, names)
            if row is not None:
                return row
        return None

    with blaming_file(name):
        if path.suffix.lower() == ".xls":
            raise InputError("Excel's old format is not read. Save the sheet as .xlsx or CSV.")
        if path.suffix.lower() != ".xlsx":
            options = replace(options, sheet=None)
        table = read_small_table(
            path, options, lambda head: header(head) or 0, lambda head: header(head) is not None, names_a_file
        )
    notes = [replace(note, text=f"{name}: {note.text}") for note in table.attrs["notes"]]
    has_name = [bool(column) for column in table.columns]
    return Sheet(name, table.loc[:, has_name], notes)


def _wide_header(head: Head, names: Collection[str]) -> int | None:
    """A title, such as `Patients`, has one cell where the table has several."""
    row = header_row(head, names)
    if row is None:
        return None
    is_title = filled(head[row]) == 1 and max(map(filled, head)) > 1
    return None if is_title else row
