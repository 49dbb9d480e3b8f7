"""Choosing, among stored cells, those that may be compared."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from milbench.data.catalogue.entries import catalogue, expand_suites, suites
from milbench.errors import InputError, some, unknown_name
from milbench.folds import CrossValidation
from milbench.report.selection.naming import parts_of, same_but_for_folders
from milbench.results.cell import Cell
from milbench.tasks import TASKS, Metric


@dataclass(frozen=True)
class Filter:
    models: Sequence[str] = ()
    datasets: Sequence[str] = ()
    folds: int | None = None
    repeats: int | None = None
    seed: int | None = None
    tasks: Sequence[str] = tuple(TASKS)

    def allows(self, protocol: CrossValidation) -> bool:
        return all(getattr(self, name) in (None, getattr(protocol, name)) for name in ("folds", "repeats", "seed"))


def tasks_with(metric: Metric | None, task: str | None) -> list[str]:
    """The tasks that --metric and --task leave."""
    if task and metric and metric not in TASKS[task].metrics:
        own = some((each.name for each in TASKS[task].metrics), 10)
        raise InputError(f"{metric.name} is not a metric of the task {task}. Choose among {own}.")
    return [name for name, each in TASKS.items() if task in (None, name) and metric in (None, *each.metrics)]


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
        members = [m for m in suites().get(name.lower(), [name.lower(), Path(name).name]) if m in known]
        if not members:
            members = [other for other in known if Path(name).name in _plain_names(other)]
    else:
        from milbench.models.specs.registry import canonical_name, groups

        members = groups().get(
            name.lower(), same_but_for_folders(name, known) or [canonical_name(name.removeprefix("./"))]
        )
    return [member for member in members if member in known]


def _plain_names(dataset: str) -> list[str]:
    """`kidney:grade -> other` is known by the names of its two cohorts, with and without their choice of labels."""
    cohorts = dataset.split(" -> ")
    return cohorts + [re.sub(":.*", "", cohort) for cohort in cohorts]


def select(cells: list[Cell], wanted: Filter) -> tuple[list[Cell], list[str]]:
    """At most one cell for each dataset and model, and a note on whatever was passed over."""
    places = {name: place for place, name in enumerate(catalogue())}
    every_dataset = sorted({cell.dataset for cell in cells}, key=lambda name: (places.get(name, len(places)), name))
    models = wanted_names("model", wanted.models, sorted({cell.model for cell in cells}))
    datasets = wanted_names("dataset", wanted.datasets, every_dataset)
    cells = [cell for cell in cells if cell.model in models and cell.dataset in datasets]
    members = expand_suites(name for name in wanted.datasets if name.lower() in suites().keys() - {"all"})
    absent = [name for name in members if name not in {cell.dataset for cell in cells}]
    notes = [f"There are no results on {some(absent)}."] if absent else []
    if related := [name for name in every_dataset if name not in datasets and {*datasets} & {*_plain_names(name)}]:
        notes.append(f"Results on {some(related)} are stored too. Add them with --dataset.")
    if cells and not any(cell.task.name in wanted.tasks for cell in cells):
        raise InputError(
            f"There are no {' or '.join(wanted.tasks)} results among these, only "
            f"{some(dict.fromkeys(cell.task.name for cell in cells))}. Change --task or --metric."
        )
    cells = _chosen_protocols([cell for cell in cells if cell.task.name in wanted.tasks], wanted, notes)
    cells = _one_revision(_one_version_of_data(cells, notes), notes)
    merged: dict[tuple[str, ...], Cell] = {}
    for cell in sorted(cells, key=lambda cell: cell.updated):
        place = *_data(cell), cell.model
        if (earlier := merged.get(place)) and earlier.same_work(cell):  # one cell, shared out over several folders
            cell = replace(cell, folds=earlier.folds | cell.folds)
        elif earlier:
            notes.append(f"{cell.model} on {cell.dataset} was also run with other settings; the latest is shown.")
        merged[place] = cell
    cells = sorted(
        merged.values(), key=lambda cell: (datasets.index(cell.dataset), cell.source, models.index(cell.model))
    )
    return _distinct_names(cells, notes), list(dict.fromkeys(notes))


def one_spelling_per_file(cells: list[Cell]) -> list[Cell]:
    """A user's file that was run by two paths, such as from two folders, holds one method."""
    sources = {
        parts_of(cell.model).location: cell.identity["source"] for cell in sorted(cells, key=lambda c: c.updated)
    }
    is_here = {path: os.path.isfile(path) for path in sources if path.endswith(".py")}
    files = sorted(is_here, key=lambda path: (not is_here[path], len(path), path))

    def is_same(path: str, other: str) -> bool:
        if is_here[path] and is_here[other]:
            return os.path.samefile(path, other)
        return Path(path).name == Path(other).name and sources[path] == sources[other]

    spelling = {path: next(other for other in files if is_same(path, other)) for path in files}
    return [
        replace(cell, model=spelling[path] + cell.model.removeprefix(path))
        if (path := parts_of(cell.model).location) in spelling
        else cell
        for cell in cells
    ]


