"""A cell: one model on one dataset under one protocol, as out-of-fold scores."""

import hashlib
import json
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from milbench.evaluation.metrics import METRICS, Sweep, defined_mean, half_interval
from milbench.folds import Protocol


@dataclass
class FoldResult:
    repeat: int
    fold: int
    train_size: int
    test: np.ndarray
    scores: np.ndarray
    seconds: float
    chosen: dict[str, Any] = field(default_factory=dict)  # what tuning picked


@dataclass
class Cell:
    model: str
    dataset: str
    protocol: Protocol
    # Everything that the scores depend on: method, revision, source, parameters, grid, device, data, splits, seed.
    identity: dict[str, Any]
    source: str
    family: str
    labels: np.ndarray
    planned: int
    folds: dict[tuple[int, int], FoldResult] = field(default_factory=dict)
    failure: str = ""  # "failed" or "timed out"
    error: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    updated: float = 0.0

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()

    @property
    def finished(self) -> bool:
        return len(self.folds) == self.planned > 0

    @property
    def status(self) -> str:
        return "finished" if self.finished else self.failure or "unfinished"

    def ordered(self) -> list[FoldResult]:
        return [self.folds[place] for place in sorted(self.folds)]

    def _repeats(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each repeat's test bags and their scores."""
        repeats = [list(folds) for _, folds in groupby(self.ordered(), lambda fold: fold.repeat)]
        return [
            (np.concatenate([f.test for f in folds]), np.concatenate([f.scores for f in folds])) for folds in repeats
        ]

    def sweep(self, pooled: bool = False) -> Sweep:
        """A row a fold or, if pooled, a repeat."""
        parts = self._repeats() if pooled else [(fold.test, fold.scores) for fold in self.ordered()]
        return Sweep([self.labels[test] for test, _ in parts], [scores for _, scores in parts])

    def signed_ranks(self) -> np.ndarray:
        """The scores as (repeats, bags) ranks that keep each repeat's order, ties and signs, and so every metric."""
        ranks = np.zeros((self.protocol.repeats, len(self.labels)), int)
        for row, (test, scores) in zip(ranks, self._repeats(), strict=False):
            values, places = np.unique(np.append(scores, 0), return_inverse=True)
            row[test] = places[:-1] - np.searchsorted(values, 0)
        return ranks

    def test_to_train(self) -> float:
        return sum(len(fold.test) for fold in self.folds.values()) / sum(
            fold.train_size for fold in self.folds.values()
        )

    def summary(self, pooled: bool = False) -> dict[str, Any]:
        """The row of `run --json`. An unfinished cell has no figures: a part of the folds is a different protocol."""
        values = self.sweep(pooled).metrics() if self.finished else {}
        row: dict[str, Any] = {"model": self.model, "dataset": self.dataset}
        row |= {name: defined_mean(values[name]) if values else None for name in METRICS}
        ratio = self.test_to_train() if values and not pooled else None
        share = float(self.labels.mean()) if len(self.labels) else None
        return row | {
            "intervals": {name: half_interval(values[name], ratio) if ratio else None for name in METRICS},
            "majority": None if share is None else max(share, 1 - share),
            "folds": len(self.folds),
            "one_class_folds": int(np.isnan(values["auc"]).sum()) if values else 0,
            "seconds": sum(fold.seconds for fold in self.folds.values()),
            "status": self.status,
            "error": None if self.finished else self.error or None,
            "parameters": self.identity.get("parameters", {}),
            "chosen": [fold.chosen for fold in self.ordered() if fold.chosen],
        }
