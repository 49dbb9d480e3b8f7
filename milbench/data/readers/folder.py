"""A folder with one file per bag or slide. A large one is copied into the cache, and streamed from there."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from milbench import bags as bags_module
from milbench.bags import Bags, offsets_of, stored_instances
from milbench.data.cache.bagfile import MixedTypes
from milbench.data.cache.copies import digest, file_state, open_copy
from milbench.data.cohorts.exclusions.kept_slides import EMPTY_FILE_BYTES
from milbench.data.cohorts.slide_files import CLAM_FOLDERS, Slide
from milbench.data.cohorts.slides import Cohort
from milbench.data.options import ReadOptions
from milbench.data.readers.bag_files import (
    TABLE_SUFFIXES,
    BagFile,
    numbers_its_columns,
    read_bag_file,
    read_companion,
    read_coordinates,
)
from milbench.data.readers.companions import is_companion
from milbench.data.readers.rows import check_values, kept_columns
from milbench.data.readers.slide_labels import add_instance_labels
from milbench.errors import InputError, some
from milbench.formats.reading import later_changes
from milbench.matrices import as_matrix, compact
from milbench.notes import Note, show, warn
from milbench.tables.cells import holds_numbers
from milbench.tables.faults import blaming_file
from milbench.tables.packed import ending
from milbench.tables.sql.pasting import pasted, sql_text


def read_folder(folder: Path, cohort: Cohort, options: ReadOptions, cache: Path) -> Bags:
    bags = _read_features(folder, cohort, options, cache)
    add_instance_labels(bags, cohort.slides, options)
    return bags


def _read_features(folder: Path, cohort: Cohort, options: ReadOptions, cache: Path) -> Bags:
    if sum(slide.features.stat().st_size for slide in cohort.slides) > bags_module.STREAMED_BYTES:
        copy = _cached_copy(folder, cohort, options, cache)
        per_instance: dict[str, Any] = {"coords": copy.coords, "slides": copy.slides}
        instances = stored_instances(copy)
        return Bags(instances, copy.offsets, feature_names=copy.feature_names, **per_instance, **cohort.details)
    found: dict[str, Any] = {}
    parts: dict[str, list[np.ndarray]] = {}
    for name, array in _arrays(folder, cohort, options, found, keep_float16=False):
        parts.setdefault(name, []).append(array)
    joined: dict[str, Any] = {name: np.concatenate(pieces) for name, pieces in parts.items()}
    return Bags(compact(joined.pop("instances")), offsets_of(joined.pop("sizes")), **joined, **found, **cohort.details)


def _cached_copy(folder: Path, cohort: Cohort, options: ReadOptions, cache: Path) -> Bags:
    """In float16 if every file is, and otherwise in float32."""
    stamp = _stamp(folder, cohort, options)

    def copied(keep_float16: bool) -> Bags:
        found: dict[str, Any] = {}
        arrays = _arrays(folder, cohort, options, found, keep_float16)
        return open_copy(cache, folder.resolve(), stamp, cohort.paths(), arrays, found)

    try:
        return copied(keep_float16=True)
    except MixedTypes:
        return copied(keep_float16=False)


def _stamp(folder: Path, cohort: Cohort, options: ReadOptions) -> str:
    """All that decides what the copy holds. The labels don't, so one copy serves every column of a sheet."""
    # Subfolders, merging and the decimal mark are named only where they apply, which keeps the first release's stamps.
    usual = {folder, *(folder / name for name in CLAM_FOLDERS)}
    states = [
        (path.name if path.parent in usual else str(path.resolve()), *file_state(path)) for path in cohort.paths()
    ]
    further = cohort.slides_per_bag, options.decimal
    released = (states, options.ignore_columns, options.allow_missing, *(further if any(further) else ()))
    later = later_changes(options.given())
    if options.instance_label_name and ending(cohort.slides[0].features) in TABLE_SUFFIXES:
        later.append(f"without {options.instance_label_name}")  # only in a table could it have been a feature
    return digest((*released, *later))


