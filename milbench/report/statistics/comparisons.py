"""Which models differ on one dataset."""

from collections.abc import Collection
from itertools import combinations
from typing import NamedTuple, TypedDict

import numpy as np

from milbench.report.statistics import significance
from milbench.results.cell import Cell
from milbench.results.evidence import Evidence, evidence_of, lack_of_evidence, samples_of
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
    if len(cells) < 2:
        return []
    evidence = evidence_of(cells[0])
    if evidence.method is None:
        return []
    differences = _differences(cells, metric, evidence, own)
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
                test=evidence.method,
            )
        )
    return comparisons


def _differences(cells: list[Cell], metric: Metric, evidence: Evidence, own: Collection[str]) -> list[_Difference]:
    by_fold = {cell.model: cell.measure()[metric.name] for cell in cells}
    samples = {cell.model: samples_of(cell, evidence)[metric.name] for cell in cells}
    differences = []
    for first, second in _pairs_to_test(list(by_fold), own):
        gaps = samples[first] - samples[second]
        if not lack_of_evidence(gaps, metric.name, evidence):
            size = float(np.nanmean(by_fold[first] - by_fold[second]))
            differences.append(_Difference(first, second, size, p_value(size, gaps, metric, evidence)))
    return differences


def p_value(size: float, gaps: np.ndarray, metric: Metric, evidence: Evidence) -> float:
    """For a difference between two models. `gaps` holds it on each fold, or on each resample of a fixed test set."""
    defined = gaps[~np.isnan(gaps)]
    trials = evidence.trials.get(metric.name)
    if evidence.method == "bootstrap":
        return significance.bootstrap_test(size, defined, evidence.patients, trials)
    return significance.corrected_t_test(defined, evidence.test_to_train, evidence.splits_with(gaps), trials)


def _pairs_to_test(models: list[str], own: Collection[str]) -> list[tuple[str, str]]:
    own_first = sorted(models, key=lambda model: model not in own)
    pairs = list(combinations(own_first, 2))
    return [pair for pair in pairs if pair[0] in own] or pairs
