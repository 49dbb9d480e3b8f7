"""Finished cells of every task, made without training."""

from pathlib import Path

import numpy as np

from milbench.folds import CrossValidation, Split, draw, make_splits
from milbench.identities import DatasetId, read_model_name
from milbench.results.cell import Cell, FoldResult
from milbench.results.store import Store
from milbench.tasks import TASKS
from milbench.tasks.survival import outcomes

FIXED = CrossValidation(1, 1)
SMALL = CrossValidation(3, 2)


def targets_and_signal(task, bags, classes):
    places = np.arange(bags)
    if task == "binary":
        return places % 2, places % 2 * 2.0 - 1
    if task == "multiclass":
        return places % classes, np.eye(classes)[places % classes] * 2
    signal = np.random.default_rng(0).normal(size=bags)
    if task == "regression":
        return signal + 5, signal + 5
    return outcomes(places % 3 > 0, np.exp(-signal)), signal


def made_cell(model, dataset, task="binary", noise=1.0, protocol=SMALL, bags=60, classes=3, code="", **fields):
    """The more noise, the worse the model. `code` stands for the user's source."""
    y, signal = targets_and_signal(task, bags, classes)
    identity = {"method": model, "revision": 1, "source": code * 64, "parameters": {}, "grid": {}, "device": "cpu"}
    identity |= {"data": dataset + task, "splits": str(protocol), "seed": protocol.seed}
    if protocol == FIXED:
        splits = [Split(0, 0, *np.split(np.arange(bags), 2))]
    else:
        splits = make_splits(y, protocol, fields.get("groups"), TASKS[task])
    family = fields.pop("family", dataset)
    dataset_id = fields.pop("dataset_id", DatasetId(dataset, dataset, family))
    cell = Cell(read_model_name(model), dataset_id, protocol, identity, y, len(splits), TASKS[task], **fields)
    rng = np.random.default_rng(draw(model, dataset))
    for split in splits:
        scores = rng.normal(signal[split.test], noise)
        cell.folds[split.repeat, split.fold] = FoldResult.of(split, bags, scores, 0.5, {})
    return cell


def store(*cells, folder="results"):
    for cell in cells:
        Store(Path(folder)).save(cell)


def store_field(task, datasets, models=("good", "fair", "poor"), **options):
    """Each model is noisier than the one before."""
    cells = [
        made_cell(model, dataset, task, 0.3 * 3**place, **options)
        for dataset in datasets
        for place, model in enumerate(models)
    ]
    store(*cells)
    return cells
