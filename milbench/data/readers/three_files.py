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
    return bool(find_file(folder, "data.csv") and find_file(folder, "bagids.csv"))


def read_three_files(folder: Path, options: ReadOptions) -> Bags:
    data_file = find_file(folder, "data.csv")
    ids_file = find_file(folder, "bagids.csv")
    labels_file = find_file(folder, "labels.csv")
    if data_file is None or ids_file is None or (labels_file is None and options.need_labels):
        raise InputError("this layout needs data.csv, bagids.csv and labels.csv. Add what is missing.")
    with blaming_file(data_file.name):
        table = open_table(data_file, options)
        frame = without_trailing_separators(table.body(0, ()))
        check_width(len(frame))
        numbered = frame.set_axis(frame.columns + 1, axis=1)  # messages count columns from 1
        values = to_numbers(numbered, options, "This layout has only numbers, and no header.")
        refuse_short_rows(table, frame, 0, frame.shape[1])
    count = values.shape[1]
    instances = without_ignored(values.to_numpy(np.float64).T, options)
    ids = _column(ids_file, count, options)
    labels = None if labels_file is None else _column(labels_file, count, options)
    return bags_from_rows(instances, ids, labels, options, notes=table.notes)


def _column(path: Path, count: int, options: ReadOptions) -> list[str]:
    with blaming_file(path.name):
        refuse_lfs_pointer(path)
        lines = [line.strip(" \t,;") for line in path.read_text(text_encoding(options)).splitlines()]
        for number, line in enumerate(lines, 1):
            # Beside a row index, every instance would become a bag of its own.
            if re.search("[\t,;]", line):
                raise InputError(f"Row {number} has several columns. Keep one value per row.")
        values = [line for line in lines if line]
        if len(values) != count:
            raise InputError(
                f"it has {len(values)} rows, but data.csv has {count} columns. Give each instance a row here and a "
                "column there, with no header."
            )
    return values
