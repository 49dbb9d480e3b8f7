"""A cell: one model on one dataset under one protocol, as out-of-fold scores."""

import hashlib
import json
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from milbench.folds import NO_BAGS, CrossValidation, Split
from milbench.tasks import TASKS, Task


@dataclass
class FoldResult:
    repeat: int
    fold: int
    train_size: int
    test: np.ndarray
    scores: np.ndarray
    seconds: float
    chosen: dict[str, Any] = field(default_factory=dict)  # what tuning, or the fit itself, picked
    aside: np.ndarray = field(default_factory=NO_BAGS.copy)  # the bags that were neither trained on nor tested
    curves: dict[str, list[float]] = field(default_factory=dict)  # losses by epoch

    @classmethod
    def of(cls, split: Split, bags: int, scores: np.ndarray, seconds: float, chosen: dict[str, Any]) -> "FoldResult":
        aside = np.ones(bags, bool)
        aside[split.train] = aside[split.test] = False
        return cls(
            split.repeat, split.fold, len(split.train), split.test, scores, seconds, chosen, np.flatnonzero(aside)
        )

    def train(self, bags: int) -> np.ndarray:
        return np.delete(np.arange(bags), np.concatenate([self.test, self.aside]))


@dataclass
class Cell:
    model: str
    dataset: str
    protocol: CrossValidation
    # Everything that the scores depend on: method, revision, source, the parameters that differ from the defaults,
    # grid, device, data, coordinates, splits and seed.
    identity: dict[str, Any]
    source: str
    family: str
    labels: np.ndarray
    planned: int
    task: Task = TASKS["binary"]
    parameters: dict[str, Any] = field(default_factory=dict)  # all of them, defaults included
    groups: np.ndarray | None = None  # a number per bag
    class_names: list[str] | None = None
    folds: dict[tuple[int, int], FoldResult] = field(default_factory=dict)
    failure: str = ""  # "failed" or "timed out"
    error: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    updated: float = 0.0

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()

    def same_work(self, other: "Cell") -> bool:
        """Whether the keys agree, or would if both were made today: the first format keyed on every parameter."""
        shared = (self.identity.keys() & other.identity.keys()) - {"parameters"}
        return all(self.identity[name] == other.identity[name] for name in shared) and not self.differences(other)

    def differences(self, other: "Cell") -> set[str]:
        """The parameters that the two cells set differently."""
        keyed = self.identity["parameters"].keys() | other.identity["parameters"].keys()
        return {name for name in keyed if not _same(self.parameters.get(name, ...), other.parameters.get(name, ...))}

    @property
    def finished(self) -> bool:
        return len(self.folds) == self.planned > 0

    @property
    def status(self) -> str:
        return "finished" if self.finished else self.failure or "unfinished"

    def ordered(self) -> list[FoldResult]:
        return [self.folds[place] for place in sorted(self.folds)]

    def parts(self, pooled: bool = False) -> list[tuple[np.ndarray, np.ndarray]]:
        """The test bags and their scores, for each fold or, if pooled, each repeat."""
        if not pooled:
            return [(fold.test, fold.scores) for fold in self.ordered()]
        repeats = [list(folds) for _, folds in groupby(self.ordered(), lambda fold: fold.repeat)]
        return [
            (np.concatenate([f.test for f in folds]), np.concatenate([f.scores for f in folds])) for folds in repeats
        ]

    def measure(self, pooled: bool = False) -> dict[str, np.ndarray]:
        """Each metric's value for each of the `parts`."""
        tests, scores = zip(*self.parts(pooled), strict=True)
        return self.task.measure([self.labels[test] for test in tests], scores)

    def signed_ranks(self) -> np.ndarray:
        """The scores as (repeats, bags) ranks that keep each repeat's order, ties and signs."""
        parts = self.parts(pooled=True)
        ranks = np.zeros((self.protocol.repeats, len(self.labels), *parts[0][1].shape[1:]), int)
        for row, (test, scores) in zip(ranks, parts, strict=False):
            values, places = np.unique(np.append(scores, 0), return_inverse=True)
            row[test] = places[:-1].reshape(scores.shape) - np.searchsorted(values, 0)
        return ranks

    def test_to_train(self) -> float:
        folds = self.folds.values()
        return sum(len(fold.test) for fold in folds) / sum(fold.train_size for fold in folds)

    def has_fixed_test_set(self) -> bool:
        first, *others = self.folds.values()
        return all(np.array_equal(fold.test, first.test) for fold in others)

    def is_cross_validation(self) -> bool:
        """Whether each repeat tests every bag that it uses exactly once."""
        for _, members in groupby(self.ordered(), lambda fold: fold.repeat):
            folds = list(members)
            tested = np.bincount(np.concatenate([fold.test for fold in folds]))
            if tested.max() > 1 or tested.sum() < max(fold.train_size + len(fold.test) for fold in folds):
                return False
        return True


def _same(first: Any, second: Any) -> bool:
    """To a user's class, 1 and 1.0 may mean different things."""
    return repr(first) == repr(second)
