"""Solvers that work from a (rows, rows) kernel matrix.

Each returns the support vectors' places, and the score as a function of the kernel values against them.
"""

from collections.abc import Callable

import numpy as np
from sklearn import config_context

from milbench.models.numerics.solvers import Linear, factorise, fit_cox
from milbench.tasks import TASKS, Task

KernelSolver = Callable[[np.ndarray, np.ndarray, np.ndarray, float], tuple[np.ndarray, Linear]]


def fit_svm(kernel: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> tuple[np.ndarray, Linear]:
    from sklearn.svm import SVC

    with config_context(assume_finite=True):  # or the whole kernel is scanned at every iteration
        solver = SVC(kernel="precomputed", C=C).fit(kernel, y, sample_weight=weight)
    return solver.support_, Linear(solver.dual_coef_[0], float(solver.intercept_[0]))


def fit_svm_per_class(kernel: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> tuple[np.ndarray, Linear]:
    classes = y.max() + 1
    coefficients = np.zeros((len(y), classes))
    intercepts = np.zeros(classes)
    for label in range(classes):
        support, line = fit_svm(kernel, y == label, weight, C)
        coefficients[support, label] = line.coefficients
        intercepts[label] = line.intercept
    support = np.flatnonzero(coefficients.any(axis=1))
    return support, Linear(coefficients[support], intercepts)


def fit_svr(kernel: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> tuple[np.ndarray, Linear]:
    """On z-scored targets, so that C and the tube's width mean the same for any unit."""
    from sklearn.svm import SVR

    mean = y.mean()
    deviation = y.std()
    solver = SVR(kernel="precomputed", C=C).fit(kernel, (y - mean) / deviation, sample_weight=weight)
    return solver.support_, Linear(deviation * solver.dual_coef_[0], mean + deviation * float(solver.intercept_[0]))


def fit_kernel_cox(kernel: np.ndarray, y: np.ndarray, weight: np.ndarray, C: float) -> tuple[np.ndarray, Linear]:
    directions, lengths = factorise(kernel)
    line = fit_cox(directions * lengths, y, weight, C / 10)  # the SVMs' usual C is ten times a linear model's
    return np.arange(len(y)), Linear(directions @ (line.coefficients / lengths), line.intercept)


_SOLVERS: dict[str, KernelSolver] = {
    "svm": fit_svm,
    "svm-per-class": fit_svm_per_class,
    "svr": fit_svr,
    "cox": fit_kernel_cox,
}
KERNEL_TASKS = tuple(name for name, task in TASKS.items() if task.kernel_solver)


def kernel_solver(task: Task) -> KernelSolver:
    return _SOLVERS[task.kernel_solver]
