"""A cell: one model on one dataset under one protocol, as out-of-fold scores."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from milbench.folds import NO_BAGS, CrossValidation, Split
from milbench.formats.results import agree_but_for_parameters
from milbench.identities import DatasetId, ModelId, Splitting
from milbench.results.explanations import BASELINES, EXPLANATION_METRICS, EXPLANATIONS, BagFigures, FoldFigures
from milbench.results.intervals import defined_mean
from milbench.results.listing import Listing
from milbench.tasks import DEFAULT_TASK, Task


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
    warnings: list[str] = field(default_factory=list)  # those of its fit
    explanations: FoldFigures = field(default_factory=dict)
    explanations_by_bag: BagFigures = field(default_factory=dict)  # only for a fixed test set, which is resampled
    unexplained: dict[str, str] = field(default_factory=dict)  # the explanations that the model lacks, and why
    instance_labels_digest: str = ""  # of those that the figures were measured against
    threshold: float = 0.0  # what `sensitivity` took off the model's scores, so that above 0 still means positive
    training_median: float | None = None  # of the training bags' risks, where an external cohort is to be cut at it

    @classmethod
    def of(cls, split: Split, bags: int, scores: np.ndarray, seconds: float, chosen: dict[str, Any]) -> "FoldResult":
        aside = np.ones(bags, bool)
        aside[split.train] = False
        aside[split.test] = False
        return cls(
            split.repeat, split.fold, len(split.train), split.test, scores, seconds, chosen, np.flatnonzero(aside)
        )

    def train(self, bags: int) -> np.ndarray:
        return np.delete(np.arange(bags), np.concatenate([self.test, self.aside]))

    def median_risk(self) -> float:
        """Where its risk groups are cut. An external cohort is cut where the training cohort would be."""
        return float(np.median(self.scores)) if self.training_median is None else self.training_median


@dataclass
class Cell:
    model_id: ModelId
    dataset_id: DatasetId
    protocol: CrossValidation
    # Everything that the scores depend on: method, revision, source, the parameters that differ from the defaults,
    # grid, device, data, coordinates, splits and seed.
    identity: dict[str, Any]
    labels: np.ndarray
    planned: int
    task: Task = DEFAULT_TASK
    parameters: dict[str, Any] = field(default_factory=dict)  # all of them, defaults included
    groups: np.ndarray | None = None  # a number per bag, for what the folds keep together
    # A number per bag. None if the patients are not known, and then no group may be called a patient.
    patients: np.ndarray | None = None
    class_names: list[str] | None = None
    folds: dict[tuple[int, int], FoldResult] = field(default_factory=dict)
    failure: str = ""  # "failed" or "timed out"
    error: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    updated: float = 0.0
    splitting: Splitting | None = None  # None in a result of 0.2.0 or earlier, which did not record it
    data_warnings: list[str] = field(default_factory=list)  # about the data and its splits, whatever the model
    listing: Listing | None = None  # None for a dataset of the catalogue, and in a result of 0.2.0 or earlier
    # The model's size on this dataset. None where it has no meaning, as for a forest, or has not been counted.
    n_parameters: int | None = None
    multiplications: float | None = None  # in scoring one bag, on average
    lost_metrics: tuple[str, ...] = ()  # those that a reference result's packed scores no longer give
    # What a report calls the splitting, where it shows the same data under another too. It is never stored.
    shown_splitting: str = ""
    # Nor are these. A report's cell may stand for several seeds: these are the folds of each, and `folds` the first's.
    seeds: dict[str, dict[tuple[int, int], FoldResult]] = field(default_factory=dict)
    # Where one name covers other settings on each dataset, those that it has here.
    variant: dict[str, str] = field(default_factory=dict)
    row_warnings: list[str] = field(default_factory=list)  # about how a report came by this cell
    explanation: str = ""  # the explanation or baseline, if any, whose metrics `measure` gives beside the task's

    @property
    def model(self) -> str:
        return self.model_id.name

    @property
    def dataset(self) -> str:
        return self.dataset_id.name

    @property
    def source(self) -> str:
        return self.dataset_id.source

    @property
    def family(self) -> str:
        return self.dataset_id.family

    @property
    def chosen_splitting(self) -> Splitting:
        return self.splitting or Splitting()

    @property
    def data_source(self) -> tuple[str, str]:
        """The task, and the source without its grouping. Cells that share these are of versions of one dataset."""
        dataset = self.dataset_id
        reading = list(dataset.reading)
        if self.chosen_splitting.group_column in reading:
            reading.remove(self.chosen_splitting.group_column)
        return self.task.name, replace(dataset, reading=tuple(reading)).source

    @property
    def fit_warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for fold in self.ordered() for warning in fold.warnings))

    @property
    def is_users_code(self) -> bool:
        return bool(self.identity["source"])

    def shown_as(self, name: str) -> "Cell":
        """The same cell, with its model under another name."""
        return replace(self, model_id=replace(self.model_id, shown=name))

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()

    def same_work(self, other: "Cell") -> bool:
        """Whether the keys agree, or would if both were made today."""
        return agree_but_for_parameters(self.identity, other.identity) and not self.differences(other)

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

    def runs(self) -> list["Cell"]:
        """A cell for each seed that this one stands for. Usually, that is the cell itself."""
        return [replace(self, folds=folds, seeds={}) for folds in self.seeds.values()] or [self]

    def ordered(self) -> list[FoldResult]:
        return [self.folds[place] for place in sorted(self.folds)]

    def parts(self, pooled: bool = False) -> list[tuple[np.ndarray, np.ndarray]]:
        """The test bags and their scores, for each fold or, if pooled, each repeat."""
        if not pooled:
            return [(fold.test, fold.scores) for fold in self.ordered()]
        parts = []
        for folds in self._repeats():
            test = np.concatenate([fold.test for fold in folds])
            scores = np.concatenate([fold.scores for fold in folds])
            parts.append((test, scores))
        return parts

    def without_thresholds(self) -> "Cell":
        """The cell as it would be without `sensitivity`. Probabilities, and any order across folds, come from this."""

        def plain(folds: dict[tuple[int, int], FoldResult]) -> dict[tuple[int, int], FoldResult]:
            return {
                place: replace(fold, scores=fold.scores + fold.threshold, threshold=0.0)
                for place, fold in folds.items()
            }

        return replace(self, folds=plain(self.folds), seeds={seed: plain(own) for seed, own in self.seeds.items()})

    def _repeats(self) -> list[list[FoldResult]]:
        return [list(folds) for _, folds in groupby(self.ordered(), lambda fold: fold.repeat)]

    def measure(self, pooled: bool = False) -> dict[str, np.ndarray]:
        """Each metric's value for each of the `parts`, averaged over any seeds."""
        if self.seeds:
            return mean_by_metric([run.measure(pooled) for run in self.runs()])
        tests, scores = zip(*self.parts(pooled), strict=True)
        values = self.task.measure([self.labels[test] for test in tests], scores)
        if pooled and any(fold.threshold for fold in self.folds.values()):
            # Each fold has its own threshold, which would change the order of bags from different folds.
            plain = self.without_thresholds().measure(pooled)
            values |= {name: plain[name] for name in self.task.threshold_free}
        values |= {name: np.full(len(tests), np.nan) for name in self.lost_metrics}
        if self.explanation:
            values |= self._measure_explanation(pooled)
        return values

    def explained(self) -> list[str]:
        """The explanations, and then the baselines, that every fold has figures for."""
        if not self.finished:
            return []
        folds = [fold for run in self.runs() for fold in run.folds.values()]
        return [name for name in (*EXPLANATIONS, *BASELINES) if all(name in fold.explanations for fold in folds)]

    def has_figure(self, metric: str) -> bool:
        """Whether every fold has measured this metric of `explanation`: a part of them is a different protocol."""
        return all(metric in fold.explanations.get(self.explanation, ()) for fold in self.folds.values())

    def _measure_explanation(self, pooled: bool) -> dict[str, np.ndarray]:
        """These figures are means over bags, so a repeat's is the mean of its folds'."""
        parts = self._repeats() if pooled else [[fold] for fold in self.ordered()]
        values = {name: np.full(len(parts), np.nan) for name in EXPLANATION_METRICS}
        for name in filter(self.has_figure, EXPLANATION_METRICS):
            by_part = [[fold.explanations[self.explanation][name] for fold in folds] for folds in parts]
            values[name] = np.array([defined_mean(np.array(figures, float)) for figures in by_part], float)
        return values

    def signed_ranks(self) -> np.ndarray:
        """The scores as (repeats, bags) ranks that keep each repeat's order, ties and signs."""
        parts = self.parts(pooled=True)
        score_shape = parts[0][1].shape[1:]
        ranks = np.zeros((self.protocol.repeats, len(self.labels), *score_shape), int)
        for row, (test, scores) in zip(ranks, parts, strict=False):
            # Zero is ranked with the scores, so that the ranks can be counted from it.
            values, places = np.unique(np.append(scores, 0), return_inverse=True)
            row[test] = places[:-1].reshape(scores.shape) - np.searchsorted(values, 0)
        return ranks

    def test_to_train(self) -> float:
        folds = self.folds.values()
        return sum(len(fold.test) for fold in folds) / sum(fold.train_size for fold in folds)

    def on_both_sides(self, units: np.ndarray | None) -> int:
        """How many of the units, such as the patients, have both training and test bags in some fold."""
        if units is None:
            return 0
        shared = np.zeros(units.max() + 1, bool)
        for fold in self.folds.values():
            trained_on = np.zeros_like(shared)
            trained_on[units[fold.train(len(units))]] = True
            tested = units[fold.test]
            shared[tested] |= trained_on[tested]
        return int(shared.sum())

    def has_fixed_test_set(self) -> bool:
        first, *others = self.folds.values()
        return all(np.array_equal(fold.test, first.test) for fold in others)

    def is_cross_validation(self) -> bool:
        """Whether each repeat tests every bag that it uses exactly once."""
        for folds in self._repeats():
            tested = np.bincount(np.concatenate([fold.test for fold in folds]))
            used = max(fold.train_size + len(fold.test) for fold in folds)
            if tested.max() > 1 or tested.sum() < used:
                return False
        return True


def mean_by_metric(figures: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Figures are averaged, and never scores: the mean of several fits' scores is an ensemble, which does better."""
    return {name: np.mean([each[name] for each in figures], axis=0) for name in figures[0]}


def _same(first: object, second: object) -> bool:
    """To a user's class, 1 and 1.0 may mean different things."""
    return repr(first) == repr(second)
