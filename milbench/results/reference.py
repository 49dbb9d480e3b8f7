"""The reference results that ship in the package: one file per dataset, with no more of each score than metrics need.

Version 1 held the signed ranks of all the cells in one array, and left the folds to be made again.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from milbench.errors import InputError
from milbench.files import replacing
from milbench.folds import make_splits
from milbench.results.cell import Cell, FoldResult
from milbench.results.records import decode_description, encode_description

FOLDER = Path(__file__).parents[1] / "reference"
FORMAT, VERSION = "milbench-reference", 2
NOT_RUN = "not run"  # the reason of a planned cell whose turn has not come


def write_reference(cells: Sequence[Cell], folder: Path = FOLDER) -> None:
    """Replace one dataset's file, whose cells share their folds. Of an unfinished cell, only the reason is kept."""
    described = [
        encode_description(cell)
        | {"updated": 0.0, "folds": [(round(fold.seconds, 3), fold.chosen) for fold in cell.ordered() if cell.finished]}
        for cell in cells
    ]
    scores = {}
    for index, cell in enumerate(cells):
        if cell.finished:
            table = _packed(cell)
            scores[f"scores{index}"], described[index]["dtype"] = _to_byte_planes(table), table.dtype.str
    first = max(cells, key=lambda cell: cell.finished)
    data = {"labels": first.labels.tolist(), "groups": None if first.groups is None else first.groups.tolist()}
    description = json.dumps({"format": FORMAT, "version": VERSION, **data, "cells": described}).encode()
    folds = np.zeros((first.protocol.repeats, len(first.labels)), np.min_scalar_type(first.protocol.folds))
    for fold in first.ordered():
        folds[fold.repeat, fold.test] = fold.fold
    with replacing(folder / f"{first.dataset}.npz") as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, description=description, folds=folds, **scores)


def _packed(cell: Cell) -> np.ndarray:
    """The scores as (repeats, bags) or (repeats, bags, classes)."""
    scores = np.zeros((cell.protocol.repeats, len(cell.labels), *cell.task.score_shape(cell.labels)))
    for fold in cell.ordered():
        scores[fold.repeat, fold.test] = fold.scores
    # A patient's score is the mean of their bags' scores, which ranks would not give.
    averaged = cell.groups is not None and len(np.unique(cell.groups)) < len(cell.groups)
    if cell.task.scores_are_targets or averaged:
        return scores.astype(np.float32) if _survives_rounding(cell) else scores
    ranks = cell.signed_ranks() if scores.ndim == 2 else np.array([_levels(rows, cell.labels) for rows in scores])
    return ranks.astype(np.min_scalar_type(-1 - np.abs(ranks).max()))


def _to_byte_planes(table: np.ndarray) -> np.ndarray:
    """(bytes, bags, ..., repeats): a bag's high bytes are alike from repeat to repeat, so side by side they shrink."""
    return np.ascontiguousarray(np.swapaxes(table[..., None].view(np.uint8), 0, -1))


def _from_byte_planes(planes: np.ndarray, dtype: str) -> np.ndarray:
    return np.ascontiguousarray(np.swapaxes(planes, 0, -1)).view(dtype)[..., 0]


def _survives_rounding(cell: Cell) -> bool:
    """Single precision would tie probabilities that are all but 1."""
    folds = {place: replace(f, scores=f.scores.astype(np.float32).astype(float)) for place, f in cell.folds.items()}
    exact, rounded = cell.measure(), replace(cell, folds=folds).measure()
    return all(np.allclose(exact[name], rounded[name], rtol=1e-5, atol=1e-6, equal_nan=True) for name in exact)


def _levels(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The smallest whole numbers that keep each bag's best class, and how each class's bags compare with the others'.

    Most of them are near 0, so with many classes they compress far better than ranks.
    """
    bags, classes, best = np.arange(len(y)), np.arange(scores.shape[1]), scores.argmax(axis=1)
    # In a column, a run is a stretch of scores that are all of its class or all of others, or else one mixed tie.
    run, mixed = np.zeros(scores.shape, int), np.zeros(scores.shape, bool)
    for label in classes:
        places = np.unique(scores[:, label], return_inverse=True)[1]
        inside, outside = np.bincount(places, y == label) > 0, np.bincount(places, y != label) > 0
        starts = (inside[1:] != inside[:-1]) | (outside[1:] != outside[:-1]) | (inside & outside)[1:]
        run[:, label], mixed[:, label] = np.append(0, starts.cumsum())[places], (inside & outside)[places]
    levels, steps = np.zeros(scores.shape, int), np.arange(run.max() + 1)[:, None]
    while True:
        raised = levels.copy()
        raised[bags, best] = (levels + (classes < best[:, None])).max(axis=1)  # of tied classes, the first wins
        top = np.zeros((len(steps), len(classes)), int)
        np.maximum.at(top, (run, classes), raised)
        top = np.maximum.accumulate(top - steps) + steps
        floor = np.vstack([np.zeros_like(classes), top[:-1] + 1])
        raised = np.where(mixed, top[run, classes], np.maximum(raised, floor[run, classes]))
        if np.array_equal(raised, levels):
            return levels
        levels = raised


def read_reference(folder: Path = FOLDER) -> list[Cell]:
    return [cell for path in sorted(folder.glob("*.npz")) for cell in _read_dataset(path)]


def _read_dataset(path: Path) -> list[Cell]:
    with np.load(path) as arrays:
        described = json.loads(arrays["description"].item())
        if described["version"] > VERSION:
            raise InputError(f"{path} has format version {described['version']}; this milbench reads up to {VERSION}.")
        records = described["cells"]
        cells = [decode_description(record, described["labels"], described["groups"]) for record in records]
        first, finished = cells[0], [index for index, record in enumerate(records) if record["folds"]]
        if described["version"] == 1:
            splits = make_splits(first.labels, first.protocol, first.groups, first.task)
            tests, tables = {(split.repeat, split.fold): split.test for split in splits}, list(arrays["scores"])
        else:
            tables = [_from_byte_planes(arrays[f"scores{index}"], records[index]["dtype"]) for index in finished]
            folds, places = arrays["folds"], np.ndindex(first.protocol.repeats, first.protocol.folds)
            tests = {(repeat, fold): np.flatnonzero(folds[repeat] == fold) for repeat, fold in places}
    for index, table in zip(finished, tables, strict=True):
        for ((repeat, fold), test), (seconds, chosen) in zip(tests.items(), records[index]["folds"], strict=True):
            scores, trained = table[repeat, test].astype(float), len(first.labels) - len(test)
            cells[index].folds[repeat, fold] = FoldResult(repeat, fold, trained, test, scores, seconds, chosen)
    return cells
