"""Inner cross-validation, on training bags alone."""

from itertools import product
from typing import Any

import numpy as np

from milbench.bags import Bags
from milbench.errors import InputError
from milbench.folds import Protocol, Split, make_splits
from milbench.models.base import Model

INNER_FOLDS = 3


def inner_splits(y: np.ndarray, groups: np.ndarray | None, seed: int, folds: int = INNER_FOLDS) -> list[Split]:
    """Fewer folds where a class, or the groups, would not fill them."""
    units = np.arange(len(y)) if groups is None else groups
    folds = min(folds, *(len(set(units[y == label])) for label in (0, 1)))
    if folds < 2:
        raise InputError("Inner cross-validation needs at least two training bags, or groups, of each class.")
    return make_splits(y, Protocol(folds, 1, seed), groups)


def search(model: Model, grid: dict[str, list[Any]], bags: Bags, y: np.ndarray, groups: Any) -> dict[str, Any]:
    """The grid's point with the best inner accuracy (balanced, if the classes are weighted); AUC breaks ties."""
    from sklearn.metrics import roc_auc_score
    from sklearn.utils.class_weight import compute_sample_weight

    splits, weight = inner_splits(y, groups, model._seed()), compute_sample_weight(model.class_weight, y)
    memo: dict[str, Any] = {}

    def merit(point: dict[str, Any]) -> tuple[float, float]:
        scores = model._with(**point)._inner_scores(bags, y, splits, memo)
        if not np.isfinite(scores).all():
            return -1, -1
        return round(float(np.average((scores > 0) == y, weights=weight)), 9), roc_auc_score(y, scores)

    return max((dict(zip(grid, values, strict=True)) for values in product(*grid.values())), key=merit)
