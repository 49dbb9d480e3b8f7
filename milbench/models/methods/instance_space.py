"""Methods that learn a classifier of instances and combine its answers."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit, logit

from milbench.bags import Bags, Matrix, dense
from milbench.models.base import Examples, Model
from milbench.models.numerics.distances import scale_gamma
from milbench.models.numerics.footprint import dense_bytes
from milbench.models.numerics.segments import bag_argmax, bag_max, bag_sum
from milbench.models.numerics.solvers import fit_logistic
from milbench.models.parameters import Between, Count, Positive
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

    def _fit(self, train: Examples) -> None:
        bags, y, weight = train.bags, train.y, train.weight
        self.line_ = fit_logistic(bags.instances, np.repeat(y, bags.sizes), np.repeat(weight, bags.sizes), self.C)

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

    def _fit(self, train: Examples) -> None:
        bags, y, weight = train.bags, train.y, train.weight
        instances, rng = bags.instances.astype(np.float64), np.random.default_rng(self.random_state)
        # In these units, scales of 1 put a typical pair of instances at a distance of 1.
        unit = np.sqrt(scale_gamma(instances) / 2)
        instances, candidates = instances * unit, np.flatnonzero(np.repeat(y, bags.sizes))
        squares = instances * instances
        starts = dense(instances[rng.choice(candidates, min(self.starts, len(candidates)), replace=False)])
        climbs = [self._climb(start, instances, squares, bags, y, weight) for start in starts]
        target, scales = np.split(min(climbs, key=lambda climb: climb[0])[1], 2)
        self.target_, self.scales_ = target / unit, scales * unit

    def _climb(
        self, start: np.ndarray, instances: Matrix, squares: Matrix, bags: Bags, y: np.ndarray, weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        concept = np.concatenate([start, np.ones_like(start)])
        best = np.inf, concept
        for iteration in range(self.max_iter + 1):
            nearest = bag_argmax(-_distances(concept, instances, squares), bags)
            witnesses = instances[nearest], squares[nearest], y, weight
            loss = _density_loss(concept, *witnesses)[0]
            if loss > best[0] * (1 - 1e-3):
                break
            best = loss, concept
            if iteration < self.max_iter:
                step = optimize.minimize(_density_loss, concept, witnesses, "L-BFGS-B", True, options={"maxiter": 30})
                concept = step.x
        return best

    def _score_instances(self, bags: Bags) -> np.ndarray:
        instances = bags.instances.astype(np.float64)
        # Above 0 where exp(-distance) is above 0.5.
        return np.log(2) - _distances(np.concatenate([self.target_, self.scales_]), instances, instances * instances)

    def _score(self, bags: Bags) -> np.ndarray:
        return bag_max(self._score_instances(bags), bags)


def _distances(concept: np.ndarray, instances: Matrix, squares: Matrix) -> np.ndarray:
    """sum(scales^2 (x - target)^2), expanded so that sparse instances stay sparse."""
    target, scales = concept.reshape(2, -1)
    return np.maximum(squares @ scales**2 - 2 * (instances @ (scales**2 * target)) + scales**2 @ target**2, 1e-9)


def _density_loss(
    concept: np.ndarray, instances: Matrix, squares: Matrix, y: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """The negative log diverse density of one instance per bag, and its gradient."""
    (target, scales), distance = concept.reshape(2, -1), _distances(concept, instances, squares)
    miss = -np.expm1(-distance)
    slope = weight * np.where(y, 1, 1 - 1 / miss)
    pulled = slope @ instances
    by_target = 2 * scales**2 * (target * slope.sum() - pulled)
    by_scales = 2 * scales * (slope @ squares - 2 * target * pulled + target**2 * slope.sum())
    return float(weight @ np.where(y, distance, -np.log(miss))), np.concatenate([by_target, by_scales])


@register("milboost")
class MILBoost(Model):
    """Boosted decision stumps under a noisy-or: a bag is positive unless every instance is negative."""

    rounds: Count = 100
    bins: Annotated[int, Between(2, 256)] = 32

    paper: ClassVar = "Viola, Platt and Zhang 2005: Multiple instance boosting for object detection"
    departures: ClassVar = (
        "Stumps cut at quantiles. The score starts at a constant that gives an average bag the classes' prior, and "
        "a stump's step is at most 2."
    )
    grid: ClassVar = {"rounds": (10, 30, 100)}
    saved: ClassVar = ("intercept", "features", "cuts", "steps")
    link: ClassVar = "noisy-or"

    def _fit(self, train: Examples) -> None:
        bags, y, weight = train.bags, train.y, train.weight
        instances = dense(bags.instances)
        cuts, members = _bin(instances, self.bins)
        self.intercept_ = float(logit(1 - (1 - np.average(y, weights=weight)) ** (1 / bags.sizes.mean())))
        scores, stumps = np.full(len(instances), self.intercept_), []

        def loss(step: float, scores: np.ndarray, answers: np.ndarray) -> float:
            evidence = _evidence(scores + step * answers, bags)
            return float(weight @ np.where(y, -np.log(-np.expm1(-evidence)), evidence))

        for _ in range(self.rounds):
            evidence = _evidence(scores, bags)
            pull = np.repeat(weight * np.where(y, np.exp(-evidence) / -np.expm1(-evidence), -1), bags.sizes)
            pull *= expit(scores)
            above = (members @ pull).reshape(cuts.shape)[:, ::-1].cumsum(axis=1)[:, ::-1]
            feature, cut = np.unravel_index(np.abs(2 * above - pull.sum()).argmax(), cuts.shape)
            answers = np.where(instances[:, feature] > cuts[feature, cut], 1.0, -1.0)
            step = optimize.minimize_scalar(loss, bounds=(-2, 2), args=(scores, answers), options={"xatol": 1e-3}).x
            scores = scores + step * answers
            stumps.append((feature, cuts[feature, cut], step))
        self.features_, self.cuts_, self.steps_ = (np.array(column) for column in zip(*stumps, strict=True))

    def _score_instances(self, bags: Bags) -> np.ndarray:
        return (
            np.where(dense(bags.instances[:, self.features_]) > self.cuts_, 1.0, -1.0) @ self.steps_ + self.intercept_
        )

    def _score(self, bags: Bags) -> np.ndarray:
        return np.log(_evidence(self._score_instances(bags), bags) / np.log(2))

    def estimate_memory(self, bags: Bags) -> float:
        return 12 * dense_bytes(bags)


def _evidence(scores: np.ndarray, bags: Bags) -> np.ndarray:
    """-log(1 - p), where p is the noisy-or of a bag's instances."""
    return bag_sum(np.logaddexp(0, scores), bags) + 1e-100


def _bin(instances: np.ndarray, bins: int) -> tuple[np.ndarray, Matrix]:
    """Each feature's cuts, and a 0/1 matrix with one row per cut: the instances above it, up to the next."""
    cuts, rows, columns = np.empty((instances.shape[1], bins), np.float32), [], []
    for feature, values in enumerate(instances.T):
        distinct = np.unique(values)  # quantiles of distinct values, or a sparse feature's would all be 0
        below = np.linspace(0, max(len(distinct) - 2, 0), bins).astype(int)
        cuts[feature] = distinct[below] / 2 + distinct[np.minimum(below + 1, len(distinct) - 1)] / 2
        passed = np.searchsorted(cuts[feature], values)
        columns.append(np.flatnonzero(passed))
        rows.append(feature * bins + passed[columns[-1]] - 1)
    places = np.concatenate(rows), np.concatenate(columns)
    return cuts, sparse.csr_array((np.ones(len(places[0])), places), shape=(cuts.size, len(instances)))
