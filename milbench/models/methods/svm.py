"""mi-SVM and MI-SVM (Andrews, Tsochantaridis and Hofmann 2003)."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from scipy import sparse

from milbench.bags import Bags, Matrix, dense, stack
from milbench.models.base import Examples
from milbench.models.numerics.distances import BLOCK, RBFModel, Squared, rbf
from milbench.models.numerics.footprint import data_bytes
from milbench.models.numerics.segments import bag_argmax, bag_max
from milbench.models.numerics.solvers import Linear, fit_hinge, fit_svm
from milbench.models.parameters import Count, Positive
from milbench.models.specs.registry import register

# Up to so many instances, libsvm from nothing at every iteration is quick enough.
FEW_INSTANCES = 2_000
STILL_POSITIVE = 0.98
Solution = tuple[np.ndarray, Linear, np.ndarray]  # the support vectors, their line, and every instance's score


class InstanceSVM(RBFModel):
    """An SVM on instances. A bag's score is its best instance's."""

    kernel: Literal["rbf", "linear"] = "rbf"
    C: Positive = 10.0
    max_iter: Count = 50

    paper: ClassVar = "Andrews, Tsochantaridis and Hofmann 2003: Support vector machines for multiple-instance learning"
    departures: ClassVar = "One kernel and C for every dataset, unless tuned. The alternation stops at max_iter."
    grid: ClassVar[dict[str, tuple[float, ...]]] = {"width": (0.25, 1.0, 4.0), "C": (1.0, 10.0, 100.0)}
    saved: ClassVar = ("gamma", "support", "line")

    def _alternate(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Set `line_`, and return the instances that its coefficients belong to."""
        raise NotImplementedError

    def _alternate_lines(self, instances: Matrix, bags: Bags, y: np.ndarray, weight: np.ndarray) -> Linear:
        """The same for the linear kernel, on the features themselves."""
        raise NotImplementedError

    def _needs_kernel(self, bags: Bags) -> bool:
        return self.kernel != "linear" or bags.n_instances <= FEW_INSTANCES

    def _fit(self, train: Examples) -> None:
        bags, instances = train.bags, train.bags.instances
        self._choose_gamma(instances)
        if self._needs_kernel(bags):
            self.support_ = instances[self._alternate(bags, train.y, train.weight)]
        else:
            line = self._alternate_lines(instances.astype(np.float64), bags, train.y, train.weight)
            self.support_, self.line_ = line.coefficients[None], Linear(np.ones(1), line.intercept)

    def _kernel(self, left: Matrix, right: Matrix) -> np.ndarray:
        if self.kernel == "linear":
            return dense(left.astype(np.float64) @ right.astype(np.float64).T)
        return rbf(Squared(left, right, np.float64)(), self.gamma_)

    def _score_instances(self, bags: Bags) -> np.ndarray:
        instances = bags.instances
        blocks = (instances[start : start + 4 * BLOCK] for start in range(0, bags.n_instances, 4 * BLOCK))
        return np.concatenate([self.line_(self._kernel(block, self.support_)) for block in blocks])

    def _score(self, bags: Bags) -> np.ndarray:
        return bag_max(self._score_instances(bags), bags)

    def estimate_memory(self, bags: Bags) -> float:
        if not self._needs_kernel(bags):
            return 6 * data_bytes(bags) + 100.0 * bags.n_instances
        # A sparse product briefly holds the kernel twice more.
        copies = 3 if bags.n_features > 1000 or self.kernel == "linear" else 1
        return super().estimate_memory(bags) + 8.0 * copies * bags.n_instances**2

    def estimate_cost(self, bags: Bags) -> float:
        return 10 * super().estimate_cost(bags)


