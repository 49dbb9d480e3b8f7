"""Training cells: only what the store lacks is trained, and each fold is stored as it ends."""

import logging
import platform
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version

import numpy as np

from milbench import __version__
from milbench.errors import WorkError
from milbench.evaluation.execution.jobs import Job, fit_and_score, make_jobs
from milbench.evaluation.execution.scheduling import fail, open_workers, run_jobs
from milbench.evaluation.planning import Plan
from milbench.evaluation.settings import Settings
from milbench.models.numerics.footprint import check_memory
from milbench.progress import Progress
from milbench.results.cell import Cell, FoldResult
from milbench.results.figures import check_scores
from milbench.results.store import Store
from milbench.tasks import METRICS

log = logging.getLogger(__name__)


@cache
def library_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba", "torch")}
    return {"milbench": __version__, "python": platform.python_version(), **libraries, "machine": platform.machine()}


def _stored(plan: Plan, store: Store) -> Cell:
    store.restore(cell := replace(plan.cell, folds={}), plan.data.plain_name)
    return cell


def fits_remaining(plans: Sequence[Plan], store: Store) -> int:
    cells = {plan.cell.key: _stored(plan, store) for plan in plans if plan.dataset}
    return sum(cell.planned - len(cell.folds) for cell in cells.values())


def run_cells(plans: Sequence[Plan], settings: Settings, store: Store, progress: Progress) -> list[Cell]:
    """The plans' cells, in their order. A failure is a cell's status, not an exception."""
    for warning in dict.fromkeys(warning for plan in plans for warning in _warnings_before(plan, settings)):
        log.warning("%s", warning)
    jobs: dict[Plan, list[Job]] = {}
    alike: dict[str, list[Plan]] = {}  # cells of one key under several names are trained once, as the first
    for plan in plans:
        cell = plan.cell
        if plan.dataset is None or (not settings.force and store.restore(cell, plan.dataset.plain_name)):
            continue
        if cell.finished:
            store.save(cell)
        elif cell.key in alike:
            alike[cell.key].append(plan)
        else:
            try:
                if settings.scheduler is None:
                    check_memory(plan.model, plan.dataset.bags)
                jobs[plan], alike[cell.key] = make_jobs(plan, fit_and_score), [plan]
            except WorkError as error:
                fail(plan, error)
                store.save(cell)
    # Under --force, the old folds stay as they are until all the new ones can replace them.
    replacing = {plan for group in alike.values() for plan in group if settings.force and _stored(plan, store).folds}
    if jobs:
        store.check_writable()
        _train(jobs, replacing, settings, store, progress)
    for trained, *copies in alike.values():
        for plan in copies:
            plan.cell.folds, plan.cell.versions = dict(trained.cell.folds), trained.cell.versions
            plan.cell.failure, plan.cell.error = trained.cell.failure, trained.cell.error
            if plan.cell.finished or plan not in replacing:
                store.save(plan.cell)
    for plan in plans:
        for doubt in doubts(plan.cell):
            log.warning("%s: %s", plan, doubt)
    return [plan.cell for plan in plans]


def _warnings_before(plan: Plan, settings: Settings) -> list[str]:
    if plan.dataset is None:
        return [plan.cell.error]
    warnings = []
    if not plan.spec.code.complete:
        warnings.append(
            f"{plan.spec.name}: its source cannot be found, or changed after import, so no stored result is reused."
        )
    if settings.tune and not plan.grid:
        warnings.append(f"{plan.spec.name} has no parameters to tune, so it runs as it is.")
    return warnings


def doubts(cell: Cell) -> list[str]:
    found = []
    if flat := sum(len(fold.scores) > 1 and not np.ptp(fold.scores, axis=0).any() for fold in cell.folds.values()):
        found.append(f"the scores are constant in {flat} of {len(cell.folds)} folds, where it tells no bags apart.")
    if cell.finished:
        tests, scores = (np.concatenate(part) for part in zip(*cell.parts(), strict=True))
        blind = sum(not cell.task.can_tell_apart(cell.labels[test]) for test, _ in cell.parts())
        if blind and not cell.task.has_classes:  # those are counted in the results
            found.append(
                f"{blind} of the {cell.planned} test sets have no {METRICS[cell.task.skill].title}, since no two of "
                "their targets can be put in order. The figure is over the others, if any; try --pooled."
            )
        found += cell.task.score_warnings(cell.labels[tests], scores, cell.class_names)
    return found


def _train(
    jobs: dict[Plan, list[Job]], replacing: set[Plan], settings: Settings, store: Store, progress: Progress
) -> None:
    left = {plan: sum(len(job.splits) for job in own) for plan, own in jobs.items()}
    saved: set[Plan] = set()
    with open_workers(jobs, settings) as workers:
        progress.start("Training", sum(left.values()), "fits")
        try:
            for plan, results in run_jobs(jobs, workers, settings.timeout):
                cell, results = plan.cell, _finite(plan, results)
                cell.folds |= {(result.repeat, result.fold): result for result in results}
                cell.versions = library_versions()
                if cell.finished or (plan not in replacing and (cell.failure or plan not in saved)):
                    store.save(cell)
                    saved.add(plan)
                elif plan not in replacing:
                    store.append(cell, results)
                progress.advance(done := left[plan] if cell.failure else len(results))
                left[plan] -= done
        finally:
            progress.finish()


def _finite(plan: Plan, results: list[FoldResult]) -> list[FoldResult]:
    try:
        for result in results:
            check_scores(result.scores, plan.data.bags.ids[result.test])
    except WorkError as error:
        fail(plan, error)
        return []
    return results
