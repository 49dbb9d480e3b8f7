"""Forests of extremely randomized trees."""

from typing import Annotated, ClassVar, Literal

import numpy as np

from milbench.bags import Bags
from milbench.models.base import EVERY_TASK, Examples, Model
from milbench.models.numerics.distances import singletons
from milbench.models.numerics.footprint import dense_bytes, resident_bytes
from milbench.models.numerics.segments import bag_statistics
from milbench.models.parameters import Between, Count
from milbench.models.specs.registry import register


class Forest(Model):
    trees: Count = 500
    features: Annotated[float, Between(1e-6, 1)] | Literal["sqrt"] = "sqrt"  # tried at each split, as a share
    rules: Annotated[int, Between(1, 32)] = 32  # random rules tried for each feature

    grid: ClassVar = {"features": ("sqrt", 0.3)}
    saved: ClassVar = ("nodes", "roots", "offset", "unit")
    tasks: ClassVar = EVERY_TASK
    link: ClassVar = "share"

    def _describe(self, bags: Bags) -> Bags:
        return bags

    def _fit(self, train: Examples) -> None:
        from milbench.models.trainers.compiled.trees import grow_forest

        bags = self._describe(train.bags)
        targets = self._task.numeric_targets(train.y)
        if self._task.has_classes:
            # A class's share is scored from one half.
            self.offset_ = -0.5
            self.unit_ = 1.0
        else:
            # Numbers are z-scored, since the trees work in float32.
            self.offset_ = float(targets.mean())
            self.unit_ = float(targets.std()) or 1.0
            targets = (targets - self.offset_) / self.unit_
        tried = self._features_per_split(bags.n_features)
        rng = np.random.default_rng(self.random_state)
        self.nodes_, self.roots_ = grow_forest(bags, targets, train.weight, self.trees, tried, self.rules, rng)

    def _features_per_split(self, features: int) -> int:
        count = features**0.5 if self.features == "sqrt" else self.features * features
        return max(int(count), 1)

    def _score(self, bags: Bags) -> np.ndarray:
        from milbench.models.trainers.compiled.trees import forest_votes

        votes = self.unit_ * forest_votes(self._describe(bags), self.nodes_, self.roots_) + self.offset_
        return votes[:, 0] if votes.shape[1] == 1 else votes

    def warm_up(self) -> None:
        self._fit_tiny(trees=1)


@register("bag-forest")
class BagForest(Forest):
    """Randomized trees whose splits ask what share of a bag's instances passes a threshold."""

    paper: ClassVar = "Komarek and Somol 2018: Multiple instance learning with bag-level randomized trees"
    departures: ClassVar = "A feature's (threshold, share) rules are drawn as independent pairs, and judged by Gini."

    def estimate_memory(self, bags: Bags) -> float:
        return 6 * dense_bytes(bags)


@register("stats-forest")
class StatsForest(Forest):
    """Extra trees on each feature's mean, minimum and maximum over the bag."""

    rules: Annotated[int, Between(1, 32)] = 1

    paper: ClassVar = "Geurts, Ernst and Wehenkel 2006: Extremely randomized trees"
    departures: ClassVar = (
        "The paper is about single instances; describing a bag by its statistics is a common baseline."
    )

    def _describe(self, bags: Bags) -> Bags:
        # On bags of one instance, with one rule per feature, the bag forest is the extra-trees algorithm.
        return singletons(bag_statistics(bags))

    def estimate_memory(self, bags: Bags) -> float:
        return 5 * resident_bytes(bags) + 64.0 * len(bags) * bags.n_features