@register("misvm")
class InstanceLabelSVM(InstanceSVM):
    """mi-SVM: alternates between an SVM and relabelling the instances of positive bags."""

    grid: ClassVar = {"width": (0.25, 1.0, 4.0, 16.0), "C": (0.1, 1.0, 10.0, 100.0)}

    def _relabel(self, solve: Callable[[np.ndarray], np.ndarray], bags: Bags, y: np.ndarray) -> None:
        """`solve` fits an SVM to the instances' labels, and returns their scores."""
        labels = in_positive_bag = np.repeat(y == 1, bags.sizes)
        for _ in range(self.max_iter):
            scores = solve(labels)
            previous, labels = labels, in_positive_bag & (scores > 0)
            labels[bag_argmax(scores, bags)[y == 1]] = True
            if np.array_equal(labels, previous):
                break
        if labels.sum() > STILL_POSITIVE * in_positive_bag.sum() > y.sum():
            warnings.warn(
                f"it relabelled almost no instance (over {STILL_POSITIVE:.0%} of those in positive bags stayed "
                "positive), so it acts as a plain SVM on instances with their bags' labels. Try a lower C, or --tune.",
                stacklevel=1,
            )

    def _solver(self, instances: Matrix, weights: np.ndarray) -> Callable[[np.ndarray], Solution]:
        count = len(weights)
        if count <= FEW_INSTANCES:
            return partial(_from_nothing, self._kernel(instances, instances), weights, self.C)
        from milbench.models.trainers.compiled.smo import WarmSVM

        # Reading the kernel takes most of the solver's time. libsvm keeps its own in single precision too.
        kernel = np.empty((count, count), np.float32)
        for start in range(0, count, BLOCK):
            kernel[start : start + BLOCK] = self._kernel(instances[start : start + BLOCK], instances)
        return WarmSVM(kernel, self.C * weights).solve

    def _alternate(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        svm, supports = self._solver(bags.instances, np.repeat(weight, bags.sizes)), []

        def solve(labels: np.ndarray) -> np.ndarray:
            support, self.line_, scores = svm(labels)
            supports.append(support)
            return scores

        self._relabel(solve, bags, y)
        return supports[-1]

    def _alternate_lines(self, instances: Matrix, bags: Bags, y: np.ndarray, weight: np.ndarray) -> Linear:
        weights, lines = np.repeat(weight, bags.sizes), list[Linear]()

        def solve(labels: np.ndarray) -> np.ndarray:
            lines.append(fit_hinge(instances, labels, weights, self.C, lines[-1] if lines else None))
            return lines[-1](instances)

        self._relabel(solve, bags, y)
        return lines[-1]


@register("misvm-bag")
class WitnessSVM(InstanceSVM):
    """MI-SVM: alternates between an SVM and choosing one witness for each positive bag."""

    departures: ClassVar = (
        InstanceSVM.departures + " The first witness is the bag's mean in the kernel's space, and each negative "
        "instance has a slack of its own."
    )

    def _alternate(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        kernel, owner = self._kernel(bags.instances, bags.instances), np.repeat(np.arange(len(bags)), bags.sizes)
        negatives, identity = np.flatnonzero(y[owner] == 0), sparse.eye_array(len(owner), format="csr")
        labels = np.repeat([0, 1], [len(negatives), y.sum()])
        importance = np.concatenate([weight[owner[negatives]], weight[y == 1]])
        # The negatives' part of the kernel never changes; only the witnesses' rows and columns are rewritten.
        chosen = np.pad(negatives, (0, y.sum()))
        gram, split = kernel[np.ix_(chosen, chosen)], len(negatives)
        # One row per positive bag: the mixture of instances that stands for it.
        mixture = _bag_means(bags, owner)[y == 1]
        witnesses = None
        for _ in range(self.max_iter):
            rows = mixture @ kernel
            gram[split:, :split], gram[split:, split:] = rows[:, negatives], mixture @ rows.T
            gram[:split, split:] = gram[split:, :split].T
            support, line = fit_svm(gram, labels, importance, self.C)
            coefficients = line.coefficients @ sparse.vstack([identity[negatives], mixture], format="csr")[support]
            support = np.flatnonzero(coefficients)
            self.line_ = Linear(coefficients[support], line.intercept)
            previous, witnesses = witnesses, bag_argmax(_training_scores(kernel, support, self.line_), bags)[y == 1]
            if previous is not None and np.array_equal(witnesses, previous):
                break
            mixture = identity[witnesses]
        return support

    def _alternate_lines(self, instances: Matrix, bags: Bags, y: np.ndarray, weight: np.ndarray) -> Linear:
        owner = np.repeat(np.arange(len(bags)), bags.sizes)
        negative, witnesses, line = y[owner] == 0, np.empty(0), None
        labels, importance = (
            np.repeat([0, 1], [negative.sum(), y.sum()]),
            np.append(weight[owner[negative]], weight[y == 1]),
        )
        positives = _bag_means(bags, owner)[y == 1] @ instances
        for _ in range(self.max_iter):
            line = fit_hinge(stack([instances[negative], positives]), labels, importance, self.C, line)
            previous, witnesses = witnesses, bag_argmax(line(instances), bags)[y == 1]
            if np.array_equal(witnesses, previous):
                break
            positives = instances[witnesses]
        assert line is not None
        return line

    def estimate_memory(self, bags: Bags) -> float:
        return super().estimate_memory(bags) + (8.0 * bags.n_instances**2 if self._needs_kernel(bags) else 0)


def _bag_means(bags: Bags, owner: np.ndarray) -> Matrix:
    return sparse.csr_array((1 / bags.sizes[owner], (owner, np.arange(len(owner)))))


def _from_nothing(kernel: np.ndarray, weights: np.ndarray, C: float, labels: np.ndarray) -> Solution:
    support, line = fit_svm(kernel, labels, weights, C)
    return support, line, _training_scores(kernel, support, line)


def _training_scores(kernel: np.ndarray, support: np.ndarray, line: Linear) -> np.ndarray:
    """A sparse row of coefficients reads only the support vectors' rows of the kernel, and copies none."""
    row = sparse.csr_array((line.coefficients, support, [0, len(support)]), shape=(1, len(kernel)))
    return (row @ kernel)[0] + line.intercept
