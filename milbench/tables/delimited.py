"""Opening a table, whether it is delimited text or a workbook."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from milbench.errors import InputError, some
from milbench.notes import Note
from milbench.tables.cells import Head, as_texts, filled
from milbench.tables.faults import refuse_lfs_pointer
from milbench.tables.options import MAX_SMALL_TABLE_BYTES, TableOptions
from milbench.tables.packed import check_file_size
from milbench.tables.text_table import TextTable
from milbench.tables.workbook import Workbook
from milbench.text import as_text

Table = TextTable | Workbook


def open_table(path: Path, options: TableOptions, fits: Callable[[Head], bool] | None = None) -> Table:
    """`fits` picks out the wanted kind of table among a workbook's sheets."""
    refuse_lfs_pointer(path)
    table = Workbook(path, options, fits) if path.suffix.lower() == ".xlsx" else TextTable(path, options)
    if not any(map(any, table.head)):
        raise InputError("the file is empty.")
    return table


def left_out_notes(head: Head, start: int) -> list[Note]:
    """Accounts for the rows before `start`, where the table begins."""
    rows = [number for number, row in enumerate(head[:start], 1) if filled(row)]
    if not rows:
        return []
    text = " ".join(filter(None, head[rows[0] - 1]))[:40]
    if len(rows) == 1:
        return [Note(f"Row {rows[0]} is above the table, and is left out: {text!r}.")]
    return [Note(f"{len(rows)} rows above the table are left out, from row {rows[0]} ({text!r}) to row {rows[-1]}.")]


def read_small_table(
    path: Path,
    options: TableOptions,
    find_header: Callable[[Head], int],
    fits: Callable[[Head], bool] | None = None,
    could_be_data: Callable[[list[str]], bool] | None = None,
) -> pd.DataFrame:
    """Every cell as text, under the names in the header. Columns with neither a name nor a value are left out.

    The result's `attrs["notes"]` names the sheet that was chosen and any rows that were left out. A header that
    `could_be_data` may repeat a cell, which is then numbered; `attrs["header"]` has each column's own cell.
    """
    check_file_size(path, MAX_SMALL_TABLE_BYTES, "bytes", "Is this the right file?")
    table = open_table(path, options, fits)
    header = find_header(table.head)
    frame = table.body(header + 1, None)
    if options.decimal == ",":
        frame = frame.map(_with_decimal_comma, na_action="ignore")
    frame = as_texts(frame)
    if frame.empty:
        raise InputError("there are no rows under the header.")
    cells = padded(table.head[header], frame.shape[1])
    names = _numbered_repeats(cells) if could_be_data and could_be_data(cells) else cells
    check_distinct(names)
    frame.columns = pd.Index(names)
    is_used = [bool(name or frame.iloc[:, index].any()) for index, name in enumerate(names)]
    frame = frame.loc[:, is_used]
    frame.attrs["notes"] = table.notes + left_out_notes(table.head, header)
    frame.attrs["header"] = dict(zip(names, cells, strict=True))
    return frame


def _numbered_repeats(cells: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for cell in cells:
        seen[cell] += 1
        names.append(f"{cell}:{seen[cell]}" if cell and seen[cell] > 1 else cell)
    return names


def _with_decimal_comma(cell: object) -> object:
    """A workbook's own numbers must be spelt as its texts are."""
    return as_text(cell).replace(".", ",") if isinstance(cell, float) else cell


def padded(names: list[str], width: int) -> list[str]:
    """A header with a blank name for each column past its end."""
    return names + [""] * (width - len(names))


def refuse_short_rows(table: Table, frame: pd.DataFrame, start: int, width: int) -> None:
    """pandas pads a short row, whose values could then sit in the wrong columns unnoticed."""
    if not frame.iloc[:, width - 1].isna().any():
        return
    row = table.first_short_row(start, width)
    if row is not None:
        raise InputError(
            f"Row {row} has fewer than {width} columns, so its values could be misplaced. The file may be cut short."
        )


def check_distinct(names: list[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1 and name]
    if repeated:
        raise InputError(
            f"the column name {some(map(repr, repeated))} is repeated, so no option could tell those columns apart."
        )
