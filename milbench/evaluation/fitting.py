"""What a worker does: fit on training bags and score test bags. No test label is ever sent to it."""

import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from threadpoolctl import ThreadpoolController

from milbench.bags import Bags
from milbench.errors import WorkError, describe
from milbench.evaluation.cell import FoldResult
from milbench.folds import Split, draw
from milbench.models.base import Model
from milbench.models.networks.base import NeuralModel
from milbench.models.specs import as_json
from milbench.models.tuning import search
from milbench.models.user.code import is_users_file


class Fit(NamedTuple):
    split: Split
    seed: int
    labels: np.ndarray  # of the training bags
    groups: np.ndarray | None


def plan_fit(split: Split, seed: int, bags: Bags) -> Fit:
    groups = None if bags.groups is None else bags.groups[split.train]
    return Fit(split, draw("fit", seed, split.repeat, split.fold), bags.labels[split.train], groups)


@dataclass
class Task:
    work: Callable[["Task", Model, Bags], list[Any]]
    model: bytes  # pickled here, so that a worker which cannot unpickle it can say so
    fits: list[Fit]
    grid: dict[str, list[Any]] = field(default_factory=dict)
    device: str | None = None


class Outcome(NamedTuple):
    results: list[Any]
    error: str = ""
    warnings: tuple[str, ...] = ()
    timed_out: bool = False


def perform(task: Task, bags: Bags) -> Outcome:
    """Never raises for a model's fault. What the model prints goes to standard error, to keep the results clean."""
    try:
        with warnings.catch_warnings(record=True, action="default") as caught, redirect_stdout(sys.stderr):
            model = cloudpickle.loads(task.model)
            with _one_thread(task.device is not None or (isinstance(model, NeuralModel) and not model.compiled)):
                results = task.work(task, model, bags)
        shown = [
            warning for warning in caught if not issubclass(warning.category, DeprecationWarning | ResourceWarning)
        ]
        return Outcome(results, warnings=tuple({str(warning.message).strip().split("\n")[0] for warning in shown}))
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
        return Outcome([], describe(error) + (f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""))


@lru_cache(maxsize=1)
def _thread_pools(loaded_modules: int) -> ThreadpoolController:
    """Finding the pools takes longer than a small fit, so it is repeated only after new imports."""
    return ThreadpoolController()


@contextmanager
def _one_thread(needs_torch: bool) -> Iterator[None]:
    """One core a fit: it is faster for small matrices, and sums in the same order whatever --jobs is."""
    torch = __import__("torch") if needs_torch else sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 0
    with _thread_pools(len(sys.modules)).limit(limits=1):
        try:
            if torch:
                torch.set_num_threads(1)
            yield
        finally:
            if torch:
                torch.set_num_threads(threads)


def score_test_bags(model: Model, bags: Bags, fit: Fit) -> np.ndarray:
    # Shuffled, because files are often sorted by class, and a bag's place would then give its label away.
    order = np.random.default_rng(fit.seed).permutation(len(fit.split.test))
    scores = np.empty(len(order))
    scores[order] = model.decision_function(bags[fit.split.test[order]])
    if not np.isfinite(scores).all():
        raise WorkError("Some scores are NaN or infinite. If training diverged, lower the rate or scale the features.")
    return scores


def _tuned(task: Task, model: Model, train: Bags, fit: Fit) -> tuple[Model, dict[str, Any]]:
    model = model._reseeded(fit.seed)
    chosen = search(model, task.grid, train, fit.labels, fit.groups) if task.grid else {}
    return model._with(**chosen), chosen


def _result(model: Model, bags: Bags, fit: Fit, chosen: dict[str, Any], seconds: float) -> FoldResult:
    split, started = fit.split, time.perf_counter()
    scores = score_test_bags(model, bags, fit)
    seconds += time.perf_counter() - started
    chosen = {name: as_json(value) for name, value in (chosen | model._choices()).items()}
    return FoldResult(split.repeat, split.fold, len(split.train), split.test, scores, seconds, chosen)


def fit_folds(task: Task, model: Model, bags: Bags) -> list[FoldResult]:
    results = []
    for fit in task.fits:
        started, train = time.perf_counter(), bags[fit.split.train]
        fitted, chosen = _tuned(task, model, train, fit)
        if task.device and isinstance(fitted, NeuralModel):
            next(fitted._stages(fitted._training(*fitted._prepare(train, fit.labels)), device=task.device))
        else:
            fitted._fit_grouped(train, fit.labels, fit.groups)
        results.append(_result(fitted, bags, fit, chosen, time.perf_counter() - started))
    return results


def fit_stacked(task: Task, model: Model, bags: Bags) -> list[FoldResult]:
    from milbench.models.networks.stacked_trainer import train_stacked

    started = time.perf_counter()
    stacks: dict[Any, list[Any]] = {}
    for fit in task.fits:
        train = bags[fit.split.train]
        network: Any
        network, chosen = _tuned(task, model, train, fit)
        training = network._training(*network._prepare(train, fit.labels))
        # Only networks of one shape and schedule can be stacked.
        shape = len(training.columns), training.schedule, repr(chosen)
        stacks.setdefault(shape, []).append((network, training, fit, chosen))
    for (features, *_), members in stacks.items():
        trained = train_stacked(
            members[0][0]._module(features), [member[1] for member in members], task.device or "cpu"
        )
        for (network, *_), weights in zip(members, trained, strict=True):
            network.weights_ = weights
    share = (time.perf_counter() - started) / len(task.fits)
    return [
        _result(network, bags, fit, chosen, share) for stack in stacks.values() for network, _, fit, chosen in stack
    ]