def _data(cell: Cell) -> tuple[str, str, str]:
    return cell.dataset, cell.source, cell.task.name


def _chosen_protocols(cells: list[Cell], wanted: Filter, notes: list[str]) -> list[Cell]:
    """Each task's fullest protocol. Cross-validation and a fixed test set both stay if their datasets differ."""
    allowed, chosen = [cell for cell in cells if wanted.allows(cell.protocol)], list[Cell]()
    if not allowed:
        raise InputError(
            f"No stored result matches that choice. The protocols stored for it: {_protocols(cells) or 'none'}."
        )
    for task in TASKS.values():
        of_task = [cell for cell in allowed if cell.task is task]
        if first := _of_fullest_protocol(of_task):
            shown, fixed = {cell.dataset for cell in first}, first[0].planned == 1
            others = [cell for cell in of_task if cell.dataset not in shown and (cell.planned == 1) != fixed]
            chosen += first + _of_fullest_protocol(others)
    kept = set(map(id, chosen))
    if others := [cell for cell in cells if id(cell) not in kept]:
        notes.append(f"Other protocols are stored: {_protocols(others)}.")
    return chosen


def _largest_first(cells: list[Cell]) -> list[CrossValidation]:
    return sorted({cell.protocol for cell in cells}, key=lambda each: (-each.folds * each.repeats, each))


def _of_fullest_protocol(cells: list[Cell]) -> list[Cell]:
    finished = Counter(protocol for protocol, *_ in {(c.protocol, c.model, c.source) for c in cells if c.finished})
    fullest = max(_largest_first(cells), key=lambda protocol: finished[protocol], default=None)
    return [cell for cell in cells if cell.protocol == fullest]


def _protocols(cells: list[Cell]) -> str:
    return "; ".join(
        f"{each} (see it with --folds {each.folds} --repeats {each.repeats} --seed {each.seed})"
        for each in _largest_first(cells)
    )


def _one_version_of_data(cells: list[Cell], notes: list[str]) -> list[Cell]:
    def same_version(cell: Cell, other: Cell) -> bool:
        fields = {"data", "splits", "coordinates"} & cell.identity.keys() & other.identity.keys()
        return all(cell.identity[name] == other.identity[name] for name in fields)

    latest = {_data(cell): cell for cell in sorted(cells, key=lambda cell: cell.updated)}
    current = [same_version(cell, latest[_data(cell)]) for cell in cells]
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
    names: dict[tuple[str, ...], str] = {}
    distinct: dict[tuple[str, str], Cell] = {}
    for cell in cells:
        if (key := (cell.dataset, cell.task.name, cell.identity["data"], cell.identity["splits"])) not in names:
            namesakes = sum(other[0] == cell.dataset for other in names)
            names[key] = f"{cell.dataset}#{namesakes + 1}" if namesakes else cell.dataset
            if namesakes:
                notes.append(f"{names[key]} is {cell.source}.")
        if (place := (names[key], cell.model)) not in distinct or cell.finished:
            distinct[place] = replace(cell, dataset=names[key])
    return list(distinct.values())
