"""The one way in which a model is fitted, by `run`, `audit`, `train`, tuning, `auto` and a cluster's workers alike."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from milbench.bags import Bags
from milbench.folds import Split, inner_splits
from milbench.models.contract import (
    FitsTogether,
    GivesCheckpoints,
    ReportsChoices,
    SharesInnerWork,
    TrainingSet,
    UsesDevice,
    Watcher,
    configured,
    offers,
    optional_arguments,
)
from milbench.tasks import task_of

CHECKPOINTS = 100
Grid = Mapping[str, Sequence[Any]]


def fit_folds(
    model: Any,
    bags: Bags,
    folds: Sequence[TrainingSet],
    *,
    grid: Grid | None = None,
    device: str | None = None,
    at_checkpoint: Watcher | None = None,
) -> list[Any]:
    """A fitted copy of the model for each fold."""
    models = []
    for fold in folds:
        copy = reseeded(model, fold.seed)
        if grid:
            copy = configured(copy, **search(copy, grid, bags, fold, device))
        models.append(on_device(copy, device))
    if stack_size(models[0], bags):
        models[0].fit_together(models, bags, folds, at_checkpoint)
    else:
        fit_each(models, bags, folds, at_checkpoint)
    return models


def fit_each(models: Sequence[Any], bags: Bags, folds: Sequence[TrainingSet], at_checkpoint: Watcher | None) -> None:
    for place, (copy, fold) in enumerate(zip(models, folds, strict=True)):
        if at_checkpoint and offers(copy, GivesCheckpoints):
            for stage in copy.fit_with_checkpoints(*fold.arguments(bags), CHECKPOINTS):
                at_checkpoint(place, stage)
        else:
            _fit(copy, *fold.arguments(bags))


def _fit(model: Any, bags: Bags, y: np.ndarray, groups: Any, validation: Any) -> None:
    """A user's subclass may override `fit` with fewer parameters."""
    offered, signature = {"groups": groups, "validation": validation}, inspect.getfullargspec(model.fit)
    if signature.varargs:
        model.fit(bags, y, groups, validation)
    elif signature.varkw:
        model.fit(bags, y, **offered)
    else:
        model.fit(bags, y, **optional_arguments(model.fit, **offered))


def reseeded(model: Any, seed: int | None) -> Any:
    """The model's own `random_state` is added, so that it still tells two models apart."""
    if seed is None:
        return configured(model)
    return configured(model, random_state=(seed + (model.random_state or 0)) % 2**32)


def library_seed(model: Any) -> int:
    """The model's seed, in the range that every library takes."""
    return int(np.random.default_rng(model.random_state).integers(2**31))


def on_device(model: Any, device: str | None) -> Any:
    if device and offers(model, UsesDevice):
        model.use_device(device)
    return model


def stack_size(model: Any, bags: Bags) -> int:
    return model.folds_together(bags) if offers(model, FitsTogether) else 0


def choices_of(fitted: Any, grid: Grid | None = None) -> dict[str, Any]:
    """What tuning picked, and what the fit itself decided."""
    parameters = fitted.get_params(deep=False)
    chosen = {name: parameters[name] for name in grid or ()}
    return chosen | fitted.fitted_choices() if offers(fitted, ReportsChoices) else chosen


def inner_scores(
    model: Any, bags: Bags, fold: TrainingSet, splits: list[Split], memo: dict[str, Any], device: str | None = None
) -> np.ndarray:
    """Out-of-fold scores of the fold's training bags. `memo` lets later calls on the same fold share work."""
    if offers(model, SharesInnerWork):
        return model.inner_scores(bags[fold.train], fold.y, splits, memo)
    scores = []
    for split in splits:
        (fitted,) = fit_folds(model, bags, [fold.part(split.train)._replace(seed=None)], device=device)
        scores.append(fitted.decision_function(bags[fold.train[split.test]]))
    return np.concatenate(scores)[np.argsort(np.concatenate([split.test for split in splits]))]


def cross_fit(model: Any, bags: Bags, fold: TrainingSet, splits: list[Split]) -> tuple[np.ndarray, Any]:
    """The inner scores, and the model fitted on all the training bags."""
    memo: dict[str, Any] = {}
    scores = inner_scores(model, bags, fold, splits, memo)
    if offers(model, SharesInnerWork):
        return scores, model.fit_after_inner(memo)
    return scores, fit_folds(model, bags, [fold])[0]


def search(model: Any, grid: Grid, bags: Bags, fold: TrainingSet, device: str | None = None) -> dict[str, Any]:
    """The grid's best point on the fold's validation bags or, where it has none, by inner cross-validation."""
    task, fold, memo = task_of(fold.y, bags.task), fold._replace(seed=None), dict[str, Any]()
    can_judge = len(fold.validation) > 0 and task.can_tell_apart(fold.validation_y)
    if len(fold.validation) and not can_judge:
        warnings.warn(
            "the validation bags' targets are too alike to compare parameters, so inner folds chose them.", stacklevel=1
        )
    y = fold.validation_y if can_judge else fold.y
    splits = [] if can_judge else inner_splits(y, fold.groups, library_seed(model), task)

    def merit(point: dict[str, Any]) -> tuple[float, ...]:
        candidate = configured(model, **point)
        if splits:
            scores = inner_scores(candidate, bags, fold, splits, memo, device)
        else:
            scores = fit_folds(candidate, bags, [fold], device=device)[0].decision_function(bags[fold.validation])
        if not np.isfinite(scores).all():
            return (-np.inf,)
        return tuple(np.nan_to_num(task.merit(y, scores, task.weights(y, model.class_weight))))

    with warnings.catch_warnings(action="ignore"):  # what matters is what the chosen point's own fit warns of
        return max((dict(zip(grid, values, strict=True)) for values in product(*grid.values())), key=merit)
