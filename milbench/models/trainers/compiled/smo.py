"""An SVM solver that starts from its last solution, for methods that relabel a few instances and solve again.

It solves libsvm's problem to libsvm's tolerance, by the same second-order choice of pairs (Fan, Chen and Lin 2005).
"""

import numpy as np

from milbench.models.numerics.solvers import Linear
from milbench.models.trainers.compiled.jit import entry, inlined

TOLERANCE = 1e-3
STEPS_PER_CALL = 5_000  # control returns to Python so that Ctrl-C is heard
MOST_CALLS = 2_000
PLACE_BITS = 2**20 - 1  # no kernel of more rows fits in memory
NOWHERE = -(2**63)


@inlined
def ordered(value: float, place: int) -> int:
    """An integer that sorts as `value` does, and ends in `place`. A maximum of these vectorises; an argmax does not."""
    bits = int(np.float64(value).view(np.int64))
    # A negative float's bits sort backwards, until all but its sign are flipped.
    sortable = bits ^ ((bits >> 63) & (2**63 - 1))
    return (sortable & ~PLACE_BITS) | place


@entry
def svm_solver(
    kernel: np.ndarray,
    diagonal: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    beta: np.ndarray,
    residual: np.ndarray,
    may_rise: np.ndarray,
    may_fall: np.ndarray,
) -> bool:
    """`beta` is each instance's signed coefficient and `residual` its label less its score. True once it is optimal."""
    step = 0.0
    row = kernel[0]  # of the instance that last rose
    other = kernel[0]  # of the one that last fell
    for done in range(STEPS_PER_CALL + 1):
        best = NOWHERE
        for k in range(len(beta)):  # one pass applies the last step and finds the next one's first instance
            residual[k] -= step * (np.float64(row[k]) - other[k])
            key = ordered(residual[k], k)
            best = max(best, key if may_rise[k] else NOWHERE)
        if done == STEPS_PER_CALL:
            break
        up = best & PLACE_BITS
        top = residual[up]
        row = kernel[up]
        own = diagonal[up]

        # Its partner is the instance with which a step would gain the most.
        best = NOWHERE
        violators = 0
        for k in range(len(beta)):
            gap = top - residual[k]
            key = ordered(gap * abs(gap) / max(own + diagonal[k] - 2 * row[k], 1e-12), k)
            best = max(best, key if may_fall[k] else NOWHERE)
            violators += may_fall[k] & (gap >= TOLERANCE)
        if not violators:
            return True
        down = best & PLACE_BITS
        other = kernel[down]

        room_up = high[up] - beta[up]
        room_down = beta[down] - low[down]
        curvature = max(own + diagonal[down] - 2 * row[down], 1e-12)
        step = min((top - residual[down]) / curvature, room_up, room_down)
        # A coefficient that reaches its bound is set to it, so that rounding cannot leave it just inside.
        beta[up] = high[up] if step == room_up else beta[up] + step
        beta[down] = low[down] if step == room_down else beta[down] - step
        for k in (up, down):
            may_rise[k] = beta[k] < high[k]
            may_fall[k] = beta[k] > low[k]
    return False


@entry
def svm_residuals(kernel: np.ndarray, beta: np.ndarray, residual: np.ndarray) -> None:
    """Subtracts the scores in double precision, for which numpy would copy the kernel."""
    for place in range(len(beta)):
        weight = beta[place]
        if weight:
            row = kernel[place]
            for k in range(len(beta)):
                residual[k] -= weight * row[k]


class WarmSVM:
    """`kernel` is (instances, instances), and `limits` is C times each instance's weight."""

    def __init__(self, kernel: np.ndarray, limits: np.ndarray) -> None:
        self.kernel = kernel
        self.diagonal = kernel.diagonal().astype(np.float64)
        self.limits = limits
        self.beta = np.zeros(len(limits))

    def solve(self, labels: np.ndarray) -> tuple[np.ndarray, Linear, np.ndarray]:
        """As `fit_svm`, and then every instance's score."""
        low = np.where(labels, 0, -self.limits)
        high = np.where(labels, self.limits, 0)
        beta = self.beta.clip(low, high)
        # The coefficients must sum to 0, so the side that has lost less to the new labels shrinks to match.
        heavier = beta * beta.sum() > 0
        if heavier.any():
            beta[heavier] *= 1 - beta.sum() / beta[heavier].sum()

        signs = 2.0 * labels - 1
        residual = signs.copy()
        svm_residuals(self.kernel, beta, residual)
        for _ in range(MOST_CALLS):
            if svm_solver(self.kernel, self.diagonal, low, high, beta, residual, beta < high, beta > low):
                break
        self.beta = beta

        # An instance strictly within its bounds lies on the margin. Without one, the intercept has a range.
        free = (beta > low) & (beta < high)
        if free.any():
            intercept = float(residual[free].mean())
        else:
            intercept = float((residual[beta < high].max() + residual[beta > low].min()) / 2)
        support = np.flatnonzero(beta)
        return support, Linear(beta[support], intercept), signs - residual + intercept
