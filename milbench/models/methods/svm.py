"""mi-SVM and MI-SVM (Andrews, Tsochantaridis and Hofmann 2003)."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from scipy import sparse

from milbench.bags import Bags
from milbench.matrices import Matrix, dense, stack
from milbench.models.base import Examples
from milbench.models.methods.pairwise import RBFModel
from milbench.models.numerics.distances import BLOCK, DENSE_FEATURES, SquaredDistances, rbf
from milbench.models.numerics.footprint import data_bytes
from milbench.models.numerics.kernel_solvers import fit_svm
from milbench.models.numerics.segments import bag_argmax, bag_max
from milbench.models.numerics.solvers import Linear, fit_hinge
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
    instance_scores_are_signed: ClassVar = True

    def _alternate(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, Linear]:
        """The support vectors' places among the instances, and their line."""
        raise NotImplementedError

    def _alternate_lines(self, instances: Matrix, bags: Bags, y: np.ndarray, weight: np.ndarray) -> Linear:
        """The same for the linear kernel, on the features themselves."""
        raise NotImplementedError

    def _needs_kernel(self, bags: Bags) -> bool:
        return self.kernel != "linear" or bags.n_instances <= FEW_INSTANCES

    def _fit(self, train: Examples) -> None:
        instances = train.bags.instances
        self._choose_gamma(instances)
        if self._needs_kernel(train.bags):
            support, self.line_ = self._alternate(train.bags, train.y, train.weight)
            self.support_ = instances[support]
        else:
            line = self._alternate_lines(instances.astype(np.float64), train.bags, train.y, train.weight)
            # The coefficients are kept as one support vector, so that both ways are scored and saved alike.
            self.support_ = line.coefficients[None]
            self.line_ = Linear(np.ones(1), line.intercept)

    def _kernel(self, left: Matrix, right: Matrix) -> np.ndarray:
        if self.kernel == "linear":
            return dense(left.astype(np.float64) @ right.astype(np.float64).T)
        return rbf(SquaredDistances(left, right, np.float64)(), self.gamma_)

    def _score_instances(self, bags: Bags) -> np.ndarray:
        instances = bags.instances
        rows = 4 * BLOCK
        scores = []
        for start in range(0, bags.n_instances, rows):
            kernel = self._kernel(instances[start : start + rows], self.support_)
            scores.append(self.line_(kernel))
        return np.concatenate(scores)

    def _score(self, bags: Bags) -> np.ndarray:
        return bag_max(self._score_instances(bags), bags)

    def estimate_memory(self, bags: Bags) -> float:
        if not self._needs_kernel(bags):
            return 6 * data_bytes(bags) + 100.0 * bags.n_instances
        # A sparse product briefly holds the kernel twice more.
        copies = 3 if bags.n_features > DENSE_FEATURES or self.kernel == "linear" else 1
        return super().estimate_memory(bags) + 8.0 * copies * bags.n_instances**2

    def estimate_cost(self, bags: Bags) -> float:
        return 10 * super().estimate_cost(bags)


@register("misvm")
class InstanceLabelSVM(InstanceSVM):
    """mi-SVM: alternates between an SVM and relabelling the instances of positive bags."""

    grid: ClassVar = {"width": (0.25, 1.0, 4.0, 16.0), "C": (0.1, 1.0, 10.0, 100.0)}

    def _relabel(self, solve: Callable[[np.ndarray], np.ndarray], bags: Bags, y: np.ndarray) -> None:
        """`solve` fits an SVM to the instances' labels, and returns their scores."""
        in_positive_bag = np.repeat(y == 1, bags.sizes)
        labels = in_positive_bag
        for _ in range(self.max_iter):
            scores = solve(labels)
            previous = labels
            labels = in_positive_bag & (scores > 0)
            labels[_witnesses(scores, bags, y)] = True  # every positive bag keeps a positive instance
            if np.array_equal(labels, previous):
                break
        nearly_all = STILL_POSITIVE * in_positive_bag.sum()
        could_relabel = nearly_all > y.sum()  # not so where the positive bags have one instance each
        if could_relabel and labels.sum() > nearly_all:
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

    def _alternate(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, Linear]:
        svm = self._solver(bags.instances, np.repeat(weight, bags.sizes))
        solutions: list[tuple[np.ndarray, Linear]] = []

        def solve(labels: np.ndarray) -> np.ndarray:
            support, line, scores = svm(labels)
            solutions.append((support, line))
            return scores

        self._relabel(solve, bags, y)
        return solutions[-1]

    def _alternate_lines(self, instances: Matrix, bags: Bags, y: np.ndarray, weight: np.ndarray) -> Linear:
        weights = np.repeat(weight, bags.sizes)
        lines: list[Linear] = []

        def solve(labels: np.ndarray) -> np.ndarray:
            line = fit_hinge(instances, labels, weights, self.C, start=lines[-1] if lines else None)
            lines.append(line)
            return line(instances)

        self._relabel(solve, bags, y)
        return lines[-1]


