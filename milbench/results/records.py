"""The shape of a stored result, apart from the classes that hold one in memory.

Version 1 knew two classes only and keyed on every parameter. Fields that are not named here are passed over.
"""

from typing import Any

import numpy as np

from milbench.folds import CrossValidation
from milbench.results.cell import Cell, FoldResult
from milbench.tasks import TASKS

FORMAT, VERSION = "milbench-result", 2
_IDENTITY = {"method", "revision", "source", "parameters", "grid", "device", "data", "splits", "seed"}
# The fields that are stored as they are.
_PLAIN: dict[str, Any] = {
    "model": str,
    "dataset": str,
    "source": str,
    "family": str,
    "identity": dict,
    "parameters": dict,
    "class_names": list | None,
    "planned": int,
    "failure": str,
    "error": str,
    "versions": dict,
    "updated": float,
}
_PROTOCOL = ("folds", "repeats", "seed")


def encode_description(cell: Cell) -> dict[str, Any]:
    """All but the arrays."""
    protocol = {name: getattr(cell.protocol, name) for name in _PROTOCOL}
    return {name: getattr(cell, name) for name in _PLAIN} | {"task": cell.task.name, "protocol": protocol}


def decode_description(record: dict[str, Any], labels: list[Any], groups: list[int] | None) -> Cell:
    protocol, task = [record["protocol"][name] for name in _PROTOCOL], TASKS[record["task"]]
    typed = all(isinstance(record[name], kind) for name, kind in _PLAIN.items())
    if not (typed and all(isinstance(value, int) for value in protocol)):
        raise ValueError("its description has been altered")
    if groups is not None and len(groups) != len(labels):
        raise ValueError("its groups do not match its bags")
    return Cell(
        protocol=CrossValidation(*protocol),
        task=task,
        labels=task.from_list(labels),
        groups=None if groups is None else np.array(groups, int),
        **{name: record[name] for name in _PLAIN},
    )


def encode(cell: Cell) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "key": cell.key,
        **encode_description(cell),
        "labels": cell.labels.tolist(),
        "groups": None if cell.groups is None else cell.groups.tolist(),
        "folds": [encode_fold(fold) for fold in cell.ordered()],
    }


def decode(record: dict[str, Any]) -> Cell:
    """Raises ValueError, TypeError or KeyError at anything that `encode` would not have written."""
    if record["version"] == 1:
        added = {"task": "binary", "parameters": record["identity"]["parameters"], "groups": None, "class_names": None}
        record = record | added
    cell = decode_description(record, record["labels"], record["groups"])
    if cell.key != record["key"] or not set(cell.identity) >= _IDENTITY:
        raise ValueError("its description has been altered")
    add_folds(cell, record["folds"])
    return cell


def encode_fold(fold: FoldResult) -> dict[str, Any]:
    plain = {name: getattr(fold, name) for name in ("repeat", "fold", "train_size", "seconds", "chosen", "curves")}
    return plain | {name: getattr(fold, name).tolist() for name in ("test", "scores", "aside")}


def add_folds(cell: Cell, records: list[dict[str, Any]]) -> None:
    if not records:
        return
    folds, shape = [_decode_fold(record) for record in records], cell.task.score_shape(cell.labels)
    if any(fold.scores.shape != (len(fold.test), *shape) or fold.train_size < 1 or fold.seconds < 0 for fold in folds):
        raise ValueError("a fold's scores do not match its bags")
    bags = np.concatenate([part for fold in folds for part in (fold.test, fold.aside)])
    known = bags.dtype.kind == "i" and bags.min() >= 0 and bags.max() < len(cell.labels)
    if not (known and np.isfinite(np.concatenate([fold.scores for fold in folds])).all()):
        raise ValueError("a fold has unknown bags or scores that are not numbers")
    cell.folds |= {(fold.repeat, fold.fold): fold for fold in folds}


def _decode_fold(record: dict[str, Any]) -> FoldResult:
    return FoldResult(
        int(record["repeat"]),
        int(record["fold"]),
        record["train_size"],
        np.array(record["test"]),
        np.array(record["scores"], float),
        record["seconds"],
        record["chosen"],
        np.array(record.get("aside", []), int),
        record.get("curves", {}),
    )
