"""What choices made on the test fold would be worth. This module has no access to the store, so they stay here."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from milbench.bags import Bags
from milbench.errors import InputError, WorkError, some
from milbench.evaluation.audit.confounders import OTHER_FOLDS, other_folds, site_predictor
from milbench.evaluation.execution.jobs import Job, fit_and_score, make_jobs, score_test_bags
from milbench.evaluation.execution.scheduling import fail, open_workers, run_jobs
from milbench.evaluation.planning import Plan
from milbench.evaluation.settings import Settings
from milbench.folds import Split
from milbench.models.contract import configured
from milbench.models.fitting import fit_folds
from milbench.models.numerics.scaling import Scaler
from milbench.progress import Progress
from milbench.results.figures import check_scores
from milbench.results.intervals import defined_mean
from milbench.tasks import METRICS, Metric, Task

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


def _honest_folds(job: Job, model: Any, bags: Bags) -> list[_Scores]:
    return [
        _Scores(split, [result.scores], None)
        for split, result in zip(job.splits, fit_and_score(job, model, bags), strict=True)
    ]


def audit_cells(
    plans: Sequence[Plan], settings: Settings, progress: Progress, metric: Metric | None = None
) -> list[dict[str, Any]]:
    """One row per plan, by the metric or else by its task's first."""
    opened = [plan for plan in plans if plan.dataset]
    for plan in opened:
        if metric and metric not in plan.cell.task.metrics:
            known = some([own.name for own in plan.cell.task.metrics], 10)
            raise InputError(
                f"{plan.cell.dataset} is for {plan.cell.task.name}, which has no {metric.name}. Use {known}."
            )
    for error in dict.fromkeys(plan.cell.error for plan in plans if plan.dataset is None):
        logging.getLogger(__name__).warning("%s", error)
    by_site = bool(settings.options.site_column)
    variants = {plan: other_folds(plan, by_site) for plan in opened}
    predictors = {plan.cell.dataset: site_predictor(plan, settings) for plan in opened} if by_site else {}
    others = [*(other for own in variants.values() for other in own.values()), *filter(None, predictors.values())]
    jobs = {plan: make_jobs(plan, _audit_folds) for plan in opened}
    scores = _run(jobs | {plan: make_jobs(plan, _honest_folds) for plan in others}, settings, progress)

    rows = []
    for plan in plans:
        cell, shown = plan.cell, metric or plan.cell.task.metrics[0]
        row: dict[str, Any] = {
            "model": cell.model,
            "dataset": cell.dataset,
            "task": cell.task.name,
            "metric": shown.name,
        }
        row |= _means(plan, shown, scores) | dict.fromkeys(OTHER_FOLDS) | {"site_prediction": None}
        row |= {name: _means(other, shown, scores)["honest"] for name, other in variants.get(plan, {}).items()}
        if predictor := predictors.get(cell.dataset):
            counts = np.bincount(np.concatenate([predictor.cell.labels[split.test] for split in predictor.splits]))
            accuracy = _means(predictor, METRICS["accuracy"], scores)["honest"]
            row["site_prediction"] = {
                "accuracy": accuracy,
                "baseline": float(counts.max() / counts.sum()),
                "sites": len(counts),
            }
        errors = [
            own.cell.error for own in (plan, *variants.get(plan, {}).values(), predictor) if own and own.cell.error
        ]
        rows.append(row | {"error": errors[0] if errors else None})
    return rows


def _run(jobs: dict[Plan, list[Job]], settings: Settings, progress: Progress) -> dict[Plan, list[_Scores]]:
    found: dict[Plan, list[_Scores]] = {plan: [] for plan in jobs}
    if not jobs:
        return found
    with open_workers(jobs, settings) as workers:
        progress.start("Auditing", sum(plan.cell.planned for plan in jobs), "folds")
        try:
            for plan, results in run_jobs(jobs, workers, settings.timeout):
                found[plan] += results
                progress.advance(len(results))
                try:
                    for scores in results:
                        for stage in scores.fair + (scores.peeked or []):
                            check_scores(stage, plan.data.bags.ids[scores.split.test])
                except WorkError as error:
                    fail(plan, error)
        finally:
            progress.finish()
    return found


def _means(plan: Plan, metric: Metric, scores: dict[Plan, list[_Scores]]) -> dict[str, Any]:
    if plan.cell.failure:
        return dict.fromkeys(FIGURES)
    in_order = sorted(scores[plan], key=lambda own: (own.split.repeat, own.split.fold))
    folds = [_figures(plan.cell.task, metric, plan.cell.labels[own.split.test], own) for own in in_order]
    return {name: defined_mean(np.array([fold[name] for fold in folds], float)) for name in FIGURES}
