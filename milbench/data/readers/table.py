"""Tables with one row per instance: CSV, TSV, xlsx, Parquet and DataFrames."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from milbench.bags import Bags
from milbench.data.options import MAX_FILE_BYTES, ReadOptions
from milbench.data.readers.rows import bags_from_rows, kept_columns
from milbench.data.targets import target_columns
from milbench.errors import InputError, check_limit, some
from milbench.tables.columns import BAG_NAMES, SUMMARY_NAMES, find_column, header_row, plain
from milbench.tables.delimited import (
    TextTable,
    Workbook,
    check_distinct,
    is_number,
    open_table,
    parsing,
    refuse_lfs_pointer,
    to_numbers,
    without_trailing_separators,
)
from milbench.tasks.labels import canonical, known_positive

_NO_BAG_COLUMN = "Name the columns with --bag-column and --label-column"
_REMEDY = "Correct it, or leave the column out with --ignore-column."


@dataclass
class Roles:
    """Which column is what. The rest are features."""

    bag: int
    targets: tuple[int, ...]
    ignored: tuple[int, ...] = ()

    def not_features(self) -> set[int]:
        return {self.bag, *self.targets, *self.ignored}


def read_table(path: Path, options: ReadOptions) -> Bags:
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
    return _bags(frame, names + [""] * (frame.shape[1] - len(names)), roles, options)


def read_parquet(path: Path, options: ReadOptions) -> Bags:
    import pyarrow.parquet

    refuse_lfs_pointer(path)
    with parsing("Parquet file"):
        file = pyarrow.parquet.ParquetFile(path)
        check_limit(
            file.metadata.num_rows * file.metadata.num_columns, MAX_FILE_BYTES // 4, "values", "Use a folder of bags."
        )
        check_distinct(file.schema_arrow.names)
        frame = file.read().to_pandas()
    return read_frame(frame, options)


def read_frame(frame: pd.DataFrame, options: ReadOptions) -> Bags:
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named_levels) if named_levels else frame
    names = [str(name).strip() for name in frame.columns]
    frame = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
    return _bags(frame, names, _roles(names, options), options)


def _roles(names: list[str], options: ReadOptions) -> Roles:
    check_distinct(names)
    ignored = tuple(find_column(names, name, (), "--ignore-column") or 0 for name in options.ignore_columns)
    features = {plain(name) for name in options.known_features}
    taken = [*ignored, *(index for index, name in enumerate(names) if plain(name) in features)]
    bag = find_column(names, options.bag_column, BAG_NAMES, "--bag-column", taken)
    if bag is None:
        raise InputError(f"no bag column was found among {some(names, 8)}. Name it with --bag-column.")
    targets = target_columns(names, options, [*ignored, bag]).positions()
    if (merged := find_column(names, options.merge_by, (), "--merge-by")) is not None:
        targets.add(merged)
    return Roles(bag, tuple(sorted(targets)), ignored)


def _read_headerless(table: TextTable | Workbook, options: ReadOptions) -> Bags:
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
    layouts = {
        "label-bag-csv": (1, 0, range(2, last + 1)),
        "uci-musk": (0, last, range(2, last)),
    }  # bag, label, features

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
    bag, label, columns = layouts[matching[0]]
    features = [columns[index] for index in kept_columns(len(columns), None, options)]
    _refuse_summary(frame[bag])
    numbers = to_numbers(frame[features].set_axis([str(index + 1) for index in features], axis=1), options, _REMEDY)
    notes = [f"There is no header; the layout is {matching[0]}."]
    return bags_from_rows(
        numbers, frame[bag], frame[label], options, place=lambda row: f"Row {frame.index[row]}", notes=notes
    )


def _refuse_short_rows(table: TextTable | Workbook, frame: pd.DataFrame, start: int, width: int) -> None:
    """pandas pads a short row, whose values could then sit in the wrong columns unnoticed."""
    if frame.iloc[:, width - 1].isna().any() and (row := table.first_short_row(start, width)):
        raise InputError(f"Row {row} has fewer than {width} columns. Complete it, or remove it.")


def _refuse_summary(ids: pd.Series) -> None:
    if len(ids) > 1 and plain(last := str(ids.iloc[-1])) in SUMMARY_NAMES and ids.iloc[-2] != last:
        raise InputError(f"Row {ids.index[-1]} looks like a summary: {last!r}. Remove it, or rename that bag.")


def _bags(frame: pd.DataFrame, names: list[str], roles: Roles, options: ReadOptions) -> Bags:
    features, notes, others = [], [], roles.not_features()
    _refuse_summary(frame[roles.bag])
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
    numbers = to_numbers(frame[features].set_axis(feature_names, axis=1), options, _REMEDY)
    targets = frame[list(roles.targets)].set_axis([names[index] for index in roles.targets], axis=1)
    return bags_from_rows(
        numbers,
        frame[roles.bag],
        targets,
        options,
        place=lambda row: f"Row {frame.index[row]}",
        feature_names=feature_names,
        notes=notes,
    )
