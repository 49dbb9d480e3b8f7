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
    """For each split, the test scores at each checkpoint and then those of the finished model."""
    scores: list[list[np.ndarray]] = [[] for _ in job.splits]

    def score(place: int, stage: Any) -> None:
        scores[place].append(score_test_bags(stage, bags, job.splits[place], job.folds[place]))

    models = fit_folds(model, bags, job.folds, device=job.device, at_checkpoint=score)
    for place, fitted in enumerate(models):
        score(place, fitted)
    return scores


def _audit_folds(job: Job, model: Any, bags: Bags) -> list[_Scores]:
    peeked: Sequence[list[np.ndarray] | None] = [None] * len(job.splits)
    on_all_bags = Scaler.fit(bags, model.scale, model.impute)
    if on_all_bags.means is not None:
        peeked = _at_checkpoints(job, configured(model, scale="none"), on_all_bags.transform(bags))
    fair = _at_checkpoints(job, model, bags)
    return [_Scores(*fields) for fields in zip(job.splits, fair, peeked, strict=True)]


def _honest_folds(job: Job, model: Any, bags: Bags) -> list[_Scores]:
    results = fit_and_score(job, model, bags)
    return [_Scores(split, [result.scores], None) for split, result in zip(job.splits, results, strict=True)]


def _measure(
    task: Task, metric: Metric, y: np.ndarray, stages: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray | None]:
    """The metric at each checkpoint: as it is, and at the test fold's best threshold if a threshold matters to it."""
    targets = [y] * len(stages)
    plain = task.measure(targets, stages)[metric.name]
    return plain, task.measure_at_best_threshold(targets, stages).get(metric.name)


def _figures(task: Task, metric: Metric, y: np.ndarray, scores: _Scores) -> dict[str, float | None]:
    """One split's `FIGURES`; None for a shortcut that does not apply."""
    best = np.max if metric.higher_is_better else np.min
    fair, fair_thresholded = _measure(task, metric, y, scores.fair)
    peeked, peeked_thresholded = _measure(task, metric, y, scores.peeked or scores.fair)
    return {
        "honest": fair[-1],
        "test_threshold": None if fair_thresholded is None else fair_thresholded[-1],
        "test_checkpoint": best(fair) if len(fair) > 1 else None,
        "global_scaling": peeked[-1] if scores.peeked else None,
        "all_shortcuts": best(peeked if peeked_thresholded is None else peeked_thresholded),
    }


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
    if by_site and settings.splits:
        raise InputError("--site-column and --splits each choose the folds of an audit. Give one of them.")
    # Drawn folds would differ from a split file's in more than the shortcut.
    variants = {} if settings.splits else {plan: other_folds(plan, by_site) for plan in opened}
    predictors = {plan.cell.dataset: site_predictor(plan, settings) for plan in opened} if by_site else {}

    jobs = {plan: make_jobs(plan, _audit_folds) for plan in opened}
    others = [other for by_name in variants.values() for other in by_name.values()]
    others += [predictor for predictor in predictors.values() if predictor]
    jobs |= {plan: make_jobs(plan, _honest_folds) for plan in others}
    scores = _run(jobs, settings, progress)

    rows = []
    for plan in plans:
        shown = metric or plan.cell.task.metrics[0]
        rows.append(_row(plan, shown, variants.get(plan, {}), predictors.get(plan.cell.dataset), scores))
    return rows


def _row(
    plan: Plan, metric: Metric, variants: dict[str, Plan], predictor: Plan | None, scores: dict[Plan, list[_Scores]]
) -> dict[str, Any]:
    cell = plan.cell
    row: dict[str, Any] = {"model": cell.model, "dataset": cell.dataset, "task": cell.task.name, "metric": metric.name}
    row |= _means(plan, metric, scores)
    for name in OTHER_FOLDS:
        row[name] = _means(variants[name], metric, scores)["honest"] if name in variants else None
    row["site_prediction"] = _site_prediction(predictor, scores) if predictor else None
    errors = [part.cell.error for part in (plan, *variants.values(), predictor) if part and part.cell.error]
    row["error"] = errors[0] if errors else None
    return row


def _site_prediction(predictor: Plan, scores: dict[Plan, list[_Scores]]) -> dict[str, float | None]:
    tested = np.concatenate([split.test for split in predictor.splits])
    bags_per_site = np.bincount(predictor.cell.labels[tested])
    return {
        "accuracy": _means(predictor, METRICS["accuracy"], scores)["honest"],
        "baseline": float(bags_per_site.max() / bags_per_site.sum()),
        "sites": len(bags_per_site),
    }


def _run(jobs: dict[Plan, list[Job]], settings: Settings, progress: Progress) -> dict[Plan, list[_Scores]]:
    found: dict[Plan, list[_Scores]] = {plan: [] for plan in jobs}
    if not jobs:
        return found
    total = sum(plan.cell.planned for plan in jobs)
    with open_workers(jobs, settings) as workers, progress.during("Auditing", total, "folds"):
        for plan, results in run_jobs(jobs, workers, settings.timeout):
            found[plan] += results
            progress.advance(len(results))
            _fail_on_bad_scores(plan, results)
    return found


def _fail_on_bad_scores(plan: Plan, results: list[_Scores]) -> None:
    try:
        for scores in results:
            for stage in scores.fair + (scores.peeked or []):
                check_scores(stage, plan.data.bags.ids[scores.split.test])
    except WorkError as error:
        fail(plan, error)


def _means(plan: Plan, metric: Metric, scores: dict[Plan, list[_Scores]]) -> dict[str, float | None]:
    """Each of the `FIGURES`, over the splits."""
    if plan.cell.failure:
        return dict.fromkeys(FIGURES)
    # In a fixed order, so that the sums do not depend on which worker finished first.
    in_order = sorted(scores[plan], key=lambda own: (own.split.repeat, own.split.fold))
    folds = [_figures(plan.cell.task, metric, plan.cell.labels[own.split.test], own) for own in in_order]
    return {name: defined_mean(np.array([fold[name] for fold in folds], float)) for name in FIGURES}
