from collections import Counter
from itertools import groupby, product
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from milbench.cli import console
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
    device: Annotated[str, Option(help="Where networks train: cpu, cuda or mps.")] = "cpu",
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler: tcp://host:8786.")] = None,
    splits: Annotated[Path | None, Option(help="Use the folds in this CSV file.")] = None,
    save_splits: Annotated[Path | None, Option(help="Write the folds as CSV.")] = None,
    save_scores: Annotated[Path | None, Option(help="Write the out-of-fold scores as CSV.")] = None,
) -> None:
    """Cross-validate models on datasets, training only what is missing."""
    from milbench.data.catalogue import expand_suites
    from milbench.evaluation.runner import Settings, open_problems, run_cells
    from milbench.evaluation.store import Store
    from milbench.folds import Protocol
    from milbench.locations import results_folder
    from milbench.models.specs import choose_models

    console.check_text(save_splits, save_scores)
    console.check_outputs([save_splits, save_scores], [*datasets, splits])
    settings = Settings(
        Protocol(folds, repeats, seed), jobs, force, tune, timeout, device, scheduler, splits, data.options
    )
    choices = choose_models(models)
    problems = open_problems(expand_suites(datasets), settings, data.sources)
    pairs = [(choice, problem) for problem, choice in product(problems, choices)]
    cells = run_cells(pairs, settings, Store(results_folder(results)), console.progress())
    rows = [cell.summary(pooled) for cell in cells]
    if json:
        console.print_json(rows)
    else:
        _print_tables(cells, rows, pairs, pooled)
    if save_splits or save_scores:
        from milbench.evaluation.split_files import scores_csv, splits_csv

        opened = [(problem.dataset, problem.splits) for problem in problems if problem.dataset]
        if save_splits:
            console.deliver(splits_csv(opened), save_splits)
        if save_scores:
            console.deliver(scores_csv(cells, {dataset.name: dataset for dataset, _ in opened}), save_scores)
    if not all(cell.finished for cell in cells):
        raise typer.Exit(1)


def _usual_choices(chosen: list[dict[str, Any]]) -> str:
    """An ensemble's mean weights, and the value that tuning picked most often."""
    parts = []
    for name in chosen[0]:
        values = [fold[name] for fold in chosen if name in fold]
        value, count = Counter(map(str, values)).most_common(1)[0]
        weight = name.startswith("weight of ")
        parts.append(f"{name} {sum(values) / len(values):.2f}" if weight else f"{name} {value} in {count} folds")
    return "; ".join(parts)


def _print_tables(cells: list[Any], rows: list[dict[str, Any]], pairs: list[Any], pooled: bool) -> None:
    from milbench.report.content import result_notes
    from milbench.report.layout import Table, number, paragraph, text_table

    def figure(row: dict[str, Any], metric: str) -> str:
        interval = row["intervals"][metric]
        return number(row[metric]) + ("" if interval is None else f" ± {interval:.3f}")

    width = console.width()
    for dataset, group in groupby(zip(cells, rows, pairs, strict=True), lambda item: item[0].dataset):
        members = list(group)
        first, majority = members[0][0], members[0][1]["majority"]
        title = f"{dataset}, {first.protocol}" + (
            f". Always answering the larger class: {majority:.3f}" if majority else ""
        )
        body = [
            [row["model"], *(figure(row, name) for name in ("accuracy", "eer", "auc")), f"{row['seconds']:.1f}"]
            for _, row, _ in members
        ]
        print(text_table(Table(title, ["model", "accuracy", "EER", "AUC", "seconds"], body), width))
        for cell, row, (choice, problem) in members:
            if problem.dataset and (preset := choice.preset_among(*problem.dataset.presets)):
                values = ", ".join(f"{name}={row['parameters'][name]}" for name in choice.model.presets[preset])
                print(paragraph(f"{cell.model}, preset {preset}: {values}", width))
            if row["chosen"]:
                print(paragraph(f"{cell.model} chose: {_usual_choices(row['chosen'])}", width))
        print()
    how = "Metrics are pooled over each repeat." if pooled else "± is a 95% interval (Nadeau-Bengio)."
    for note in [f"{how} Seconds are summed over the fits.", *result_notes(rows)]:
        print(paragraph(note, width))
