"""Choosing, among stored cells, those that may be compared."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from milbench.data.catalogue import catalogue, expand_suites, suites
from milbench.errors import InputError, some, unknown_name
from milbench.evaluation.cell import Cell
from milbench.folds import Protocol


@dataclass(frozen=True)
class Filter:
    models: Sequence[str] = ()
    datasets: Sequence[str] = ()
    folds: int | None = None
    repeats: int | None = None
    seed: int | None = None

    def allows(self, protocol: Protocol) -> bool:
        return all(getattr(self, name) in (None, getattr(protocol, name)) for name in ("folds", "repeats", "seed"))


def wanted_names(kind: str, asked: Sequence[str], known: Sequence[str]) -> list[str]:
    """The known names that were asked for, in that order. A suite or group stands for its known members."""
    chosen: list[str] = []
    for name in asked:
        members = [name] if name in known else _stands_for(kind, name, known)
        if not members and kind == "dataset" and name.lower() in catalogue() | suites():
            raise InputError(f"There are no results on {name}. There are some on {some(known, 12)}.")
        if not members:
            raise unknown_name(f"{kind} among these results", name, known)
        chosen += members
    return list(dict.fromkeys(chosen if asked else known))


def _stands_for(kind: str, name: str, known: Sequence[str]) -> list[str]:
    if name.lower() == "all":
        return list(known)
    if kind == "dataset":
        members = suites().get(name.lower(), [name.lower(), Path(name).name])
    else:
        from milbench.models.registry import canonical_name, groups

        members = groups().get(name.lower(), [canonical_name(name.removeprefix("./"))])
    return [member for member in members if member in known]


def select(cells: list[Cell], wanted: Filter) -> tuple[list[Cell], list[str]]:
    """One cell a (dataset, model), all of one protocol, and a note on whatever was passed over."""
    places = {name: place for place, name in enumerate(catalogue())}
    every_dataset = sorted({cell.dataset for cell in cells}, key=lambda name: (places.get(name, len(places)), name))
    models = wanted_names("model", wanted.models, sorted({cell.model for cell in cells}))
    datasets = wanted_names("dataset", wanted.datasets, every_dataset)
    cells = [cell for cell in cells if cell.model in models and cell.dataset in datasets]
    members = expand_suites(name for name in wanted.datasets if name.lower() in suites().keys() - {"all"})
    absent = [name for name in members if name not in {cell.dataset for cell in cells}]
    notes = [f"There are no results on {some(absent)}."] if absent else []
    cells = _one_revision(_one_version_of_data(_one_protocol(cells, wanted, notes), notes), notes)
    merged: dict[tuple[str, str, str], Cell] = {}
    for cell in sorted(cells, key=lambda cell: cell.updated):
        place = cell.dataset, cell.source, cell.model
        if (earlier := merged.get(place)) and earlier.same_work(cell):  # one cell, shared out over several folders
            cell = replace(cell, folds=earlier.folds | cell.folds)
        elif earlier:
            notes.append(f"{cell.model} on {cell.dataset} was also run with other settings; the latest is shown.")
        merged[place] = cell
    cells = sorted(
        merged.values(), key=lambda cell: (datasets.index(cell.dataset), cell.source, models.index(cell.model))
    )
    return _distinct_names(cells, notes), list(dict.fromkeys(notes))


def _one_protocol(cells: list[Cell], wanted: Filter, notes: list[str]) -> list[Cell]:
    protocols = sorted(
        {cell.protocol for cell in cells}, key=lambda protocol: (-protocol.folds * protocol.repeats, protocol)
    )
    allowed = [protocol for protocol in protocols if wanted.allows(protocol)]
    if not allowed:
        raise InputError(
            f"No stored result matches that choice. The protocols stored for it: {_listed(protocols) or 'none'}."
        )
    finished = Counter(protocol for protocol, *_ in {(c.protocol, c.model, c.source) for c in cells if c.finished})
    chosen = max(allowed, key=lambda protocol: finished[protocol])
    if others := [protocol for protocol in protocols if protocol != chosen]:
        notes.append(f"Other protocols are stored: {_listed(others)}. Choose one with --folds, --repeats and --seed.")
    return [cell for cell in cells if cell.protocol == chosen]


def _listed(protocols: list[Protocol]) -> str:
    return "; ".join(map(str, protocols))


def _one_version_of_data(cells: list[Cell], notes: list[str]) -> list[Cell]:
    def same_version(cell: Cell, other: Cell) -> bool:
        fields = {"data", "splits", "coordinates"} & cell.identity.keys() & other.identity.keys()
        return all(cell.identity[name] == other.identity[name] for name in fields)

    latest = {(cell.dataset, cell.source): cell for cell in sorted(cells, key=lambda cell: cell.updated)}
    current = [same_version(cell, latest[cell.dataset, cell.source]) for cell in cells]
    if outdated := sorted({cell.dataset for cell, kept in zip(cells, current, strict=True) if not kept}):
        notes.append(f"Results on earlier data or other folds of {some(outdated)} are not shown.")
    return list(compress(cells, current))


def _one_revision(cells: list[Cell], notes: list[str]) -> list[Cell]:
    def revision(cell: Cell) -> tuple[int, str]:
        return cell.identity["revision"], cell.identity["source"]

    newest = {cell.model: revision(cell) for cell in sorted(cells, key=lambda cell: (revision(cell)[0], cell.updated))}
    current = [cell for cell in cells if revision(cell) == newest[cell.model]]
    if outdated := sorted({cell.model for cell in cells if revision(cell) != newest[cell.model]}):
        notes.append(f"Results of older revisions of {some(outdated)} are not shown.")
    if lost := {(cell.model, cell.dataset) for cell in cells} - {(cell.model, cell.dataset) for cell in current}:
        notes.append(f"Run again to have them back: {some(f'{model} on {data}' for model, data in sorted(lost))}.")
    return current


def _distinct_names(cells: list[Cell], notes: list[str]) -> list[Cell]:
    """Datasets of one name from different sources get a row each; the same data in two places gets one."""
    names: dict[tuple[str, str, str], str] = {}
    distinct: dict[tuple[str, str], Cell] = {}
    for cell in cells:
        if (key := (cell.dataset, cell.identity["data"], cell.identity["splits"])) not in names:
            namesakes = sum(other[0] == cell.dataset for other in names)
            names[key] = f"{cell.dataset}#{namesakes + 1}" if namesakes else cell.dataset
            if namesakes:
                notes.append(f"{names[key]} is {cell.source}.")
        if (place := (names[key], cell.model)) not in distinct or cell.finished:
            distinct[place] = replace(cell, dataset=names[key])
    return list(distinct.values())
