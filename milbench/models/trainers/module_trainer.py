"""The one trainer of torch modules: one bag per step, for any number of folds, with each bag read once for them all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from milbench.bags import Bags
from milbench.models.trainers.learner import Learner
from milbench.models.trainers.module_calls import twin
from milbench.models.trainers.steppers import InTurn, Stacked

Reader = Callable[[int], tuple[Tensor, Tensor | None]]


def reader_of(parts: Sequence[Bags], device: str) -> Reader:
    """A bag's instances and coordinates by its place, counted through the parts."""
    places = [(bags, index, start) for bags in parts for index, start in enumerate(bags.offsets[:-1].tolist())]

    def read(place: int) -> tuple[Tensor, Tensor | None]:
        bags, index, start = places[place]
        # A copy, since a module may write into its input.
        x, coords = torch.from_numpy(np.array(bags[index])).to(device), None
        if bags.coords is not None and not np.isnan(own := bags.coords[start : start + len(x)]).any():
            coords = torch.tensor(own, dtype=torch.float32).to(device)
        return x, coords

    return read


@contextmanager
def without_denormals() -> Iterator[None]:
    """Adam's moments for a switched-off unit decay into denormal numbers, on which some processors crawl."""
    before = bool(torch.tensor(1e-20, device="cpu").square() == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)


def train(
    learners: Sequence[Learner],
    stepper: InTurn | Stacked,
    read: Reader,
    orders: Iterator[np.ndarray],
    patience: int,
    reads_are_slow: bool = False,
) -> Iterator[list[int]]:
    """`orders` has each epoch's order of all the bags. After each epoch, the places of the folds in it are yielded.

    Where reads are slow, an epoch's validation waits for the next pass over the bags, with a copy of its weights.
    """
    waiting: dict[Learner, nn.Module] = {}

    def validate(place: int, bag: Any = None) -> None:
        for learner, module in waiting.items():
            if place in learner.validation.targets:
                bag = bag or read(place)
                learner.validate(module, place, *bag)

    def judge() -> None:
        for learner, module in waiting.items():
            learner.judge(module, patience)
        waiting.clear()

    def validate_now() -> None:
        for place in sorted({place for learner in waiting for place in learner.validation.targets}):
            validate(place)
        judge()

    for epoch, order in enumerate(orders):
        if not (live := [fold for fold, learner in enumerate(learners) if not learner.stopped]):
            break
        for fold in live:
            learners[fold].module.train()
        with without_denormals():
            for place in order.tolist():
                folds = [fold for fold in live if place in learners[fold].training.targets]
                bag = read(place) if folds else None
                validate(place, bag)
                if bag:
                    stepper.step(folds, place, *bag, epoch * len(order) + place)
        judge()
        live = [fold for fold in live if not learners[fold].stopped]
        for learner in (learners[fold] for fold in live):
            learner.module.eval()
            learner.stopped = not np.isfinite(learner.training.end_epoch())
            if learner.validation.targets and not learner.stopped:
                waiting[learner] = twin(learner.module) if reads_are_slow else learner.module
        if not reads_are_slow:
            validate_now()
        yield live
    validate_now()
    for learner in learners:
        learner.finish()
