"""A dataset from whatever names it: the catalogue, a path or a Python object."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from milbench import __version__
from milbench.bags import PER_BAG, Bags, content_hash
from milbench.data.catalogue import DIGITS, catalogue, expand_suites, is_known, suites, unknown_dataset
from milbench.data.copies import copy_behind, remember
from milbench.data.digits import make_digits
from milbench.data.fetching import fetch
from milbench.data.options import ReadOptions
from milbench.data.sources import Sources
from milbench.errors import InputError
from milbench.tables.columns import plain


@dataclass
class Dataset:
    name: str
    bags: Bags
    source: str  # with the options that choose among its columns, it tells two datasets of one name apart
    family: str
    file: Path | None = None  # a cache file of exactly these instances, bag sizes and coordinates, for workers to map
    in_catalogue: bool = False
    presets: tuple[str, ...] = ()  # the catalogue's name and family, whatever the dataset is renamed to
    inputs: tuple[Path, ...] = ()  # the files that were read
    plain_name: str = ""  # the name without its choice of labels, as the first release stored results under

    def __post_init__(self) -> None:
        self.plain_name = self.plain_name or self.name

    @cached_property
    def digest(self) -> str:
        labels = None if self.bags.labels is None else self.bags.labels.tolist()
        return remember(copy_behind(self.bags), ("digest", labels), lambda: content_hash(self.bags))

    @cached_property
    def warnings(self) -> list[str]:
        """What the checks find. A streamed dataset is read for them, and for its digest, only the first time."""
        from milbench.data.checks import check_bags

        if (copy := copy_behind(self.bags)) is None:
            return check_bags(self.bags)
        described = [getattr(self.bags, name) for name in (*PER_BAG, "feature_names", "slide_names", "task")]
        question = ("checks", __version__, [np.asarray(values).tolist() for values in described])
        return remember(copy, question, lambda: check_bags(self.bags))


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
        return _from_catalogue(data.lower(), options, sources)

    from milbench.data.reading import read_object, read_with_inputs  # pandas loads only where a file is parsed

    if not is_path(data):
        bags = read_object(data, labels, options)
        dataset = Dataset("data", bags, "", "data", copy_behind(bags))
        dataset.source = f"python:{dataset.digest}"
        return dataset
    path = Path(data).expanduser()
    (bags, inputs), plain_name = read_with_inputs(path, options, sources.cache), path.resolve().name
    name, source = _name(path, bags, options), _source(path, options)
    return Dataset(name, bags, source, plain_name, copy_behind(bags), inputs=tuple(inputs), plain_name=plain_name)


def _from_catalogue(name: str, options: ReadOptions, sources: Sources) -> Dataset:
    choices = ("group_column", "ignore_columns", "positive", "label_files", "merge_by")
    if any(getattr(options, choice) for choice in choices if choice not in options.recalled):
        logging.getLogger(__name__).warning("%s is a catalogue dataset: column and label options do not apply.", name)
    if name == DIGITS:
        return Dataset(name, make_digits(), name, name, in_catalogue=True, presets=(name, name))
    entry = catalogue()[name]
    bags, file = fetch(entry, sources)
    return Dataset(name, bags, name, entry.family, file, True, presets=(name, entry.family), inputs=(file,))


def _name(path: Path, bags: Bags, options: ReadOptions) -> str:
    """The path's last part, then what chose among its labels: `kidney:clinical,subtype=CCRCC,per-patient`."""
    parts = [_sheet_name(Path(file).expanduser(), path) for file in options.label_files]
    parts.append(options.sheet or "")
    if path.is_dir():
        one_against_rest = options.positive if len(bags.known_labels or ()) > 2 else None
        parts.append("=".join(filter(None, [options.label_column, one_against_rest])))
    if options.merge_by:
        parts.append(f"per-{options.merge_by}")
    if plain(options.group_column or "") == "none":
        parts.append("ungrouped")
    choices = ",".join(filter(None, parts))
    return f"{path.resolve().name}:{choices}" if choices else path.resolve().name


def _sheet_name(sheet: Path, folder: Path) -> str:
    stem = Path(sheet.name.removesuffix(".zip")).stem
    if stem.casefold() != "labels":
        return stem
    return "" if sheet.resolve().parent == folder.resolve() else sheet.resolve().parent.name


def _source(path: Path, options: ReadOptions) -> str:
    choices = [options.label_column, options.positive, options.group_column, *sorted(options.ignore_columns)]
    choices += [str(Path(file).expanduser().resolve()) for file in options.label_files]
    choices += [options.sheet, options.merge_by and f"per-{options.merge_by}"]
    return " ".join([str(path.resolve()), *filter(None, choices)])


def as_label_files(labels: Any) -> tuple[str, ...]:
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
    label_files = as_label_files(labels) if is_path(data) else ()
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
