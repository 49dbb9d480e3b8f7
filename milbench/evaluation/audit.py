"""What choices made on the test fold would be worth. This module has no access to the store, so they stay here."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from milbench.bags import Bags
from milbench.errors import WorkError
from milbench.evaluation.figures import check_scores
from milbench.evaluation.intervals import defined_mean
from milbench.evaluation.jobs import Job, make_jobs, score_test_bags
from milbench.evaluation.planning import Plan
from milbench.evaluation.scheduling import fail, open_workers, run_jobs
from milbench.evaluation.settings import Settings
from milbench.folds import Split
from milbench.models.contract import configured
from milbench.models.fitting import fit_folds
from milbench.models.scaling import Scaler
from milbench.progress import Progress
from milbench.tasks import Metric, Task

FIGURES = ("honest", "test_threshold", "test_checkpoint", "global_scaling", "all_shortcuts")


class _Scores(NamedTuple):
    """One split's test scores at each checkpoint, and last those of the finished model."""

    split: Split
    fair: list[np.ndarray]
    peeked: list[np.ndarray] | None  # after scaling on all bags


def _at_checkpoints(job: Job, model: Any, bags: Bags) -> list[list[np.ndarray]]:
    scores: list[list[np.ndarray]] = [[] for _ in job.splits]

    def score(place: int, stage: Any) -> None:
        scores[place].append(score_test_bags(stage, bags, job.splits[place], job.folds[place]))

    for place, fitted in enumerate(fit_folds(model, bags, job.folds, device=job.device, at_checkpoint=score)):
        score(place, fitted)
    return scores


def _audit_folds(job: Job, model: Any, bags: Bags) -> list[_Scores]:
    scaler, peeked = Scaler.fit(bags, model.scale, model.impute), [None] * len(job.splits)
    if scaler.means is not None:
        peeked = _at_checkpoints(job, configured(model, scale="none"), scaler.transform(bags))  # type: ignore[assignment]
    return list(map(_Scores, job.splits, _at_checkpoints(job, model, bags), peeked))


def _figures(task: Task, metric: Metric, y: np.ndarray, scores: _Scores) -> dict[str, float | None]:
    def measured(stages: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray | None]:
        targets = [y] * len(stages)
        return task.measure(targets, stages)[metric.name], task.measure_at_best_threshold(targets, stages).get(
            metric.name
        )

    best = np.max if metric.higher_is_better else np.min
    (fair, thresholded), (leaky, both) = measured(scores.fair), measured(scores.peeked or scores.fair)
    return {
        "honest": fair[-1],
        "test_threshold": None if thresholded is None else thresholded[-1],
        "test_checkpoint": best(fair) if len(fair) > 1 else None,
        "global_scaling": leaky[-1] if scores.peeked else None,
        "all_shortcuts": best(leaky if both is None else both),
    }


def audit_cells(plans: Sequence[Plan], settings: Settings, progress: Progress) -> list[dict[str, Any]]:
    jobs = {plan: make_jobs(plan, _audit_folds) for plan in plans if plan.dataset}
    folds: dict[Plan, dict[tuple[int, int], dict[str, Any]]] = {plan: {} for plan in plans}
    for error in dict.fromkeys(plan.cell.error for plan in plans if plan.dataset is None):
        logging.getLogger(__name__).warning("%s", error)
    if jobs:
        with open_workers(jobs, settings) as workers:
            progress.start("Auditing", sum(plan.cell.planned for plan in jobs), "folds")
            try:
                for plan, results in run_jobs(jobs, workers, settings.timeout):
                    for scores in results:
                        _add_fold(plan, scores, folds[plan])
                    progress.advance(len(results))
            finally:
                progress.finish()
    return [_row(plan, [folds[plan][place] for place in sorted(folds[plan])]) for plan in plans]


def _add_fold(plan: Plan, scores: _Scores, folds: dict[tuple[int, int], dict[str, Any]]) -> None:
    split, task = scores.split, plan.cell.task
    try:
        for stage in scores.fair + (scores.peeked or []):
            check_scores(stage, plan.data.bags.ids[split.test])
    except WorkError as error:
        return fail(plan, error)
    folds[split.repeat, split.fold] = _figures(task, task.metrics[0], plan.cell.labels[split.test], scores)


def _row(plan: Plan, folds: list[dict[str, Any]]) -> dict[str, Any]:
    cell = plan.cell
    row = {"model": cell.model, "dataset": cell.dataset, "task": cell.task.name, "metric": cell.task.metrics[0].name}
    figures = {
        name: None if cell.failure else defined_mean(np.array([f[name] for f in folds], float)) for name in FIGURES
    }
    return row | figures | {"error": cell.error or None}
