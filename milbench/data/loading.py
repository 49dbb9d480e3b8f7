"""A dataset from whatever names it: the catalogue, a path or a Python object."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from milbench import __version__
from milbench.bags import PER_BAG, Bags, content_hash
from milbench.data.cache.copies import copy_behind, remember
from milbench.data.catalogue.digits import MAKERS
from milbench.data.catalogue.entries import catalogue, expand_suites, is_known, suites, unknown_dataset
from milbench.data.catalogue.fetching import fetch, sites_by
from milbench.data.catalogue.sources import Sources
from milbench.data.options import SURVIVAL_COLUMNS, ReadOptions
from milbench.errors import InputError
from milbench.identities import DatasetId
from milbench.spelling import plain
from milbench.tasks.labels import KNOWN_LABELS

log = logging.getLogger(__name__)


@dataclass
class Dataset:
    id: DatasetId
    bags: Bags
    file: Path | None = None  # a cache file of exactly these instances, bag sizes and coordinates, for workers to map
    in_catalogue: bool = False
    presets: tuple[str, ...] = ()  # the catalogue's name and family, whatever the dataset is renamed to
    inputs: tuple[Path, ...] = ()  # the files that were read

    @property
    def name(self) -> str:
        return self.id.name

    @property
    def source(self) -> str:
        return self.id.source

    @property
    def family(self) -> str:
        return self.id.family

    @cached_property
    def digest(self) -> str:
        labels = None if self.bags.labels is None else self.bags.labels.tolist()
        return remember(copy_behind(self.bags), ("digest", labels), lambda: content_hash(self.bags))

    @cached_property
    def warnings(self) -> list[str]:
        """What the checks find. A streamed dataset is read for them, and for its digest, only the first time."""
        from milbench.data.checks.misleading import check_bags

        if (copy := copy_behind(self.bags)) is None:
            return check_bags(self.bags)
        described = [
            getattr(self.bags, name) for name in (*PER_BAG, "feature_names", "class_names", "slide_names", "task")
        ]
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
    options.named_task()  # options that disagree are refused before anything is read
    if isinstance(data, str) and is_known(data):
        return _from_catalogue(data.lower(), options, sources)

    from milbench.data.readers.choosing import read_object, read_with_inputs  # pandas loads only where a file is parsed

    if not is_path(data):
        bags = read_object(data, labels, options)
        dataset = Dataset(DatasetId("data", family="data"), bags, copy_behind(bags))
        dataset.id = replace(dataset.id, origin=f"python:{dataset.digest}")
        return dataset
    path = Path(data).expanduser()
    bags, inputs = read_with_inputs(path, options, sources.cache)
    dataset_id = DatasetId(
        cohort=path.resolve().name,
        origin=str(path.resolve()),
        family=path.resolve().name,
        choices=_choices(path, bags, options),
        reading=_reading(bags, options),
    )
    return Dataset(dataset_id, bags, copy_behind(bags), inputs=tuple(inputs))


def _from_catalogue(name: str, options: ReadOptions, sources: Sources) -> Dataset:
    entry = catalogue().get(name)
    usual_sites = entry.reading.get("site_column") if entry else None
    site_column = None if "site_column" in options.recalled else options.site_column
    if site_column and not usual_sites:
        raise InputError(f"{name} has no sheet, and so no sites. Leave out --site-column.")
    if entry is None:
        dataset = Dataset(DatasetId(name, name, name), MAKERS[name](), in_catalogue=True, presets=(name, name))
    else:
        bags, file = fetch(entry, sources)
        if site_column and site_column != usual_sites:
            bags.sites = sites_by(site_column, entry, sources)
        dataset = Dataset(
            DatasetId(name, name, entry.family), bags, file, True, presets=(name, entry.family), inputs=(file,)
        )
    if options.task not in (None, dataset.bags.task):
        log.warning("%s is a catalogue dataset: --task does not apply, and its task is %s.", name, dataset.bags.task)
    choices = ("group_column", "ignore_columns", "positive", "label_files", "merge_by", *SURVIVAL_COLUMNS)
    if any(getattr(options, choice) for choice in choices if choice not in options.recalled):
        log.warning("%s is a catalogue dataset: column and label options do not apply.", name)
    if options.known_task:
        _read_as_the_model_does(dataset, options)
    return dataset


def _read_as_the_model_does(dataset: Dataset, options: ReadOptions) -> None:
    bags = dataset.bags
    # Classes that are only called 0 and 1 stand for any model's negative and positive.
    if bags.task == options.known_task and set(bags.class_names or ()) <= KNOWN_LABELS - {"2"}:
        return
    from milbench.data.readers.objects import relabel
    from milbench.tables.faults import blaming_file

    with blaming_file(dataset.name):
        relabel(bags, None, options)


def _is_new_task(bags: Bags) -> bool:
    """Results on two classes are stored under the names and sources that the first release gave them."""
    return bags.task not in (None, "binary")


def _times(options: ReadOptions) -> str:
    return f"{options.time_column}+{options.event_column or f'not-{options.censored_column}'}"


def _choices(path: Path, bags: Bags, options: ReadOptions) -> tuple[str, ...]:
    """What chose among the labels, as in the name `kidney:clinical,subtype=CCRCC,per-patient`."""
    parts = [_sheet_name(Path(file).expanduser(), path) for file in options.label_files]
    parts.append(options.sheet or "")
    if _is_new_task(bags):
        parts += [_times(options)] if options.time_column else [options.label_column or "", options.task or ""]
    elif path.is_dir():
        one_against_rest = options.positive if len(bags.known_labels or ()) > 2 else None
        parts.append("=".join(filter(None, [options.label_column, one_against_rest])))
    if options.merge_by:
        parts.append(f"per-{options.merge_by}")
    if plain(options.group_column or "") == "none":
        parts.append("ungrouped")
    return tuple(filter(None, parts))


def _sheet_name(sheet: Path, folder: Path) -> str:
    stem = Path(sheet.name.removesuffix(".zip")).stem
    if stem.casefold() != "labels":
        return stem
    return "" if sheet.resolve().parent == folder.resolve() else sheet.resolve().parent.name


def _reading(bags: Bags, options: ReadOptions) -> tuple[str, ...]:
    choices = [options.label_column, options.positive, options.group_column, *sorted(options.ignore_columns)]
    choices += [str(Path(file).expanduser().resolve()) for file in options.label_files]
    choices += [options.sheet, options.merge_by and f"per-{options.merge_by}"]
    if _is_new_task(bags):
        choices += [bags.task, options.time_column and _times(options)]
    return tuple(filter(None, choices))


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
    task: str | None = None,
    time_column: str | None = None,
    event_column: str | None = None,
    censored_column: str | None = None,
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

    For a list of matrices, `labels` has one label, number, or record of event and time per bag; for a folder, it is the
    path of a sheet, or a list of them.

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
        task=task,
        time_column=time_column,
        event_column=event_column,
        censored_column=censored_column,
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
