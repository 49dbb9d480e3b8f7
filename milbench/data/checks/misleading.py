"""Things about a dataset that would make its results mislead."""

import re
from itertools import groupby
from typing import NamedTuple

import numpy as np

from milbench.bags import Bags, is_streamed
from milbench.data.checks.fingerprints import Slide, fingerprint, slides_of
from milbench.data.checks.shortcuts import leaks, shortcuts
from milbench.data.units import groups_of, patients_of
from milbench.errors import some
from milbench.matrices import dense
from milbench.spelling import tcga_patient
from milbench.tasks import task_of

# Among fewer, a feature could look like an id, or a row like a total, by chance.
FEWEST_BAGS_FOR_IDS = 8
FEWEST_ROWS_FOR_TOTALS = 10
_NAMED_LIKE_AN_ID = re.compile(r"(?i:(^|[\W_])(id|idx|index))$|[a-z]I[dD]$")


class _Survey(NamedTuple):
    """All that the checks need of the instances."""

    lowest: np.ndarray  # (bags, features)
    highest: np.ndarray  # (bags, features)
    means: np.ndarray  # (bags, features)
    largest_norms: np.ndarray  # (bags,)
    is_whole: np.ndarray  # (features,): it has whole numbers only
    counts_rows: np.ndarray  # (features,): in every bag, it has consecutive whole numbers
    identical_slides: list[list[Slide]]  # sets of two or more, each in another bag


def check_bags(bags: Bags) -> list[str]:
    """One warning per finding."""
    survey = _survey(bags)
    names = np.array(bags.feature_names or [str(number + 1) for number in range(bags.n_features)], object)
    warnings = [
        *_id_columns(bags, names, survey),
        *_duplicates(bags, survey.identical_slides),
        *_shared_barcodes(bags),
        *_summary_row(bags, survey.means),
    ]
    if bags.labels is None or len(np.unique(bags.labels)) < 2:
        return warnings
    task = task_of(bags.labels, bags.task)
    return [
        *leaks(bags, task, names, (survey.lowest, survey.highest, survey.means)),
        *warnings,
        *task.target_warnings(bags.labels, bags.class_names),
        *shortcuts(bags, task, survey.largest_norms),
    ]


def _survey(bags: Bags) -> _Survey:
    """The bags are read once, one at a time, since they may not fit in memory."""
    shape = (len(bags), bags.n_features)
    lowest = np.empty(shape, np.float32)
    highest = np.empty(shape, np.float32)
    means = np.empty(shape, np.float32)
    largest_norms = np.empty(len(bags))
    is_whole = np.ones(bags.n_features, bool)
    counts_rows = np.ones(bags.n_features, bool)
    by_fingerprint: dict[int, dict[int, Slide]] = {}  # and then by bag
    for index, slides in groupby(slides_of(bags), lambda slide: slide.bag):
        bag = bags[index]
        lowest[index] = np.fmin.reduce(bag)
        highest[index] = np.fmax.reduce(bag)
        means[index] = bag.mean(axis=0)
        squared_norms = np.nansum(np.square(bag, dtype=np.float64), axis=1)
        largest_norms[index] = np.sqrt(squared_norms.max())
        for slide in slides:
            by_fingerprint.setdefault(fingerprint(bag[slide.rows]), {})[index] = slide

        # Only the features that are still candidates are looked at. Usually none is, after the first bag.
        candidates = bag[:, is_whole]
        is_whole[is_whole] = (candidates == np.rint(candidates)).all(axis=0)
        counts_rows &= is_whole
        steps = np.diff(np.sort(bag[:, counts_rows], axis=0), axis=0)
        counts_rows[counts_rows] = (steps == 1).all(axis=0)
    identical = [list(members.values()) for members in by_fingerprint.values() if len(members) > 1]
    return _Survey(lowest, highest, means, largest_norms, is_whole, counts_rows, identical)


def _id_columns(bags: Bags, names: np.ndarray, survey: _Survey) -> list[str]:
    """Whole numbers that are named like an id, or that number the bags or the instances."""
    is_named = np.array([bool(_NAMED_LIKE_AN_ID.search(name)) for name in names])
    varies = survey.highest.max(axis=0) > survey.lowest.min(axis=0)
    is_id = is_named & survey.is_whole & varies
    if np.count_nonzero(bags.sizes > 1) >= FEWEST_BAGS_FOR_IDS:
        is_id |= survey.counts_rows
    if len(bags) >= FEWEST_BAGS_FOR_IDS:
        for column in np.flatnonzero(survey.is_whole & ~is_id).tolist():
            is_id[column] = _numbers_bags_or_instances(bags, column, survey)
    if not is_id.any():
        return []
    return [f"Column {some(map(repr, names[is_id]))} looks like an id. Leave it out with --ignore-column."]


