"""Methods that turn each bag into one vector, and classify the vectors."""

from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np

from milbench.bags import Bags
from milbench.models.base import Examples, Model
from milbench.models.fitting import library_seed
from milbench.models.methods.pairwise import BagMatrixModel, RBFModel
from milbench.models.numerics.distances import hausdorff, mean_mean, mean_min, min_min, rbf, scale_gamma, singletons
from milbench.models.numerics.footprint import resident_bytes
from milbench.models.numerics.solvers import LINEAR_TASKS, Linear, fit_linear_svm, fit_standardised, linear_solver
from milbench.models.parameters import Positive
from milbench.models.specs.registry import register

BAG_DISTANCES: dict[str, Callable[[Bags, Bags], np.ndarray]] = {
    "meanmin": mean_min,
    "minmin": min_min,
    "meanmean": mean_mean,
    "hausdorff": hausdorff,
}


@register("miles")
class MILES(RBFModel):
    """Describes a bag by its similarity to every training instance, and lets a sparse SVM pick among them."""

    C: Positive = 1.0

    paper: ClassVar = "Chen, Bi and Wang 2006: MILES, multiple-instance learning via embedded instance selection"
    departures: ClassVar = (
        "The L1-penalised SVM has the squared hinge loss (liblinear), not the linear program's hinge."
    )
    grid: ClassVar = {"width": (0.25, 1.0, 4.0), "C": (0.3, 1.0, 10.0)}
    saved: ClassVar = ("gamma", "prototypes", "line")

    def _embed(self, bags: Bags) -> np.ndarray:
        return rbf(min_min(bags, singletons(self.prototypes_)), self.gamma_)

    def _fit(self, train: Examples) -> None:
        self.prototypes_ = train.bags.instances
        self._choose_gamma(self.prototypes_)
        embedded = self._embed(train.bags)  # (bags, instances)
        # Centred, because liblinear penalises the intercept and converges slowly on all-positive columns.
        means = embedded.mean(axis=0)
        embedded -= means
        line = fit_linear_svm(embedded, train.y, train.weight, self.C, "l1", library_seed(self))
        # The first instance is kept too, so that there is one even if the SVM picks none.
        chosen = np.union1d(np.flatnonzero(line.coefficients), [0])
        self.prototypes_ = self.prototypes_[chosen]
        self.line_ = Linear(line.coefficients[chosen], line.intercept - float(means @ line.coefficients))

    def _score(self, bags: Bags) -> np.ndarray:
        return self.line_(self._embed(bags))

    def estimate_memory(self, bags: Bags) -> float:
        return super().estimate_memory(bags) + 48.0 * len(bags) * bags.n_instances


@register("mind")
class MInD(BagMatrixModel):
    """Describes a bag by its dissimilarity to every training bag, for logistic regression."""

    distance: Literal["meanmin", "minmin", "meanmean", "hausdorff"] = "meanmin"
    C: Positive = 1.0

    paper: ClassVar = "Cheplygina, Tax and Loog 2015: Multiple instance learning with bag dissimilarities"
    departures: ClassVar = (
        "Instance distances are squared. The regression is L2-penalised, on z-scored dissimilarities."
    )
    grid: ClassVar = {"C": (0.01, 0.1, 1.0, 10.0)}
    saved: ClassVar = ("bags", "resolution", "line")
    tasks: ClassVar = LINEAR_TASKS
    link: ClassVar = "logit"

    def _embed(self, bags: Bags) -> np.ndarray:
        values = BAG_DISTANCES[self.distance](bags, self.bags_)
        # Where bags share an instance the distance is rounding error, which z-scoring would turn into a feature.
        return np.where(values < self.resolution_, 0, values)

    def _training_matrix(self, bags: Bags) -> np.ndarray:
        self.bags_ = bags
        self.resolution_ = 1e-5 / scale_gamma(bags.instances)
        return self._embed(bags)

    def _solve(self, matrix: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, Linear]:
        return np.arange(len(y)), fit_standardised(linear_solver(self._task), matrix, y, weight, self.C)

    def _score(self, bags: Bags) -> np.ndarray:
        return self.line_(self._embed(bags))


@register("covcoef")
class CovCoef(Model):
    """Describes a bag by the covariances of its features, for logistic regression."""

    C: Positive = 1.0

    paper: ClassVar = "Cheplygina and Tax 2015: Characterizing multiple instance datasets"
    departures: ClassVar = "The regression is L2-penalised, on centred covariances with one common scale."
    grid: ClassVar = {"C": (0.0001, 0.01, 1.0)}
    saved: ClassVar = ("columns", "line")
    tasks: ClassVar = LINEAR_TASKS
    link: ClassVar = "logit"
    revision: ClassVar = 2

    def _embed(self, bag: np.ndarray, upper: np.ndarray) -> np.ndarray:
        centred = bag[:, self.columns_] - bag.mean(axis=0, dtype=np.float64)[self.columns_]
        return (centred.T @ centred)[upper] / len(bag)

    def _upper_triangle(self) -> np.ndarray:
        """The mask that picks each covariance once."""
        return ~np.tri(len(self.columns_), k=-1, dtype=bool)

    def _fit(self, train: Examples) -> None:
        # A feature that varies within no bag has no covariances. The first is kept so that there is always one.
        variation = sum(np.ptp(bag, axis=0) for bag in train.bags)
        self.columns_ = np.union1d(np.flatnonzero(variation), [0])
        upper = self._upper_triangle()
        embedded = np.empty((len(train.bags), upper.sum()), np.float32)
        for index, bag in enumerate(train.bags):
            embedded[index] = self._embed(bag, upper)
        solver = linear_solver(self._task)
        self.line_ = fit_standardised(solver, embedded, train.y, train.weight, self.C, each_column=False)

    def _score(self, bags: Bags) -> np.ndarray:
        upper = self._upper_triangle()
        return np.array([self.line_(self._embed(bag, upper)) for bag in bags])

    def estimate_memory(self, bags: Bags) -> float:
        return 5 * resident_bytes(bags) + (4.0 * len(bags) + 40) * bags.n_features**2

    def estimate_cost(self, bags: Bags) -> float:
        return (bags.n_instances + 300.0 * len(bags)) * bags.n_features**2
