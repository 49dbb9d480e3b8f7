"""An external cohort, read as the training cohort was and placed after it in one dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from milbench import bags as bags_module
from milbench.bags import (
    DETAILS,
    UNLABELLED,
    Bags,
    coordinates_hash,
    is_sparse,
    is_streamed,
    mapped,
    offsets_of,
    stored_bag,
    stored_instances,
    stored_type,
)
from milbench.data.cache.copies import copy_behind, digest, open_copy
from milbench.data.catalogue.sources import Sources
from milbench.data.checks.fingerprints import ids_or_numbers
from milbench.data.cohorts.patients.overlap import check_overlap
from milbench.data.instance_labels import unusable_labels_notes
from milbench.data.loading import Dataset, as_label_files, open_dataset
from milbench.data.options import ReadOptions, TrainingSchema
from milbench.data.units import UNKNOWN, groups_of, patient_column_of, with_unknown_apart
from milbench.errors import InputError, TargetOptionError, some
from milbench.matrices import Matrix, compact, stack
from milbench.notes import Note, warning
from milbench.tasks.labels import UnknownLabels


def join_external(
    dataset: Dataset,
    test_data: object,
    test_labels: object,
    options: ReadOptions,
    sources: Sources,
    separate_ids: bool = False,
) -> tuple[Dataset, Dataset]:
    """The training bags followed by the other cohort's, and that cohort by itself."""
    train = dataset.bags
    schema = TrainingSchema(
        task=train.task,
        features=tuple(train.feature_names or ()),
        classes=tuple(train.class_names or ()),
        labels=tuple(train.known_labels or ()),
        patient_column=patient_column_of(train),
    )
    try:
        other = open_dataset(test_data, options.for_test(schema, as_label_files(test_labels)), sources)
    except (TargetOptionError, UnknownLabels) as error:
        raise InputError(
            f"{error} Here such options apply to both cohorts: to give each its own, use train and then predict."
        ) from error
    test = _with_columns_of(train, other.bags, other.name)
    notes = check_overlap(train, test, dataset.name, other.name, separate_ids)
    notes += _unchecked(train, test, other.name, options)
    notes += unusable_labels_notes(test)  # only its instances are scored

    details = _bag_details(train, test) | _instance_details(train, test)
    details["notes"] = notes
    if bool(train.feature_names) != bool(test.feature_names):
        details["notes"].append(warning("one cohort has no column names, so columns are matched by position."))
    instances = _joined_instances(dataset, other, test, details["coords"], sources)
    bags = Bags(instances, offsets_of(np.concatenate([train.sizes, test.sizes])), **details)
    joined_id = replace(dataset.id, external=other.id)
    inputs = dataset.inputs + other.inputs
    readings = dataset.readings + other.readings
    joined = Dataset(joined_id, bags, copy_behind(bags), presets=dataset.presets, inputs=inputs, readings=readings)
    return joined, other


def _unchecked(train: Bags, test: Bags, name: str, options: ReadOptions) -> list[Note]:
    """Warnings for what an option keeps from being compared."""
    notes = []
    if options.has_no_patients:
        notes.append(warning("with --patient-column none, the cohorts are not checked for shared patients."))
    column = options.group_column
    has_groups_column = train.groups is not None and column and not options.is_ungrouped
    # Without that column, the test cohort's groups are its patients, or there are none.
    lacks_it = test.groups is None or (
        test.patients is not None and np.array_equal(test.groups, with_unknown_apart(test.patients))
    )
    both_name_patients = train.patients is not None and test.patients is not None
    if has_groups_column and lacks_it and not (both_name_patients and np.array_equal(train.groups, train.patients)):
        notes.append(warning(f"{name} has no column {column!r}, so the cohorts may share some of those groups."))
    return notes


def _with_columns_of(train: Bags, test: Bags, name: str) -> Bags:
    """The test bags, with their features in the order of the training bags'."""
    ours = train.feature_names
    theirs = test.feature_names
    if ours and theirs and set(ours) != set(theirs):
        lacking = some(sorted(set(ours) - set(theirs))) or "none"
        extra = some(sorted(set(theirs) - set(ours))) or "none"
        raise InputError(
            f"{name} has other columns than those trained on. Lacking: {lacking}. "
            f"Extra: {extra}. Leave these out with --ignore-column."
        )
    if test.n_features != train.n_features:
        raise InputError(
            f"{name} has {test.n_features} features, and the training cohort {train.n_features}. "
            "Compute both with the same encoder."
        )
    if not ours or not theirs or ours == theirs:
        return test
    position = {column: index for index, column in enumerate(theirs)}
    order = [position[column] for column in ours]
    return mapped(test, lambda matrix: matrix[:, order])


