"""One feature, or one number per bag, that tells the targets without any learning."""

import numpy as np

from milbench.bags import Bags
from milbench.data.units import patients_of
from milbench.errors import some
from milbench.tasks import Task

# Nothing is flagged that chance would bring about in more than this share of datasets.
CHANCE = 1e-3
SLIPS = 0.02  # the share of bags that a feature may get wrong and still give the targets away
MAX_CONTRASTS = 100  # each costs a sort of every feature


def leaks(bags: Bags, task: Task, names: np.ndarray, summaries: tuple[np.ndarray, ...]) -> list[str]:
    """A warning for the features whose bag minimum, maximum or mean all but equals some part of the targets."""
    contrasts = task.contrasts(bags.labels, bags.class_names)
    tries = 2 * len(summaries) * len(names) * len(contrasts)  # in both directions
    columns = np.zeros(len(names), bool)
    parts = []
    for part, values in list(contrasts.items())[:MAX_CONTRASTS]:
        if len(np.unique(values)) < 2:
            continue
        find = _separates if values.dtype == bool else _follows
        found = find(values, summaries, tries)
        if found.any():
            columns |= found
            parts.append(part)
    if not parts:
        return []
    return [
        f"Column {some(map(repr, names[columns]))} gives away {some(parts, 3)}: it alone is enough to predict it. "
        "If it was made from the targets, leave it out with --ignore-column."
    ]


def shortcuts(bags: Bags, task: Task, largest_norms: np.ndarray) -> list[str]:
    """A warning for each of a bag's size and largest norm that separates the targets well."""
    from scipy.stats import rankdata

    numbers = {
        "size-only": ("number of instances", bags.sizes),
        "norm-only": ("largest instance norm", largest_norms),
    }
    tries = 2 * len(numbers) * len(task.contrasts(bags.labels, bags.class_names))
    # A patient's bags resemble each other, so they are no more evidence than one bag.
    patients = patients_of(bags)
    evidence = len(bags) if patients is None else len(np.unique(patients))
    needed = _beyond_chance(evidence, tries)
    warnings = []
    for model, (what, values) in numbers.items():
        if np.ptp(values) <= 1e-6 * values.max():  # instances of unit length differ only by rounding
            continue
        ranks = rankdata(values)
        figures = []
        for words, target in task.separations(bags.labels, ranks, bags.class_names).items():
            correlation = np.corrcoef(ranks, target)[0, 1]
            if abs(correlation) > needed:
                figures.append(words)
        if figures:
            warnings.append(
                f"A bag's {what} alone reaches {some(figures, 3)}, so a model can score well without learning what "
                f"the targets mean. Compare your results with --model {model}."
            )
    return warnings


def _beyond_chance(count: int, tries: int) -> float:
    """The correlation that chance reaches in none of so many tries. Among shuffled values its variance is 1/(n-1)."""
    from scipy.stats import norm

    return float(norm.isf(CHANCE / tries) / np.sqrt(max(count - 1, 1)))


def _separates(members: np.ndarray, summaries: tuple[np.ndarray, ...], tries: int) -> np.ndarray:
    """The features that split the members from the other bags, but for at most 2% of each."""
    from scipy.stats import hypergeom

    found = np.zeros(summaries[0].shape[1], bool)
    n_members = int(members.sum())
    member_slips = int(SLIPS * n_members)
    other_slips = int(SLIPS * (len(members) - n_members))
    # How likely a shuffled feature is to put so many members at its top. Among few bags, that proves nothing.
    at_top = n_members - member_slips
    by_chance = hypergeom.sf(at_top - 1, len(members), n_members, at_top + other_slips)
    if tries * by_chance > CHANCE:
        return found
    for summary in summaries:
        inside = np.sort(summary[members], axis=0)
        outside = np.sort(summary[~members], axis=0)
        members_are_above = inside[member_slips] > outside[-1 - other_slips]
        members_are_below = inside[-1 - member_slips] < outside[other_slips]
        found |= members_are_above | members_are_below
    return found


def _follows(values: np.ndarray, summaries: tuple[np.ndarray, ...], tries: int) -> np.ndarray:
    """The features whose rank correlation with the values is within 0.02 of 1 or -1."""
    from scipy.stats import rankdata

    found = np.zeros(summaries[0].shape[1], bool)
    needed = max(1 - SLIPS, _beyond_chance(len(values), tries))
    mean_rank = (len(values) + 1) / 2
    target_ranks = rankdata(values) - mean_rank
    for summary in summaries:
        ranks = rankdata(summary, axis=0) - mean_rank
        # Multiplied out, since a constant feature has a norm of 0.
        norms = np.linalg.norm(target_ranks) * np.linalg.norm(ranks, axis=0)
        found |= np.abs(target_ranks @ ranks) > needed * norms
    return found
