"""Cross-validating models on datasets: only what the store lacks is trained, and each fold is stored as it ends."""

import logging
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from milbench import __version__
from milbench.bags import is_streamed
from milbench.data.checks import check_bags
from milbench.data.loading import Dataset, check_name, open_dataset
from milbench.data.options import ReadOptions
from milbench.data.sources import Sources
from milbench.errors import InputError, WorkError
from milbench.evaluation.cell import Cell
from milbench.evaluation.fitting import Task, fit_folds, fit_stacked, plan_fit
from milbench.evaluation.scheduling import MAX_JOBS, Batch, open_workers, run_batches
from milbench.evaluation.store import Store
from milbench.folds import Protocol, Split, make_splits, splits_digest
from milbench.models.base import Model, dense_bytes
from milbench.models.networks.base import NeuralModel
from milbench.models.specs import ModelChoice, as_json, resolved_parameters
from milbench.progress import Progress

STACK_BYTES = 2e9  # of scaled training data on a device at once
log = logging.getLogger(__name__)


@dataclass
class Settings:
    protocol: Protocol = field(default_factory=Protocol)
    jobs: int | None = None
    force: bool = False
    tune: bool = False
    timeout: float | None = None
    device: str = "cpu"
    scheduler: Any = None
    splits: Path | None = None
    options: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        self.protocol.check()
        if self.jobs is not None and not 1 <= self.jobs <= MAX_JOBS:
            raise InputError(f"--jobs must be from 1 to {MAX_JOBS}. Leave it out to use every core.")
        if self.timeout is not None and not self.timeout > 0:
            raise InputError("--timeout must be a number of seconds above 0.")
        if self.device != "cpu" and self.scheduler is None:
            from milbench.models.networks.torch_trainer import check_device

            check_device(self.device)


@dataclass
class Problem:
    """A dataset with its folds, or the reason that it has none."""

    name: str
    protocol: Protocol
    dataset: Dataset | None = None
    splits: list[Split] = field(default_factory=list)
    error: Exception | None = None

    @property
    def size(self) -> int:
        return self.dataset.bags.n_instances if self.dataset else 0


def open_problems(items: Sequence[Any], settings: Settings, sources: Sources) -> list[Problem]:
    """An item is anything that `load` takes, or a (name, that) pair. One that cannot be had stops no other."""
    named = [item if isinstance(item, tuple) and isinstance(item[0], str) else (None, item) for item in items]
    for _, data in named:
        check_name(data)
    problems: list[Problem] = []
    for name, data in named:
        try:
            dataset = open_dataset(data, settings.options, sources)
        except WorkError as error:
            problems.append(Problem(name or str(data), settings.protocol, error=error))
            continue
        if name:
            dataset.name = dataset.family = name
        if any(problem.dataset and problem.dataset.source == dataset.source and not name for problem in problems):
            continue
        if any(problem.name == dataset.name for problem in problems):
            dataset.name = str(data) if isinstance(data, str | Path) else f"{dataset.name}#{len(problems) + 1}"
        announce(dataset)
        problems.append(_with_splits(dataset, settings))
    if problems and all(isinstance(problem.error, InputError) for problem in problems):
        raise problems[0].error or AssertionError
    return problems


def announce(dataset: Dataset) -> None:
    """Say how a user's data was read, and what could mislead in it."""
    if not dataset.in_catalogue:
        for note in dataset.bags.notes:
            log.info("%s: %s", dataset.name, note)
        for warning in check_bags(dataset.bags):
            log.warning("%s: %s", dataset.name, warning)


def _with_splits(dataset: Dataset, settings: Settings) -> Problem:
    if settings.splits:
        from milbench.evaluation.split_files import read_splits

        splits = read_splits(settings.splits, dataset, settings.options)
        folds, repeats = (1 + max(getattr(split, name) for split in splits) for name in ("fold", "repeat"))
        return Problem(dataset.name, Protocol(folds, repeats, settings.protocol.seed), dataset, splits)
    try:
        splits = make_splits(dataset.bags.labels, settings.protocol, dataset.bags.groups)
        return Problem(dataset.name, settings.protocol, dataset, splits)
    except InputError as error:
        return Problem(dataset.name, settings.protocol, error=InputError(f"{dataset.name}: {error}"))


def resolve_model(choice: ModelChoice, dataset: Dataset, options: ReadOptions) -> Model:
    model = choice.for_dataset(*dataset.presets)
    return model._with(impute="median") if options.allow_missing else model


@cache
def library_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba", "torch")}
    return {"milbench": __version__, "python": platform.python_version(), **libraries, "machine": platform.machine()}


def plan_cell(choice: ModelChoice, problem: Problem, settings: Settings) -> tuple[Cell, Model]:
    grid = choice.grid() if settings.tune else {}
    name = choice.name + "+tuned" * bool(grid)
    if (dataset := problem.dataset) is None:
        empty = Cell(name, problem.name, problem.protocol, {}, "", "", np.array([]), 0, failure="failed")
        empty.error = str(problem.error)
        return empty, choice.model
    model = resolve_model(choice, dataset, settings.options)._canonical()
    on_device = settings.device != "cpu" and isinstance(model, NeuralModel)
    identity = {
        "method": choice.own_class.__qualname__,
        "revision": model.revision,
        "source": choice.source,
        "parameters": resolved_parameters(model),
        "grid": {key: [as_json(value) for value in values] for key, values in grid.items()},
        "device": "torch-" + settings.device.partition(":")[0] if on_device else "cpu",
        "data": dataset.digest,
        "splits": splits_digest(problem.splits, dataset.bags.groups),
        "seed": problem.protocol.seed,
    }
    labels, planned = dataset.bags.labels, len(problem.splits)
    return Cell(name, dataset.name, problem.protocol, identity, dataset.source, dataset.family, labels, planned), model


