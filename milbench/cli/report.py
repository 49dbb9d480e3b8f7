from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from milbench.cli import console
from milbench.cli.options import Decimal, Encoding, Output, Pooled
from milbench.data.options import ReadOptions
from milbench.errors import InputError, some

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
        Option(help="accuracy, balanced-accuracy, sensitivity, specificity, auc, eer, eer-min; error for --scores."),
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
    folds: Annotated[int | None, Option(help="Choose among the stored protocols.")] = None,
    repeats: Annotated[int | None, Option(help="Choose among the stored protocols.")] = None,
    seed: Annotated[int | None, Option(help="Choose among the stored protocols.")] = None,
    scores: Annotated[
        Path | None, Option(help="Rank this table instead: one row per dataset, one column per model.")
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
) -> None:
    """Print tables, rankings and significance tests."""
    from milbench.evaluation.reference import read_reference
    from milbench.evaluation.store import read_folders
    from milbench.locations import results_folder
    from milbench.report.content import report_on_cells
    from milbench.report.leaderboard import select_with_reference
    from milbench.report.ranking import Method
    from milbench.report.selection import Filter, select
    from milbench.tasks import find_metric

    console.check_text(output)
    console.check_picture(diagram)
    folders = results or [results_folder()]
    console.check_outputs([output, diagram], [scores, *folders])
    method, wanted = (
        Method(test.lower(), alpha, control, by_family),
        Filter(models or (), datasets or (), folds, repeats, seed),
    )
    if scores:
        if results or reference or published or pooled or (folds, repeats, seed) != (None, None, None):
            raise InputError("--scores ranks its table alone. Leave out the options for stored results.")
        content = _on_scores(
            scores, metric or "accuracy", ReadOptions(encoding=encoding, decimal=decimal), method, wanted
        )
    else:
        shown = find_metric(metric) if metric else None
        absent, stored = [folder for folder in folders if not folder.is_dir()], read_folders(folders)
        if (absent or not stored) and (results or not reference):
            raise InputError(
                f"There are no results in {some(absent or folders)}. "
                "Use `milbench run` first, or --results DIR, or --reference alone."
            )
        own = None
        if reference:
            cells, own, notes = select_with_reference(stored, read_reference(), wanted)
        else:
            cells, notes = select(stored, wanted)
        content = report_on_cells(cells, shown, method, notes, pooled, published, own)
    kind = format or _BY_SUFFIX.get(output.suffix.lower() if output else "", "text")
    console.deliver(_render(content, kind), output)
    if kind == "csv":
        for note in content.notes:
            console.say(note)
    if diagram:
        from milbench.report.pictures import rank_diagram, save_picture

        if content.ranking is None:
            raise InputError(f"{diagram} was not drawn. It needs two models finished on two datasets.")
        save_picture(rank_diagram(content.ranking, own=content.own), diagram)
        console.say(f"Wrote {diagram}")


def _on_scores(path: Path, metric: str, options: ReadOptions, method: Any, wanted: Any) -> Any:
    from milbench.report.content import report_on_scores
    from milbench.report.score_file import read_scores
    from milbench.report.selection import wanted_names
    from milbench.tasks import Metric, find_metric

    table, notes = read_scores(
        path, Metric("error", "Error", False) if metric.lower() == "error" else find_metric(metric), options
    )
    datasets, models = (
        wanted_names("dataset", wanted.datasets, table.datasets),
        wanted_names("model", wanted.models, table.models),
    )
    rows, columns = [table.datasets.index(name) for name in datasets], [table.models.index(name) for name in models]
    families = [table.families[row] for row in rows]
    table = replace(table, datasets=datasets, families=families, models=models, values=table.values[rows][:, columns])
    return report_on_scores(table, method, notes)


def _render(content: Any, kind: str) -> str:
    from milbench.report import markup, terminal

    if kind == "html":
        from milbench.report.page import render_html

        return render_html(content)
    return (
        terminal.render_text(content, console.width()) if kind == "text" else getattr(markup, f"render_{kind}")(content)
    )
