"""scikit-learn's solvers, with what they learn reduced to arrays."""

from dataclasses import dataclass

import numpy as np
from sklearn import config_context

from milbench.bags import Matrix


@dataclass
class Linear:
    coefficients: np.ndarray
    intercept: float

    def __call__(self, features: Matrix) -> np.ndarray:
        return features @ self.coefficients + self.intercept


def fit_logistic(features: Matrix, y: np.ndarray, weight: np.ndarray, C: float) -> Linear:
    from sklearn.linear_model import LogisticRegression

    solver = LogisticRegression(C=C, max_iter=2000).fit(features, y, sample_weight=weight)
    return Linear(solver.coef_[0].astype(np.float64), float(solver.intercept_[0]))


def fit_standardised_logistic(features: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> Linear:
    """Logistic regression on z-scored features, returned as a function of the raw ones."""
    means, deviations = features.mean(axis=0), features.std(axis=0)
    # What varies by rounding alone must not be blown up into a feature.
    deviations[deviations <= 1e-6 * deviations.max()] = np.inf
    scaled = features - means
    scaled /= deviations
    if scaled.shape[1] > 2 * len(scaled):
        # The L2 solution lies in the span of the rows, so it can be found in that span's few coordinates.
        values, vectors = np.linalg.eigh((scaled @ scaled.T).astype(np.float64))
        lengths = np.sqrt(values.clip(1e-6 * values[-1] + 1e-30))
        small = fit_logistic(vectors * lengths, y, weight, C)
        line = Linear((vectors @ (small.coefficients / lengths)).astype(scaled.dtype) @ scaled, small.intercept)
    else:
        line = fit_logistic(scaled, y, weight, C)
    coefficients = (line.coefficients / deviations).astype(np.float64)
    return Linear(coefficients, line.intercept - float(means @ coefficients))


def fit_linear_svm(features: Matrix, y: np.ndarray, weight: np.ndarray, C: float, penalty: str, seed: int) -> Linear:
    from sklearn.svm import LinearSVC

    solver = LinearSVC(penalty=penalty, C=C, tol=1e-3, max_iter=5000, random_state=seed)
    solver.fit(features, y, sample_weight=weight)
    return Linear(solver.coef_[0], float(solver.intercept_[0]))


def fit_svm(kernel: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> tuple[np.ndarray, Linear]:
    """The support vectors' indices, and the score as a function of the kernel values against them."""
    from sklearn.svm import SVC

    with config_context(assume_finite=True):  # or the whole kernel is scanned at every iteration
        solver = SVC(kernel="precomputed", C=C).fit(kernel, y, sample_weight=weight)
    return solver.support_, Linear(solver.dual_coef_[0], float(solver.intercept_[0]))
