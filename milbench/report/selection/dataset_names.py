"""Datasets that have one name, and splittings of one dataset, are named by what differs between them."""

import re
from dataclasses import replace
from pathlib import PureWindowsPath

import numpy as np

from milbench.folds import CrossValidation
from milbench.identities import Splitting
from milbench.results.cell import Cell

_DIGEST = re.compile(r"([0-9a-f]{8})[0-9a-f]{56}")  # its first digits are enough to tell two apart

Folds = tuple[CrossValidation, str]


def with_distinct_names(cells: list[Cell], notes: list[str]) -> list[Cell]:
    """At most one cell for each shown dataset and model. The same data in two places gets one row."""
    datasets = _dataset_numbers(cells)
    places = _places(cells, datasets, notes)
    splittings, apart = _splittings(cells, datasets)
    distinct: dict[tuple[str, str], Cell] = {}
    for cell, dataset in zip(cells, datasets, strict=True):
        splitting = splittings.get((dataset, _folds(cell)))
        details = ", ".join(filter(None, [places[cell.dataset, dataset], splitting]))
        name = f"{cell.dataset} ({details})" if details else cell.dataset
        # A dataset with only one splitting goes with the others that were split in that way.
        kind = splitting or splitting_name(cell)
        if (name, cell.model) not in distinct or cell.finished:
            distinct[name, cell.model] = replace(
                cell, dataset_id=replace(cell.dataset_id, shown=name), shown_splitting=kind if kind in apart else ""
            )
    return list(distinct.values())


def grouping_name(cell: Cell) -> str:
    """What the folds were to keep together."""
    if cell.groups is None:
        return "bag"
    column = cell.chosen_splitting.group_column or cell.chosen_splitting.patient_column
    if column:
        return column
    return "patient" if cell.patients is not None and np.array_equal(cell.groups, cell.patients) else "group"


def splitting_name(cell: Cell) -> str:
    file = cell.chosen_splitting.file
    if not file:
        return f"by {grouping_name(cell)}"
    role = cell.chosen_splitting.test_role
    # Results may come from any system, and this kind of path takes both separators.
    name = f"split by {PureWindowsPath(file).name}"
    return f"{name}, scored on {role}" if role else name


def _folds(cell: Cell) -> Folds:
    return cell.protocol, cell.identity["splits"]


def _dataset_numbers(cells: list[Cell]) -> list[int]:
    """One number for the cells that have the same content, or the same source but for its grouping."""
    known: dict[tuple[str, str], int] = {}
    numbers = []
    for place, cell in enumerate(cells):
        content = (cell.identity["data"], cell.task.name)
        number = known.get(content, known.get(cell.data_source, place))
        known.setdefault(content, number)
        known.setdefault(cell.data_source, number)
        numbers.append(number)
    return numbers


def _places(cells: list[Cell], datasets: list[int], notes: list[str]) -> dict[tuple[str, int], str]:
    """By name and dataset, what tells it from its namesakes. Mostly that is its folder."""
    namesakes: dict[str, dict[int, Cell]] = {}
    for cell, dataset in zip(cells, datasets, strict=True):
        namesakes.setdefault(cell.dataset, {}).setdefault(dataset, cell)
    places = {}
    for name, members in namesakes.items():
        differences = _differences([" ".join(cell.data_source) for cell in members.values()])
        for (dataset, cell), difference in zip(members.items(), differences, strict=True):
            places[name, dataset] = difference
            if difference:
                notes.append(f"{name} ({difference}) is {cell.source}.")
    return places


def _splittings(cells: list[Cell], datasets: list[int]) -> tuple[dict[tuple[int, Folds], str], set[str]]:
    """The names of the splittings of each dataset that has several, and those that need a ranking of their own."""
    by_dataset: dict[int, dict[Folds, Cell]] = {}
    for cell, dataset in zip(cells, datasets, strict=True):
        by_dataset.setdefault(dataset, {}).setdefault(_folds(cell), cell)
    names = {}
    apart = set()
    for dataset, by_folds in by_dataset.items():
        if len(by_folds) == 1:
            continue
        members = sorted(by_folds.values(), key=lambda cell: len(cell.source))
        # The splitting that milbench makes unasked stays in the ranking with the other datasets.
        usual = next((cell for cell in members if cell.chosen_splitting == Splitting()), None)
        for cell, name in zip(members, _splitting_names(members), strict=True):
            names[dataset, _folds(cell)] = name
            if cell is not usual:
                apart.add(name)
    return names, apart


def _splitting_names(cells: list[Cell]) -> list[str]:
    names = [splitting_name(cell) for cell in cells]
    for name in set(names):
        alike = [place for place, other in enumerate(names) if other == name]
        origins = [_origin_of_folds(cells[place]) for place in alike]
        if len(set(origins)) < len(origins):
            origins = [" ".join(map(str, _folds(cells[place]))) for place in alike]
        for place, difference in zip(alike, _differences(origins), strict=True):
            names[place] = ", ".join(filter(None, [name, difference]))
    return names


def _origin_of_folds(cell: Cell) -> str:
    splitting = cell.chosen_splitting
    return " ".join(filter(None, [splitting.file, splitting.patient_column, cell.source]))


def _differences(texts: list[str]) -> list[str]:
    """Of each text, the words and parts of paths that not all of them have; or all of it, if those are alike."""
    parts = [re.findall(r"[^/\\ ]+", _DIGEST.sub(r"\1", text)) for text in texts]
    common = set.intersection(*map(set, parts))
    differences = [" ".join(part for part in own if part not in common) for own in parts]
    return differences if len(set(differences)) == len(texts) else texts
