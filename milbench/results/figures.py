"""A cell's figures: its metrics, their intervals and the trivial baseline."""

from dataclasses import replace
from typing import Any

import numpy as np

from milbench.errors import WorkError, some
from milbench.results.cell import Cell
from milbench.results.intervals import defined_mean, half_interval, percentile_bounds, resampled_bags
from milbench.results.warnings import cell_warnings
from milbench.tasks import METRICS

LARGEST_SCORE = 1e75  # past it, the variance of a squared error is infinite
Figures = dict[str, float | None]


def summarise(cells: list[Cell], pooled: bool = False) -> list[dict[str, Any]]:
    """The rows of `run --json`. An unfinished cell has no figures: a part of the folds is a different protocol."""
    rows = []
    baselines: dict[tuple[str, str], Figures] = {}  # the same for every model on the same folds
    for cell in cells:
        row = _without_figures(cell)
        if cell.finished:
            folds = (cell.identity["data"], cell.identity["splits"])
            if folds not in baselines:
                baselines[folds] = _baseline(cell, pooled)
            row |= _figures(cell, pooled)
            row["baseline"] = baselines[folds]
            row["per_patient"] = _per_patient(cell, pooled)
            # Where not every bag is tested, the classes' shares of the whole dataset say nothing of the test sets.
            if not cell.is_cross_validation():
                row["majority"] = baselines[folds]["accuracy"]
        rows.append(row)
    return rows


def _without_figures(cell: Cell) -> dict[str, Any]:
    has_classes = cell.task.has_classes and len(cell.labels)
    return {
        "model": cell.model,
        "dataset": cell.dataset,
        "task": cell.task.name if cell.planned else None,
        **dict.fromkeys(METRICS),
        "intervals": dict.fromkeys(METRICS),
        "bounds": dict.fromkeys(METRICS),
        "interval_method": None,
        "baseline": dict.fromkeys(METRICS),
        "majority": _majority(cell.labels) if has_classes else None,
        "per_patient": None,
        "folds": len(cell.folds),
        "one_class_folds": 0,
        "seconds": sum(fold.seconds for fold in cell.folds.values()),
        "status": cell.status,
        "error": None if cell.finished else cell.error or None,
        "warnings": cell_warnings(cell),
        "parameters": cell.parameters,
        "chosen": [fold.chosen for fold in cell.ordered() if fold.chosen],
    }


def _majority(labels: np.ndarray) -> float:
    return float(np.bincount(labels).max() / len(labels))


def _means(values: dict[str, np.ndarray]) -> Figures:
    return dict.fromkeys(METRICS) | {name: defined_mean(folds) for name, folds in values.items()}


def _figures(cell: Cell, pooled: bool) -> dict[str, Any]:
    values = cell.measure(pooled)
    means = _means(values)
    halves: Figures = dict.fromkeys(METRICS)
    bounds: dict[str, list[float] | None] = dict.fromkeys(METRICS)
    method = None
    if cell.has_fixed_test_set():
        method = "bootstrap"
        for name, samples in bootstrap(cell).items():
            ends = percentile_bounds(samples)
            if ends is not None:
                bounds[name] = ends
                halves[name] = (ends[1] - ends[0]) / 2
    elif cell.is_cross_validation() and not pooled:
        method = "nadeau-bengio"
        ratio = cell.test_to_train()
        for name, folds in values.items():
            mean = means[name]
            half = half_interval(folds, ratio)
            if mean is not None and half is not None:
                bounds[name] = [mean - half, mean + half]
                halves[name] = half
    one_class = int(np.isnan(values[cell.task.skill]).sum()) if cell.task.has_classes else 0
    return means | {"intervals": halves, "bounds": bounds, "interval_method": method, "one_class_folds": one_class}


def bootstrap(cell: Cell) -> dict[str, np.ndarray]:
    """Each metric on each resample of a fixed test set's patients, averaged over the fits that scored it."""
    folds = cell.ordered()
    test = folds[0].test
    patients = test if cell.groups is None else cell.groups[test]
    values = []
    for samples in resampled_bags(patients):
        targets = [cell.labels[test[sample]] for sample in samples]
        by_fold = [cell.task.measure(targets, [fold.scores[sample] for sample in samples]) for fold in folds]
        values.append({name: np.mean([fold[name] for fold in by_fold], axis=0) for name in by_fold[0]})
    return {name: np.concatenate([batch[name] for batch in values]) for name in values[0]}


def _baseline(cell: Cell, pooled: bool) -> Figures:
    """The figures of a model that sees only its training bags' targets."""
    folds = {}
    for place, fold in cell.folds.items():
        score = cell.task.trivial_score(cell.labels[fold.train(len(cell.labels))])
        folds[place] = replace(fold, scores=np.broadcast_to(score, fold.scores.shape))
    return _means(replace(cell, folds=folds).measure(pooled))


def _per_patient(cell: Cell, pooled: bool) -> dict[str, Any] | None:
    """A patient's score is the mean of their test bags'. A patient whose bags differ in their targets has none."""
    if cell.groups is None or np.bincount(cell.groups).max() == 1:
        return None
    targets = []
    scores = []
    counted: set[int] = set()
    mixed: set[int] = set()
    for test, bag_scores in cell.parts(pooled):
        patients, first, owner = np.unique(cell.groups[test], return_index=True, return_inverse=True)
        y = cell.labels[test]
        sums = np.zeros((len(patients), *bag_scores.shape[1:]))
        np.add.at(sums, owner, bag_scores)
        patient_scores = (sums.T / np.bincount(owner)).T
        agreed = np.bincount(owner, y != y[first][owner]) == 0
        counted.update(patients[agreed].tolist())
        mixed.update(patients[~agreed].tolist())
        if agreed.any():
            targets.append(y[first][agreed])
            scores.append(patient_scores[agreed])
    figures = _means(cell.task.measure(targets, scores) if targets else {})
    return figures | {"patients": len(counted), "mixed": len(mixed)}


def check_scores(scores: np.ndarray, ids: np.ndarray) -> None:
    """`ids` names the bag of each score, or of each row of them."""
    sizes = np.abs(scores.reshape(len(ids), -1), dtype=float)
    bad = ~(sizes < LARGEST_SCORE).all(axis=1)  # written so that NaN is bad too
    if bad.any():
        raise WorkError(
            f"The score of {some(dict.fromkeys(ids[bad].tolist()))} is NaN or infinite. Look for extreme values in "
            "those bags; if training diverged, lower the rate or scale the features."
        )
