"""A matrix of instances, whether it is dense or sparse."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = Any  # a 2-D float32 ndarray or a CSR array

SPARSE_DENSITY = 0.1


def as_matrix(values: Matrix, keep_float16: bool = False) -> Matrix:
    if not sparse.issparse(values) and not isinstance(values, np.memmap):
        values = np.asarray(values)
    if values.ndim != 2 or values.shape[1] == 0:
        raise ValueError(f"expected a 2-D array with one row per instance, but its shape is {values.shape}.")
    if values.dtype.kind == "c":
        raise ValueError("complex numbers are not supported.")
    with np.errstate(over="ignore"):  # what overflows is refused later, where its place can be named
        if not sparse.issparse(values):
            is_kept = keep_float16 and values.dtype.type is np.float16
            return values.astype(np.float16 if is_kept else np.float32, order="C", copy=False)
        return sparse.csr_array(values, dtype=np.float32)


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def stack(matrices: Sequence[Matrix]) -> Matrix:
    if any(sparse.issparse(matrix) for matrix in matrices):
        return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.concatenate(matrices)


def stored_values(matrix: Matrix) -> np.ndarray:
    return matrix.data if sparse.issparse(matrix) else matrix


def compact(matrix: Matrix) -> Matrix:
    """CSR if at least 90% of the values are zero, otherwise dense: the same numbers always get the same form."""
    if np.count_nonzero(stored_values(matrix)) > SPARSE_DENSITY * matrix.shape[0] * matrix.shape[1]:
        return dense(matrix)
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
