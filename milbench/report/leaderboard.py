"""Setting a user's results among the reference results."""

from dataclasses import replace

from milbench.data.catalogue import suites
from milbench.errors import some
from milbench.evaluation.cell import Cell
from milbench.report.papers import ABLATIONS
from milbench.report.selection import Filter, select


def select_with_reference(
    own: list[Cell], reference: list[Cell], wanted: Filter
) -> tuple[list[Cell], list[str], list[str]]:
    """The cells to report, the models among them that the user ran, and notes.

    Unless datasets are asked for, they are those where the user adds a model or, failing those, the suite pevny2016.
    """
    folds = {cell.source: _folds(cell) for cell in reference}
    alike = [cell for cell in own if cell.dataset == cell.source and folds.get(cell.source) == _folds(cell)]
    notes = []
    if passed_over := {cell.dataset for cell in own if folds.get(cell.dataset) != _folds(cell)}:
        notes.append(
            f"Some of your results on {some(sorted(passed_over))} are not shown: the reference results have other "
            f"data or folds ({reference[0].protocol})."
        )
    # The user's cell stands in for a finished reference cell, unless it is unfinished or of an older revision.
    revisions = {(cell.model, cell.dataset): cell.identity["revision"] for cell in reference if cell.finished}
    alike = [
        cell
        for cell in alike
        if (revision := revisions.get((cell.model, cell.dataset))) is None
        or (cell.finished and cell.identity["revision"] >= revision)
    ]
    ran = {(cell.model, cell.dataset) for cell in alike}
    field = [
        cell
        for cell in reference
        if (cell.model, cell.dataset) not in ran and (wanted.models or cell.model not in ABLATIONS)
    ]
    if not wanted.datasets:
        shown, usual = select(alike + field, wanted)[0], suites()["pevny2016"]
        added = ran - revisions.keys()
        datasets = [cell.dataset for cell in shown if cell.finished and (cell.model, cell.dataset) in added]
        datasets = datasets or [cell.dataset for cell in shown if wanted.models or cell.dataset in usual]
        wanted = replace(wanted, datasets=datasets)
    cells, more = select(alike + field, wanted)
    own_models = [cell.model for cell in cells if (cell.model, cell.dataset) in ran]
    return cells, list(dict.fromkeys(own_models)), notes + more + provenance(cells)


def _folds(cell: Cell) -> tuple[object, ...]:
    return cell.protocol, cell.identity["data"], cell.identity["splits"]


def provenance(cells: list[Cell]) -> list[str]:
    """Where the reference cells among these were computed. Only they record their hardware."""
    made = (dict(cell.versions) for cell in cells if cell.finished and "hardware" in cell.versions)
    sentences = (
        f"Reference results were made on {versions.pop('hardware')}, {versions.pop('machine')}, with "
        f"{', '.join(f'{name} {version}' for name, version in versions.items())}."
        for versions in made
    )
    return list(dict.fromkeys(sentences))
