"""Make the reference results that ship in milbench/reference. It trains only what they lack or what has gone stale."""

import argparse
from dataclasses import replace
from pathlib import Path

from joblib import cpu_count

from milbench.cli import console
from milbench.data.catalogue import expand_suites
from milbench.data.sources import Sources
from milbench.evaluation.planning import plan_cells
from milbench.evaluation.reference import read_reference, write_reference
from milbench.evaluation.runner import run_cells
from milbench.evaluation.settings import Settings
from milbench.evaluation.store import Store
from milbench.evaluation.studies import EXPERIMENTS, NETWORKS, TOPOLOGIES, models_by_dataset
from milbench.models.parsing import choose_models

LIMIT = 15 * 60  # seconds that a cell may take, on all the cores
UNLIMITED = {"auto", *NETWORKS, *TOPOLOGIES}
TOO_SLOW, NOT_RUN = "over 15 minutes", "not run"


def planned_models():
    """Each dataset's models: those of the papers' tables, and every model on Pevny's datasets."""
    models = models_by_dataset(EXPERIMENTS)
    return models | {dataset: [*models[dataset], "all"] for dataset in expand_suites(["pevny2016"])}


def train(plan, store):
    """A cell with a time limit first gets a tenth of it, and is given up if its pace would overrun the whole."""
    if plan.spec.name not in UNLIMITED:
        trial = replace(plan, cell=replace(plan.cell, folds={}))
        [cell] = run_cells([trial], Settings(timeout=LIMIT / 10), store, console.progress())
        seconds = [fold.seconds for fold in cell.folds.values()] or [LIMIT / 10]
        needed = sum(seconds) / len(seconds) * cell.planned / cpu_count()
        if cell.status == "timed out" and needed > LIMIT:
            pace = f"{len(cell.folds)} fits finished in {LIMIT // 10} s; projected: {needed / 60:.0f} minutes."
            return replace(cell, failure=TOO_SLOW, error=pace)
    return run_cells([plan], Settings(), store, console.progress())[0]


def update(plans, shipped, store, arguments):
    cells = {p: shipped.get((p.cell.model, p.cell.key)) or replace(p.cell, failure=NOT_RUN) for p in plans}
    for plan in [plan for plan, cell in cells.items() if cell.status == NOT_RUN]:
        store.restore(cell := cells[plan])
        if not cell.finished and not arguments.no_training:
            console.say(str(plan))
            cell = train(plan, store)
        if cell.status != NOT_RUN:
            failure = "" if cell.finished else cell.failure
            cells[plan] = replace(cell, failure=failure, versions=cell.versions | {"hardware": arguments.hardware})
        write_reference(list(cells.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", help="datasets or suites; default: all, smallest first")
    parser.add_argument("--hardware", required=True, help="the machine that the results folder is trained on")
    parser.add_argument("--results", type=Path, default=Path("milbench-results"), help="keeps finished folds")
    parser.add_argument("--no-training", action="store_true", help="only pack what the results folder holds")
    parser.add_argument("--retry", action="store_true", help="try the cells that were too slow again")
    arguments, models = parser.parse_args(), planned_models()
    console.show_log()
    if unknown := set(names := expand_suites(arguments.datasets) or list(models)) - set(models):
        parser.error(f"neither paper uses {', '.join(sorted(unknown))}")
    to_train = {NOT_RUN, TOO_SLOW} if arguments.retry else {NOT_RUN}
    shipped = {(cell.model, cell.key): cell for cell in read_reference() if cell.status not in to_train}
    work = [plan_cells(choose_models(models[name]), [name], Settings(), Sources()) for name in names]
    for plans in sorted(work, key=lambda plans: plans[0].dataset.bags.n_instances if plans[0].dataset else 0):
        if plans[0].dataset:
            update(plans, shipped, Store(arguments.results), arguments)
        else:
            console.say(plans[0].cell.error)


if __name__ == "__main__":
    main()
