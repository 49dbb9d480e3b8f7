"""Setting a user's results among the reference results."""

from collections.abc import Iterator
from dataclasses import replace

from milbench.errors import InputError, some
from milbench.report.selection.board import swept_built_ins
from milbench.report.selection.cells import Filter, select
from milbench.report.selection.naming import is_baseline, shipped_name
from milbench.results.cell import Cell
from milbench.results.experiments import ABLATIONS


def select_with_reference(
    own: list[Cell], reference: list[Cell], wanted: Filter, variants: bool = False
) -> tuple[list[Cell], list[str], list[str]]:
    """The cells to report, the models among them that the user added, and notes.

    Unless datasets are asked for, they are those where the user adds a model or, failing those, all the shipped ones.
    """
    protocol = reference[0].protocol
    if not wanted.allows(protocol):
        raise InputError(f"The reference results are for {protocol}. Leave out --folds, --repeats and --seed.")
    wanted = replace(wanted, models=[_as_shipped(name) for name in wanted.models])
    own, notes = _on_reference_folds(own, reference, wanted)
    shipped = {_place(cell): cell for cell in reference}
    own = under_shipped_names(own, reference)
    ran = set(map(_place, own))
    field = [cell for cell in reference if _place(cell) not in ran]
    if not (wanted.models or variants):
        field = [cell for cell in field if cell.model not in ABLATIONS]

    def added(cells: list[Cell]) -> list[Cell]:
        return [cell for cell in cells if _place(cell) not in shipped and not is_baseline(cell.model)]

    if not wanted.datasets:
        new = added(select(own + field, wanted)[0])
        swept = swept_built_ins(new)
        if any(cell.finished for cell in new if cell.model not in swept):
            # Datasets where the model failed count too, so that the report names them.
            wanted = replace(wanted, datasets=[cell.dataset for cell in new])
    cells, more = select(own + field, wanted)
    if again := [f"{cell.model} on {cell.dataset}" for cell in cells if _place(cell) in ran & shipped.keys()]:
        notes.append(f"Your own runs replace the shipped ones for {some(again)}.")
    own_models = [cell.model for cell in added(cells)]
    return cells, list(dict.fromkeys(own_models)), notes + more + provenance(cells)


def _as_shipped(name: str) -> str:
    return name if shipped_name(name.lower()) == name.lower() else shipped_name(name.lower())


def _place(cell: Cell) -> tuple[str, str]:
    return cell.model, cell.dataset


def _on_reference_folds(own: list[Cell], reference: list[Cell], wanted: Filter) -> tuple[list[Cell], list[str]]:
    """The user's cells that have the shipped data and folds, and why the others are left out."""
    folds, alike, notes = {cell.source: _folds(cell) for cell in reference}, [], []
    without_reference, other_folds = set(), set()
    for cell in own:
        if cell.dataset == cell.source and folds.get(cell.source) == _folds(cell):
            alike.append(cell)
        elif cell.dataset in folds:
            other_folds.add(_place(cell))
        else:
            without_reference.add(cell.dataset)
    if other_folds := other_folds - set(map(_place, alike)):
        notes.append(
            "Not shown, since the data or folds are not the shipped ones: "
            f"{some(f'{model} on {dataset}' for model, dataset in sorted(other_folds))}. "
            f"Run it on the catalogue's data with {reference[0].protocol}."
        )
    if without_reference:
        notes.append(f"Not shown, since no results ship for it: {some(sorted(without_reference))}.")
    if ({cell.model for cell in own} - {cell.model for cell in alike + reference}) & set(wanted.models):
        raise InputError(" ".join(notes))
    return alike, notes


def under_shipped_names(own: list[Cell], reference: list[Cell]) -> list[Cell]:
    return list(_beside_shipped(own, {_place(cell): cell for cell in reference})) if reference else own


def _beside_shipped(own: list[Cell], shipped: dict[tuple[str, str], Cell]) -> Iterator[Cell]:
    """A finished run of a shipped cell replaces it. Another model under a shipped name gets a name of its own."""
    methods = {cell.model: (cell.identity["method"], cell.identity["source"]) for cell in shipped.values()}
    for cell in own:
        name, method = shipped_name(cell.model), (cell.identity["method"], cell.identity["source"])
        twin, namesake = shipped.get((name, cell.dataset)), replace(cell, model=f"{cell.model}#2")
        if methods.get(name, method) != method:
            yield namesake
        elif twin is None:
            yield replace(cell, model=name)
        elif cell.identity["revision"] < twin.identity["revision"]:
            continue
        elif cell.differences(twin):
            yield namesake
        elif cell.finished:
            yield replace(cell, model=name)


def _folds(cell: Cell) -> tuple[object, ...]:
    return cell.protocol, cell.identity["data"], cell.identity["splits"]


def provenance(cells: list[Cell]) -> list[str]:
    """Where the reference cells among these were computed. Only they record their hardware."""
    made = [dict(cell.versions) for cell in cells if cell.finished and "hardware" in cell.versions]
    machines = dict.fromkeys(f"{versions.pop('hardware')}, {versions.pop('machine')}" for versions in made)
    used: dict[str, set[str]] = {}
    for name, version in (pair for versions in made for pair in versions.items()):
        used.setdefault(name, set()).add(version)
    libraries = ", ".join(f"{name} {' or '.join(sorted(versions))}" for name, versions in used.items())
    return [f"Reference results were made on {' and on '.join(machines)}, with {libraries}."] if made else []