def _arrays(
    folder: Path, cohort: Cohort, options: ReadOptions, found: dict[str, Any], keep_float16: bool
) -> Iterator[tuple[str, np.ndarray]]:
    """Each slide's instances in turn, then the arrays that describe them. The features' names go into `found`."""
    sizes = []
    all_coords = []
    vectors = []
    unplaced = []
    first: BagFile | None = None
    all_are_numbered = functools.cache(
        lambda: all(numbers_its_columns(slide.features, options) for slide in cohort.slides)
    )
    for slide in cohort.slides:
        with blaming_file(slide.features.relative_to(folder).as_posix()):
            file = _read_slide(slide, options, all_are_numbered)
            first = first or file
            bag = _like_first(file, first, cohort.slides[0].features.name)
            if file.feature_names is None and options.ignore_columns:
                bag = as_matrix(bag[:, kept_columns(bag.shape[1], None, options)], keep_float16=True)
            check_values(bag, options, lambda row: f"Row {row + 1}", first.feature_names)
        if file.is_vector:
            vectors.append(slide.features.name)
        elif file.coords is None and slide.coordinates and is_companion(slide.coordinates):
            file = file._replace(coords=_fitting_coordinates(slide.coordinates, len(bag)))
            if file.coords is None:
                unplaced.append(slide.coordinates.name)
        found["feature_names"] = first.feature_names
        sizes.append(len(bag))
        all_coords.append(np.full((len(bag), 2), np.nan) if file.coords is None else file.coords)
        yield "instances", np.array(as_matrix(bag, keep_float16))  # a copy, so that the file can be closed
    if vectors:
        show(Note(f"A file of one vector is read as one instance ({len(vectors):,}): {some(vectors)}."), folder.name)
    if unplaced:
        warn(f"Coordinates that are not an x and a y for each instance are left out: {some(unplaced)}.", folder.name)
    if cohort.slides_per_bag is None:
        yield "sizes", np.array(sizes)
    else:
        yield "sizes", np.add.reduceat(sizes, offsets_of(cohort.slides_per_bag)[:-1])
        yield "slides", np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    coords = np.concatenate(all_coords)
    if not np.isnan(coords).all():
        yield "coords", coords


def _read_slide(slide: Slide, options: ReadOptions, all_are_numbered: Callable[[], bool]) -> BagFile:
    values, coords, names, _ = read_bag_file(slide.features, options, all_are_numbered)
    if values.size == 0:
        # --skip-missing opens no large file to see whether it is empty.
        is_large = slide.features.stat().st_size > EMPTY_FILE_BYTES
        option = pasted("--where", f"file <> {sql_text(slide.features.stem)}") if is_large else "--skip-missing"
        raise InputError(f"the bag is empty. Compute its features again, or leave it out with {option}.")
    if values.ndim == 1:
        # A slide encoder may keep the coordinates of the patches that it pooled, which are not this instance's.
        return BagFile(as_matrix(values[None], keep_float16=True), is_vector=True)
    bag = as_matrix(values, keep_float16=True)
    if coords is None and slide.coordinates and not is_companion(slide.coordinates):
        coords = read_coordinates(slide.coordinates)
    if coords is None:
        return BagFile(bag, None, names)
    if coords.ndim != 2 or len(coords) != len(bag) or coords.shape[1] < 2:
        raise InputError(f"coords has shape {coords.shape} for {len(bag)} instances. Give each an x and a y.")
    return BagFile(bag, coords[:, :2].astype(np.float64), names)


def _fitting_coordinates(companion: Path, instances: int) -> np.ndarray | None:
    """Nobody asked for this file, so a fault in it does not stop the features from being read."""
    try:
        coords = read_companion(companion)
    except InputError:
        return None
    if coords is None or coords.shape != (instances, 2) or not holds_numbers(coords.dtype):
        return None
    return np.array(coords, np.float64)


def _like_first(file: BagFile, first: BagFile, first_name: str) -> np.ndarray:
    """The file's values, with named columns in the order of the first file's."""
    width = first.values.shape[1]
    names = file.feature_names or []
    if file.values.shape[1] != width and file.is_vector:
        raise InputError(
            f"it is a vector of {file.values.shape[1]} numbers, but {first_name} has {width} features. A vector is "
            "read as one instance; a bag with one feature has the shape (instances, 1)."
        )
    if file.values.shape[1] != width:
        raise InputError(
            f"it has {file.values.shape[1]} features, {first_name} has {width}. "
            "Compute all with one encoder, or leave it out with --where."
        )
    if file.feature_names == first.feature_names:
        return file.values
    different = set(names) ^ set(first.feature_names or ())
    if different:
        raise InputError(
            f"its header and {first_name}'s differ in {some(sorted(different))}. "
            "Features are matched by their names, so these cannot be compared."
        )
    position = {name: index for index, name in enumerate(names)}
    return file.values[:, [position[name] for name in first.feature_names or ()]]
