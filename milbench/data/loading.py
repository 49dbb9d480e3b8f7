"""A dataset from whatever names it: the catalogue, a path or a Python object."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from milbench.bags import Bags, content_hash, is_streamed
from milbench.data.catalogue import DIGITS, catalogue, expand_suites, is_known, suites, unknown_dataset
from milbench.data.digits import make_digits
from milbench.data.fetching import cache_path, fetch
from milbench.data.options import ReadOptions
from milbench.data.sources import Sources
from milbench.errors import InputError


@dataclass
class Dataset:
    name: str
    bags: Bags
    source: str  # with the options that choose among its columns, it tells two datasets of one name apart
    family: str
    file: Path | None = None  # a cache file from which workers can map the instances
    in_catalogue: bool = False

    @cached_property
    def digest(self) -> str:
        return content_hash(self.bags)

    @property
    def presets(self) -> tuple[str, ...]:
        return (self.name, self.family) if self.in_catalogue else ()


def is_path(data: Any) -> bool:
    return isinstance(data, os.PathLike) or (isinstance(data, str) and not is_known(data))


def check_name(data: Any) -> None:
    """Refuse a misspelt dataset before anything is downloaded or trained."""
    if is_path(data) and not (os.fspath(data) and os.path.exists(os.path.expanduser(data))):
        if (name := os.fspath(data)).lower() in suites():
            raise InputError(f"{name} is a suite. Name one of its datasets, such as {expand_suites([name])[0]}.")
        raise unknown_dataset(name)


def open_dataset(data: Any, options: ReadOptions, sources: Sources, labels: Any = None) -> Dataset:
    check_name(data)
    if isinstance(data, str) and is_known(data):
        if options.group_column or options.ignore_columns or options.positive:
            logging.getLogger(__name__).warning(
                "%s is a catalogue dataset: column and label options do not apply.", data
            )
        if (name := data.lower()) == DIGITS:
            return Dataset(name, make_digits(), name, name, in_catalogue=True)
        entry = catalogue()[name]
        return Dataset(name, fetch(entry, sources), name, entry.family, cache_path(entry, sources.cache), True)

    from milbench.data.reading import read_object, read_path  # pandas loads only where a file is parsed

    if not is_path(data):
        dataset = Dataset("data", read_object(data, labels, options), "", "data")
        return replace(dataset, source=f"python:{dataset.digest}")
    path = Path(data).expanduser()
    bags, name = read_path(path, options, sources.cache), path.resolve().name
    choices = [options.label_column, options.positive, options.group_column, *sorted(options.ignore_columns)]
    source = " ".join([str(path.resolve()), *filter(None, choices)])
    return Dataset(name, bags, source, name, Path(bags.instances.filename) if is_streamed(bags) else None)


def sheet_paths(labels: Any) -> tuple[str, ...]:
    if labels is None:
        return ()
    paths = labels if isinstance(labels, list | tuple) else [labels]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("For data in a folder, `labels` is the path of a sheet, or a list of such paths.")
    return tuple(map(os.fspath, paths))


def load(
    data: Any,
    *,
    labels: Any = None,
    sheet: str | None = None,
    merge_by: str | None = None,
    skip_missing: bool = False,
    bag_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    layout: str | None = None,
    positive: Any = None,
    encoding: str | None = None,
    decimal: str | None = None,
    allow_missing: bool = False,
    cache: str | Path | None = None,
    mirror: str | Path | None = None,
) -> Bags:
    """Bags from a catalogue name, a path, a DataFrame with one row per instance, or a list of matrices.

    For a list of matrices, `labels` has one label per bag; for a folder, it is the path of a sheet, or a list of them.
    The options are those of the command line. `allow_missing` keeps missing values, for a model with impute="median".
    """
    ignored = (ignore_columns,) if isinstance(ignore_columns, str) else tuple(map(str, ignore_columns))
    positive = None if positive is None else str(positive)
    label_files = sheet_paths(labels) if is_path(data) else ()
    options = ReadOptions(
        label_files=label_files,
        sheet=sheet,
        merge_by=merge_by,
        skip_missing=skip_missing,
        bag_column=bag_column,
        label_column=label_column,
        group_column=group_column,
        ignore_columns=ignored,
        layout=layout,
        positive=positive,
        encoding=encoding,
        decimal=decimal,
        allow_missing=allow_missing,
        need_labels=False,
    )
    return open_dataset(data, options, Sources(cache, mirror), labels).bags
