"""Methods that learn a classifier of instances and combine its answers."""

from typing import ClassVar, Literal

import numpy as np
from scipy import optimize
from scipy.special import expit

from milbench.bags import Bags
from milbench.matrices import Matrix, dense
from milbench.models.base import Examples, Model
from milbench.models.numerics.distances import scale_gamma
from milbench.models.numerics.segments import bag_argmax, bag_max, bag_sum
from milbench.models.numerics.solvers import fit_logistic
from milbench.models.parameters import Count, Positive
from milbench.models.specs.registry import register


@register("simplemil")
class SimpleMIL(Model):
    """Logistic regression on instances that inherit their bag's label."""

    C: Positive = 1.0
    combine: Literal["mean", "max"] = "mean"

    paper: ClassVar = "Cheplygina, Tax and Loog 2015: Multiple instance learning with bag dissimilarities (a baseline)"
    departures: ClassVar = "The regression has an L2 penalty."
    grid: ClassVar = {"C": (0.01, 1.0, 100.0), "combine": ("mean", "max")}
    saved: ClassVar = ("line",)
    link: ClassVar = "share"
    instance_scores_are_signed: ClassVar = True

    def _fit(self, train: Examples) -> None:
        labels = np.repeat(train.y, train.bags.sizes)
        weights = np.repeat(train.weight, train.bags.sizes)
        self.line_ = fit_logistic(train.bags.instances, labels, weights, self.C)

    def _score_instances(self, bags: Bags) -> np.ndarray:
        return expit(self.line_(bags.instances)) - 0.5

    def _score(self, bags: Bags) -> np.ndarray:
        scores = self._score_instances(bags)
        return bag_max(scores, bags) if self.combine == "max" else bag_sum(scores, bags) / bags.sizes


@register("emdd")
class EMDD(Model):
    """EM-DD: seeks a point, and feature scales, close to every positive bag and far from the negative ones."""

    starts: Count = 10
    max_iter: Count = 10

    paper: ClassVar = "Zhang and Goldman 2002: EM-DD, an improved multiple-instance learning technique"
    departures: ClassVar = (
        "It starts from random instances of positive bags, and keeps the start with the best training likelihood. "
        "An M step is 30 iterations of L-BFGS, and the threshold is a probability of 0.5."
    )
    grid: ClassVar = {"max_iter": (1, 3, 10)}
    saved: ClassVar = ("target", "scales")
    link: ClassVar = "log"
    instance_scores_are_signed: ClassVar = True

    def _fit(self, train: Examples) -> None:
        instances = train.bags.instances.astype(np.float64)
        # In these units, scales of 1 put a typical pair of instances at a distance of 1.
        unit = np.sqrt(scale_gamma(instances) / 2)
        instances = instances * unit
        squares = instances * instances

        candidates = np.flatnonzero(np.repeat(train.y, train.bags.sizes))
        rng = np.random.default_rng(self.random_state)
        starts = rng.choice(candidates, min(self.starts, len(candidates)), replace=False)
        climbs = [self._climb(start, instances, squares, train) for start in dense(instances[starts])]
        _, concept = min(climbs, key=lambda climb: climb[0])
        target, scales = np.split(concept, 2)
        self.target_ = target / unit
        self.scales_ = scales * unit

    def _climb(
        self, start: np.ndarray, instances: Matrix, squares: Matrix, train: Examples
    ) -> tuple[float, np.ndarray]:
        """The lowest loss reached from `start`, and its concept: the target point, followed by the scales."""
        concept = np.concatenate([start, np.ones_like(start)])
        best_loss = np.inf
        best_concept = concept
        for iteration in range(self.max_iter + 1):
            # The E step: each bag is represented by its instance that is nearest to the concept.
            nearest = bag_argmax(-_distances(concept, instances, squares), train.bags)
            witnesses = (instances[nearest], squares[nearest], train.y, train.weight)
            loss, _ = _density_loss(concept, *witnesses)
            if loss > best_loss * (1 - 1e-3):
                break
            best_loss = loss
            best_concept = concept
            if iteration < self.max_iter:  # the M step; the last round only judges the one before
                concept = optimize.minimize(
                    _density_loss, concept, args=witnesses, method="L-BFGS-B", jac=True, options={"maxiter": 30}
                ).x
        return best_loss, best_concept

    def _score_instances(self, bags: Bags) -> np.ndarray:
        instances = bags.instances.astype(np.float64)
        concept = np.concatenate([self.target_, self.scales_])
        # Above 0 where exp(-distance) is above 0.5.
        return np.log(2) - _distances(concept, instances, instances * instances)

    def _score(self, bags: Bags) -> np.ndarray:
        return bag_max(self._score_instances(bags), bags)


def _distances(concept: np.ndarray, instances: Matrix, squares: Matrix) -> np.ndarray:
    """sum(scales^2 (x - target)^2), expanded so that sparse instances stay sparse."""
    target, scales = concept.reshape(2, -1)
    weights = scales**2
    distances = squares @ weights - 2 * (instances @ (weights * target)) + weights @ target**2
    return np.maximum(distances, 1e-9)  # at 0, a negative bag's loss would be infinite


def _density_loss(
    concept: np.ndarray, instances: Matrix, squares: Matrix, y: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """The negative log diverse density of one instance per bag, and its gradient."""
    target, scales = concept.reshape(2, -1)
    distance = _distances(concept, instances, squares)
    miss = -np.expm1(-distance)  # the probability that an instance is not of the concept
    loss = float(weight @ np.where(y, distance, -np.log(miss)))
    slope = weight * np.where(y, 1, 1 - 1 / miss)  # of the loss, by each distance
    pulled = slope @ instances
    by_target = 2 * scales**2 * (target * slope.sum() - pulled)
    by_scales = 2 * scales * (slope @ squares - 2 * target * pulled + target**2 * slope.sum())
    return loss, np.concatenate([by_target, by_scales])
