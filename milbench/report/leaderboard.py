"""Setting a user's results among the reference results."""

from dataclasses import replace

from milbench.errors import some
from milbench.evaluation.cell import Cell
from milbench.report.papers import ABLATIONS, find_experiments
from milbench.report.selection import Filter, select


def select_with_reference(
    own: list[Cell], reference: list[Cell], wanted: Filter
) -> tuple[list[Cell], list[str], list[str]]:
    """The cells to report, the models among them that the user ran, and notes.

    Unless datasets are asked for, they are those that the user ran or, with no results, Pevny and Somol's.
    """
    folds = {cell.source: _folds(cell) for cell in reference}
    alike = [cell for cell in own if cell.dataset == cell.source and folds.get(cell.source) == _folds(cell)]
    notes = []
    if passed_over := {cell.dataset for cell in own if folds.get(cell.dataset) != _folds(cell)}:
        notes.append(
            f"Some of your results on {some(sorted(passed_over))} are not shown: the reference results have other "
            f"data or folds ({reference[0].protocol})."
        )
    # A part of the user's folds must neither hide a finished cell nor be mixed with its ranks.
    shipped = {(cell.model, cell.dataset) for cell in reference if cell.finished}
    alike = [cell for cell in alike if cell.finished or (cell.model, cell.dataset) not in shipped]
    ran = {(cell.model, cell.dataset) for cell in alike}
    field = [
        cell
        for cell in reference
        if (cell.model, cell.dataset) not in ran and (wanted.models or cell.model not in ABLATIONS)
    ]
    if not wanted.datasets:
        shown = select(alike + field, wanted)[0]
        datasets = [cell.dataset for cell in shown if (cell.model, cell.dataset) in ran]
        usual = find_experiments("pevny2016", [])[0].datasets
        known = [cell.dataset for cell in shown]
        wanted = replace(wanted, datasets=datasets or [name for name in known if wanted.models or name in usual])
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
