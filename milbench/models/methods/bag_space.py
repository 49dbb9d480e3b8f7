"""Methods that compare whole bags."""

from typing import ClassVar

import numpy as np

from milbench.bags import Bags
from milbench.models.base import Examples
from milbench.models.methods.pairwise import BagMatrixModel, PairwiseModel, RBFModel
from milbench.models.numerics.distances import SquaredDistances, min_min, over_pairs, rbf, scale_gamma
from milbench.models.numerics.kernel_solvers import KERNEL_TASKS, kernel_solver
from milbench.models.numerics.solvers import Linear
from milbench.models.parameters import Count, Positive
from milbench.models.specs.registry import register


@register("mikernel")
class MIKernel(RBFModel, BagMatrixModel):
    """An SVM on the sum of an RBF kernel over two bags' pairs of instances."""

    C: Positive = 10.0

    paper: ClassVar = "Gartner, Flach, Kowalczyk and Smola 2002: Multi-instance kernels"
    departures: ClassVar = "The kernel is normalised in its feature space; its power is absorbed into the width."
    grid: ClassVar = {"width": (0.25, 1.0, 4.0), "C": (1.0, 10.0, 100.0)}
    saved: ClassVar = ("gamma", "bags", "weights", "line")
    tasks: ClassVar = KERNEL_TASKS

    def _instance_weights(self, squared: np.ndarray) -> np.ndarray:
        return np.ones(len(squared))

    def _unit_weights(self, bags: Bags) -> np.ndarray:
        """Instance weights that give each bag a kernel of 1 with itself."""
        weights = []
        for bag in bags:
            present = bag[:, bag.any(axis=0)] if bag.any() else bag  # a bag of text uses few of the words
            squared = SquaredDistances(present, present, np.float64)()
            raw = self._instance_weights(squared)
            weights.append(raw / np.sqrt(raw @ rbf(squared, self.gamma_) @ raw))
        return np.concatenate(weights).astype(np.float32)

    def _kernel(self, left: Bags, left_weights: np.ndarray, right: Bags, right_weights: np.ndarray) -> np.ndarray:
        def weighted(squared: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
            block = rbf(squared, self.gamma_)
            block *= left_weights[rows, None]
            block *= right_weights[columns]
            return block

        return over_pairs(left, right, np.add, np.add, weighted)

    def _training_matrix(self, bags: Bags) -> np.ndarray:
        self._choose_gamma(bags.instances)
        weights = self._unit_weights(bags)
        return self._kernel(bags, weights, bags, weights)

    def _solve(self, matrix: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, Linear]:
        return kernel_solver(self._task)(matrix, y, weight, self.C)

    def _keep(self, bags: Bags) -> None:
        self.bags_ = bags
        self.weights_ = self._unit_weights(bags)

    def _score(self, bags: Bags) -> np.ndarray:
        return self.line_(self._kernel(bags, self._unit_weights(bags), self.bags_, self.weights_))


@register("migraph")
class MIGraph(MIKernel):
    """mi-Graph: the set kernel with each instance weighted down by the number of its neighbours in the bag."""

    paper: ClassVar = "Zhou, Sun and Li 2009: Multi-instance learning by treating instances as non-i.i.d. samples"
    departures: ClassVar = (
        "Neighbours are closer than the mean squared distance between the bag's distinct pairs. The kernel is "
        "normalised in its feature space."
    )

    def _instance_weights(self, squared: np.ndarray) -> np.ndarray:
        size = len(squared)
        # The factor keeps a pair exactly at the mean, as in any bag of two, from being decided by rounding.
        neighbours = squared < (1 - 1e-6) * squared.sum() / max(size * (size - 1), 1)
        return 1 / (neighbours | np.eye(size, dtype=bool)).sum(axis=1)


@register("citation-knn")
class CitationKNN(PairwiseModel):
    """A vote of a bag's nearest bags, and of the bags that count it among their own nearest."""

    references: Count = 2
    citers: Count = 4

    paper: ClassVar = "Wang and Zucker 2000: Solving the multiple-instance problem, a lazy learning approach"
    departures: ClassVar = (
        "Bags tied with the last neighbour all vote. The score is the vote's margin; a tie is negative."
    )
    grid: ClassVar = {"references": (2, 5), "citers": (4, 7)}
    saved: ClassVar = ("bags", "votes", "resolution", "reach")

    def _distances(self, bags: Bags) -> np.ndarray:
        # Rounded, so that ties, which are common in discrete data, stay ties.
        squared = min_min(bags, self.bags_, np.float64)
        return np.where(squared < self.resolution_, 0, squared).astype(np.float32)

    def _fit(self, train: Examples) -> None:
        self.bags_ = train.bags
        self.votes_ = train.weight * (2 * train.y - 1)
        self.resolution_ = 1e-10 / scale_gamma(train.bags.instances)
        distances = self._distances(train.bags)
        np.fill_diagonal(distances, np.inf)
        # A training bag cites whatever is as close as the last of its own nearest bags.
        citers = min(self.citers, len(train.bags) - 1)
        self.reach_ = np.sort(distances, axis=1)[:, citers - 1]

    def _score(self, bags: Bags) -> np.ndarray:
        distances = self._distances(bags)  # (bags, training bags)
        references = min(self.references, len(self.votes_))
        last_reference = np.sort(distances, axis=1)[:, [references - 1]]
        is_reference = distances <= last_reference
        is_citer = distances <= self.reach_
        ballots = is_reference.astype(float) + is_citer
        margins = ballots @ self.votes_ / (ballots @ np.abs(self.votes_))
        return np.round(margins, 12)  # so that a tied vote is exactly 0
