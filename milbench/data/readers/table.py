"""Tables with a row an instance: CSV, TSV, xlsx, Parquet and DataFrames."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from milbench.data.options import MAX_FILE_BYTES, ReadOptions
from milbench.data.readers.rows import Rows, without_ignored
from milbench.errors import InputError, check_limit, some
from milbench.tables.columns import BAG_NAMES, LABEL_NAMES, SUMMARY_NAMES, find_column, header_row, plain
from milbench.tables.delimited import (
    TextTable,
    Workbook,
    check_distinct,
    is_number,
    open_table,
    parsing,
    to_numbers,
    without_trailing_separators,
)
from milbench.tasks.labels import canonical, known_positive

_NO_BAG_COLUMN = "Name the columns with --bag-column and --label-column"


@dataclass
class Roles:
    """Which column is what. The rest are features."""

    bag: int
    label: int | None
    group: int | None = None
    ignored: tuple[int, ...] = ()

    def not_features(self) -> set[int]:
        return {index for index in (self.bag, self.label, self.group, *self.ignored) if index is not None}


def read_table(path: Path, options: ReadOptions) -> Rows:
    table = open_table(path, options)
    header = (
        None
        if options.layout
        else header_row(table.head, [plain(options.bag_column)] if options.bag_column else BAG_NAMES)
    )
    if header is None:
        return _read_headerless(table, options)
    names = table.head[header]
    roles = _roles(names, options)
    frame = table.body(header + 1, roles.not_features())
    width = max(index + 1 for index, name in enumerate(names) if name)
    _refuse_short_rows(table, frame, header + 1, width)
    return _rows(frame, names + [""] * (frame.shape[1] - len(names)), roles, options)


def read_parquet(path: Path, options: ReadOptions) -> Rows:
    import pyarrow.parquet

    with parsing("Parquet file"):
        file = pyarrow.parquet.ParquetFile(path)
        check_limit(
            file.metadata.num_rows * file.metadata.num_columns, MAX_FILE_BYTES // 4, "values", "Use a folder of bags."
        )
        check_distinct(file.schema_arrow.names)
        frame = file.read().to_pandas()
    return read_frame(frame, options)


def read_frame(frame: pd.DataFrame, options: ReadOptions) -> Rows:
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named_levels) if named_levels else frame
    names = [str(name).strip() for name in frame.columns]
    frame = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
    return _rows(frame, names, _roles(names, options), options)


def _roles(names: list[str], options: ReadOptions) -> Roles:
    check_distinct(names)
    ignored = tuple(find_column(names, name, (), "--ignore-column") or 0 for name in options.ignore_columns)
    features = {plain(name) for name in options.known_features}
    taken = [*ignored, *(index for index, name in enumerate(names) if plain(name) in features)]
    group = find_column(names, options.group_column, (), "--group-column")
    bag = find_column(names, options.bag_column, BAG_NAMES, "--bag-column", taken)
    label = find_column(names, options.label_column, LABEL_NAMES, "--label-column", [*taken, bag, group])
    if bag is None or (label is None and options.need_labels):
        missing = "bag" if bag is None else "label"
        raise InputError(f"no {missing} column was found among {some(names, 8)}. Name it with --{missing}-column.")
    return Roles(bag, label, group, ignored)


def _read_headerless(table: TextTable | Workbook, options: ReadOptions) -> Rows:
    def is_data(row: list[str]) -> bool:
        return sum(map(bool, row)) >= 3 and 2 * sum(map(is_number, row)) >= sum(map(bool, row))

    start = next((index for index, row in enumerate(table.head) if is_data(row)), len(table.head))
    above = max(table.head[:start], key=lambda row: sum(map(bool, row)), default=[])
    if start == len(table.head) or options.bag_column or sum(map(bool, above)) >= sum(map(bool, table.head[start])):
        if options.layout:
            raise InputError(f"--layout {options.layout} is for rows of numbers with no header. Leave it out.")
        _roles(above or table.head[0], options)
        raise InputError(f"the header was not understood. {_NO_BAG_COLUMN}.")
    frame = without_trailing_separators(table.body(start, {0, 1}), keep=3)
    last = frame.shape[1] - 1
    _refuse_short_rows(table, frame, start, last + 1)
    layouts = {"label-bag-csv": Roles(bag=1, label=0), "uci-musk": Roles(bag=0, label=last, ignored=(1,))}

    def has_labels(column: int) -> bool:
        return known_positive(set(map(canonical, frame[column].dropna().unique()[:9]))) is not None

    named_instances = not any(map(is_number, frame[1].dropna().head(50).astype(str)))
    fits = {"label-bag-csv": has_labels(0), "uci-musk": named_instances and has_labels(last)}
    matching = [options.layout] if options.layout else [name for name in layouts if fits[name]]
    if len(matching) != 1 or (not options.layout and has_labels(0) and has_labels(1) and len(frame[1].unique()) < 3):
        raise InputError(
            "no column is named bag, and the layout is unclear. Use --layout label-bag-csv (label, bag, features) or "
            f"--layout uci-musk (bag, instance, features, label). With a header: {_NO_BAG_COLUMN.lower()}."
        )
    rows = _rows(frame, [str(index + 1) for index in range(last + 1)], layouts[matching[0]], options)
    rows.feature_names = None
    rows.notes.append(f"There is no header; the layout is {matching[0]}.")
    return without_ignored(rows, options)


def _refuse_short_rows(table: TextTable | Workbook, frame: pd.DataFrame, start: int, width: int) -> None:
    """pandas pads a short row, whose values could then sit in the wrong columns unnoticed."""
    if frame.iloc[:, width - 1].isna().any() and (row := table.first_short_row(start, width)):
        raise InputError(f"Row {row} has fewer than {width} columns. Complete it, or remove it.")


def _rows(frame: pd.DataFrame, names: list[str], roles: Roles, options: ReadOptions) -> Rows:
    features, notes, others = [], [], roles.not_features()
    ids = frame[roles.bag]
    if len(ids) > 1 and plain(last := str(ids.iloc[-1])) in SUMMARY_NAMES and ids.iloc[-2] != last:
        raise InputError(f"Row {frame.index[-1]} looks like a summary: {last!r}. Remove it, or rename that bag.")
    for index in (index for index in range(len(names)) if index not in others):
        if names[index] and not re.fullmatch(r"Unnamed: \d+(\.\d+)?", names[index]):
            features.append(index)
        elif len(values := frame[index].dropna()):
            counter = pd.to_numeric(values, errors="coerce").fillna(0)
            if features or len(values) < len(frame) or (counter % 1).any() or (index and not names[index]):
                raise InputError(
                    f"Row {values.index[0]} has a value in column {index + 1}, which has no name. Name it."
                )
            notes.append(f"The unnamed column {index + 1} is taken for a row index, and left out.")
    feature_names = [names[index] for index in features]
    remedy = "Correct it, or leave the column out with --ignore-column."
    numbers = to_numbers(frame[features].set_axis(feature_names, axis=1), options, remedy)
    with np.errstate(over="ignore"):
        instances = numbers.to_numpy(np.float32, na_value=np.nan)
    bags, labels, groups = (None if index is None else frame[index] for index in (roles.bag, roles.label, roles.group))
    return Rows(
        instances, bags, labels, groups, feature_names, place=lambda row: f"Row {frame.index[row]}", notes=notes
    )
