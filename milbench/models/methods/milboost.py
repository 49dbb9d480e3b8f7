"""MILBoost (Viola, Platt and Zhang 2005)."""

from typing import Annotated, ClassVar

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit, logit

from milbench.bags import Bags
from milbench.matrices import Matrix, dense
from milbench.models.base import Examples, Model
from milbench.models.numerics.footprint import dense_bytes
from milbench.models.numerics.segments import bag_sum
from milbench.models.parameters import Between, Count
from milbench.models.specs.registry import register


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
    instance_scores_are_signed: ClassVar = True

    def _fit(self, train: Examples) -> None:
        instances = dense(train.bags.instances)
        cuts, members = _bin(instances, self.bins)
        bag_prior = np.average(train.y, weights=train.weight)
        instance_prior = 1 - (1 - bag_prior) ** (1 / train.bags.sizes.mean())
        self.intercept_ = float(logit(instance_prior))

        scores = np.full(len(instances), self.intercept_)
        self.features_ = np.empty(self.rounds, np.int64)
        self.cuts_ = np.empty(self.rounds, cuts.dtype)
        self.steps_ = np.empty(self.rounds)
        for stump in range(self.rounds):
            # The best stump is the one whose answers agree most with the gradient, in either direction.
            gradient = _likelihood_gradient(scores, train)
            in_bin = (members @ gradient).reshape(cuts.shape)
            above_cut = in_bin[:, ::-1].cumsum(axis=1)[:, ::-1]
            agreement = np.abs(2 * above_cut - gradient.sum())
            feature, cut = np.unravel_index(agreement.argmax(), cuts.shape)
            answers = np.where(instances[:, feature] > cuts[feature, cut], 1.0, -1.0)
            step = optimize.minimize_scalar(
                _loss_after, bounds=(-2, 2), args=(scores, answers, train), options={"xatol": 1e-3}
            ).x
            scores = scores + step * answers
            self.features_[stump] = feature
            self.cuts_[stump] = cuts[feature, cut]
            self.steps_[stump] = step

    def _score_instances(self, bags: Bags) -> np.ndarray:
        values = dense(bags.instances[:, self.features_])  # (instances, stumps)
        answers = np.where(values > self.cuts_, 1.0, -1.0)
        return answers @ self.steps_ + self.intercept_

    def _score(self, bags: Bags) -> np.ndarray:
        # Above 0 where the bag's probability is above 0.5.
        return np.log(_evidence(self._score_instances(bags), bags) / np.log(2))

    def estimate_memory(self, bags: Bags) -> float:
        return 12 * dense_bytes(bags)


def _evidence(scores: np.ndarray, bags: Bags) -> np.ndarray:
    """-log(1 - p), where p is the noisy-or of a bag's instances."""
    return bag_sum(np.logaddexp(0, scores), bags) + 1e-100


def _loss_after(step: float, scores: np.ndarray, answers: np.ndarray, train: Examples) -> float:
    """The bags' negative log-likelihood once a stump's answers have been added to the instances' scores."""
    evidence = _evidence(scores + step * answers, train.bags)
    log_probability = np.log(-np.expm1(-evidence))
    return float(train.weight @ np.where(train.y, -log_probability, evidence))


def _likelihood_gradient(scores: np.ndarray, train: Examples) -> np.ndarray:
    """The gradient of the bags' log-likelihood by each instance's score."""
    evidence = _evidence(scores, train.bags)
    odds_against = np.exp(-evidence) / -np.expm1(-evidence)
    by_evidence = train.weight * np.where(train.y, odds_against, -1)
    return np.repeat(by_evidence, train.bags.sizes) * expit(scores)


def _bin(instances: np.ndarray, bins: int) -> tuple[np.ndarray, Matrix]:
    """The (features, bins) cuts, and a 0/1 matrix with one row per cut: the instances above it, up to the next."""
    cuts = np.empty((instances.shape[1], bins), np.float32)
    rows = []
    columns = []
    for feature, values in enumerate(instances.T):
        distinct = np.unique(values)  # quantiles of distinct values, or a sparse feature's would all be 0
        below = np.linspace(0, max(len(distinct) - 2, 0), bins).astype(int)
        above = np.minimum(below + 1, len(distinct) - 1)
        cuts[feature] = distinct[below] / 2 + distinct[above] / 2
        cuts_passed = np.searchsorted(cuts[feature], values)
        members = np.flatnonzero(cuts_passed)
        columns.append(members)
        rows.append(feature * bins + cuts_passed[members] - 1)
    places = (np.concatenate(rows), np.concatenate(columns))
    ones = np.ones(len(places[0]))
    return cuts, sparse.csr_array((ones, places), shape=(cuts.size, len(instances)))