@register("misvm-bag")
class WitnessSVM(InstanceSVM):
    """MI-SVM: alternates between an SVM and choosing one witness for each positive bag."""

    departures: ClassVar = (
        InstanceSVM.departures + " The first witness is the bag's mean in the kernel's space, and each negative "
        "instance has a slack of its own."
    )

    def _alternate(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, Linear]:
        kernel = self._kernel(bags.instances, bags.instances)
        negatives, labels, weights = _witness_problem(bags, y, weight)
        identity = sparse.eye_array(bags.n_instances, format="csr")
        # The negatives' part of the kernel never changes; only the witnesses' rows and columns are rewritten.
        places = np.pad(negatives, (0, y.sum()))
        gram = kernel[np.ix_(places, places)]
        split = len(negatives)
        # (positive bags, instances): the mixture of instances that stands for each bag.
        mixture = _bag_means(bags)[y == 1]
        previous = np.empty(0)
        for _ in range(self.max_iter):
            rows = mixture @ kernel
            gram[split:, :split] = rows[:, negatives]
            gram[split:, split:] = mixture @ rows.T
            gram[:split, split:] = gram[split:, :split].T
            examples, by_example = fit_svm(gram, labels, weights, self.C)

            # Spread each example's coefficient over the instances that it is made of.
            made_of = sparse.vstack([identity[negatives], mixture], format="csr")
            coefficients = by_example.coefficients @ made_of[examples]
            support = np.flatnonzero(coefficients)
            line = Linear(coefficients[support], by_example.intercept)

            witnesses = _witnesses(_training_scores(kernel, support, line), bags, y)
            if np.array_equal(witnesses, previous):
                break
            previous = witnesses
            mixture = identity[witnesses]
        return support, line

    def _alternate_lines(self, instances: Matrix, bags: Bags, y: np.ndarray, weight: np.ndarray) -> Linear:
        negatives, labels, weights = _witness_problem(bags, y, weight)
        positives = _bag_means(bags)[y == 1] @ instances
        line = Linear(np.zeros(bags.n_features), 0.0)
        previous = np.empty(0)
        for _ in range(self.max_iter):
            line = fit_hinge(stack([instances[negatives], positives]), labels, weights, self.C, start=line)
            witnesses = _witnesses(line(instances), bags, y)
            if np.array_equal(witnesses, previous):
                break
            previous = witnesses
            positives = instances[witnesses]
        return line

    def estimate_memory(self, bags: Bags) -> float:
        gram = 8.0 * bags.n_instances**2 if self._needs_kernel(bags) else 0
        return super().estimate_memory(bags) + gram


def _witnesses(scores: np.ndarray, bags: Bags, y: np.ndarray) -> np.ndarray:
    """The place of each positive bag's best instance."""
    return bag_argmax(scores, bags)[y == 1]


def _witness_problem(bags: Bags, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The negative instances' places, and the labels and weights of those followed by one witness per positive bag."""
    negatives = np.flatnonzero(np.repeat(y == 0, bags.sizes))
    labels = np.repeat([0, 1], [len(negatives), y.sum()])
    weights = np.concatenate([np.repeat(weight, bags.sizes)[negatives], weight[y == 1]])
    return negatives, labels, weights


def _bag_means(bags: Bags) -> Matrix:
    """The (bags, instances) matrix that averages each bag's instances."""
    owner = np.repeat(np.arange(len(bags)), bags.sizes)
    return sparse.csr_array((1 / bags.sizes[owner], (owner, np.arange(len(owner)))))


def _from_nothing(kernel: np.ndarray, weights: np.ndarray, C: float, labels: np.ndarray) -> Solution:
    support, line = fit_svm(kernel, labels, weights, C)
    return support, line, _training_scores(kernel, support, line)


def _training_scores(kernel: np.ndarray, support: np.ndarray, line: Linear) -> np.ndarray:
    """A sparse row of coefficients reads only the support vectors' rows of the kernel, and copies none."""
    row = sparse.csr_array((line.coefficients, support, [0, len(support)]), shape=(1, len(kernel)))
    return (row @ kernel)[0] + line.intercept
