"""Imputation and scaling, fitted on training bags."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from milbench.bags import Bags, is_streamed, mapped, piece_summaries, pieces
from milbench.errors import InputError
from milbench.matrices import SPARSE_DENSITY, Matrix, compact, dense, stored_values

MEDIAN_BLOCK = 256  # features at a time, so that sparse data is never dense all at once


@dataclass
class Scaler:
    """An absent part is skipped. An ignored feature has an infinite deviation, so it becomes 0 and keeps its place."""

    medians: np.ndarray | None = None
    means: np.ndarray | None = None
    deviations: np.ndarray | None = None

    @classmethod
    def fit(cls, bags: Bags, scale: str, impute: str | None) -> "Scaler":
        scaler = cls(medians=_medians(bags) if impute else None)
        if scale == "none":
            return scaler
        filled = mapped(bags, scaler._fill) if impute else bags
        if scale == "auto" and mostly_zero(filled):
            return scaler
        scaler.means, deviations = _means_and_deviations(filled)
        # Around its own first value, a constant feature's deviation is exactly 0.
        scaler.deviations = np.where(deviations, deviations, np.inf)
        return scaler

    def transform(self, bags: Bags) -> Bags:
        return mapped(bags, self._convert)

    def used_columns(self, features: int) -> np.ndarray:
        return np.arange(features) if self.deviations is None else np.flatnonzero(np.isfinite(self.deviations))

    def _fill(self, matrix: Matrix) -> Matrix:
        if np.isfinite(stored_values(matrix)).all():
            return matrix
        if self.medians is None or np.isinf(stored_values(matrix)).any():
            raise InputError("The bags hold missing or infinite values. impute=median fills the missing ones.")
        return np.where(np.isnan(dense(matrix)), self.medians, dense(matrix))

    def _convert(self, matrix: Matrix) -> Matrix:
        matrix = self._fill(matrix)
        if self.means is None:
            # A copy: a model that writes into its bags must not change the next fold's.
            return compact(matrix.copy())
        scaled = dense(matrix) - self.means
        scaled /= self.deviations
        return scaled


class Moments(NamedTuple):
    """Sums around a value of the data, so that a large offset does not cancel the variance."""

    rows: int
    origin: np.ndarray
    sums: np.ndarray
    squares: np.ndarray


def _moments(piece: Matrix) -> Moments:
    values = dense(Scaler()._fill(piece))
    origin = values[0].astype(np.float64)
    shifted = values - origin
    return Moments(len(values), origin, shifted.sum(axis=0), np.einsum("ij,ij->j", shifted, shifted))


def _means_and_deviations(bags: Bags) -> tuple[np.ndarray, np.ndarray]:
    parts = piece_summaries(bags, _moments)
    origin = parts[0].origin
    sums = np.zeros_like(origin)
    squares = np.zeros_like(origin)
    for part in parts:
        # Move the piece's sums from its own origin to the common one.
        gap = part.origin - origin
        sums = sums + part.sums + part.rows * gap
        squares = squares + part.squares + gap * (2 * part.sums + part.rows * gap)
    shift = sums / bags.n_instances
    variances = np.maximum(squares / bags.n_instances - shift**2, 0)
    return (origin + shift).astype(np.float32), np.sqrt(variances).astype(np.float32)


def mostly_zero(bags: Bags) -> bool:
    allowed = SPARSE_DENSITY * bags.n_instances * bags.n_features
    for piece in pieces(bags):
        allowed -= np.count_nonzero(stored_values(piece))
        if allowed < 0:
            return False
    return True


def _medians(bags: Bags) -> np.ndarray:
    if is_streamed(bags):
        raise InputError(
            "impute=median needs data that fits in memory. Leave out the features that have gaps with --ignore-column."
        )
    instances = bags.instances.tocsc() if sparse.issparse(bags.instances) else bags.instances
    medians = []
    with warnings.catch_warnings(action="ignore"):  # a feature missing from every training bag is filled with 0
        for start in range(0, bags.n_features, MEDIAN_BLOCK):
            block = dense(instances[:, start : start + MEDIAN_BLOCK])
            medians.append(np.nanmedian(block, axis=0))
    return np.nan_to_num(np.concatenate(medians))
