"""One feature, or one number per bag, that tells the targets without any learning."""

import numpy as np

from milbench.bags import Bags
from milbench.errors import some
from milbench.tasks import Task

# Nothing is flagged that chance would bring about in more than this share of datasets.
CHANCE = 1e-3
SLIPS = 0.02
MAX_CONTRASTS = 100  # each costs a sort of every feature


def leaks(bags: Bags, task: Task, names: np.ndarray, summaries: tuple[np.ndarray, ...]) -> list[str]:
    """A warning for the features whose bag minimum, maximum or mean all but equals some part of the targets."""
    contrasts = task.contrasts(bags.labels, bags.class_names)
    tries = 2 * len(summaries) * len(names) * len(contrasts)  # in both directions
    columns, parts = np.zeros(len(names), bool), []
    for part, values in list(contrasts.items())[:MAX_CONTRASTS]:
        find = _separates if values.dtype == bool else _follows
        if len(np.unique(values)) > 1 and (found := find(values, summaries, tries)).any():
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
    evidence = len(bags) if bags.groups is None else len(np.unique(bags.groups))
    needed, warnings = _beyond_chance(evidence, tries), []
    for model, (what, values) in numbers.items():
        if np.ptp(values) <= 1e-6 * values.max():  # instances of unit length differ only by rounding
            continue
        ranks = rankdata(values)
        found = task.separations(bags.labels, ranks, bags.class_names)
        if figures := [words for words, target in found.items() if abs(np.corrcoef(ranks, target)[0, 1]) > needed]:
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
    total, count = len(members), int(members.sum())
    slips = int(SLIPS * count), int(SLIPS * (total - count))
    if tries * hypergeom.sf(count - slips[0] - 1, total, count, count - slips[0] + slips[1]) > CHANCE:
        return found
    for summary in summaries:
        ones, zeros = np.sort(summary[members], axis=0), np.sort(summary[~members], axis=0)
        found |= (ones[slips[0]] > zeros[-1 - slips[1]]) | (ones[-1 - slips[0]] < zeros[slips[1]])
    return found


def _follows(values: np.ndarray, summaries: tuple[np.ndarray, ...], tries: int) -> np.ndarray:
    """The features whose rank correlation with the values is within 0.02 of 1 or -1."""
    from scipy.stats import rankdata

    found = np.zeros(summaries[0].shape[1], bool)
    middle, needed = (len(values) + 1) / 2, max(1 - SLIPS, _beyond_chance(len(values), tries))
    own = rankdata(values) - middle
    for summary in summaries:
        ranks = rankdata(summary, axis=0) - middle
        found |= np.abs(own @ ranks) > needed * np.linalg.norm(own) * np.linalg.norm(ranks, axis=0)
    return found
