"""What a worker does: fit on training bags and score test bags. No test label is ever sent to it."""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import ThreadpoolController

from milbench.bags import Bags, anonymous
from milbench.errors import WorkError
from milbench.evaluation.planning import Plan
from milbench.folds import Split, draw
from milbench.models.contract import ReportsCurves, TrainingSet, offers
from milbench.models.fitting import choices_of, fit_folds, on_device, reseeded, stack_size
from milbench.models.parameters import as_json
from milbench.models.user.code import apply_settings, located
from milbench.results.cell import FoldResult

Work = Callable[["Job", Any, Bags], list[Any]]
Answer = tuple[list[Any], set[str]]  # one result per split, and the model's warnings


@dataclass
class Job:
    """Some of a cell's splits, to be fitted at once."""

    work: Work
    model: bytes  # pickled here, so that a worker which cannot unpickle it can say so
    task: str
    splits: list[Split]
    folds: list[TrainingSet]
    grid: dict[str, list[Any]]
    device: str | None
    settings: dict[str, dict[str, Any]]  # of the user's modules


def fold_of(split: Split, cell_seed: int, labels: np.ndarray, groups: np.ndarray | None) -> TrainingSet:
    seed, groups = draw("fit", cell_seed, split.repeat, split.fold), None if groups is None else groups[split.train]
    return TrainingSet(
        split.train,
        labels[split.train],
        groups,
        split.validation,
        labels[split.validation],
        seed,
        draw("order", cell_seed),
    )


def make_jobs(plan: Plan, work: Work) -> list[Job]:
    """For the splits that the cell lacks. The protocol fixes the stacks, so a stack that lacks any is fitted whole."""
    cell, pickled, jobs = plan.cell, cloudpickle.dumps(plan.model), []
    settings = plan.spec.code.settings()
    size = stack_size(on_device(reseeded(plan.model, None), plan.device), unnamed(plan.data.bags, cell.task.name))
    stacks = np.array_split(np.arange(len(plan.splits)), -(-len(plan.splits) // max(size, 1)))
    for splits in ([plan.splits[place] for place in stack] for stack in stacks):
        if any((split.repeat, split.fold) not in cell.folds for split in splits):
            folds = [fold_of(split, cell.protocol.seed, cell.labels, cell.groups) for split in splits]
            jobs.append(Job(work, pickled, cell.task.name, splits, folds, plan.grid, plan.device, settings))
    return jobs


def unnamed(bags: Bags, task: str | None = None) -> Bags:
    """What any worker gets, so that a model sees the same wherever it runs."""
    bags = anonymous(bags)
    bags.feature_names, bags.class_names, bags.task = None, None, task
    return bags


def perform(job: Job, bags: Bags) -> Answer:
    """Any fault of the model's becomes a WorkError. What it prints goes to standard error."""
    try:
        with warnings.catch_warnings(record=True, action="default") as caught, redirect_stdout(sys.stderr):
            apply_settings(job.settings)
            model = cloudpickle.loads(job.model)
            with chdir(os.getcwd()), one_thread(job.device is not None or model.uses_torch):
                results = job.work(job, model, unnamed(bags, job.task))
    except (Exception, SystemExit) as error:
        raise WorkError(located(error)) from None
    shown = [warning for warning in caught if not issubclass(warning.category, DeprecationWarning | ResourceWarning)]
    return results, {str(warning.message).strip().split("\n")[0] for warning in shown}


@lru_cache(maxsize=1)
def _thread_pools(loaded_modules: int) -> ThreadpoolController:
    """Finding the pools takes longer than a small fit, so it is repeated only after new imports."""
    return ThreadpoolController()


@contextmanager
def one_thread(needs_torch: bool) -> Iterator[None]:
    """One core per fit: it is faster for small matrices, and sums in the same order whatever --jobs is."""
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


def score_test_bags(model: Any, bags: Bags, split: Split, fold: TrainingSet) -> np.ndarray:
    # Shuffled, because files are often sorted by class, and a bag's place would then give its label away.
    order = np.random.default_rng(fold.seed).permutation(len(split.test))
    return model.decision_function(bags[split.test[order]])[np.argsort(order)]


def fit_and_score(job: Job, model: Any, bags: Bags) -> list[FoldResult]:
    started = time.perf_counter()
    models = fit_folds(model, bags, job.folds, grid=job.grid, device=job.device)
    fits = list(zip(models, job.splits, job.folds, strict=True))
    scores = [score_test_bags(fitted, bags, split, fold) for fitted, split, fold in fits]
    seconds, results = (time.perf_counter() - started) / len(fits), []
    for (fitted, split, _), own_scores in zip(fits, scores, strict=True):
        chosen = {name: as_json(value) for name, value in choices_of(fitted, job.grid).items()}
        results.append(FoldResult.of(split, len(bags), own_scores, seconds, chosen))
        if offers(fitted, ReportsCurves):
            results[-1].curves = fitted.learning_curves()
    return results
