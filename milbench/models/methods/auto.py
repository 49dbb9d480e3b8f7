"""An ensemble for when nothing is known about the data."""

import warnings
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

from milbench.bags import Bags, is_sparse, is_streamed
from milbench.folds import inner_splits
from milbench.models.base import Examples, Model
from milbench.models.fitting import cross_fit, library_seed
from milbench.models.footprint import dense_bytes
from milbench.models.methods.bag_space import MIGraph
from milbench.models.methods.embedded import EmbeddedNetwork
from milbench.models.methods.embedded_space import MInD
from milbench.models.methods.forests import BagForest, StatsForest
from milbench.models.methods.pooling_networks import DPMINN
from milbench.models.registry import register

# Past these, a member costs more than all the others together.
PAIRWISE_INSTANCES, PAIRWISE_BAGS, FOREST_BYTES, WIDE_FEATURES = 15_000, 4_000, 1e9, 1_000
TREES = 200


@register("auto")
class Auto(Model):
    """Two forests, a bag kernel, bag dissimilarities and a network, weighted by inner cross-validation."""

    paper: ClassVar = "milbench's own combination of published methods"
    departures: ClassVar = "Members that would be slow on large data are left out, with a warning."
    saved: ClassVar = ("members", "weights", "spreads", "left_out")

    def _members(self, bags: Bags) -> dict[str, Model | None]:
        """They depend on the data's size alone. None marks one that is left out."""
        shared: dict[str, Any] = {"scale": "none", "class_weight": self.class_weight, "random_state": self.random_state}
        in_memory = not is_streamed(bags)
        pairwise = in_memory and bags.n_instances <= PAIRWISE_INSTANCES and len(bags) <= PAIRWISE_BAGS
        members: dict[str, Model | None] = {
            "stats-forest": StatsForest(trees=TREES, **shared),
            "bag-forest": BagForest(trees=TREES, **shared) if in_memory and dense_bytes(bags) <= FOREST_BYTES else None,
            "migraph": MIGraph(**shared) if pairwise else None,
            "mind": MInD(**shared) if pairwise else None,
        }
        if is_sparse(bags) and bags.n_features > WIDE_FEATURES:
            # DP-MINN would update 256 weights a word at every step.
            return members | {"embedded": EmbeddedNetwork(pooling="mean-max", steps=500, **shared)}
        steps = min(max(2_500, 10 * len(bags)), 25_000)
        return members | {"dpminn": DPMINN(steps=steps, decay_steps=steps // 40, lr=1e-3, weight_decay=1e-3, **shared)}

    def _fit(self, train: Examples) -> None:
        planned, splits = self._members(train.bags), inner_splits(train.y, train.groups, library_seed(self), self._task)
        self.left_out_ = [name for name, member in planned.items() if member is None]
        if self.left_out_:
            warnings.warn(f"auto leaves out {', '.join(self.left_out_)}: too slow on data of this size.", stacklevel=2)
        self.members_, inner = {}, []
        for name, member in planned.items():
            if member is not None:
                scores, self.members_[name] = cross_fit(member, train.bags, train.as_fold(), splits)
                inner.append(scores)
        # Scores are put on one scale but not centred: each member's own threshold is better than one estimated here.
        self.spreads_ = np.array([scores.std() or np.inf for scores in inner])
        self.weights_ = member_weights(np.array(inner), train.y)

    def _score(self, bags: Bags) -> np.ndarray:
        return self.weights_ / self.spreads_ @ [member.decision_function(bags) for member in self.members_.values()]

    def fitted_choices(self) -> dict[str, Any]:
        weights = {
            f"weight of {name}": round(float(w), 3) for name, w in zip(self.members_, self.weights_, strict=True)
        }
        return weights | ({"left out": self.left_out_} if self.left_out_ else {})

    def estimate_memory(self, bags: Bags) -> float:
        return 1.5 * max(member.estimate_memory(bags) for member in self._members(bags).values() if member)

    def estimate_cost(self, bags: Bags) -> float:
        return 3 * sum(member.estimate_cost(bags) for member in self._members(bags).values() if member)

    def warm_up(self) -> None:
        for member in (BagForest(), DPMINN(), EmbeddedNetwork()):
            member.warm_up()


def member_weights(inner_scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A member's weight falls by e for each standard error that its inner AUC lies below the best.

    With few bags the error is large and the weights stay near equal; with many, the best members take over.
    """
    positives, negatives = int(y.sum()), int((1 - y).sum())
    aucs = (rankdata(inner_scores, axis=1)[:, y == 1].mean(axis=1) - (positives + 1) / 2) / negatives
    best = np.clip(aucs.max(), 0.5, 1 - 1 / len(y))
    # Hanley and McNeil's variance of an AUC.
    among_positives, among_negatives = best / (2 - best) - best**2, 2 * best**2 / (1 + best) - best**2
    variance = best * (1 - best) + (positives - 1) * among_positives + (negatives - 1) * among_negatives
    return softmax(aucs / np.sqrt(variance / (positives * negatives)))
