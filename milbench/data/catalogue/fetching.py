"""A catalogue dataset: from the cache, or downloaded, parsed, checked and cached."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from milbench.bags import Bags, mapped
from milbench.data.cache.bagfile import cached, is_current, read_if_sound, write_bags
from milbench.data.catalogue.entries import Entry
from milbench.data.catalogue.sources import Sources
from milbench.data.options import ReadOptions
from milbench.errors import InputError, WorkError
from milbench.tasks import TASKS

COUNTS = ("bags", "positive", "classes", "events", "instances", "features")


def is_cached(entry: Entry, cache: Path) -> bool:
    return any(is_current(path, _stamp(entry)) for path in _cache_paths(entry, cache))


def fetch(entry: Entry, sources: Sources) -> tuple[Bags, Path]:
    """The bags, and the cache file that holds them."""
    (path, first_release), stamp = _cache_paths(entry, sources.cache), _stamp(entry)
    if not path.exists() and (bags := read_if_sound(first_release, stamp)) is not None:
        path = first_release
    else:
        bags = cached(path, stamp, lambda: write_bags(path, _parse(entry, sources), stamp))
    bags.task = entry.task  # the first release's files don't name it
    return bags, path


def sites_by(column: str, entry: Entry, sources: Sources) -> np.ndarray:
    """Each bag's value in any column of the dataset's sheet."""
    from milbench.data.cohorts.slides import choose_cohort

    sheet = sources.obtain_all(entry)[0]
    return choose_cohort(sheet.parent, replace(_options(entry, sheet), site_column=column)).details["sites"]


def counts(bags: Bags) -> dict[str, Any]:
    """Those that don't apply to the bags' task are None."""
    found = dict.fromkeys((*COUNTS, "target_range")) | {
        "bags": len(bags),
        "instances": bags.n_instances,
        "features": bags.n_features,
    }
    return found if bags.task is None else found | TASKS[bags.task].facts(bags.labels, bags.class_names)


def _cache_paths(entry: Entry, cache: Path) -> tuple[Path, Path]:
    """The file named by its content, and the one that the first release wrote, which is read but never replaced."""
    return cache / "datasets" / f"{entry.name}-{_stamp(entry)[:16]}.bags", cache / "datasets" / f"{entry.name}.bags"


def _stamp(entry: Entry) -> str:
    checksums = [file.sha256 or file.git_blob_sha1 for file in entry.all_files()]
    recipe: list[Any] = [checksums, entry.layout, entry.first_bags, entry.multiply, entry.fill_missing]
    if entry.reading or entry.bags_per_class:  # only where they apply, which keeps the first release's stamps
        recipe += [entry.reading, entry.bags_per_class]
    return hashlib.sha256(repr(tuple(recipe)).encode()).hexdigest()


def _options(entry: Entry, first_file: Path) -> ReadOptions:
    reading: dict[str, Any] = entry.reading
    options = ReadOptions(**reading, allow_missing=entry.fill_missing is not None)
    return (
        replace(options, label_files=(str(first_file),)) if entry.slides_url else replace(options, layout=entry.layout)
    )


def _parse(entry: Entry, sources: Sources) -> Bags:
    from milbench.data.readers.choosing import read_path

    paths = sources.obtain_all(entry)
    try:
        path = paths[0] if len(paths) == 1 else paths[0].parent
        bags = read_path(path, _options(entry, paths[0]), sources.cache)[: entry.first_bags]
    except InputError as error:
        raise WorkError(f"{entry.name}: {error}") from error
    if multiply := entry.multiply:
        bags = mapped(bags, lambda counts: np.rint(counts * multiply))
    if (fill := entry.fill_missing) is not None:
        bags = mapped(bags, lambda matrix: np.where(np.isnan(matrix), np.float32(fill), matrix))
    if entry.bags_per_class:
        bags.labels, bags.task = (bags.ids.astype(np.int64) - 1) // entry.bags_per_class, entry.task
        bags.class_names = bags.known_labels = list(entry.classes or ())
    found, expected = counts(bags), {name: getattr(entry, name) for name in COUNTS}
    if (found := {name: found[name] for name in COUNTS}) != expected:
        raise WorkError(f"{entry.name}: {paths[0]} holds {found}, but the catalogue says {expected}.")
    return bags
