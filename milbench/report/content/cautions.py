"""What could mislead the reader in a set of cells."""

import hashlib
from itertools import combinations

import numpy as np

from milbench.errors import some
from milbench.report.selection.naming import Names, parts_of
from milbench.results.cell import Cell

_DIGEST_LENGTH = 64  # code that could not be read, as in a notebook, has a shorter, random stand-in


def twin_notes(cells: list[Cell]) -> list[str]:
    """Models whose scores have the same order and signs on every dataset that they share."""
    prints: dict[str, dict[str, bytes]] = {}
    for cell in filter(lambda cell: cell.finished, cells):
        prints.setdefault(cell.model, {})[cell.dataset] = _fingerprint(cell)
    twins = [
        f"{first} and {second}"
        for first, second in combinations(prints, 2)
        if (shared := prints[first].keys() & prints[second].keys())
        and all(prints[first][dataset] == prints[second][dataset] for dataset in shared)
    ]
    if not twins:
        return []
    return [f"Twins, which score the bags alike and so count as one function twice: {'; '.join(twins)}."]


def mixture_notes(cells: list[Cell]) -> list[str]:
    """Settings chosen for each dataset, by a preset or under one label, are an advantage that the reader should see."""
    first: dict[str, Cell] = {}
    varied: dict[str, set[str]] = {}
    for cell in filter(lambda cell: cell.finished, cells):
        if differing := cell.differences(first.setdefault(cell.model, cell)):
            varied.setdefault(cell.model, set()).update(differing)
    names = some(sorted(set().union(*varied.values())))
    return [f"The settings of {some(varied, 10)} differ between datasets: {names}."] if varied else []


def _fingerprint(cell: Cell) -> bytes:
    if cell.task.scores_are_targets:
        return hashlib.sha1(np.concatenate([fold.scores for fold in cell.ordered()]).data).digest()
    return hashlib.sha1(cell.signed_ranks().data).digest()


def stale_warnings(cells: list[Cell], names: Names) -> list[str]:
    """Cells of one file or class of the user's, whose source differs from that of its latest cell."""
    by_code: dict[str, list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: cell.updated):
        if cell.finished and len(cell.identity["source"]) == _DIGEST_LENGTH:
            by_code.setdefault(parts_of(cell.model).location or cell.identity["method"], []).append(cell)
    warnings = []
    for code, members in by_code.items():
        stale: dict[str, list[str]] = {}
        for cell in members:
            if cell.identity["source"] != members[-1].identity["source"]:
                stale.setdefault(names.shown(cell.model), []).append(cell.dataset)
        if stale:
            listed = "; ".join(f"{model} on {some(sorted(datasets))}" for model, datasets in stale.items())
            warnings.append(
                f"These results are stale, because they come from an earlier version of {code}: {listed}. "
                "Run them again, so that all come from one version."
            )
    return warnings
