import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from milbench.cli import console
from milbench.cli.options import Decimal, Encoding, Output, Pooled
from milbench.data.options import ReadOptions
from milbench.errors import InputError, some
from milbench.task_list import TASK_NAMES

_BY_SUFFIX = {".md": "markdown", ".csv": "csv", ".json": "json", ".tex": "latex", ".html": "html"}


def report(
    results: Annotated[
        list[Path] | None, Option(metavar="DIR", help="A results folder. Repeatable. Default: as for run.")
    ] = None,
    models: Annotated[
        list[str] | None, Option("--model", "-m", metavar="MODEL", help="Only this model or group. Repeatable.")
    ] = None,
    datasets: Annotated[
        list[str] | None, Option("--dataset", "-d", metavar="DATASET", help="Only this dataset or suite. Repeatable.")
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            help="Rank by this, on the tasks that have it: accuracy, balanced-accuracy, sensitivity, specificity, auc, "
            "eer, eer-min, macro-f1, rmse, mae, r2, spearman or c-index; with --scores also error."
        ),
    ] = None,
    task: Annotated[
        Literal[TASK_NAMES] | None,  # type: ignore[valid-type]
        Option(case_sensitive=False, help="Only this task. Default: one ranking for each."),
    ] = None,
    names: Annotated[
        list[str] | None, Option("--name", metavar="NEW=MODEL", help="Show a model under another name. Repeatable.")
    ] = None,
    format: Annotated[
        Literal["text", "markdown", "csv", "json", "latex", "html"] | None,
        Option(case_sensitive=False, help="Default: by the ending of --output, else text."),
    ] = None,
    output: Output = None,
    diagram: Annotated[Path | None, Option(help="Draw the critical-difference diagram: .svg, .pdf or .png.")] = None,
    test: Annotated[str, Option(help="nemenyi, bonferroni-dunn or wilcoxon-holm.")] = "nemenyi",
    control: Annotated[
        str | None, Option(metavar="MODEL", help="What bonferroni-dunn compares the others with.")
    ] = None,
    alpha: Annotated[float, Option(help="The significance level.")] = 0.05,
    by_family: Annotated[bool, Option("--by-family", help="Average each family of datasets before ranking.")] = False,
    pooled: Pooled = False,
    published: Annotated[bool, Option("--published", help="Show the two papers' figures beside ours.")] = False,
    reference: Annotated[bool, Option("--reference", help="Rank among the results that ship with milbench.")] = False,
    variants: Annotated[
        bool, Option("--variants", help="With --reference, rank each method's variants as well as the method.")
    ] = False,
    folds: Annotated[int | None, Option(help="Choose among the stored protocols.")] = None,
    repeats: Annotated[int | None, Option(help="Choose among the stored protocols.")] = None,
    seed: Annotated[int | None, Option(help="Choose among the stored protocols.")] = None,
    scores: Annotated[
        Path | None,
        Option(help="Rank this table instead: one row per dataset and one column per model, or one row per score."),
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
) -> None:
    """Print tables, rankings and significance tests."""
    from milbench.locations import results_folder
    from milbench.report.content.sections import Request
    from milbench.report.selection.cells import Filter
    from milbench.report.statistics.ranking import Method

    console.check_text(output)
    console.check_picture(diagram)
    folders = results or [results_folder()]
    console.check_outputs([output, diagram], [scores, *folders])
    if variants and not reference:
        raise InputError("--variants goes with --reference. Any other report shows all the variants that you ran.")
    request = Request(
        None, Method(test.lower(), alpha, control, by_family, reference), pooled=pooled, published=published
    )
    wanted = Filter(models or (), datasets or (), folds, repeats, seed)
    if scores:
        if results or reference or published or pooled or (folds, repeats, seed) != (None, None, None):
            raise InputError("--scores ranks its table alone. Leave out the options for stored results.")
        options = ReadOptions(encoding=encoding, decimal=decimal)
        build, shown = _on_scores(scores, options, metric, task, names or [], request, wanted)
    else:
        stored = _read(folders, needed=bool(results) or not reference)
        build, shown = _on_cells(stored, folders, metric, task, names or [], request, wanted, reference, variants)
    kind = format or _BY_SUFFIX.get(output.suffix.lower() if output else "", "text")
    # A program that reads the JSON knows the models by their stored names.
    content = build(replace(shown, short={}) if kind == "json" else shown)
    console.deliver(_render(content, kind, output), output)
    for warning in content.warnings:
        logging.getLogger(__name__).warning("%s", warning)
    if kind == "csv":
        for note in content.every_note()[len(content.warnings) :]:
            console.say(note)
    if diagram:
        _draw(build(shown) if kind == "json" and shown.short else content, diagram)


