"""Models that work from one matrix of comparisons between the training bags."""

from typing import Any, Self

import numpy as np

from milbench.bags import Bags
from milbench.folds import Split
from milbench.models.distances import PairwiseModel
from milbench.models.solvers import Linear


class BagMatrixModel(PairwiseModel):
    """The matrix is nearly all of the cost and uses no label, so inner folds and every C share one."""

    def _training_matrix(self, bags: Bags) -> np.ndarray:
        raise NotImplementedError

    def _solve(self, matrix: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, Linear]:
        """The bags that a new one must be compared with, and the score as a function of those comparisons."""
        raise NotImplementedError

    def _keep(self, bags: Bags) -> None:
        self.bags_ = bags

    def _finish(self, bags: Bags, y: np.ndarray, weight: np.ndarray, matrix: np.ndarray) -> None:
        kept, self.line_ = self._solve(matrix, y, weight)
        self._keep(bags[kept])

    def _fit(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> None:
        self._finish(bags, y, weight, self._training_matrix(bags))

    def _inner_scores(self, bags: Bags, y: np.ndarray, splits: list[Split], memo: dict[str, Any]) -> np.ndarray:
        if memo.get("parameters") != (parameters := self.get_params() | {"C": None}):
            scaled, binary, weight = self._prepare(bags, y)
            memo.update(parameters=parameters, work=(scaled, binary, weight, self._training_matrix(scaled)))
        (_, binary, weight, matrix), scores = memo["work"], np.empty(len(y))
        for _, _, train, test, _ in splits:
            kept, line = self._solve(matrix[np.ix_(train, train)], binary[train], weight[train])
            scores[test] = line(matrix[np.ix_(test, train[kept])])
        return scores

    def _fit_after_inner(self, bags: Bags, y: np.ndarray, memo: dict[str, Any]) -> Self:
        self._finish(*memo["work"])
        return self
