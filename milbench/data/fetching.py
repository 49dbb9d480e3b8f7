"""A catalogue dataset: from the cache, or downloaded, parsed, checked and cached."""

import hashlib
from pathlib import Path

import numpy as np

from milbench.bags import Bags, mapped
from milbench.data.bagfile import cached, is_current, read_if_sound, write_bags
from milbench.data.catalogue import Entry
from milbench.data.options import ReadOptions
from milbench.data.sources import Sources
from milbench.errors import InputError, WorkError


def is_cached(entry: Entry, cache: Path) -> bool:
    return any(is_current(path, _stamp(entry)) for path in _cache_paths(entry, cache))


def fetch(entry: Entry, sources: Sources) -> tuple[Bags, Path]:
    """The bags, and the cache file that holds them."""
    (path, first_release), stamp = _cache_paths(entry, sources.cache), _stamp(entry)
    if not path.exists() and (bags := read_if_sound(first_release, stamp)) is not None:
        return bags, first_release
    return cached(path, stamp, lambda: write_bags(path, _parse(entry, sources), stamp)), path


def counts(bags: Bags) -> dict[str, int | None]:
    positive = None if bags.labels is None else int(bags.labels.sum())
    return {"bags": len(bags), "positive": positive, "instances": bags.n_instances, "features": bags.n_features}


def _cache_paths(entry: Entry, cache: Path) -> tuple[Path, Path]:
    """The file named by its content, and the one that the first release wrote, which is read but never replaced."""
    return cache / "datasets" / f"{entry.name}-{_stamp(entry)[:16]}.bags", cache / "datasets" / f"{entry.name}.bags"


def _stamp(entry: Entry) -> str:
    recipe = [file.sha256 or file.git_blob_sha1 for file in entry.files], entry.layout
    return hashlib.sha256(repr((*recipe, entry.first_bags, entry.multiply, entry.fill_missing)).encode()).hexdigest()


def _parse(entry: Entry, sources: Sources) -> Bags:
    from milbench.data.reading import read_path

    paths = [sources.obtain(entry, file) for file in entry.files]
    options = ReadOptions(layout=entry.layout, allow_missing=entry.fill_missing is not None)
    try:
        bags = read_path(paths[0] if len(paths) == 1 else paths[0].parent, options)[: entry.first_bags]
    except InputError as error:
        raise WorkError(f"{entry.name}: {error}") from error
    if multiply := entry.multiply:
        bags = mapped(bags, lambda counts: np.rint(counts * multiply))
    if (fill := entry.fill_missing) is not None:
        bags = mapped(bags, lambda matrix: np.where(np.isnan(matrix), np.float32(fill), matrix))
    if (found := counts(bags)) != (expected := {name: getattr(entry, name) for name in counts(bags)}):
        raise WorkError(f"{entry.name}: {paths[0]} holds {found}, but the catalogue says {expected}.")
    return bags
