"""Linear solvers, with what they learn reduced to arrays. Each takes (rows, features), targets, weights and C."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from milbench.matrices import Matrix
from milbench.tasks import TASKS, Task

Solver = Callable[[Matrix, np.ndarray, np.ndarray, float], "Linear"]


@dataclass
class Linear:
    """With several classes, there is a column of coefficients and an intercept for each."""

    coefficients: np.ndarray
    intercept: float | np.ndarray

    def __call__(self, features: Matrix) -> np.ndarray:
        return features @ self.coefficients + self.intercept


def _line_of(coefficients: np.ndarray, intercepts: np.ndarray) -> Linear:
    """From a scikit-learn classifier's (classes, features) and (classes,), which have one row for two classes."""
    coefficients = coefficients.astype(np.float64)
    if len(intercepts) == 1:
        return Linear(coefficients[0], float(intercepts[0]))
    return Linear(coefficients.T, intercepts.astype(np.float64))


def fit_logistic(features: Matrix, y: np.ndarray, weight: np.ndarray, C: float) -> Linear:
    from sklearn.linear_model import LogisticRegression

    solver = LogisticRegression(C=C, max_iter=2000).fit(features, y, sample_weight=weight)
    return _line_of(solver.coef_, solver.intercept_)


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

    penalty = _penalty(features, C)
    means = features.mean(axis=0)
    # With the latest time first, the bags at risk at an event are those up to some place.
    order = np.argsort(-y["time"], kind="stable")
    x = (features - means)[order].astype(np.float64)
    time = y["time"][order]
    event = y["event"][order]
    last_at_risk = np.searchsorted(-time, -time[event], side="right") - 1

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        scores = x @ coefficients
        log_totals = np.logaddexp.accumulate(scores)[last_at_risk]
        # The log of each bag's cumulative baseline hazard: a sum over the events at which it was at risk.
        jumps = np.full(len(x), -np.inf)
        np.logaddexp.at(jumps, last_at_risk, -log_totals)
        log_hazards = np.logaddexp.accumulate(jumps[::-1])[::-1]
        expected_events = np.exp(scores + log_hazards)
        value = (log_totals - scores[event]).sum() + penalty * coefficients @ coefficients / 2
        gradient = (expected_events - event) @ x + penalty * coefficients
        return value, gradient

    coefficients = minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
    return Linear(coefficients, -float(means @ coefficients))


_SOLVERS: dict[str, Solver] = {"logistic": fit_logistic, "ridge": fit_ridge, "cox": fit_cox}
LINEAR_TASKS = tuple(name for name, task in TASKS.items() if task.linear_solver)


def linear_solver(task: Task) -> Solver:
    return _SOLVERS[task.linear_solver]


def factorise(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Directions and lengths whose product has this matrix of inner products."""
    eigenvalues, directions = np.linalg.eigh(gram.astype(np.float64))
    floor = 1e-6 * eigenvalues[-1] + 1e-30  # callers divide by the lengths
    return directions, np.sqrt(eigenvalues.clip(floor))


def fit_standardised(
    solver: Solver, features: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float, each_column: bool = True
) -> Linear:
    """The solver on z-scored features, or on features with one common scale, as a function of the raw ones."""
    means = features.mean(axis=0)
    deviations = features.std(axis=0)
    # What varies by rounding alone must not be blown up into a feature.
    constant = deviations <= 1e-6 * deviations.max()
    if not (each_column or constant.all()):
        deviations[:] = np.sqrt(np.square(deviations[~constant]).mean())
    deviations[constant] = np.inf
    scaled = features - means
    scaled /= deviations
    if scaled.shape[1] > 2 * len(scaled):
        # The L2 solution lies in the span of the rows, so it can be found in that span's few coordinates.
        directions, lengths = factorise(scaled @ scaled.T)
        small = solver(directions * lengths, y, weight, C)
        by_bag = (directions @ (small.coefficients.T / lengths).T).astype(scaled.dtype)
        line = Linear((by_bag.T @ scaled).T, small.intercept)
    else:
        line = solver(scaled, y, weight, C)
    coefficients = (line.coefficients.T / deviations).T.astype(np.float64)
    return Linear(coefficients, line.intercept - means @ coefficients)


def fit_linear_svm(features: Matrix, y: np.ndarray, weight: np.ndarray, C: float, penalty: str, seed: int) -> Linear:
    from sklearn.svm import LinearSVC

    solver = LinearSVC(penalty=penalty, C=C, tol=1e-3, max_iter=5000, random_state=seed)
    solver.fit(features, y, sample_weight=weight)
    return _line_of(solver.coef_, solver.intercept_)


def fit_hinge(features: Matrix, y: np.ndarray, weight: np.ndarray, C: float, start: Linear | None = None) -> Linear:
    """The linear SVM with a free intercept, as libsvm has it, but without a kernel matrix.

    The hinge's corner is rounded off, by less and less, down to libsvm's own tolerance.
    """
    from scipy.optimize import minimize

    signs = 2.0 * y - 1
    cost = weight / weight.sum()

    def loss(line: np.ndarray, corner: float) -> tuple[float, np.ndarray]:
        coefficients = line[:-1]
        intercept = line[-1]
        shortfall = 1 - signs * (features @ coefficients + intercept)
        slope = (shortfall / corner).clip(0, 1)
        hinge = slope * (shortfall - slope * corner / 2)
        shrinkage = coefficients / (C * weight.sum())
        value = cost @ hinge + shrinkage @ coefficients / 2
        pull = cost * slope * signs
        gradient = np.append(shrinkage - pull @ features, -pull.sum())
        return value, gradient

    line = np.append(start.coefficients, start.intercept) if start else np.zeros(features.shape[1] + 1)
    for corner in (1e-1, 1e-2, 1e-3):
        line = minimize(
            loss, line, args=(corner,), method="L-BFGS-B", jac=True, options={"ftol": 1e-12, "gtol": 1e-9}
        ).x
    return Linear(line[:-1], float(line[-1]))
