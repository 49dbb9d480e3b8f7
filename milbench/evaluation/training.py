"""One model on all of a dataset's bags, for `train`."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from milbench.data.checks.fingerprints import fingerprints
from milbench.data.loading import Dataset
from milbench.evaluation.execution.jobs import one_thread
from milbench.evaluation.planning import takers_of
from milbench.evaluation.settings import Settings
from milbench.models.contract import ReportsCurves, TrainingSet, offers
from milbench.models.fitting import choices_of, fit_folds
from milbench.models.specs.spec import Spec
from milbench.models.user.importing import guarded
from milbench.progress import Progress
from milbench.results.figures import check_scores
from milbench.tasks import task_of

SMALL_BAG = 200_000  # values; on fewer, torch's threads mostly wait for each other, and on a busy machine for long


def train_on_all(spec: Spec, dataset: Dataset, settings: Settings, progress: Progress) -> tuple[Any, dict[str, Any]]:
    """The fitted model, which remembers what it was trained on, and what it chose."""
    bags = dataset.bags
    grid = spec.grid() if settings.tune else {}
    takers_of([spec], task_of(bags.labels, bags.task).name, dataset.name)  # refuses a model for other tasks
    model = spec.for_dataset(*dataset.presets, impute=settings.impute)
    fold = TrainingSet(np.arange(len(bags)), bags.labels, bags.groups, seed=settings.protocol.seed)

    def count_epoch(*_: object) -> None:
        progress.advance()

    each_epoch = count_epoch if offers(model, ReportsCurves) else None
    values_per_bag = bags.n_instances * bags.n_features / len(bags)
    wants_one_thread = model.uses_torch and values_per_bag < SMALL_BAG
    threads = one_thread(needs_torch=True) if wants_one_thread else nullcontext()
    with guarded(spec.name), threads, progress.during("Training", None, "epochs"):
        (fitted,) = fit_folds(model, bags, [fold], grid=grid, device=settings.torch_device, at_checkpoint=each_epoch)
        scores = fitted.decision_function(bags)
    check_scores(scores, bags.ids)
    fitted.origin_ = {
        "fingerprints": fingerprints(bags),
        "known_labels": bags.known_labels,
        "reading": settings.options.remembered(),
    }
    return fitted, choices_of(fitted, grid)
