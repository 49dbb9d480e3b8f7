"""The loop over epochs, for any number of folds, with each bag read once for them all."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from torch import nn

from milbench.models.trainers.pytorch.devices import without_denormals
from milbench.models.trainers.pytorch.module_recipe.feeding import Feed
from milbench.models.trainers.pytorch.module_recipe.inputs import Bag
from milbench.models.trainers.pytorch.module_recipe.learner import Learner
from milbench.models.trainers.pytorch.module_recipe.stackability import WatchedCopy
from milbench.models.trainers.pytorch.module_recipe.steppers import InTurn, Stacked


class _PendingValidation:
    """The folds whose last epoch is yet to be validated, each with a module that has that epoch's weights."""

    def __init__(self, feed: Feed, patience: int) -> None:
        self.feed = feed
        self.patience = patience
        self.modules: dict[Learner, nn.Module] = {}
        self._copies: list[WatchedCopy] = []

    def add(self, learner: Learner, as_copy: bool) -> None:
        if as_copy:
            self._copies.append(WatchedCopy(learner.module))
        self.modules[learner] = self._copies[-1].module if as_copy else learner.module

    def places(self) -> set[int]:
        return {place for learner in self.modules for place in learner.validation.targets}

    def score(self, place: int, bag: Bag) -> None:
        """In every fold that validates on this bag."""
        for learner, module in self.modules.items():
            if place in learner.validation.targets:
                learner.validate(module, place, bag)

    def conclude(self) -> None:
        """Once all their validation bags have been scored."""
        for copy in self._copies:
            copy.check()
        self._copies.clear()
        for learner, module in self.modules.items():
            learner.end_validation(module, self.patience)
        self.modules.clear()

    def score_all_and_conclude(self) -> None:
        with self.feed.through(sorted(self.places())) as fed:
            for place, bag in fed:
                self.score(place, bag)
        self.conclude()


def learning_rates(lr: float, epochs: int, warmup: int, schedule: str | None) -> list[float]:
    """Each epoch's. The first epoch after the warm-up has `lr` itself."""
    rising = [lr * (epoch + 1) / (warmup + 1) for epoch in range(warmup)]
    remaining = epochs - warmup
    if schedule is None:
        return rising + [lr] * remaining
    return rising + [lr * (1 + math.cos(math.pi * epoch / remaining)) / 2 for epoch in range(remaining)]


def train(
    learners: Sequence[Learner],
    stepper: InTurn | Stacked,
    feed: Feed,
    orders: Iterable[np.ndarray],
    rates: Sequence[float],
    patience: int,
    reads_are_slow: bool = False,
) -> Iterator[list[int]]:
    """`orders` has each epoch's order of all the bags. After each epoch, the numbers of the folds in it are yielded.

    Where reads are slow, an epoch's validation waits for the next pass over the bags, with a copy of its weights.
    """
    pending = _PendingValidation(feed, patience)
    for epoch, order in enumerate(orders):
        live = [fold for fold, learner in enumerate(learners) if not learner.stopped]
        if not live:
            break
        for fold in live:
            learners[fold].module.train()
        stepper.set_rate(rates[epoch])
        needed = pending.places().union(*(learners[fold].training.targets for fold in live))
        places = [place for place in order.tolist() if place in needed]
        with without_denormals(), feed.through(places) as fed:
            for place, bag in fed:
                pending.score(place, bag)
                folds = [fold for fold in live if place in learners[fold].training.targets]
                if folds:
                    stepper.step(folds, place, bag, step_number=epoch * len(order) + place)
            stepper.finish_epoch()
        pending.conclude()

        # A validation that waited may have stopped its fold, for which this epoch then does not count.
        live = [fold for fold in live if not learners[fold].stopped]
        for fold in live:
            learner = learners[fold]
            learner.module.eval()
            training_loss = learner.training.end_epoch()
            if not math.isfinite(training_loss):
                learner.stopped = True
            elif learner.validation.targets:
                pending.add(learner, as_copy=reads_are_slow)
        if not reads_are_slow:
            pending.score_all_and_conclude()
        yield live
    pending.score_all_and_conclude()
    for learner in learners:
        learner.finish()
