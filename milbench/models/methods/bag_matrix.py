"""Models that work from one matrix of comparisons between the training bags."""

from typing import Any, Self

import numpy as np

from milbench.bags import Bags
from milbench.folds import Split
from milbench.models.base import Examples
from milbench.models.numerics.distances import PairwiseModel
from milbench.models.numerics.solvers import Linear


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
        if memo.get("parameters") != (parameters := self.get_params() | {"C": None}):
            train = self._prepare(bags, y)
            memo.update(parameters=parameters, task=self.task_, work=(train, self._training_matrix(train.bags)))
        self.task_, (train, matrix) = memo["task"], memo["work"]
        scores = np.empty((len(y), *self._task.score_shape(train.y)))
        for split in splits:
            inside = split.train
            kept, line = self._solve(matrix[np.ix_(inside, inside)], train.y[inside], train.weight[inside])
            scores[split.test] = line(matrix[np.ix_(split.test, inside[kept])])
        return self._normalised(scores)

    def fit_after_inner(self, memo: dict[str, Any]) -> Self:
        self._finish(*memo["work"])
        return self
