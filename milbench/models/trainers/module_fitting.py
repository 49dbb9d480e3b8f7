"""Between a `ModuleModel` and the trainer: from folds to learners, and from learners to fitted state."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from milbench.bags import Bags, is_streamed
from milbench.errors import InputError, WorkError
from milbench.folds import validation_bags
from milbench.models.base import Examples
from milbench.models.contract import TrainingSet
from milbench.models.fitting import library_seed
from milbench.models.numerics.scaling import Scaler
from milbench.models.trainers.learner import Learner, Role, Scaling
from milbench.models.trainers.module_calls import Answer, Caller, allow_single_rows, noise_bag
from milbench.models.trainers.module_trainer import Reader, reader_of, train
from milbench.models.trainers.steppers import InTurn, Stacked, obstacle_to_stacking, reseed
from milbench.models.trainers.torch_trainer import weights_of

VALIDATION_SHARE = 0.15


def ready(module: nn.Module, features: int, outputs: int) -> nn.Module:
    """A new module, with any lazy layers given their sizes."""
    allow_single_rows(module.float())
    if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        with torch.no_grad():
            Caller(module, outputs)(module.eval(), *noise_bag(8, features))
    if not any(values.requires_grad for values in module.parameters()):
        raise InputError(
            f"{type(module).__name__} has no parameters to train. Layers in a plain list or dict are not seen: use "
            "nn.ModuleList or nn.ModuleDict."
        )
    return module


@torch.no_grad()
def answers(module: nn.Module, outputs: int, bags: Bags, device: str) -> list[Answer]:
    caller, read = Caller(module, outputs), reader_of([bags], device)
    caller.rehearse(module, bags, device)
    return [caller(module, *read(place)) for place in range(len(bags))]


@torch.no_grad()
def answer_alike(modules: Sequence[nn.Module], features: int, outputs: int, device: str) -> bool:
    """On a bag of noise, and with the same random numbers."""
    logits = []
    for module in modules:
        reseed(0, torch.device(device))
        with suppress(Exception):  # a module that takes no noise cannot be checked
            logits.append(Caller(module, outputs)(module, *noise_bag(16, features, device)).logits)
    return not logits or torch.allclose(logits[0], logits[-1], rtol=1e-4, atol=1e-5, equal_nan=True)


def _learner(model: Any, examples: Examples, places: np.ndarray, held_places: np.ndarray, scaler: Scaler) -> Learner:
    """`places` and `held_places` say where the reader finds the examples' training and validation bags."""
    task, device, y, held_y = model._task, model._device or "cpu", examples.y, examples.y[:0]
    model.outputs_, model.anchors_ = task.outputs(y), task.anchors(y)
    if model.patience and examples.validation:
        held_y = examples.validation.y
    elif model.patience:
        held = validation_bags(y, examples.groups, library_seed(model), task, VALIDATION_SHARE)
        places, y, held_places, held_y = places[~held], y[~held], places[held], y[held]

    def role(where: np.ndarray, own_y: np.ndarray) -> Role:
        if not len(own_y):
            return Role({}, {})
        targets = torch.tensor(task.network_targets(own_y, model.anchors_), dtype=torch.float32).to(device)
        weights = task.weights(own_y, model.class_weight).tolist()
        return Role(dict(zip(where.tolist(), targets, strict=True)), dict(zip(where.tolist(), weights, strict=True)))

    model._live = module = model._new_module().to(device)
    scaling, caller = Scaling(scaler, model.n_features_in_, device), Caller(module, model.outputs_)
    caller.rehearse(module, examples.bags, device)
    return Learner(module, caller, task, scaling, role(places, y), role(held_places, held_y), library_seed(model) << 31)


def fit_alone(model: Any, examples: Examples, each_epoch: bool) -> Iterator[Any]:
    """On bags that are scaled already."""
    parts = [examples.bags, examples.validation.bags] if examples.validation else [examples.bags]
    count = sum(map(len, parts))
    places, held_places = np.split(np.arange(count), [len(examples.y)])
    learner, read = _learner(model, examples, places, held_places, Scaler()), reader_of(parts, model._device or "cpu")
    for _ in _train([model], [learner], InTurn, read, count, library_seed(model)):
        if each_epoch:
            yield model
    yield model


def fit_in_step(models: Sequence[Any], bags: Bags, folds: Sequence[TrainingSet], stack: bool) -> Iterator[list[int]]:
    """All the folds go through the bags in one order. Each keeps its own scaling, weights, optimiser and early stop."""
    learners = [
        _learner(model, model._prepare(*fold.arguments(bags)), fold.train, fold.validation, model.scaler_)
        for model, fold in zip(models, folds, strict=True)
    ]
    largest = min(int(bags.sizes.max()), models[0].max_instances or bags.n_instances)
    if stack and (obstacle := obstacle_to_stacking(learners, bags.coords is not None, largest)):
        warnings.warn(f"its folds are trained one at a time, which is slower, because {obstacle}.", stacklevel=1)
        stack = False
    seed = library_seed(models[0]) if folds[0].shared_seed is None else folds[0].shared_seed
    read, slow = reader_of([bags], models[0]._device or "cpu"), is_streamed(bags) and len(folds) > 1
    yield from _train(models, learners, Stacked if stack else InTurn, read, len(bags), seed, slow)


def _train(
    models: Sequence[Any],
    learners: Sequence[Learner],
    kind: Any,
    read: Reader,
    count: int,
    seed: int,
    slow: bool = False,
) -> Iterator[list[int]]:
    recipe, rng = models[0], np.random.default_rng(seed)
    stepper = kind(learners, recipe.lr, recipe.weight_decay, recipe.max_instances)
    orders = (rng.permutation(count) for _ in range(recipe.epochs))
    for live in train(learners, stepper, read, orders, recipe.patience, slow):
        _refuse_divergence(learners)
        yield live
    _refuse_divergence(learners)
    for model, learner in zip(models, learners, strict=True):
        curves = {"training": learner.training.losses, "validation": learner.validation.losses}
        model.curves_ = {name: [float(f"{loss:.5g}") for loss in losses] for name, losses in curves.items() if losses}
        model.weights_, model.epoch_ = weights_of(learner.module), learner.best_epoch


def _refuse_divergence(learners: Sequence[Learner]) -> None:
    for learner in filter(lambda learner: learner.diverged, learners):
        raise WorkError(
            f"The loss of {learner.caller.place} became NaN or infinite in epoch {len(learner.training.losses)}. Look "
            "for a logarithm, root or division of 0, such as the deviation of a single instance; or lower lr."
        )
