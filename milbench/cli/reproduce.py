from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from milbench.cli import console
from milbench.cli.options import Cache, Folds, Jobs, Json, Mirror, Repeats, Results, Seed, Timeout
from milbench.errors import InputError


def reproduce(
    paper: Annotated[str, Argument(metavar="PAPER", help="yan2018 or pevny2016.")],
    tables: Annotated[list[int] | None, Option("--table", metavar="N", help="Only this table. Repeatable.")] = None,
    reference: Annotated[bool, Option("--reference", help="Print the shipped results, and train nothing.")] = False,
    diagrams: Annotated[Path | None, Option(metavar="FOLDER", help="Also draw the diagrams, as PDF and PNG.")] = None,
    json: Json = False,
    folds: Folds = 10,
    repeats: Repeats = 5,
    seed: Seed = 0,
    jobs: Jobs = None,
    timeout: Timeout = None,
    results: Results = None,
    cache: Cache = None,
    mirror: Mirror = None,
) -> None:
    """Run a paper's experiments, and print its tables with our figures beside the published."""
    from milbench.folds import CrossValidation
    from milbench.report.content.replication import replicate, replication_json
    from milbench.results.experiments import find_experiments
    from milbench.results.reference import read_reference

    experiments, protocol = find_experiments(paper, tables or []), CrossValidation(folds, repeats, seed)
    if diagrams and not any(experiment.figure for experiment in experiments):
        raise InputError("Only Tables 2 and 3 of pevny2016 have diagrams. Leave out --diagrams.")
    if diagrams and (file := next(filter(Path.is_file, [diagrams, *diagrams.parents]), None)):
        raise InputError(f"{file} is not a folder. Give --diagrams a folder.")
    if reference and (protocol != CrossValidation() or results):
        raise InputError(
            f"The reference results are for {CrossValidation()}. Leave out --results and the protocol's options."
        )
    cells = read_reference() if reference else _train(experiments, protocol, jobs, timeout, results, cache, mirror)
    replications = [replicate(experiment, cells) for experiment in experiments]
    if json:
        content = [replication_json(replication) for replication in replications]
        console.print_json({"paper": experiments[0].paper, "protocol": vars(protocol), "tables": content})
    else:
        _print(replications, cells, protocol)
    if diagrams:
        _draw([diagram for replication in replications for diagram in replication.diagrams], diagrams)
    if not reference and not all(cell.finished for cell in cells):
        raise typer.Exit(1)


def _train(
    experiments: list[Any],
    protocol: Any,
    jobs: int | None,
    timeout: float | None,
    results: Path | None,
    cache: Path | None,
    mirror: str | None,
) -> list[Any]:
    from milbench.data.catalogue.sources import Sources
    from milbench.evaluation.planning import plan_cells
    from milbench.evaluation.runner import fits_remaining, run_cells
    from milbench.evaluation.settings import Settings
    from milbench.locations import results_folder
    from milbench.models.specs.parsing import choose_models
    from milbench.results.experiments import models_by_dataset
    from milbench.results.store import Store

    settings, store = Settings(protocol=protocol, jobs=jobs, timeout=timeout), Store(results_folder(results))
    sources = Sources(cache, mirror, progress=console.progress())
    work = [
        plan_cells(choose_models(models), [dataset], settings, sources)
        for dataset, models in models_by_dataset(experiments).items()
    ]
    work.sort(key=lambda plans: plans[0].dataset.bags.n_instances if plans[0].dataset else 0)
    remaining = [fits_remaining(plans, store) for plans in work]
    advice = " Stop at any time: the same command resumes." if any(remaining) else ""
    console.say(f"{sum(remaining):,} fits remain.{advice}")
    cells = []
    # A dataset at a time, so that the largest one's need for memory does not limit the workers on all the others.
    for place, plans in enumerate(work):
        if remaining[place]:
            console.say(f"{plans[0].cell.dataset}: {remaining[place]:,} of the {sum(remaining[place:]):,} fits left")
        cells += run_cells(plans, settings, store, console.progress())
    return cells


def _print(replications: list[Any], cells: list[Any], protocol: Any) -> None:
    from milbench.report.content.published import CITATIONS
    from milbench.report.content.replication import paper_table, table_notes
    from milbench.report.rendering.layout import paragraph, text_table
    from milbench.report.rendering.terminal import text_diagram
    from milbench.report.selection.leaderboard import provenance

    width = console.width()

    def block(text: str, notes: list[str]) -> str:
        return "\n".join([text, *(paragraph(note, width) for note in notes)])

    blocks = [paragraph(CITATIONS[replications[0].experiment.paper], width)]
    for replication in replications:
        blocks.append(block(text_table(paper_table(replication), width), table_notes(replication)))
        blocks += [block(f"{d.title}\n{text_diagram(d.ranking, width)}", d.notes) for d in replication.diagrams]
    legend = (
        f"Ours: {protocol}, with each model's defaults and no tuning. Published figures are on the paper's own "
        "folds; (-) marks one that it lacks or that could not be read."
    )
    print(*blocks, block(paragraph(legend, width), provenance(cells)), sep="\n\n")


def _draw(diagrams: list[Any], folder: Path) -> None:
    from milbench.report.rendering.pictures import rank_diagram, save_picture

    for diagram in diagrams:
        picture = rank_diagram(diagram.ranking, diagram.title)
        for path in (folder / f"{diagram.name}.pdf", folder / f"{diagram.name}.png"):
            save_picture(picture, path)
            console.say(f"Wrote {path}")
