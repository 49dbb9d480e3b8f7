"""One fold's module while it is being trained: its bags, its losses and its early stop."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from milbench.models.trainers.pytorch.module_recipe.calling import Caller
from milbench.models.trainers.pytorch.module_recipe.inputs import Bag, Scaling
from milbench.tasks import Task


@dataclass
class Subset:
    """The bags that a fold trains on, or those that it validates on, by their places in the reader."""

    targets: dict[int, Tensor]  # each is (2,), from the task's `network_targets`
    weights: dict[int, float]
    epoch_losses: list[float] = field(default_factory=list)
    bag_losses: list[float] = field(default_factory=list)  # weighted, in the epoch under way

    def add_loss(self, place: int, loss: float) -> None:
        self.bag_losses.append(self.weights[place] * loss)

    def end_epoch(self) -> float:
        """The epoch's mean loss."""
        # Sorted, so that the order in which the bags came moves no bit.
        mean = sum(sorted(self.bag_losses)) / sum(self.weights.values())
        self.epoch_losses.append(mean)
        self.bag_losses = []
        return mean


@dataclass(eq=False)
class Learner:
    module: nn.Module
    caller: Caller
    task: Task
    scaling: Scaling
    training: Subset
    validation: Subset
    seed: int
    stopped: bool = False
    best_epoch: int = 0  # counted from 1
    best_state: dict[str, Tensor] = field(default_factory=dict)

    def scaled(self, bag: Bag) -> Bag:
        return Bag(self.scaling.apply(bag.x), bag.coords)

    def losses(self, module: nn.Module, scaled_bag: Bag, target: Tensor) -> tuple[Tensor, Tensor]:
        """What training minimises, and the task's part of it."""

        def criterion(logits: Tensor) -> Tensor:
            return self.task.loss(logits.reshape(self.caller.outputs), target)

        takes_label = self.task.has_classes and "label" in self.caller.optional_arguments
        label = target[0].long() if takes_label else None
        answer = self.caller(module, scaled_bag, label, criterion)
        task_loss = self.task.loss(answer.logits, target)
        objective = task_loss if answer.loss is None else task_loss + answer.loss
        return objective, task_loss.detach()

    @torch.no_grad()
    def validate(self, module: nn.Module, place: int, bag: Bag) -> None:
        logits = self.caller(module, self.scaled(bag)).logits
        loss = self.task.loss(logits, self.validation.targets[place])
        self.validation.add_loss(place, float(loss))

    def end_validation(self, module: nn.Module, patience: int) -> None:
        """Keep the weights that scored this epoch's validation bags if they are the best so far, or stop early."""
        loss = self.validation.end_epoch()
        losses = self.validation.epoch_losses
        epoch = len(losses)
        if not self.best_epoch or loss < losses[self.best_epoch - 1]:
            self.best_epoch = epoch
            self.best_state = {name: values.clone() for name, values in module.state_dict().items()}
        if epoch - self.best_epoch >= patience or not math.isfinite(loss):
            self.stopped = True

    def finish(self) -> None:
        """Go back to the best epoch. Without validation bags, that is the last."""
        if self.best_epoch:
            self.module.load_state_dict(self.best_state)
        else:
            self.best_epoch = len(self.training.epoch_losses)
        self.module.eval()

    @property
    def diverged(self) -> bool:
        return not np.isfinite(self.training.epoch_losses + self.validation.epoch_losses).all()
