"""Between a `ModuleModel` and the loop over epochs: from folds to learners, and from learners to fitted state."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from milbench.bags import Bags
from milbench.errors import WorkError
from milbench.folds import validation_bags
from milbench.models.base import Examples
from milbench.models.contract import TrainingSet
from milbench.models.fitting import library_seed, reseeded
from milbench.models.numerics.scaling import Scaler
from milbench.models.trainers.pytorch.module_recipe.calling import Caller
from milbench.models.trainers.pytorch.module_recipe.epochs import learning_rates, train
from milbench.models.trainers.pytorch.module_recipe.feeding import Feed
from milbench.models.trainers.pytorch.module_recipe.inputs import Scaling
from milbench.models.trainers.pytorch.module_recipe.learner import Learner, Monitor, Subset
from milbench.models.trainers.pytorch.module_recipe.reach import Reach
from milbench.models.trainers.pytorch.module_recipe.stackability import (
    Watch,
    obstacle_to_stacking,
    obstacle_to_taking_turns,
)
from milbench.models.trainers.pytorch.module_recipe.steppers import InTurn, Stacked
from milbench.models.trainers.pytorch.optimiser import AdamSettings
from milbench.models.trainers.pytorch.state import weights_of
from milbench.models.trainers.pytorch.steps import SideBySideError
from milbench.notes import state
from milbench.tasks import METRICS

if TYPE_CHECKING:
    from milbench.models.trainers.module_model import ModuleModel

VALIDATION_SHARE = 0.15


def fit_alone(model: "ModuleModel", examples: Examples) -> None:
    """On bags that are scaled already."""
    parts = [examples.bags, examples.validation.bags] if examples.validation else [examples.bags]
    n_bags = sum(len(part) for part in parts)
    training_places, validation_places = np.split(np.arange(n_bags), [len(examples.y)])
    checkpoints = _Checkpoints()

    def fit(feed: Feed) -> None:
        learner = _learner(model, examples, training_places, validation_places, Scaler())
        _train([model], [learner], InTurn, feed, _orders(n_bags, model.epochs, library_seed(model)), checkpoints)

    _with_feed(fit, parts, model._device or "cpu")
    model._checkpoint()  # the last is the fitted model, which has gone back to its best epoch


def fit_in_step(models: Sequence["ModuleModel"], bags: Bags, folds: Sequence[TrainingSet], stack: bool) -> None:
    """All the folds go through the bags in one order. Each keeps its own scaling, weights, optimiser and early stop.

    They train side by side, to share a stack or each read of a bag, only while that is shown to change nothing.
    The models must have the same parameters, apart from their seeds.
    """
    fit = partial(_fit_in_step, models, bags, folds, stack, _Checkpoints())
    _with_feed(fit, [bags], models[0]._device or "cpu")


def _with_feed(fit: Callable[[Feed], None], parts: Sequence[Bags], device: str) -> None:
    """If the bags that stay on the device leave too little room to train, training starts again without them."""
    feed = Feed(parts, device, keep=True)
    try:
        fit(feed)
        return
    except torch.OutOfMemoryError:
        if not feed.kept:
            raise
    finally:
        feed.kept.clear()
    fit(Feed(parts, device))


def _fit_in_step(
    models: Sequence["ModuleModel"],
    bags: Bags,
    folds: Sequence[TrainingSet],
    stack: bool,
    checkpoints: "_Checkpoints",
    feed: Feed,
) -> None:
    first = models[0]
    seed = library_seed(first) if folds[0].shared_seed is None else folds[0].shared_seed
    reads_are_slow = first._reads_are_slow(bags)
    abandoned = None
    if stack or (reads_are_slow and len(folds) > 1):
        learners = [_learner_of_fold(model, bags, fold) for model, fold in zip(models, folds, strict=True)]
        for stepper_class in (Stacked, InTurn) if stack else (InTurn,):
            obstacle = _obstacle(stepper_class, first, learners, bags)
            if obstacle is None:
                watch = Watch(learners)
                orders = _orders(len(bags), first.epochs, seed)
                try:
                    _train(models, learners, stepper_class, feed, orders, checkpoints, watch, reads_are_slow)
                    return
                except SideBySideError as error:
                    watch.restore()
                    _state_obstacle(str(error))
                    break
            if stepper_class is Stacked or not stack:
                _state_obstacle(obstacle)
            if not reads_are_slow:
                break
        abandoned = Reach(learners[0].module)

    for model, fold in zip(models, folds, strict=True):
        with model._randomness():
            learner = _learner_of_fold(model, bags, fold)
            _train([model], [learner], InTurn, feed, _orders(len(bags), model.epochs, seed), checkpoints)
    if abandoned and abandoned.has_changed():
        warnings.warn(
            "it changes a class attribute or a global variable, so one fold may affect the next. Keep that state in "
            "the module itself.",
            stacklevel=1,
        )


def why_not_stacked(model: "ModuleModel", bags: Bags, y: np.ndarray) -> str | None:
    """Why this model's folds would not be stacked on such bags, or None if they would. Nothing is trained."""
    if not model.stack:
        return "stack=false"
    if model.precision == "bf16":
        return "precision=bf16"
    if model._stack_size(bags) == 1:
        return "it is too large to gain from it"
    learners = []
    for seed in range(2):
        copy = reseeded(model, seed)
        copy._device = model._device
        with copy._randomness():
            examples = copy._prepare(bags, y)
            learners.append(_learner(copy, examples, np.arange(len(y)), np.arange(0), copy.scaler_))
    with model._randomness():
        return _obstacle(Stacked, model, learners, bags)


