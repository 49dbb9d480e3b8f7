"""Linear and kernel solvers for each task, with what they learn reduced to arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context

from milbench.bags import Matrix

Solver = Callable[[Matrix, np.ndarray, np.ndarray, float], "Linear"]


@dataclass
class Linear:
    """With several classes, there is a column of coefficients and an intercept for each."""

    coefficients: np.ndarray
    intercept: Any

    def __call__(self, features: Matrix) -> np.ndarray:
        return features @ self.coefficients + self.intercept


def _line_of(classifier: Any) -> Linear:
    coefficients, intercept = classifier.coef_.astype(np.float64), classifier.intercept_.astype(np.float64)
    return Linear(coefficients[0], float(intercept[0])) if len(intercept) == 1 else Linear(coefficients.T, intercept)


def fit_logistic(features: Matrix, y: np.ndarray, weight: np.ndarray, C: float) -> Linear:
    from sklearn.linear_model import LogisticRegression

    return _line_of(LogisticRegression(C=C, max_iter=2000).fit(features, y, sample_weight=weight))


def _penalty(features: np.ndarray, C: float) -> float:
    """In proportion to the features' total variance, so that one C suits few features and many."""
    return float(features.var(axis=0).sum() or 1.0) / C


def fit_ridge(features: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> Linear:
    from sklearn.linear_model import Ridge

    solver = Ridge(_penalty(features, 10 * C)).fit(features.astype(np.float64), y, sample_weight=weight)
    return Linear(solver.coef_, float(solver.intercept_))


def fit_cox(features: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> Linear:
    """Ridge Cox regression, with Breslow's treatment of tied times. The score is the log of the relative hazard."""
    from scipy.optimize import minimize

    order, means, penalty = np.argsort(-y["time"], kind="stable"), features.mean(axis=0), _penalty(features, C)
    x, time, event = (features - means)[order].astype(np.float64), y["time"][order], y["event"][order]
    last_at_risk = np.searchsorted(-time, -time[event], side="right") - 1

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        scores = x @ coefficients
        log_totals = np.logaddexp.accumulate(scores)[last_at_risk]
        # The log of each bag's cumulative baseline hazard: a sum over the events at which it was at risk.
        jumps = np.full(len(x), -np.inf)
        np.logaddexp.at(jumps, last_at_risk, -log_totals)
        expected = np.exp(scores + np.logaddexp.accumulate(jumps[::-1])[::-1])
        value = (log_totals - scores[event]).sum() + penalty * coefficients @ coefficients / 2
        return value, (expected - event) @ x + penalty * coefficients

    coefficients = minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
    return Linear(coefficients, -float(means @ coefficients))


LINEAR: dict[str, Solver] = {
    "binary": fit_logistic,
    "multiclass": fit_logistic,
    "regression": fit_ridge,
    "survival": fit_cox,
}


def _coordinates(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Directions and lengths whose product has this matrix of inner products."""
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    return vectors, np.sqrt(values.clip(1e-6 * values[-1] + 1e-30))


def fit_standardised(
    solver: Solver, features: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float, each_column: bool = True
) -> Linear:
    """The solver on z-scored features, or on features with one common scale, as a function of the raw ones."""
    means, deviations = features.mean(axis=0), features.std(axis=0)
    # What varies by rounding alone must not be blown up into a feature.
    constant = deviations <= 1e-6 * deviations.max()
    if not (each_column or constant.all()):
        deviations[:] = np.sqrt(np.square(deviations[~constant]).mean())
    deviations[constant] = np.inf
    scaled = features - means
    scaled /= deviations
    if scaled.shape[1] > 2 * len(scaled):
        # The L2 solution lies in the span of the rows, so it can be found in that span's few coordinates.
        vectors, lengths = _coordinates(scaled @ scaled.T)
        small = solver(vectors * lengths, y, weight, C)
        by_bag = (vectors @ (small.coefficients.T / lengths).T).astype(scaled.dtype)
        line = Linear((by_bag.T @ scaled).T, small.intercept)
    else:
        line = solver(scaled, y, weight, C)
    coefficients = (line.coefficients.T / deviations).T.astype(np.float64)
    return Linear(coefficients, line.intercept - means @ coefficients)


def fit_linear_svm(features: Matrix, y: np.ndarray, weight: np.ndarray, C: float, penalty: str, seed: int) -> Linear:
    from sklearn.svm import LinearSVC

    solver = LinearSVC(penalty=penalty, C=C, tol=1e-3, max_iter=5000, random_state=seed)
    return _line_of(solver.fit(features, y, sample_weight=weight))


def fit_hinge(features: Matrix, y: np.ndarray, weight: np.ndarray, C: float, start: Linear | None = None) -> Linear:
    """The linear SVM with a free intercept, as libsvm has it, but without a kernel matrix.

    The hinge's corner is rounded off, by less and less, down to libsvm's own tolerance.
    """
    from scipy.optimize import minimize

    signs, cost = 2.0 * y - 1, weight / weight.sum()

    def loss(line: np.ndarray, corner: float) -> tuple[float, np.ndarray]:
        short = 1 - signs * (features @ line[:-1] + line[-1])
        slope, penalty = (short / corner).clip(0, 1), line[:-1] / (C * weight.sum())
        pull = cost * slope * signs
        value = cost @ (slope * (short - slope * corner / 2)) + penalty @ line[:-1] / 2
        return value, np.append(penalty - pull @ features, -pull.sum())

    line = np.append(start.coefficients, start.intercept) if start else np.zeros(features.shape[1] + 1)
    for corner in (1e-1, 1e-2, 1e-3):
        line = minimize(loss, line, (corner,), "L-BFGS-B", True, options={"ftol": 1e-12, "gtol": 1e-9}).x
    return Linear(line[:-1], float(line[-1]))


# A kernel solver returns the support vectors' places, and the score as a function of the kernel values against them.


def fit_svm(kernel: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> tuple[np.ndarray, Linear]:
    from sklearn.svm import SVC

    with config_context(assume_finite=True):  # or the whole kernel is scanned at every iteration
        solver = SVC(kernel="precomputed", C=C).fit(kernel, y, sample_weight=weight)
    return solver.support_, Linear(solver.dual_coef_[0], float(solver.intercept_[0]))


def fit_svm_per_class(kernel: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> tuple[np.ndarray, Linear]:
    coefficients, intercepts = np.zeros((len(y), y.max() + 1)), np.zeros(y.max() + 1)
    for label in range(len(intercepts)):
        support, line = fit_svm(kernel, y == label, weight, C)
        coefficients[support, label], intercepts[label] = line.coefficients, line.intercept
    support = np.flatnonzero(coefficients.any(axis=1))
    return support, Linear(coefficients[support], intercepts)


def fit_svr(kernel: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> tuple[np.ndarray, Linear]:
    """On z-scored targets, so that C and the tube's width mean the same for any unit."""
    from sklearn.svm import SVR

    solver = SVR(kernel="precomputed", C=C).fit(kernel, (y - y.mean()) / y.std(), sample_weight=weight)
    return solver.support_, Linear(y.std() * solver.dual_coef_[0], y.mean() + y.std() * float(solver.intercept_[0]))


def fit_kernel_cox(kernel: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> tuple[np.ndarray, Linear]:
    vectors, lengths = _coordinates(kernel)
    line = fit_cox(vectors * lengths, y, weight, C / 10)  # the SVMs' usual C is ten times a linear model's
    return np.arange(len(y)), Linear(vectors @ (line.coefficients / lengths), line.intercept)


KERNEL = {"binary": fit_svm, "multiclass": fit_svm_per_class, "regression": fit_svr, "survival": fit_kernel_cox}