def _bag_details(train: Bags, test: Bags) -> dict[str, Any]:
    """Keywords for `Bags`, as are those of `_instance_details`."""
    train_ids = ids_or_numbers(train)
    test_ids = ids_or_numbers(test)
    if set(train_ids) & set(test_ids):  # row numbers, or ids that each cohort gave by itself
        test_ids = [f"test/{name}" for name in test_ids]
    details = {name: getattr(train, name) for name in DETAILS if name != "slide_names"}
    details["labels"] = np.concatenate([train.labels, test.labels])
    details["ids"] = train_ids + test_ids
    details["groups"] = _joined_units(groups_of(train), test.groups, train_ids, test_ids)
    if train.patients is not None or test.patients is not None:
        details["patients"] = _joined_units(train.patients, test.patients, train_ids, test_ids)
    if train.sites is not None and test.sites is not None:
        details["sites"] = np.concatenate([train.sites, test.sites])
    return details


def _joined_units(
    train_units: np.ndarray | None, test_units: np.ndarray | None, train_ids: list[str], test_ids: list[str]
) -> list[str]:
    """Both cohorts' patients or groups. No name is in both, and a bag without one is its own."""
    taken: set[str] = set()
    for units in (train_units, test_units):
        if units is not None:
            taken.update(units)

    def filled(units: np.ndarray | None, ids: list[str]) -> list[str]:
        own = [f"bag {name}" if name in taken else name for name in ids]
        if units is None:
            return own
        return [name if unit == UNKNOWN else unit for unit, name in zip(units.tolist(), own, strict=True)]

    ours = filled(train_units, train_ids)
    theirs = filled(test_units, test_ids)
    while set(ours) & set(theirs):
        theirs = [f"test/{name}" for name in theirs]
    return ours + theirs


def _instance_details(train: Bags, test: Bags) -> dict[str, Any]:
    details: dict[str, Any] = {"coords": None}
    if train.coords is not None or test.coords is not None:
        details["coords"] = np.concatenate([_coords(train), _coords(test)])
    if train.instance_labels is not None or test.instance_labels is not None:
        details["instance_labels"] = np.concatenate([_instance_labels(train), _instance_labels(test)])
    if train.slides is not None or test.slides is not None:
        train_codes, train_names = _slide_codes(train)
        test_codes, test_names = _slide_codes(test)
        details["slides"] = np.concatenate([train_codes, test_codes + len(train_names)])
        details["slide_names"] = [*train_names, *test_names]
    return details


def _coords(bags: Bags) -> np.ndarray:
    return np.full((bags.n_instances, 2), np.nan) if bags.coords is None else bags.coords


def _instance_labels(bags: Bags) -> np.ndarray:
    return np.full(bags.n_instances, UNLABELLED, np.int8) if bags.instance_labels is None else bags.instance_labels


def _slide_codes(bags: Bags) -> tuple[np.ndarray, Sequence[str]]:
    if bags.slides is None or bags.slide_names is None:
        return np.repeat(np.arange(len(bags)), bags.sizes), ids_or_numbers(bags)
    return bags.slides, bags.slide_names


def _joined_instances(
    dataset: Dataset, other: Dataset, test: Bags, coords: np.ndarray | None, sources: Sources
) -> Matrix:
    """In memory if they fit there, and otherwise in a copy in the cache."""
    train = dataset.bags
    size = np.float32().itemsize * (train.n_instances + test.n_instances) * train.n_features
    are_in_memory = not is_streamed(train) and not is_streamed(test)
    if are_in_memory and (size <= bags_module.STREAMED_BYTES or is_sparse(train)):
        return compact(stack([train.instances, test.instances]))

    def arrays() -> Iterator[tuple[str, np.ndarray]]:
        wider_type = np.result_type(stored_type(train), stored_type(test))
        for bags in (train, test):
            for index in range(len(bags)):
                yield "instances", stored_bag(bags, index).astype(wider_type, copy=False)
        yield "sizes", np.concatenate([train.sizes, test.sizes])
        if coords is not None:
            yield "coords", coords

    stamp = digest([(part.digest, coordinates_hash(part.bags), part.bags.feature_names) for part in (dataset, other)])
    inputs = dataset.inputs + other.inputs
    return stored_instances(open_copy(sources.cache, (dataset.source, other.source), stamp, inputs, arrays(), {}))
