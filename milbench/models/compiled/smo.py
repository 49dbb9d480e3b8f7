"""An SVM solver that starts from its last solution, for methods that relabel a few instances and solve again.

It solves libsvm's problem to libsvm's tolerance, by the same second-order choice of pairs (Fan, Chen and Lin 2005).
"""

import numpy as np

from milbench.models.compiled.jit import entry
from milbench.models.solvers import Linear

TOLERANCE = 1e-3
STEPS_PER_CALL, MOST_CALLS = 5_000, 2_000  # control returns to Python so that Ctrl-C is heard


@entry
def svm_solver(
    kernel: np.ndarray, diagonal: np.ndarray, low: np.ndarray, high: np.ndarray, beta: np.ndarray, residual: np.ndarray
) -> bool:
    """`beta` is each instance's signed coefficient and `residual` its label less its score. True once it is optimal."""
    for _ in range(STEPS_PER_CALL):
        up, top = 0, -np.inf
        for k in range(len(beta)):
            if residual[k] > top and beta[k] < high[k]:
                up, top = k, residual[k]
        down, best, bottom, curvature = 0, 0.0, np.inf, 1.0
        for k in range(len(beta)):
            if beta[k] > low[k]:
                bottom, gap = min(bottom, residual[k]), top - residual[k]
                own = max(diagonal[up] + diagonal[k] - 2 * kernel[up, k], 1e-12)
                if gap > 0 and gap * gap > best * own:
                    down, best, curvature = k, gap * gap / own, own
        if top - bottom < TOLERANCE:
            return True
        room_up, room_down = high[up] - beta[up], beta[down] - low[down]
        step = min((top - residual[down]) / curvature, room_up, room_down)
        beta[up] = high[up] if step == room_up else beta[up] + step
        beta[down] = low[down] if step == room_down else beta[down] - step
        for k in range(len(beta)):
            residual[k] -= step * (kernel[up, k] - kernel[down, k])
    return False


class WarmSVM:
    def __init__(self, kernel: np.ndarray, limits: np.ndarray) -> None:
        self.kernel, self.diagonal, self.limits = np.ascontiguousarray(kernel), kernel.diagonal().copy(), limits
        self.beta = np.zeros(len(limits))

    def solve(self, labels: np.ndarray) -> tuple[np.ndarray, Linear]:
        """As `fit_svm`."""
        low, high = np.where(labels, 0, -self.limits), np.where(labels, self.limits, 0)
        beta = self.beta = self.beta.clip(low, high)
        # The coefficients must sum to 0, so the side that has lost less to the new labels shrinks to match.
        heavier = beta * beta.sum() > 0
        if heavier.any():
            beta[heavier] *= 1 - beta.sum() / beta[heavier].sum()
        residual = 2.0 * labels - 1 - self.kernel @ beta
        for _ in range(MOST_CALLS):
            if svm_solver(self.kernel, self.diagonal, low, high, beta, residual):
                break
        free = (beta > low) & (beta < high)
        between = (residual[beta < high].max() + residual[beta > low].min()) / 2
        support = np.flatnonzero(beta)
        return support, Linear(beta[support], float(residual[free].mean() if free.any() else between))
