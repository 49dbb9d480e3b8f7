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
from milbench.models.user.importing import contained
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
    cell = replace(plan.cell, folds={})
    store.restore(cell)
    return cell


def fits_remaining(plans: Sequence[Plan], store: Store) -> int:
    cells = {plan.cell.key: _stored(plan, store) for plan in plans if plan.dataset}
    return sum(cell.planned - len(cell.folds) for cell in cells.values())


def run_cells(plans: Sequence[Plan], settings: Settings, store: Store, progress: Progress) -> list[Cell]:
    """The plans' cells, in their order. A failure is a cell's status, not an exception."""
    for warning in dict.fromkeys(warning for plan in plans for warning in _warnings_before(plan, settings)):
        log.warning("%s", warning)
    missing = _missing(plans, settings, store)
    jobs: dict[Plan, list[Job]] = {}
    alike: dict[str, list[Plan]] = {}  # cells of one key under several names are trained once, as the first
    for plan in missing:
        if plan.cell.key in alike:
            alike[plan.cell.key].append(plan)
            continue
        try:
            if settings.scheduler is None:
                with contained():
                    check_memory(plan.model, plan.data.bags)
            jobs[plan] = make_jobs(plan, fit_and_score)
            alike[plan.cell.key] = [plan]
        except WorkError as error:
            fail(plan, error)
            store.save(plan.cell)
    # Under --force, the old folds stay as they are until all the new ones can replace them.
    replacing = {plan for plan in missing if settings.force and _stored(plan, store).folds}
    if jobs:
        store.check_writable()
        _train(jobs, replacing, settings, store, progress)
    for trained, *copies in alike.values():
        for plan in copies:
            _copy_outcome(trained.cell, plan.cell)
            if plan.cell.finished or plan not in replacing:
                store.save(plan.cell)
    for plan in plans:
        for warning in warnings(plan.cell):
            log.warning("%s: %s", plan, warning)
    return [plan.cell for plan in plans]


def _missing(plans: Sequence[Plan], settings: Settings, store: Store) -> list[Plan]:
    """Give each cell its stored folds, and return the plans that need more."""
    missing = []
    for plan in plans:
        if plan.dataset is None:
            continue
        if not settings.force and store.restore(plan.cell):
            continue
        if plan.cell.finished:
            store.save(plan.cell)  # it was run under another name
        else:
            missing.append(plan)
    return missing


def _copy_outcome(trained: Cell, copy: Cell) -> None:
    copy.folds = dict(trained.folds)
    copy.versions = trained.versions
    copy.failure = trained.failure
    copy.error = trained.error


def _warnings_before(plan: Plan, settings: Settings) -> list[str]:
    if plan.dataset is None:
        return [plan.cell.error]
    found = []
    if not plan.spec.code.complete:
        found.append(
            f"{plan.spec.name}: its source cannot be found, or it was changed or patched after import, so no stored "
            "result is reused."
        )
    if settings.tune and not plan.grid:
        found.append(f"{plan.spec.name} has no parameters to tune, so it runs as it is.")
    return found


def warnings(cell: Cell) -> list[str]:
    """What in a cell's scores should make a reader wary of its figures."""
    found = []
    several = [fold.scores for fold in cell.folds.values() if len(fold.scores) > 1]
    constant = sum(not np.ptp(scores, axis=0).any() for scores in several)
    if constant:
        found.append(f"the scores are constant in {constant} of {len(cell.folds)} folds, where it tells no bags apart.")
    if not cell.finished:
        return found
    folds = cell.ordered()
    unordered = sum(not cell.task.can_tell_apart(cell.labels[fold.test]) for fold in folds)
    if unordered and not cell.task.has_classes:  # folds of one class are counted in the results
        found.append(
            f"{unordered} of the {cell.planned} test sets have no {METRICS[cell.task.skill].title}, since no two of "
            "their targets can be put in order. The figure is over the others, if any; try --pooled."
        )
    tested = np.concatenate([fold.test for fold in folds])
    scores = np.concatenate([fold.scores for fold in folds])
    return found + cell.task.score_warnings(cell.labels[tested], scores, cell.class_names)


def _train(
    jobs: dict[Plan, list[Job]], replacing: set[Plan], settings: Settings, store: Store, progress: Progress
) -> None:
    left = {plan: sum(job.missing() for job in own) for plan, own in jobs.items()}
    saved: set[Plan] = set()
    with open_workers(jobs, settings) as workers:
        progress.start("Training", sum(left.values()), "fits")
        try:
            for plan, results in run_jobs(jobs, workers, settings.timeout):
                cell = plan.cell
                results = _finite(plan, results)
                cell.folds |= {(result.repeat, result.fold): result for result in results}
                cell.versions = library_versions()
                # A journal holds only folds, so it needs a file beside it, and cannot record a failure.
                needs_file = bool(cell.failure) or plan not in saved
                if cell.finished or (needs_file and plan not in replacing):
                    store.save(cell)
                    saved.add(plan)
                elif plan not in replacing:
                    store.append(cell, results)
                done = left[plan] if cell.failure else min(len(results), left[plan])
                progress.advance(done)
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
