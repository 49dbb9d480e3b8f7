"""An external cohort, read as the training cohort was and placed after it in one dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from milbench import bags as bags_module
from milbench.bags import DETAILS, Bags, compact, coordinates_hash, is_sparse, is_streamed, mapped, offsets_of, stack
from milbench.data.cache.copies import copy_behind, digest, open_copy
from milbench.data.catalogue.sources import Sources
from milbench.data.checks.fingerprints import fingerprint
from milbench.data.loading import Dataset, as_label_files, open_dataset
from milbench.data.options import ReadOptions, TrainingSchema
from milbench.errors import InputError, TargetOptionError, some
from milbench.notes import warning
from milbench.spelling import id_key, slide_key, tcga_patient


def join_external(
    dataset: Dataset, test_data: Any, test_labels: Any, options: ReadOptions, sources: Sources
) -> tuple[Dataset, Dataset]:
    """The training bags followed by the other cohort's, and that cohort by itself."""
    train = dataset.bags
    schema = TrainingSchema(
        task=train.task,
        features=tuple(train.feature_names or ()),
        classes=tuple(train.class_names or ()),
        labels=tuple(train.known_labels or ()),
    )
    try:
        other = open_dataset(test_data, options.for_test(schema, as_label_files(test_labels)), sources)
    except TargetOptionError as error:
        raise InputError(
            f"{error} Here such options apply to both cohorts: to give each its own, use train and then predict."
        ) from error
    test = _with_columns_of(train, other.bags, other.name)
    _refuse_overlap(train, test, f"{dataset.name} and {other.name}")

    details = _bag_details(train, test) | _instance_details(train, test)
    details["notes"] = []
    if bool(train.feature_names) != bool(test.feature_names):
        details["notes"].append(warning("one cohort has no column names, so columns are matched by position."))
    instances = _joined_instances(dataset, other, test, details["coords"], sources)
    bags = Bags(instances, offsets_of(np.concatenate([train.sizes, test.sizes])), **details)
    joined_id = replace(dataset.id, external=other.id)
    inputs = dataset.inputs + other.inputs
    joined = Dataset(joined_id, bags, copy_behind(bags), presets=dataset.presets, inputs=inputs)
    return joined, other


