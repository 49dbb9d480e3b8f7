import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from milbench.errors import InputError

if TYPE_CHECKING:
    from milbench.evaluation.planning import Plan
    from milbench.report.content.sections import ResultRow


@reads_data
def run(
    data: DataAccess,
    models: Models = [],  # noqa: B006 (typer copies it)
    datasets: Datasets = [],  # noqa: B006
    sweep: Annotated[
        list[str] | None, Option(metavar="NAME=A,B", help="Run every combination of these values. Repeatable.")
    ] = None,
    names: Annotated[
        list[str] | None, Option("--name", metavar="NEW=MODEL", help="What reports are to call a model. Repeatable.")
    ] = None,
    study: Annotated[str | None, Option(metavar="FILE", help="Run the experiment that this file describes.")] = None,
    save_study: Annotated[Path | None, Option(metavar="FILE", help="Write the whole experiment as TOML.")] = None,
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
    from milbench.evaluation.runner import run_cells
    from milbench.evaluation.studies.files import Study, reading_of, study_text
    from milbench.evaluation.studies.plans import inputs_of, plan_study, settings_of, specs_of, stored_names
    from milbench.locations import results_folder
    from milbench.results.figures import summarise
    from milbench.results.names import write_names
    from milbench.results.store import Store

    protocol: dict[str, Any] = {"folds": folds, "repeats": repeats, "seed": seed}
    protocol |= _given(tune=tune, pooled=pooled, splits=splits and str(splits), test=test, test_labels=test_labels)
    experiment = _given(models=models, datasets=datasets, sweep=sweep)
    asked = Study([experiment], protocol, reading_of(data.options), _names(names or []))
    described, file = _from_file(study, asked) if study else (asked, None)
    if absent := [key for key in ("models", "datasets") if key not in described.experiments[0]]:
        raise InputError(f"Missing option '--{absent[0].removesuffix('s')}'. Give it, or a --study. See --help.")
    settings = settings_of(described, jobs=jobs, force=force, timeout=timeout, device=device, scheduler=scheduler)
    specs, store = specs_of(described), Store(results_folder(results))
    outputs = [save_splits, save_scores, save_study]
    console.check_text(*outputs)
    is_piped = any(map(console.is_standard_output, filter(None, outputs)))
    if is_piped and json:
        raise InputError("--json already uses standard output. Give the other output the name of a file.")
    console.check_outputs(outputs, [*inputs_of(described, specs), file, data.sources.cache, store.folder])
    plans = plan_study(described, specs, settings, data.sources)
    shown_names = stored_names(described, plans)
    if save_study:
        console.deliver(study_text(described, save_study.parent), save_study)
    cells = run_cells(plans, settings, store, console.progress())
    write_names(store.folder, shown_names)
    pooled = described.protocol.get("pooled", False)
    rows = summarise(cells, pooled)
    if json:
        console.print_json(rows)
    else:
        print(_text(plans, rows, pooled), file=sys.stderr if is_piped else sys.stdout)
    if any("sweep" in experiment for experiment in described.experiments):
        console.say(
            "The best row of a sweep is chosen on the test folds, so its figure flatters it. For one that does not, "
            "use --tune. `milbench report` shows the sweep as an ablation table."
        )
    _export(plans, save_splits, save_scores)
    if not all(cell.finished for cell in cells):
        raise typer.Exit(1)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def _names(pairs: list[str]) -> dict[str, str]:
    names = {}
    for pair in pairs:
        new, _, model = (part.strip() for part in pair.partition("="))
        if not (new and model) or new in names:
            raise InputError(f"Cannot read --name {pair}. Give each name once, as in --name Ours=mine.py:Net.")
        names[new] = model
    return names


def _from_file(name: str, asked: Any) -> tuple[Any, Path]:
    from milbench.evaluation.studies.files import find_study, read_study
    from milbench.evaluation.studies.plans import users_code
    from milbench.folds import CrossValidation

    changed = [key for key, value in asked.protocol.items() if value != vars(CrossValidation()).get(key)]
    if flags := [*asked.experiments[0], *changed, *asked.reading, *(["name"] if asked.names else [])]:
        raise InputError(f"The study says what to run and how. Leave out the option for {flags[0]}, or edit the file.")
    study = read_study(file := find_study(name))
    if code := users_code(study):
        console.say(f"This study runs Python code that is not milbench's: {', '.join(code)}.")
    return study, file


def _text(plans: list["Plan"], rows: list["ResultRow"], pooled: bool) -> str:
    from milbench.report.content.runs import Outcome, run_passages
    from milbench.report.rendering.layout import passages_text

    outcomes = []
    for plan, row in zip(plans, rows, strict=True):
        preset = plan.spec.preset_among(*plan.dataset.presets) if plan.dataset else None
        parameters = list(plan.model.presets[preset]) if preset else []
        outcomes.append(Outcome(plan.cell, row, preset, parameters))
    return passages_text(run_passages(outcomes, pooled), console.width())


def _export(plans: list[Any], splits: Path | None, scores: Path | None) -> None:
    if splits:
        from milbench.data.splits.files import splits_csv

        opened = {plan.cell.dataset: (plan.dataset, plan.splits) for plan in plans if plan.dataset}
        console.deliver(splits_csv(list(opened.values())), splits)
    if scores:
        from milbench.evaluation.exports import scores_csv

        console.deliver(scores_csv(plans), scores)
