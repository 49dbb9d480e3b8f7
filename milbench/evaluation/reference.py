"""The reference results that ship in the package: one file per dataset, with ranks in place of scores."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from milbench.errors import InputError
from milbench.evaluation.cell import Cell, FoldResult
from milbench.evaluation.records import decode_description, encode_description
from milbench.files import replacing
from milbench.folds import make_splits

FOLDER = Path(__file__).parents[1] / "reference"
FORMAT, VERSION = "milbench-reference", 1


def write_reference(cells: Sequence[Cell], folder: Path = FOLDER) -> None:
    """Replace one dataset's file. Of an unfinished cell, only the reason is kept."""
    described = [
        encode_description(cell)
        | {"updated": 0.0, "folds": [(round(fold.seconds, 3), fold.chosen) for fold in cell.ordered() if cell.finished]}
        for cell in cells
    ]
    first = cells[0]
    data = {"labels": first.labels.tolist(), "groups": None if first.groups is None else first.groups.tolist()}
    description = json.dumps({"format": FORMAT, "version": VERSION, **data, "cells": described}).encode()
    scores = np.array([cell.signed_ranks() for cell in cells if cell.finished])
    scores = scores.astype(np.min_scalar_type(-1 - np.abs(scores).max(initial=200)))
    with replacing(folder / f"{first.dataset}.npz") as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, description=description, scores=scores)


def read_reference(folder: Path = FOLDER) -> list[Cell]:
    return [cell for path in sorted(folder.glob("*.npz")) for cell in _read_dataset(path)]


def _read_dataset(path: Path) -> list[Cell]:
    with np.load(path) as arrays:
        described = json.loads(arrays["description"].item())
        if described["version"] > VERSION:
            raise InputError(f"{path} has format version {described['version']}; this milbench reads up to {VERSION}.")
        tables = iter(arrays["scores"])
    cells = [decode_description(record, described["labels"], described["groups"]) for record in described["cells"]]
    splits = make_splits(cells[0].labels, cells[0].protocol, cells[0].groups, cells[0].task)
    for cell, record in zip(cells, described["cells"], strict=True):
        if record["folds"]:
            scores = next(tables).astype(float)
            for (repeat, fold, train, test, _), timing_and_choice in zip(splits, record["folds"], strict=True):
                result = FoldResult(repeat, fold, len(train), test, scores[repeat, test], *timing_and_choice)
                cell.folds[repeat, fold] = result
    return cells
