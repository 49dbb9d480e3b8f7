"""What can be wrong with a user's splits: refusals where a figure would be false, warnings where it could mislead."""

from collections import Counter
from itertools import combinations, groupby
from pathlib import Path

import numpy as np

from milbench.bags import Bags
from milbench.data.splits.roles import VALIDATION
from milbench.data.units import patients_of
from milbench.errors import InputError, some
from milbench.folds import NO_BAGS, Split
from milbench.notes import warn
from milbench.tasks import task_of


def checked_split(split: Split, left_out: np.ndarray, bags: Bags, where: str, scored: str) -> Split:
    """The split as it is run. Validation bags that are scored become its test bags, so no fit is given them."""
    sides = {"train": split.train, "validation": split.validation, "test": split.test, "left out": left_out}
    for first, second in combinations(sides, 2):
        both = np.intersect1d(sides[first], sides[second])
        if len(both):
            raise InputError(
                f"{where} has the bag {some(bags.ids[both])} on both sides, {first} and {second}. Keep it on one."
            )
    if scored == VALIDATION:
        if not len(split.validation):
            raise InputError(f"{where} has no validation bags in this dataset. Leave out --test-role.")
        split = split._replace(test=split.validation, validation=NO_BAGS)
    if not len(split.test):
        remedy = "Check that --labels lists them too."
        if len(split.validation):
            remedy = "To score its validation bags, and choose nothing on them, use --test-role val."
        raise InputError(f"{where} has no test bags in this dataset. {remedy}")
    if not len(split.train):
        raise InputError(f"{where} has no training bags in this dataset. Check that --labels lists them too.")
    lack = task_of(bags.labels, bags.task).lack(bags.labels, split.train)
    if lack:
        raise InputError(f"{where} needs {lack}.")
    return split


def warn_of_shared_patients(path: Path, splits: list[Split], names: list[str], bags: Bags) -> None:
    """`names` has one per split. Published splits do share patients, so they can be run, but not silently."""
    patients = patients_of(bags)
    if patients is not None:
        _warn_of_shared(path, splits, names, patients, "patients")
    if bags.groups is not None and not np.array_equal(bags.groups, np.asarray(patients)):
        _warn_of_shared(path, splits, names, bags.groups, "groups")


def _warn_of_shared(path: Path, splits: list[Split], names: list[str], units: np.ndarray, what: str) -> None:
    for first, second, sides in (
        ("train", "test", "training and test, which flatters the figures"),
        ("validation", "test", "validation and test"),
        ("train", "validation", "training and validation"),
    ):
        shared = [np.intersect1d(units[getattr(split, first)], units[getattr(split, second)]) for split in splits]
        counts = [f"{len(both)} in {name}" for both, name in zip(shared, names, strict=True) if len(both)]
        if counts:
            examples = some(dict.fromkeys(np.concatenate(shared).tolist()), 4)
            warn(f"{path} has {what} in both {sides}: {some(counts, 10)} ({examples}).")


def warn_of_uneven_tests(path: Path, splits: list[Split], count: int) -> None:
    """Cross-validation tests each bag once per repeat. A single split is not expected to."""
    repeats = [list(folds) for _, folds in groupby(splits, lambda split: split.repeat)]
    faults = {}
    for folds in repeats:
        fault = _unevenness(folds, count) if len(folds) > 1 else ""
        if fault:
            faults[folds[0].repeat] = fault
    if not faults:
        return
    first = next(iter(faults))
    where = f"in repeat {first}" if len(repeats) > 1 else "in its one repeat"
    others = f" So it is in {len(faults)} of the {len(repeats)} repeats." if len(faults) > 1 else ""
    warn(f"{path}: {where}, {faults[first]}.{others}")


def _unevenness(folds: list[Split], count: int) -> str:
    """How one repeat's test sets fail to hold each of its bags once, if they do."""
    sides = [side for split in folds for side in (split.train, split.validation, split.test)]
    listed = np.unique(np.concatenate(sides))
    times_tested = np.bincount(np.concatenate([split.test for split in folds]), minlength=count)
    bags_by_times = Counter(times_tested[listed].tolist())
    if set(bags_by_times) == {1}:
        return ""

    faults = []
    if max(bags_by_times) > 1:
        faults.append("overlap")
    if bags_by_times[0]:
        faults.append("leave bags out")
    words = {0: "never", 1: "once", 2: "twice", 3: "three times"}
    tally = []
    for times, bags in sorted(bags_by_times.items(), reverse=True):
        how_often = words.get(times, f"in {times} folds")
        tally.append(f"{bags:,} {how_often}")
    text = f"the test sets {' and '.join(faults)}. Bags tested: {', '.join(tally)}"

    folds_by_test_set: dict[bytes, list[str]] = {}
    for split in folds:
        folds_by_test_set.setdefault(split.test.tobytes(), []).append(str(split.fold))
    identical = [" and ".join(numbers) for numbers in folds_by_test_set.values() if len(numbers) > 1]
    if identical:
        text += f". Folds {some(identical)} have identical test sets"
    return text
