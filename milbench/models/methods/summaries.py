"""Linear models on a summary of each bag: its mean, or one number that should say nothing of its target."""

from typing import ClassVar, Literal

import numpy as np

from milbench.bags import Bags
from milbench.matrices import dense
from milbench.models.base import Examples, Model
from milbench.models.contract import ModelSize
from milbench.models.fitting import search
from milbench.models.numerics.distances import singletons
from milbench.models.numerics.footprint import resident_bytes
from milbench.models.numerics.solvers import LINEAR_TASKS, fit_standardised, linear_solver
from milbench.models.parameters import Positive
from milbench.models.specs.registry import register

STRENGTHS = (1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)


class SummaryModel(Model):
    tasks: ClassVar = LINEAR_TASKS
    link: ClassVar = "logit"
    saved: ClassVar[tuple[str, ...]] = ("line",)

    def _summarise(self, bag: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _summaries(self, bags: Bags) -> np.ndarray:
        return np.array([self._summarise(bag) for bag in bags], np.float64)

    def _strength(self, summaries: np.ndarray, train: Examples) -> float:
        return STRENGTHS[-1]

    def _fit(self, train: Examples) -> None:
        summaries = self._summaries(train.bags)
        C = self._strength(summaries, train)
        self.line_ = fit_standardised(linear_solver(self._task), summaries, train.y, train.weight, C)

    def _score(self, bags: Bags) -> np.ndarray:
        return self.line_(self._summaries(bags))

    def count_size(self, bags: Bags, y: np.ndarray) -> ModelSize:
        inputs = len(self._summarise(np.ones((1, bags.n_features))))
        lines = int(np.prod(self._task.score_shape(y)))
        intercepts = 0 if self._task.linear_solver == "cox" else lines  # a constant changes no order of risks
        return ModelSize(inputs * lines + intercepts, float(inputs * lines))

    def estimate_memory(self, bags: Bags) -> float:
        return 5 * resident_bytes(bags) + 64.0 * len(bags) * bags.n_features


@register("probe")
class Probe(SummaryModel):
    """A logistic, ridge or Cox regression on each bag's mean, its strength chosen by inner folds."""

    C: Positive | Literal["auto"] = "auto"

    paper: ClassVar = "The linear probe on mean-pooled features that papers on foundation models report"
    departures: ClassVar = (
        "The means are z-scored. With a split file's validation bags, the strength is chosen on those."
    )
    saved: ClassVar = ("line", "strength")

    def _summarise(self, bag: np.ndarray) -> np.ndarray:
        return bag.mean(axis=0, dtype=np.float64)

    def _summaries(self, bags: Bags) -> np.ndarray:
        if bags.n_instances == len(bags):
            # The inner search's bags are means already, and walking through them would take most of its time.
            return dense(bags.instances).astype(np.float64)
        return super()._summaries(bags)

    def _strength(self, summaries: np.ndarray, train: Examples) -> float:
        self.strength_ = self._searched(summaries, train) if self.C == "auto" else self.C
        return self.strength_

    def _searched(self, summaries: np.ndarray, train: Examples) -> float:
        fold = train.as_fold()
        validation = train.validation
        if validation is not None:
            places = len(summaries) + np.arange(len(validation.y))  # they follow the training bags
            fold = fold._replace(validation=places, validation_y=validation.y)
            summaries = np.concatenate([summaries, self._summaries(validation.bags)])
        means = singletons(summaries)
        means.task = self.task_
        return float(search(self._on_scaled_bags(), {"C": STRENGTHS}, means, fold)["C"])

    def fitted_choices(self) -> dict[str, float]:
        return {"C": self.strength_} if self.C == "auto" else {}

    def _choices_of_scale(self, train: Examples) -> dict[str, float]:
        if self.C != "auto":
            return {}
        return Model.fit(self._on_scaled_bags(), *train.arguments()).fitted_choices()


class Shortcut(SummaryModel):
    """It is no method. A method that does not beat it has not been shown to learn what the target means."""

    scale: Literal["auto", "standard", "none"] = "none"

    paper: ClassVar = "A baseline for finding shortcuts in data"
    departures: ClassVar = "Reports show it outside the ranking."


@register("size-only")
class SizeOnly(Shortcut):
    """A baseline that sees only the number of instances in a bag."""

    def _summarise(self, bag: np.ndarray) -> np.ndarray:
        return np.log([len(bag)])


@register("norm-only")
class NormOnly(Shortcut):
    """A baseline that sees only the largest Euclidean norm of a bag's instances."""

    def _summarise(self, bag: np.ndarray) -> np.ndarray:
        return np.linalg.norm(bag.astype(np.float64), axis=1).max(keepdims=True)
