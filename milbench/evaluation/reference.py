"""The reference results that ship in the package: a file a dataset, with ranks in place of scores."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from milbench.evaluation.cell import Cell, FoldResult
from milbench.files import replacing
from milbench.folds import Protocol, make_splits

FOLDER = Path(__file__).parents[1] / "reference"
_DESCRIBED = ("model", "dataset", "identity", "source", "family", "planned", "failure", "error", "versions")


def write_reference(cells: Sequence[Cell], folder: Path = FOLDER) -> None:
    """Replace one dataset's file. Of an unfinished cell, only the reason is kept."""
    described = [
        {name: getattr(cell, name) for name in _DESCRIBED}
        | {"folds": [(round(fold.seconds, 3), fold.chosen) for fold in cell.ordered() if cell.finished]}
        for cell in cells
    ]
    description = json.dumps({"protocol": asdict(cells[0].protocol), "cells": described}).encode()
    ranks = np.array([cell.signed_ranks() for cell in cells if cell.finished])
    if not np.array_equal(ranks, ranks.astype(np.int16)):
        raise ValueError(f"{cells[0].dataset} has too many bags for 16-bit ranks.")
    with replacing(folder / f"{cells[0].dataset}.npz") as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, description=description, labels=cells[0].labels, ranks=ranks.astype(np.int16))


def read_reference(folder: Path = FOLDER) -> list[Cell]:
    return [cell for path in sorted(folder.glob("*.npz")) for cell in _read_dataset(path)]


def _read_dataset(path: Path) -> list[Cell]:
    with np.load(path) as arrays:
        description, labels, ranks = json.loads(arrays["description"].item()), arrays["labels"], iter(arrays["ranks"])
    protocol, cells = Protocol(**description["protocol"]), []
    splits = make_splits(labels, protocol)
    for fields in description["cells"]:
        folds = fields.pop("folds")
        cells.append(cell := Cell(protocol=protocol, labels=labels, **fields))
        if folds:
            scores = next(ranks).astype(float)
            for (repeat, fold, train, test, _), timing_and_choice in zip(splits, folds, strict=True):
                result = FoldResult(repeat, fold, len(train), test, scores[repeat, test], *timing_and_choice)
                cell.folds[repeat, fold] = result
    return cells