def _tasks(cell: Cell, choice: ModelChoice, model: Model, problem: Problem, settings: Settings) -> list[Task]:
    assert problem.dataset is not None
    bags, pickled = problem.dataset.bags, cloudpickle.dumps(model)
    fits = [plan_fit(split, cell.protocol.seed, bags) for split in problem.splits if split[:2] not in cell.folds]
    device = None if cell.identity["device"] == "cpu" else settings.device
    work, together = fit_folds, 1
    if device and isinstance(model, NeuralModel) and model.stackable and not is_streamed(bags):
        padded = 4.0 * len(bags) * bags.sizes.max() * (bags.n_features + 100) * model._schedule(len(bags)).full_batch
        if together := int(STACK_BYTES / (dense_bytes(bags) + padded)):
            work = fit_stacked
    grid, together = choice.grid() if settings.tune else {}, max(together, 1)
    return [
        Task(work, pickled, fits[start : start + together], grid, device) for start in range(0, len(fits), together)
    ]


def fits_remaining(pairs: Sequence[tuple[ModelChoice, Problem]], settings: Settings, store: Store) -> int:
    cells = {cell.key: cell for cell, _ in (plan_cell(choice, problem, settings) for choice, problem in pairs)}
    for cell in cells.values():
        store.restore(cell)
    return sum(cell.planned - len(cell.folds) for cell in cells.values())


def run_cells(
    pairs: Sequence[tuple[ModelChoice, Problem]], settings: Settings, store: Store, progress: Progress
) -> list[Cell]:
    """One cell a pair, in their order. A failure is a cell's status, not an exception."""
    cells: list[Cell] = []
    pending: dict[Batch, Cell] = {}
    alike: dict[str, list[Cell]] = {}  # cells of one key under several names are trained once, as the first
    warn = _once(log.warning)
    for choice, problem in pairs:
        cell, model = plan_cell(choice, problem, settings)
        cells.append(cell)
        if not choice.code.complete:
            warn(f"{choice.name}: its source cannot be found, or changed after import, so no stored result is reused.")
        if settings.tune and not cell.identity.get("grid") and problem.dataset:
            warn(f"{choice.name} has no parameters to tune, so it runs as it is.")
        if problem.dataset is None:
            warn(cell.error)
        elif not settings.force and store.restore(cell):
            continue
        elif cell.finished:
            store.save(cell)
        elif cell.key in alike:
            alike[cell.key].append(cell)
        else:
            try:
                if settings.scheduler is None:
                    model._check_memory(problem.dataset.bags)
                pending[Batch(choice, model, problem.dataset, _tasks(cell, choice, model, problem, settings))] = cell
                alike[cell.key] = [cell]
            except WorkError as error:
                cell.failure, cell.error = "failed", str(error)
                warn(f"{cell.model} on {cell.dataset} was not started. {error}")
                store.save(cell)
    if pending:
        store.check_writable()
        _train(pending, settings, store, progress, warn)
    for trained, *copies in alike.values():
        for cell in copies:
            cell.folds, cell.versions = dict(trained.folds), trained.versions
            cell.failure, cell.error = trained.failure, trained.error
            store.save(cell, merge=not (settings.force and cell.folds))
    for cell in cells:
        if flat := sum(len(fold.scores) > 1 and np.ptp(fold.scores) == 0 for fold in cell.folds.values()):
            warn(f"{cell.model} on {cell.dataset}: the scores are constant in {flat} folds: it tells no bags apart.")
    return cells


def _train(pending: dict[Batch, Cell], settings: Settings, store: Store, progress: Progress, warn: Any) -> None:
    batches = list(pending)
    # With --force, a cell's old folds stay until its first new one can replace them.
    stale = set(batches) if settings.force else set()
    with open_workers(batches, settings.jobs, settings.timeout, settings.scheduler) as workers:
        progress.start("Training", sum(cell.planned - len(cell.folds) for cell in pending.values()), "fits")
        try:
            for batch, outcome in run_batches(batches, workers, settings.timeout):
                cell = pending[batch]
                for warning in outcome.warnings:
                    warn(f"{batch}: {warning}")
                cell.folds |= {(result.repeat, result.fold): result for result in outcome.results}
                cell.versions = library_versions()
                if outcome.error:
                    cell.failure, cell.error = "timed out" if outcome.timed_out else "failed", outcome.error
                    warn(f"{batch}: {outcome.error}" if outcome.timed_out else f"{batch} failed. {outcome.error}")
                store.save(cell, merge=not (batch in stale and outcome.results))
                stale -= {batch} if outcome.results else set()
                progress.advance(cell.planned - len(cell.folds) if outcome.error else len(outcome.results))
        finally:
            progress.finish()


def _once(say: Callable[..., None]) -> Callable[[str], None]:
    return cache(lambda message: say("%s", message))
