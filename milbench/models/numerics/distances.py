"""Distances and kernels between instances, and between bags, computed in blocks of bounded memory."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from milbench.bags import Bags, Matrix, dense, stored_values
from milbench.models.base import Model
from milbench.models.numerics.footprint import dense_bytes
from milbench.models.parameters import Positive

# Instances on each side of a block, which then stays in the processor's cache. A larger bag is a block of its own.
BLOCK = 768
# Up to this many features, BLAS on a dense copy beats a sparse product.
DENSE_FEATURES = 1000


class Squared:
    """Squared Euclidean distances between the rows of two matrices, a block at a time."""

    def __init__(self, left: Matrix, right: Matrix, dtype: type = np.float32) -> None:
        self.sparse = sparse.issparse(right) and right.shape[1] > DENSE_FEATURES
        if self.sparse:
            left, right = sparse.csr_array(left, dtype=dtype), right.astype(dtype)
        else:
            # Centred, or a feature's offset would drown the differences in rounding.
            centre = dense(right).mean(axis=0, dtype=np.float64).astype(dtype)
            left, right = dense(left) - centre, dense(right) - centre
        # |a - b|^2 = (-2a, |a|^2, 1) . (b, 1, |b|^2), so one product does it all.
        self.left, self.right = self._extend(-2 * left, left, 1), self._extend(right, right, -1)

    def _extend(self, matrix: Matrix, original: Matrix, order: int) -> Matrix:
        norms = row_norms(original, squared=True)
        extra = np.stack([norms, np.ones_like(norms)][::order], axis=1)
        return sparse.hstack([matrix, extra], format="csr") if self.sparse else np.hstack([matrix, extra])

    def __call__(self, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        block = dense(self.left[rows] @ self.right[columns].T)
        return np.maximum(block, 0, out=block)


def _runs(bags: Bags) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Runs of whole bags: their indices, their instances, and where each bag starts within the run."""
    offsets, first = bags.offsets, 0
    while first < len(bags):
        last = max(first + 1, int(np.searchsorted(offsets, offsets[first] + BLOCK, side="right")) - 1)
        yield slice(first, last), slice(offsets[first], offsets[last]), offsets[first:last] - offsets[first]
        first = last


def over_pairs(
    left: Bags,
    right: Bags,
    inner: np.ufunc,
    outer: np.ufunc,
    convert: Callable[[np.ndarray, slice, slice], np.ndarray] | None = None,
    dtype: type = np.float32,
) -> np.ndarray:
    """For each pair of bags: `outer` over the left bag's instances, of `inner` over the right's, of squared distance.

    `convert(block, rows, columns)` first turns a block of distances into something else; it must be symmetric.
    """
    squared, result = Squared(left.instances, right.instances, dtype), np.empty((len(left), len(right)))
    symmetric, right_runs = left is right and inner is outer, list(_runs(right))
    for left_bags, rows, left_starts in _runs(left):
        for right_bags, columns, right_starts in right_runs:
            if symmetric and right_bags.start < left_bags.start:
                result[left_bags, right_bags] = result[right_bags, left_bags].T
                continue
            block = convert(squared(rows, columns), rows, columns) if convert else squared(rows, columns)
            result[left_bags, right_bags] = outer.reduceat(inner.reduceat(block, right_starts, axis=1), left_starts)
    return result


def mean_min(left: Bags, right: Bags) -> np.ndarray:
    return over_pairs(left, right, np.minimum, np.add) / left.sizes[:, None]


def min_min(left: Bags, right: Bags, dtype: type = np.float32) -> np.ndarray:
    return over_pairs(left, right, np.minimum, np.minimum, dtype=dtype)


def mean_mean(left: Bags, right: Bags) -> np.ndarray:
    return over_pairs(left, right, np.add, np.add) / np.outer(left.sizes, right.sizes)


def hausdorff(left: Bags, right: Bags) -> np.ndarray:
    forward = over_pairs(left, right, np.minimum, np.maximum)
    return np.maximum(forward, (forward if left is right else over_pairs(right, left, np.minimum, np.maximum)).T)


def singletons(instances: Matrix) -> Bags:
    return Bags(instances, np.arange(instances.shape[0] + 1))


def rbf(squared: np.ndarray, gamma: float) -> np.ndarray:
    """exp(-gamma d^2), in place."""
    squared *= -gamma
    # The floor keeps the result, and its products, clear of denormal numbers, which are slow.
    return np.exp(np.maximum(squared, -60, out=squared), out=squared)


def scale_gamma(instances: Matrix) -> float:
    """scikit-learn's gamma="scale": 1 / (features x the variance of all values)."""
    values, count = stored_values(instances).astype(np.float64), instances.shape[0] * instances.shape[1]
    variance = np.square(values).sum() / count - (values.sum() / count) ** 2
    return float(1 / (instances.shape[1] * variance)) if variance > 0 else 1.0


class PairwiseModel(Model):
    """A model that compares every pair of instances."""

    def estimate_memory(self, bags: Bags) -> float:
        return 7 * dense_bytes(bags) + 24.0 * len(bags) ** 2 + 16.0 * max(BLOCK, int(bags.sizes.max())) ** 2

    def estimate_cost(self, bags: Bags) -> float:
        return float(bags.n_instances) ** 2 * (min(bags.n_features, DENSE_FEATURES) + 100)


class RBFModel(PairwiseModel):
    """The kernel is exp(-gamma d^2 / width), so `width` can be tuned on any data with one grid."""

    gamma: Positive | Literal["scale"] = "scale"
    width: Positive = 1.0

    def _choose_gamma(self, instances: Any) -> None:
        self.gamma_ = (scale_gamma(instances) if self.gamma == "scale" else float(self.gamma)) / self.width