def _read(folders: list[Path], needed: bool) -> list[Any]:
    from milbench.results.store import read_folders

    absent, stored = [folder for folder in folders if not folder.is_dir()], read_folders(folders)
    if (absent or not stored) and needed:
        raise InputError(
            f"There are no results in {some(absent or folders)}. "
            "Use `milbench run` first, or --results DIR, or --reference alone."
        )
    return stored


def _on_cells(
    stored: list[Any],
    folders: list[Path],
    metric: str | None,
    task: str | None,
    typed_names: list[str],
    request: Any,
    wanted: Any,
    reference: bool,
    variants: bool,
) -> tuple[Callable[[Any], Any], Any]:
    """A function from the models' names to the report, and those names."""
    from milbench.report.content.report import report_on_cells
    from milbench.report.selection.board import Entrants
    from milbench.report.selection.cells import one_spelling_per_file, select, tasks_with
    from milbench.report.selection.leaderboard import select_with_reference, under_shipped_names
    from milbench.report.selection.naming import choose_names
    from milbench.results.names import read_names
    from milbench.results.reference import read_reference
    from milbench.tasks import find_metric

    request = replace(request, metric=find_metric(metric) if metric else None)
    stored, shipped = one_spelling_per_file(stored), read_reference() if reference else []
    defaults = {new: model for folder in folders for new, model in read_names(folder).items()}
    names = choose_names(
        [cell.model_id for cell in under_shipped_names(stored, shipped) + shipped], typed_names, defaults
    )
    wanted = replace(wanted, models=[*map(names.stored, wanted.models)], tasks=tasks_with(request.metric, task))
    if reference:
        cells, own, notes = select_with_reference(stored, shipped, wanted, variants)
        request = replace(request, entrants=Entrants.of(own, wanted, variants))
    else:
        cells, notes = select(stored, wanted)
    return lambda shown: report_on_cells(cells, request.under(shown, names), notes), names


def _on_scores(
    path: Path,
    options: ReadOptions,
    metric: str | None,
    task: str | None,
    typed_names: list[str],
    request: Any,
    wanted: Any,
) -> tuple[Callable[[Any], Any], Any]:
    from milbench.identities import DatasetId, read_model_name
    from milbench.report.content.report import report_on_scores
    from milbench.report.selection.naming import choose_names
    from milbench.report.selection.score_file import ERROR, read_scores
    from milbench.report.selection.wanted import wanted_datasets, wanted_models
    from milbench.tasks import find_metric

    ranked = None if metric is None else ERROR if metric.lower() == "error" else find_metric(metric)
    table, notes = read_scores(path, ranked, options, task)
    model_ids = [read_model_name(heading) for heading in table.models]
    names = choose_names(model_ids, typed_names, {})
    models = wanted_models([*map(names.stored, wanted.models)], model_ids)
    table = table.only(wanted_datasets(wanted.datasets, [*map(DatasetId, table.datasets)]), models)
    return lambda shown: report_on_scores(table, request.under(shown, names), notes), names


def _render(content: Any, kind: str, output: Path | None) -> str:
    from milbench.report.rendering import exports, latex, markdown, terminal

    if kind == "html":
        from milbench.report.rendering.page import render_html

        return render_html(content)
    if kind == "latex":
        return latex.render_latex(content, output.stem) if output else latex.render_latex(content)
    if kind == "text":
        return terminal.render_text(content, console.width())
    if kind == "markdown":
        return markdown.render_markdown(content)
    return exports.render_csv(content) if kind == "csv" else exports.render_json(content)


def _draw(content: Any, path: Path) -> None:
    from milbench.report.rendering.pictures import rank_diagram, save_picture

    if not (ranked := content.ranked()):
        raise InputError(f"{path} was not drawn. It needs two models finished on two datasets of one task.")
    save_picture(rank_diagram(ranked[0].ranking, own=ranked[0].own), path)
    console.say(f"Wrote {path}")
    if len(ranked) > 1:
        console.say(
            f"It shows the first of {len(ranked)} rankings ({ranked[0].title.lower()}). Choose another with --task, "
            "or that of the fixed test sets with --folds 1 --repeats 1."
        )