def _obstacle(
    stepper_class: type[InTurn] | type[Stacked], model: "ModuleModel", learners: Sequence[Learner], bags: Bags
) -> str | None:
    has_coords = bags.coords is not None
    if stepper_class is InTurn:
        return obstacle_to_taking_turns(learners, has_coords)
    largest_bag = min(int(bags.sizes.max()), model.max_instances or bags.n_instances)
    return obstacle_to_stacking(learners, has_coords, largest_bag)


def _state_obstacle(obstacle: str) -> None:
    state(f"its folds are trained one at a time, which is slower, because {obstacle}.")


class _Checkpoints:
    """Shows each epoch of a model once, even if its training has had to start again."""

    def __init__(self) -> None:
        self.last_shown: dict[int, int] = {}

    def show(self, model: "ModuleModel", epoch: int) -> None:
        if epoch > self.last_shown.get(id(model), 0):
            self.last_shown[id(model)] = epoch
            model._checkpoint()


def _learner_of_fold(model: "ModuleModel", bags: Bags, fold: TrainingSet) -> Learner:
    examples = model._prepare(*fold.arguments(bags))
    return _learner(model, examples, fold.train, fold.validation, model.scaler_)


def _learner(
    model: "ModuleModel", examples: Examples, training_places: np.ndarray, validation_places: np.ndarray, scaler: Scaler
) -> Learner:
    """The places say where the feed finds the examples' training and validation bags."""
    task = model._task
    device = model._device or "cpu"
    model.outputs_ = task.outputs(examples.y)
    model.anchors_ = task.anchors(examples.y)

    if not model.patience:
        training = _subset(model, training_places, examples.y)
        validation_places = validation_places[:0]
        validation_y = examples.y[:0]
    elif examples.validation:
        training = _subset(model, training_places, examples.y)
        validation_y = examples.validation.y
    else:
        held_out = validation_bags(examples.y, examples.groups, library_seed(model), task, VALIDATION_SHARE)
        training = _subset(model, training_places[~held_out], examples.y[~held_out])
        validation_places = training_places[held_out]
        validation_y = examples.y[held_out]
    validation = _subset(model, validation_places, validation_y)
    monitor = None
    if model.monitor != "loss":
        monitor = Monitor(METRICS[model.monitor], task, model.anchors_, validation_places.tolist(), validation_y)

    module = model._new_module().to(device)
    model._live = module  # so that the model can score at a checkpoint
    caller = Caller(module, model.outputs_)
    caller.learn_layout(module, examples.bags, device)
    scaling = Scaling.of(scaler, model.n_features_in_, device)
    # A step's number is added to this seed. The shift keeps the seeds of two fits apart.
    seed = library_seed(model) << 31
    return Learner(
        module, caller, task, scaling, training, validation, seed, model.label_smoothing, monitor, model.precision
    )


def _subset(model: "ModuleModel", places: np.ndarray, y: np.ndarray) -> Subset:
    if not len(y):
        return Subset({}, {})
    network_targets = model._task.network_targets(y, model.anchors_)
    targets = torch.tensor(network_targets, dtype=torch.float32).to(model._device or "cpu")  # (bags, 2)
    weights = model._task.weights(y, model.class_weight)
    return Subset(
        targets=dict(zip(places.tolist(), targets, strict=True)),
        weights=dict(zip(places.tolist(), weights.tolist(), strict=True)),
    )


def _orders(n_bags: int, epochs: int, seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    for _ in range(epochs):
        yield rng.permutation(n_bags)


def _train(
    models: Sequence["ModuleModel"],
    learners: Sequence[Learner],
    stepper_class: type[InTurn] | type[Stacked],
    feed: Feed,
    orders: Iterator[np.ndarray],
    checkpoints: _Checkpoints,
    watch: Watch | None = None,
    reads_are_slow: bool = False,
) -> None:
    """Every epoch ends with a checkpoint for each fold that was in it."""
    first = models[0]
    settings = AdamSettings(first.lr, decoupled=first.weight_decay, batch_size=first.batch_size, clip=first.clip)
    stepper = stepper_class(learners, settings, first.max_instances)
    rates = learning_rates(first.lr, first.epochs, first.warmup, first.schedule)
    for live in train(learners, stepper, feed, orders, rates, first.patience, reads_are_slow):
        if watch:
            watch.check()
        _refuse_divergence(learners)
        for fold in live:
            checkpoints.show(models[fold], epoch=len(learners[fold].training.epoch_losses))
    _refuse_divergence(learners)
    for model, learner in zip(models, learners, strict=True):
        model.weights_ = weights_of(learner.module)
        model.epoch_ = learner.best_epoch
        model.curves_ = _curves(learner)
        _warn_if_unmonitored(learner)


def _warn_if_unmonitored(learner: Learner) -> None:
    if learner.monitor is None or math.isfinite(learner.best_merit.by_metric):
        return
    name = learner.monitor.metric.name
    if learner.validation.targets:
        text = f"a fit's validation bags left monitor={name} undefined, so their loss chose its epoch."
    else:
        text = f"a fit had too few bags to set any aside for monitor={name}, so its last epoch was kept."
    warnings.warn(text, stacklevel=1)


def _curves(learner: Learner) -> dict[str, list[float]]:
    curves = {}
    for name, subset in (("training", learner.training), ("validation", learner.validation)):
        if subset.epoch_losses:
            # Five digits keep the stored results small.
            curves[name] = [float(f"{loss:.5g}") for loss in subset.epoch_losses]
    return curves


def _refuse_divergence(learners: Sequence[Learner]) -> None:
    for learner in learners:
        if learner.diverged:
            epoch = len(learner.training.epoch_losses)
            raise WorkError(
                f"The loss of {learner.caller.location} became NaN or infinite in epoch {epoch}. Look for a "
                "logarithm, root or division of 0, such as the deviation of a single instance; or lower lr."
            )
