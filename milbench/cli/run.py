from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from milbench.cli import console
from milbench.cli.devices import Device
from milbench.cli.options import (
    DataAccess,
    Datasets,
    Folds,
    Jobs,
    Json,
    Models,
    Pooled,
    Repeats,
    Results,
    Seed,
    Timeout,
    Tune,
    reads_data,
)


@reads_data
def run(
    data: DataAccess,
    models: Models,
    datasets: Datasets,
    folds: Folds = 10,
    repeats: Repeats = 5,
    seed: Seed = 0,
    jobs: Jobs = None,
    results: Results = None,
    json: Json = False,
    force: Annotated[bool, Option("--force", help="Train again what is already stored.")] = False,
    pooled: Pooled = False,
    tune: Tune = False,
    timeout: Timeout = None,
    device: Device = "cpu",
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler: tcp://host:8786.")] = None,
    splits: Annotated[
        Path | None, Option(help="Use the folds in this file, or in this folder of CLAM's files.")
    ] = None,
    test: Annotated[
        str | None, Option(metavar="DATA", help="Train on all of --dataset, and score this cohort.")
    ] = None,
    test_labels: Annotated[
        list[str] | None, Option(metavar="FILE", help="A sheet of labels for --test. Repeatable.")
    ] = None,
    save_splits: Annotated[Path | None, Option(help="Write the folds as CSV.")] = None,
    save_scores: Annotated[Path | None, Option(help="Write the out-of-fold scores as CSV.")] = None,
) -> None:
    """Cross-validate models on datasets, training only what is missing."""
    from milbench.evaluation.figures import summarise
    from milbench.evaluation.planning import plan_cells
    from milbench.evaluation.runner import run_cells
    from milbench.evaluation.settings import Settings
    from milbench.evaluation.store import Store
    from milbench.folds import Protocol
    from milbench.locations import results_folder
    from milbench.models.parsing import choose_models
    from milbench.report.runs import run_text

    settings = Settings(
        protocol=Protocol(folds, repeats, seed),
        jobs=jobs,
        force=force,
        tune=tune,
        timeout=timeout,
        device=device,
        scheduler=scheduler,
        splits=splits,
        test=test,
        test_labels=tuple(test_labels or ()),
        options=data.options,
    )
    specs, store = choose_models(models), Store(results_folder(results))
    inputs = [
        *datasets,
        splits,
        test,
        *settings.test_labels,
        *data.options.label_files,
        data.sources.cache,
        store.folder,
    ]
    console.check_text(save_splits, save_scores)
    console.check_outputs([save_splits, save_scores], inputs + [file for spec in specs for file in spec.code.files])
    plans = plan_cells(specs, datasets, settings, data.sources)
    cells = run_cells(plans, settings, store, console.progress())
    rows = summarise(cells, pooled)
    if json:
        console.print_json(rows)
    else:
        print(run_text(plans, rows, pooled, console.width()))
    if save_splits:
        from milbench.evaluation.split_files import splits_csv

        opened = {plan.cell.dataset: (plan.dataset, plan.splits) for plan in plans if plan.dataset}
        console.deliver(splits_csv(list(opened.values())), save_splits)
    if save_scores:
        from milbench.evaluation.exports import scores_csv

        console.deliver(scores_csv(plans), save_scores)
    if not all(cell.finished for cell in cells):
        raise typer.Exit(1)
