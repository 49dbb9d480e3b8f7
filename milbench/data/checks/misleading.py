"""Things about a dataset that would make its results mislead."""

import hashlib
import re

import numpy as np

from milbench.bags import Bags, dense, is_streamed
from milbench.data.checks.shortcuts import leaks, shortcuts
from milbench.errors import some
from milbench.spelling import tcga_patient
from milbench.tasks import task_of


def check_bags(bags: Bags) -> list[str]:
    """One warning per finding. The bags are read once, one at a time."""
    lowest, highest, means = (np.empty((len(bags), bags.n_features), np.float32) for _ in range(3))
    whole, counting = np.ones(bags.n_features, bool), np.ones(bags.n_features, bool)
    norms = np.empty(len(bags))
    twins: dict[bytes, list[int]] = {}
    for index, bag in enumerate(bags):
        lowest[index], highest[index], means[index] = np.fmin.reduce(bag), np.fmax.reduce(bag), bag.mean(axis=0)
        norms[index] = np.sqrt(np.nansum(np.square(bag, dtype=np.float64), axis=1).max())
        whole[whole] = (bag[:, whole] == np.rint(bag[:, whole])).all(axis=0)
        counting &= whole
        counting[counting] = (np.diff(np.sort(bag[:, counting], axis=0), axis=0) == 1).all(axis=0)
        # Sorted row digests, so that the order of the instances does not matter; adding 0 makes -0.0 into 0.0.
        rows = sorted(hashlib.sha1(row).digest() for row in np.ascontiguousarray(bag + np.float32(0)))
        twins.setdefault(hashlib.sha1(b"".join(rows)).digest(), []).append(index)

    names = np.array(bags.feature_names or [str(number + 1) for number in range(bags.n_features)], object)
    warnings = []
    if (id_like := _id_like(bags, names, whole, counting, lowest, highest)).any():
        warnings.append(
            f"Column {some(map(repr, names[id_like]))} looks like an id. Leave it out with --ignore-column."
        )
    warnings += _duplicates(bags, [members for members in twins.values() if len(members) > 1])
    warnings += _shared_barcodes(bags) + _summary_row(bags, means)
    if bags.labels is None or len(np.unique(bags.labels)) < 2:
        return warnings
    task = task_of(bags.labels, bags.task)
    given_away = leaks(bags, task, names, (lowest, highest, means))
    return given_away + warnings + task.target_warnings(bags.labels, bags.class_names) + shortcuts(bags, task, norms)


def _id_like(
    bags: Bags, names: np.ndarray, whole: np.ndarray, counting: np.ndarray, lowest: np.ndarray, highest: np.ndarray
) -> np.ndarray:
    """Whole numbers that are named like an id, count the rows of each bag, or have a different constant in each bag."""
    named = np.array([bool(re.search(r"(?i:(^|[\W_])(id|idx|index))$|[a-z]I[dD]$", name)) for name in names])
    found = named & whole & (highest.max(axis=0) > lowest.min(axis=0))
    if len(bags) >= 8:
        found |= counting & (np.count_nonzero(bags.sizes > 1) >= 8)
        for column in np.flatnonzero(whole & ~found):
            own_value = (lowest[:, column] == highest[:, column]).all() and bags.sizes.max() > 1
            if own_value:
                found[column] = len(np.unique(lowest[:, column])) == len(bags)
            elif highest[:, column].max() - lowest[:, column].min() == bags.n_instances - 1 and not is_streamed(bags):
                found[column] = len(np.unique(dense(bags.instances[:, [column]]))) == bags.n_instances
    return found


def _summary_row(bags: Bags, means: np.ndarray) -> list[str]:
    """A table's last row may be its totals or means, under any name."""
    if bags.ids is None or bags.sizes[-1] > 1 or bags.n_instances < 10:
        return []
    sums = bags.sizes[:-1] @ means[:-1].astype(np.float64)
    for what, values in (("sums", sums), ("means", sums / (bags.n_instances - 1))):
        if np.ptp(means, axis=0).any() and np.allclose(means[-1], values, rtol=2e-3, atol=0):
            return [f"The last bag, {bags.ids[-1]}, holds the {what} of the other rows. If it is a summary, remove it."]
    return []


def _shared_barcodes(bags: Bags) -> list[str]:
    """The first three parts of a TCGA barcode name the patient."""
    if bags.ids is None:
        return []
    # A column that names the patients has the last word, even if the user has chosen not to group by it.
    sides = next(values for values in (bags.groups, bags.patients, bags.ids) if values is not None)
    by_patient: dict[str, set[str]] = {}
    for name, side in zip(bags.ids.tolist(), sides.tolist(), strict=True):
        if patient := tcga_patient(name):
            by_patient.setdefault(patient, set()).add(side)
    if not (shared := [patient for patient, places in by_patient.items() if len(places) > 1]):
        return []
    return [
        f"By their TCGA barcodes, some bags share a patient ({some(shared, 3)}), who can then be on both sides of a "
        "split. Add a case_id column that names each bag's patient."
    ]


def _duplicates(bags: Bags, twins: list[list[int]]) -> list[str]:
    def example(groups: list[list[int]]) -> str:
        return " and ".join(str(index if bags.ids is None else bags.ids[index]) for index in groups[0][:2])

    warnings = []
    if twins:
        copies = sum(len(members) - 1 for members in twins)
        warnings.append(
            f"{copies} bags duplicate another, such as {example(twins)}. A copy in training flatters its test fold."
        )
    if torn := [
        members for members in twins if bags.labels is not None and len(set(bags.labels[members].tolist())) > 1
    ]:
        what = "both labels" if len(np.unique(bags.labels)) == 2 else "different targets"
        warnings.append(f"{len(torn)} sets of identical bags carry {what}, such as {example(torn)}.")
    return warnings
