"""A folder of data.csv (one row per feature), bagids.csv and labels.csv (one row per instance)."""

import re
from pathlib import Path

import numpy as np

from milbench.bags import Bags
from milbench.data.options import ReadOptions
from milbench.data.readers.rows import bags_from_rows, check_width, without_ignored
from milbench.errors import InputError
from milbench.files import find_file
from milbench.tables.cells import without_trailing_separators
from milbench.tables.delimited import open_table, refuse_short_rows
from milbench.tables.faults import blaming_file, refuse_lfs_pointer
from milbench.tables.numbers import to_numbers
from milbench.tables.text_table import text_encoding


def is_three_files(folder: Path) -> bool:
    return all(find_file(folder, name) for name in ("data.csv", "bagids.csv"))


def read_three_files(folder: Path, options: ReadOptions) -> Bags:
    data, ids, labels = (find_file(folder, name) for name in ("data.csv", "bagids.csv", "labels.csv"))
    if data is None or ids is None or (labels is None and options.need_labels):
        raise InputError("this layout needs data.csv, bagids.csv and labels.csv. Add what is missing.")
    with blaming_file(data.name):
        opened = open_table(data, options)
        table = without_trailing_separators(opened.body(0, ()))
        check_width(len(table))
        values = to_numbers(table.set_axis(table.columns + 1, axis=1), options, "Correct it, or remove any header.")
        refuse_short_rows(opened, table, 0, table.shape[1])
    count = values.shape[1]
    instances = without_ignored(values.to_numpy(np.float64).T, options)
    return bags_from_rows(
        instances, _column(ids, count, options), labels and _column(labels, count, options), options, notes=opened.notes
    )


def _column(path: Path, count: int, options: ReadOptions) -> list[str]:
    with blaming_file(path.name):
        refuse_lfs_pointer(path)
        lines = [line.strip(" \t,;") for line in path.read_text(text_encoding(options)).splitlines()]
        # Beside a row index, every instance would become a bag of its own.
        if row := next((number for number, line in enumerate(lines, 1) if re.search("[\t,;]", line)), None):
            raise InputError(f"Row {row} has several columns. Keep one value per row.")
        if len(values := list(filter(None, lines))) != count:
            raise InputError(
                f"it has {len(values)} rows, but data.csv has {count} columns. Give each instance a row here and a "
                "column there, with no header."
            )
    return values
