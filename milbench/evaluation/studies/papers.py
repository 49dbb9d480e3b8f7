"""A paper's experiments as a study, for `reproduce`."""

import logging
from dataclasses import asdict
from itertools import groupby

from milbench.data.catalogue.sources import Sources
from milbench.evaluation.planning import Plan
from milbench.evaluation.runner import fits_remaining, run_cells
from milbench.evaluation.settings import Settings
from milbench.evaluation.studies.files import Study
from milbench.evaluation.studies.plans import plan_study, specs_of
from milbench.folds import CrossValidation
from milbench.progress import Progress
from milbench.results.cell import Cell
from milbench.results.experiments import Experiment, models_by_dataset
from milbench.results.store import Store

log = logging.getLogger(__name__)


def study_of(experiments: list[Experiment], protocol: CrossValidation) -> Study:
    """With one entry per dataset, each is opened once, and a protocol that any of them can't take is refused."""
    entries = [{"models": models, "datasets": [dataset]} for dataset, models in models_by_dataset(experiments).items()]
    return Study(entries, protocol=asdict(protocol))


def run_by_dataset(study: Study, settings: Settings, sources: Sources, store: Store, progress: Progress) -> list[Cell]:
    """One dataset at a time, so that the largest one's need for memory does not limit the workers on the others."""
    all_plans = plan_study(study, specs_of(study), settings, sources)
    by_dataset = [list(plans) for _, plans in groupby(all_plans, key=lambda plan: plan.cell.dataset)]
    by_dataset.sort(key=_number_of_instances)

    fits = [fits_remaining(plans, store) for plans in by_dataset]
    fits_left = sum(fits)
    advice = " Stop at any time: the same command resumes." if fits_left else ""
    log.info("%s fits remain.%s", f"{fits_left:,}", advice)

    cells = []
    for plans, own_fits in zip(by_dataset, fits, strict=True):
        if own_fits:
            log.info("%s: %s of the %s fits left", plans[0].cell.dataset, f"{own_fits:,}", f"{fits_left:,}")
        cells += run_cells(plans, settings, store, progress)
        fits_left -= own_fits
    return cells


def _number_of_instances(plans: list[Plan]) -> int:
    dataset = plans[0].dataset
    return dataset.bags.n_instances if dataset else 0
