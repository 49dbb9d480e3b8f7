"""Distances and kernels between instances, and between bags, computed in blocks of bounded memory."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from milbench.bags import Bags
from milbench.matrices import Matrix, dense, stored_values

# Instances on each side of a block, which then stays in the processor's cache. A larger bag is a block of its own.
BLOCK = 768
# Up to this many features, BLAS on a dense copy beats a sparse product.
DENSE_FEATURES = 1000


class SquaredDistances:
    """Squared Euclidean distances between the rows of two matrices, a block at a time."""

    def __init__(self, left: Matrix, right: Matrix, dtype: type = np.float32) -> None:
        self.sparse = sparse.issparse(right) and right.shape[1] > DENSE_FEATURES
        if self.sparse:
            left = sparse.csr_array(left, dtype=dtype)
            right = right.astype(dtype)
        else:
            # Centred, or a feature's offset would drown the differences in rounding.
            centre = dense(right).mean(axis=0, dtype=np.float64).astype(dtype)
            left = dense(left) - centre
            right = dense(right) - centre
        # |a - b|^2 = (-2a, |a|^2, 1) . (b, 1, |b|^2), so one product does it all.
        left_norms = row_norms(left, squared=True)
        right_norms = row_norms(right, squared=True)
        self.left = self._with_columns(-2 * left, left_norms, np.ones_like(left_norms))
        self.right = self._with_columns(right, np.ones_like(right_norms), right_norms)

    def _with_columns(self, matrix: Matrix, *columns: np.ndarray) -> Matrix:
        extra = np.stack(columns, axis=1)
        return sparse.hstack([matrix, extra], format="csr") if self.sparse else np.hstack([matrix, extra])

    def __call__(self, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        block = dense(self.left[rows] @ self.right[columns].T)
        return np.maximum(block, 0, out=block)


class _Run(NamedTuple):
    """Consecutive whole bags, which form one side of a block."""

    bags: slice
    instances: slice
    starts: np.ndarray  # of each bag, within the run


def _runs(bags: Bags) -> Iterator[_Run]:
    offsets = bags.offsets
    first = 0
    while first < len(bags):
        last_that_fits = int(np.searchsorted(offsets, offsets[first] + BLOCK, side="right")) - 1
        last = max(first + 1, last_that_fits)
        yield _Run(slice(first, last), slice(offsets[first], offsets[last]), offsets[first:last] - offsets[first])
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
    squared = SquaredDistances(left.instances, right.instances, dtype)
    result = np.empty((len(left), len(right)))
    symmetric = left is right and inner is outer
    right_runs = list(_runs(right))
    for rows in _runs(left):
        for columns in right_runs:
            if symmetric and columns.bags.start < rows.bags.start:
                result[rows.bags, columns.bags] = result[columns.bags, rows.bags].T
                continue
            block = squared(rows.instances, columns.instances)
            if convert:
                block = convert(block, rows.instances, columns.instances)
            to_bags = inner.reduceat(block, columns.starts, axis=1)  # (left instances, right bags)
            result[rows.bags, columns.bags] = outer.reduceat(to_bags, rows.starts)
    return result


def mean_min(left: Bags, right: Bags) -> np.ndarray:
    return over_pairs(left, right, np.minimum, np.add) / left.sizes[:, None]


def min_min(left: Bags, right: Bags, dtype: type = np.float32) -> np.ndarray:
    return over_pairs(left, right, np.minimum, np.minimum, dtype=dtype)


def mean_mean(left: Bags, right: Bags) -> np.ndarray:
    return over_pairs(left, right, np.add, np.add) / np.outer(left.sizes, right.sizes)


def hausdorff(left: Bags, right: Bags) -> np.ndarray:
    forward = over_pairs(left, right, np.minimum, np.maximum)
    backward = forward if left is right else over_pairs(right, left, np.minimum, np.maximum)
    return np.maximum(forward, backward.T)


def singletons(instances: Matrix) -> Bags:
    """Each instance as a bag of its own."""
    return Bags(instances, np.arange(instances.shape[0] + 1))


def rbf(squared: np.ndarray, gamma: float) -> np.ndarray:
    """exp(-gamma d^2), in place."""
    squared *= -gamma
    # The floor keeps the result, and its products, clear of denormal numbers, which are slow.
    return np.exp(np.maximum(squared, -60, out=squared), out=squared)


def scale_gamma(instances: Matrix) -> float:
    """scikit-learn's gamma="scale": 1 / (features x the variance of all values)."""
    values = stored_values(instances).astype(np.float64)
    count = instances.shape[0] * instances.shape[1]  # with the zeros that a sparse matrix does not store
    variance = np.square(values).sum() / count - (values.sum() / count) ** 2
    return float(1 / (instances.shape[1] * variance)) if variance > 0 else 1.0