def _with_columns_of(train: Bags, test: Bags, name: str) -> Bags:
    ours, theirs = train.feature_names, test.feature_names
    if ours and theirs and set(ours) != set(theirs):
        raise InputError(
            f"{name} has other columns than those trained on. Lacking: {some(sorted({*ours} - {*theirs})) or 'none'}. "
            f"Extra: {some(sorted({*theirs} - {*ours})) or 'none'}. Leave these out with --ignore-column."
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


def _refuse_overlap(train: Bags, test: Bags, both: str) -> None:
    remedy = "An external cohort shares none with the training cohort: list them in one only."
    namesakes = "If they only share their names, give one cohort's a prefix."
    for what, names in (("Slides", _slide_names), ("Patients", _patient_names), ("Groups", _group_names)):
        known = names(train)
        if shared := [name for key, name in names(test).items() if key in known]:
            raise InputError(f"{what} in both {both} ({len(shared):,}): {some(shared, 10)}. {remedy} {namesakes}")
    # Only slides of one size can be equal, which spares reading nearly all of a large cohort.
    sizes = {size for _, _, size, _ in _slides(train)} & {size for _, _, size, _ in _slides(test)}
    contents = dict(_fingerprints(train, sizes))
    if twins := [f"{name} is {contents[key]}" for key, name in _fingerprints(test, sizes) if key in contents]:
        raise InputError(f"Slides with identical features in both {both} ({len(twins):,}): {some(twins)}. {remedy}")


def _are_row_numbers(names: list[str]) -> bool:
    return any(set(names) == set(map(str, range(start, start + len(names)))) for start in (0, 1))


def _slide_names(bags: Bags) -> dict[str, str]:
    names = bags.slide_names or ([] if bags.ids is None else bags.ids.tolist())
    return {} if _are_row_numbers(names) else {slide_key(name): name for name in names}


def _patient_names(bags: Bags) -> dict[str, str]:
    """From the patient column, the ids of merged bags and TCGA's barcodes."""
    ids = [] if bags.ids is None else bags.ids.tolist()
    names = list(filter(None, map(tcga_patient, ids + (bags.slide_names or []))))
    if bags.patients is not None:
        names += bags.patients.tolist()
    elif bags.slide_names:
        names += ids
    return {id_key(name): name for name in names}


def _group_names(bags: Bags) -> dict[str, str]:
    return {} if bags.groups is None else {id_key(name): name for name in bags.groups.tolist()}


def _slides(bags: Bags) -> Iterator[tuple[str, int, int, Any]]:
    """Each slide's name, bag, size, and rows within the bag."""
    offsets, ids = bags.offsets, _ids(bags)
    for index, size in enumerate(bags.sizes.tolist()):
        if bags.slides is None or bags.slide_names is None:
            yield ids[index], index, size, slice(None)
            continue
        codes = bags.slides[offsets[index] : offsets[index + 1]]
        for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
            yield bags.slide_names[code], index, int(count), codes == code


def _fingerprints(bags: Bags, sizes: set[int]) -> Iterator[tuple[int, str]]:
    for name, index, size, rows in _slides(bags):
        if size in sizes:
            yield fingerprint(bags[index][rows]), name


def _ids(bags: Bags) -> list[str]:
    return [str(number + 1) for number in range(len(bags))] if bags.ids is None else bags.ids.tolist()


def _bag_details(train: Bags, test: Bags) -> dict[str, Any]:
    train_ids, test_ids = _ids(train), _ids(test)
    if set(train_ids) & set(test_ids):  # row numbers
        test_ids = [f"test/{name}" for name in test_ids]
    sides = (train, train_ids), (test, test_ids)

    def or_own(field: str) -> list[str]:
        """A bag without a patient or group is its own, under a name that no other has."""
        given = [getattr(bags, field) for bags, _ in sides]
        taken = {name for values in given if values is not None for name in values}
        own = [[f"bag {name}" if name in taken else name for name in ids] for _, ids in sides]
        return list(chain(*(ids if values is None else values for values, ids in zip(given, own, strict=True))))

    return {
        "labels": np.concatenate([train.labels, test.labels]),
        "ids": train_ids + test_ids,
        "groups": or_own("groups"),
        "patients": None if train.patients is None and test.patients is None else or_own("patients"),
        "sites": None if train.sites is None or test.sites is None else np.concatenate([train.sites, test.sites]),
        **{name: getattr(train, name) for name in DETAILS if name != "slide_names"},
    }


def _instance_details(train: Bags, test: Bags) -> dict[str, Any]:
    details: dict[str, Any] = {"coords": None}
    if train.coords is not None or test.coords is not None:
        coords = [
            np.full((bags.n_instances, 2), np.nan) if bags.coords is None else bags.coords for bags in (train, test)
        ]
        details["coords"] = np.concatenate(coords)
    if train.instance_labels is not None and test.instance_labels is not None:
        details["instance_labels"] = np.concatenate([train.instance_labels, test.instance_labels])
    if train.slides is not None or test.slides is not None:
        (codes, names), (test_codes, test_names) = _slide_codes(train), _slide_codes(test)
        details |= {"slides": np.concatenate([codes, test_codes + len(names)]), "slide_names": [*names, *test_names]}
    return details


def _slide_codes(bags: Bags) -> tuple[np.ndarray, Sequence[str]]:
    if bags.slides is None or bags.slide_names is None:
        return np.repeat(np.arange(len(bags)), bags.sizes), _ids(bags)
    return bags.slides, bags.slide_names


def _joined_instances(dataset: Dataset, other: Dataset, test: Bags, coords: Any, sources: Sources) -> Any:
    train = dataset.bags
    size = 4 * (train.n_instances + test.n_instances) * train.n_features
    if not (is_streamed(train) or is_streamed(test)) and (size <= bags_module.STREAMED_BYTES or is_sparse(train)):
        return compact(stack([train.instances, test.instances]))

    def arrays() -> Iterator[tuple[str, np.ndarray]]:
        yield from (("instances", bag) for bag in chain(train, test))
        yield "sizes", np.concatenate([train.sizes, test.sizes])
        if coords is not None:
            yield "coords", coords

    stamp = digest([(part.digest, coordinates_hash(part.bags), part.bags.feature_names) for part in (dataset, other)])
    inputs = dataset.inputs + other.inputs
    return open_copy(sources.cache, (dataset.source, other.source), stamp, inputs, arrays(), {}).instances
