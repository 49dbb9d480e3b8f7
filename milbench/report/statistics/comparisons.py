"""Which models differ on one dataset."""

from collections.abc import Collection
from itertools import combinations
from typing import NamedTuple, TypedDict

import numpy as np

from milbench.report.statistics import significance
from milbench.results.cell import Cell
from milbench.results.figures import bootstrap
from milbench.tasks import Metric

TESTS = {"nadeau-bengio": "corrected resampled t-test", "bootstrap": "paired bootstrap"}


class Comparison(TypedDict):
    """A row of `comparisons` in a JSON report."""

    model: str
    against: str
    difference: float
    p: float
    holm_p: float
    significant: bool
    winner: str | None
    dataset: str
    metric: str
    test: str


class _Difference(NamedTuple):
    model: str
    against: str
    size: float
    p: float


def compare_on_one_dataset(
    cells: list[Cell], metric: Metric, alpha: float, own: Collection[str] = ()
) -> list[Comparison]:
    """Every pair or, if some models are the user's `own`, those against each other one. The cells share their folds."""
    if len(cells) < 2 or not (cells[0].has_fixed_test_set() or cells[0].is_cross_validation()):
        return []
    differences = _differences(cells, metric, own)
    corrected = significance.holm(np.array([difference.p for difference in differences]))
    comparisons = []
    for difference, holm_p in zip(differences, corrected.tolist(), strict=True):
        first_is_better = (difference.size > 0) == metric.higher_is_better
        better = difference.model if first_is_better else difference.against
        significant = holm_p <= alpha
        comparisons.append(
            Comparison(
                model=difference.model,
                against=difference.against,
                difference=difference.size,
                p=difference.p,
                holm_p=holm_p,
                significant=significant,
                winner=better if significant else None,
                dataset=cells[0].dataset,
                metric=metric.name,
                test="bootstrap" if cells[0].has_fixed_test_set() else "nadeau-bengio",
            )
        )
    return comparisons


def _differences(cells: list[Cell], metric: Metric, own: Collection[str]) -> list[_Difference]:
    has_fixed_test_set = cells[0].has_fixed_test_set()
    by_fold = {cell.model: cell.measure()[metric.name] for cell in cells}
    # One test set has no folds to vary over, so the spread comes from resampling it.
    samples = {cell.model: bootstrap(cell)[metric.name] for cell in cells} if has_fixed_test_set else by_fold
    differences = []
    for first, second in _pairs_to_test(list(by_fold), own):
        gaps = samples[first] - samples[second]
        gaps = gaps[~np.isnan(gaps)]
        if len(gaps) < 2:
            continue
        if has_fixed_test_set:
            size = float(np.mean(by_fold[first] - by_fold[second]))
            p = significance.bootstrap_test(size, gaps)
        else:
            size = float(gaps.mean())
            p = significance.corrected_t_test(gaps, cells[0].test_to_train())
        differences.append(_Difference(first, second, size, p))
    return differences


def _pairs_to_test(models: list[str], own: Collection[str]) -> list[tuple[str, str]]:
    own_first = sorted(models, key=lambda model: model not in own)
    pairs = list(combinations(own_first, 2))
    return [pair for pair in pairs if pair[0] in own] or pairs
