"""What choices made on the test fold would be worth. This module has no access to the store, so they stay here."""

import logging
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np

from milbench.bags import Bags
from milbench.evaluation.fitting import Fit, Task, plan_fit, score_test_bags
from milbench.evaluation.metrics import Sweep
from milbench.evaluation.runner import Problem, Settings, resolve_model
from milbench.evaluation.scheduling import Batch, open_workers, run_batches
from milbench.models.base import Model
from milbench.models.networks.base import NeuralModel
from milbench.models.scaling import Scaler
from milbench.models.specs import ModelChoice
from milbench.progress import Progress

CHECKPOINTS = 100
FIGURES = ("honest", "test_threshold", "test_checkpoint", "global_scaling", "all_shortcuts")


def _checkpoint_scores(model: Model, bags: Bags, fit: Fit) -> list[np.ndarray]:
    model, train = model._reseeded(fit.seed), bags[fit.split.train]
    if isinstance(model, NeuralModel):
        stages = model._stages(model._training(*model._prepare(train, fit.labels)), CHECKPOINTS)
        return [score_test_bags(stage, bags, fit) for stage in stages]
    return [score_test_bags(model._fit_grouped(train, fit.labels, fit.groups), bags, fit)]


def _audit_folds(task: Task, model: Model, bags: Bags) -> list[Any]:
    """For each fold: its split, the scores at each checkpoint, and the same after scaling on all bags."""
    scaler = Scaler.fit(bags, model.scale, model.impute)
    leaky = None if scaler.means is None else scaler.transform(bags)
    results = []
    for fit in task.fits:
        peeked = None if leaky is None else _checkpoint_scores(model._with(scale="none"), leaky, fit)
        results.append((fit.split, _checkpoint_scores(model, bags, fit), peeked))
    return results


def _figures(
    labels: np.ndarray, own: list[np.ndarray], peeked: list[np.ndarray] | None, stepped: bool
) -> dict[str, Any]:
    fair, leaky = (Sweep([labels] * len(scores), scores) for scores in (own, peeked or own))
    accuracy = fair.metrics()["accuracy"]
    return {
        "honest": accuracy[-1],
        "test_threshold": fair.best_accuracy()[-1],
        "test_checkpoint": accuracy.max() if stepped else None,
        "global_scaling": leaky.metrics()["accuracy"][-1] if peeked else None,
        "all_shortcuts": leaky.best_accuracy().max(),
    }


def audit_pairs(
    pairs: Sequence[tuple[ModelChoice, Problem]], settings: Settings, progress: Progress
) -> list[dict[str, Any]]:
    rows, batches = [], {}
    for choice, problem in pairs:
        rows.append({"model": choice.name, "dataset": problem.name, **dict.fromkeys(FIGURES), "error": None})
        if (dataset := problem.dataset) is None:
            rows[-1]["error"] = str(problem.error)
            continue
        model = resolve_model(choice, dataset, settings.options)
        fits = [plan_fit(split, problem.protocol.seed, dataset.bags) for split in problem.splits]
        pickled = cloudpickle.dumps(model)
        batches[Batch(choice, model, dataset, [Task(_audit_folds, pickled, [fit]) for fit in fits])] = rows[-1]
    folds: dict[Batch, dict[Any, dict[str, Any]]] = {batch: {} for batch in batches}
    if batches:
        with open_workers(list(batches), settings.jobs) as workers:
            progress.start("Auditing", sum(len(batch.tasks) for batch in batches), "folds")
            for batch, outcome in run_batches(list(batches), workers):
                batches[batch]["error"] = batches[batch]["error"] or outcome.error or None
                for split, own, peeked in outcome.results:
                    labels, stepped = batch.dataset.bags.labels[split.test], isinstance(batch.model, NeuralModel)
                    folds[batch][split[:2]] = _figures(labels, own, peeked, stepped)
                    progress.advance()
            progress.finish()
    for batch, row in batches.items():
        for name in FIGURES if not row["error"] else ():
            values = [folds[batch][place][name] for place in sorted(folds[batch])]
            row[name] = None if None in values else float(np.mean(values))
    for row in filter(lambda row: row["error"], rows):
        logging.getLogger(__name__).warning("%s on %s failed. %s", row["model"], row["dataset"], row["error"])
    return rows