def _numbers_bags_or_instances(bags: Bags, column: int, survey: _Survey) -> bool:
    lowest = survey.lowest[:, column]
    highest = survey.highest[:, column]
    is_constant_in_each_bag = (lowest == highest).all() and bags.sizes.max() > 1
    if is_constant_in_each_bag:
        return len(np.unique(lowest)) == len(bags)
    # Reading a column of streamed bags would be a second pass over all of them.
    if is_streamed(bags) or highest.max() - lowest.min() != bags.n_instances - 1:
        return False
    return len(np.unique(dense(bags.instances[:, [column]]))) == bags.n_instances


def _summary_row(bags: Bags, means: np.ndarray) -> list[str]:
    """A table's last row may be its totals or means, under any name."""
    if bags.ids is None or bags.sizes[-1] > 1 or bags.n_instances < FEWEST_ROWS_FOR_TOTALS:
        return []
    if not np.ptp(means, axis=0).any():  # where all are alike, any row is the mean of the others
        return []
    sums = bags.sizes[:-1] @ means[:-1].astype(np.float64)
    summaries = {"sums": sums, "means": sums / (bags.n_instances - 1)}
    for what, values in summaries.items():
        if np.allclose(means[-1], values, rtol=2e-3, atol=0):  # a spreadsheet rounds them
            finding = f"The last bag, {bags.ids[-1]}, holds the {what} of the other rows."
            return [f"{finding} If it is a summary, leave it out with --where."]
    return []


def _shared_barcodes(bags: Bags) -> list[str]:
    """The first three parts of a TCGA barcode name the patient."""
    if bags.ids is None:
        return []
    # A column that names the patients has the last word, even if the user has chosen not to group by it.
    groups = next(values for values in (groups_of(bags), patients_of(bags), bags.ids) if values is not None)
    groups_of_patient: dict[str, set[str]] = {}
    for name, group in zip(bags.ids.tolist(), groups.tolist(), strict=True):
        patient = tcga_patient(name)
        if patient:
            groups_of_patient.setdefault(patient, set()).add(group)
    shared = [patient for patient, own_groups in groups_of_patient.items() if len(own_groups) > 1]
    if not shared:
        return []
    remedy = "Name a column of patients, which another --labels can add, with --patient-column."
    if not bags.slide_names and all(tcga_patient(name[:12]) for name in bags.ids.tolist()):
        remedy += ' For a folder, add --column "barcode=left(file, 12)" --patient-column barcode.'
    return [
        f"By their TCGA barcodes, some bags share a patient ({some(shared, 3)}), who can then be on both sides of a "
        f"split. {remedy}"
    ]


def _duplicates(bags: Bags, identical: list[list[Slide]]) -> list[str]:
    if not identical:
        return []
    copies = sum(len(members) - 1 for members in identical)
    found = "slides duplicate one in another bag" if bags.slide_names else "bags duplicate another"
    example = _name_two(bags, identical[0])
    warnings = [f"{copies} {found}, such as {example}. A copy in training flatters its test fold."]
    if bags.labels is None:
        return warnings
    conflicting = []
    for members in identical:
        labels = bags.labels[[slide.bag for slide in members]]
        if len(set(labels.tolist())) > 1:
            conflicting.append(members)
    if conflicting:
        units = "slides" if bags.slide_names else "bags"
        what = "both labels" if len(np.unique(bags.labels)) == 2 else "different targets"
        example = _name_two(bags, conflicting[0])
        warnings.append(f"{len(conflicting)} sets of identical {units} carry {what}, such as {example}.")
    return warnings


def _name_two(bags: Bags, members: list[Slide]) -> str:
    if bags.ids is None:
        return " and ".join(str(slide.bag) for slide in members[:2])
    if bags.slide_names:
        return " and ".join(f"{slide.name} of {bags.ids[slide.bag]}" for slide in members[:2])
    return " and ".join(slide.name for slide in members[:2])
