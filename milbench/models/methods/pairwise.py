"""The bases of the methods that compare every pair of instances."""

from typing import Any, Literal, Self

import numpy as np

from milbench.bags import Bags
from milbench.folds import Split
from milbench.matrices import Matrix
from milbench.models.base import Examples, Model
from milbench.models.numerics.distances import BLOCK, DENSE_FEATURES, scale_gamma
from milbench.models.numerics.footprint import dense_bytes
from milbench.models.numerics.solvers import Linear
from milbench.models.parameters import Positive


class PairwiseModel(Model):
    """A model that compares every pair of instances."""

    def estimate_memory(self, bags: Bags) -> float:
        bag_matrices = 24.0 * len(bags) ** 2
        blocks = 16.0 * max(BLOCK, int(bags.sizes.max())) ** 2
        return 7 * dense_bytes(bags) + bag_matrices + blocks

    def estimate_cost(self, bags: Bags) -> float:
        return float(bags.n_instances) ** 2 * (min(bags.n_features, DENSE_FEATURES) + 100)


class RBFModel(PairwiseModel):
    """The kernel is exp(-gamma d^2 / width), so `width` can be tuned on any data with one grid."""

    gamma: Positive | Literal["scale"] = "scale"
    width: Positive = 1.0

    def _choose_gamma(self, instances: Matrix) -> None:
        gamma = scale_gamma(instances) if self.gamma == "scale" else float(self.gamma)
        self.gamma_ = gamma / self.width


class BagMatrixModel(PairwiseModel):
    """The matrix is nearly all of the cost and uses no label, so inner folds and every C share one."""

    def _training_matrix(self, bags: Bags) -> np.ndarray:
        raise NotImplementedError

    def _solve(self, matrix: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, Linear]:
        """The bags that a new one must be compared with, and the score as a function of those comparisons."""
        raise NotImplementedError

    def _keep(self, bags: Bags) -> None:
        self.bags_ = bags

    def _finish(self, train: Examples, matrix: np.ndarray) -> None:
        kept, self.line_ = self._solve(matrix, train.y, train.weight)
        self._keep(train.bags[kept])

    def _fit(self, train: Examples) -> None:
        self._finish(train, self._training_matrix(train.bags))

    def inner_scores(self, bags: Bags, y: np.ndarray, splits: list[Split], memo: dict[str, Any]) -> np.ndarray:
        """These only approximate the scores of plain inner fits.

        The shared matrix takes its scaling, and any kernel's width, from all these bags, so from an inner fold's
        held-out ones too. The class weights are those of all the bags as well. No outer test bag is among them.
        """
        parameters = self.get_params() | {"C": None}  # all that the matrix depends on
        if memo.get("parameters") != parameters:
            train = self._prepare(bags, y)
            memo.update(parameters=parameters, task=self.task_, train=train, matrix=self._training_matrix(train.bags))
        self.task_ = memo["task"]
        train = memo["train"]
        matrix = memo["matrix"]
        scores = np.empty((len(y), *self._task.score_shape(train.y)))
        for split in splits:
            inside = split.train
            kept, line = self._solve(matrix[np.ix_(inside, inside)], train.y[inside], train.weight[inside])
            scores[split.test] = line(matrix[np.ix_(split.test, inside[kept])])
        return self._normalised(scores)

    def fit_after_inner(self, memo: dict[str, Any]) -> Self:
        self._finish(memo["train"], memo["matrix"])
        return self
