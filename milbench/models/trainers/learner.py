"""One fold's module while it is being trained: its optimiser, its losses and its early stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from milbench.models.numerics.scaling import Scaler
from milbench.models.trainers.module_calls import Caller
from milbench.tasks import Task


class AdamW:
    """torch's fused AdamW with its default moments. Its `Optimizer` class costs more per step than a small network.

    As there, a tensor without a gradient sits the step out: nothing of it changes, and its own count stands still.
    """

    def __init__(self, tensors: Sequence[Tensor], lr: float, weight_decay: float) -> None:
        self.settings: dict[str, Any] = {
            "lr": lr,
            "weight_decay": weight_decay,
            "beta1": 0.9,
            "beta2": 0.999,
            "eps": 1e-8,
        }
        self.states = [(t, torch.zeros_like(t), torch.zeros_like(t), torch.zeros((), device=t.device)) for t in tensors]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor | None]) -> None:
        moved = [(*state, g.contiguous()) for state, g in zip(self.states, gradients, strict=True) if g is not None]
        if moved:
            tensors, first, second, steps, given = map(list, zip(*moved, strict=True))
            adamw(tensors, given, first, second, [], steps, fused=True, amsgrad=False, maximize=False, **self.settings)


@dataclass
class Role:
    """The bags that a fold trains or validates on, by their places, with their network targets and weights."""

    targets: dict[int, Tensor]
    weights: dict[int, float]
    losses: list[float] = field(default_factory=list)  # one per epoch
    so_far: list[float] = field(default_factory=list)  # this epoch's, weighted

    def add(self, place: int, loss: float) -> None:
        self.so_far.append(self.weights[place] * loss)

    def end_epoch(self) -> float:
        # Sorted, so that the order in which the bags came moves no bit.
        self.losses.append(sum(sorted(self.so_far)) / sum(self.weights.values()))
        self.so_far = []
        return self.losses[-1]


class Scaling:
    """A fold's `Scaler`, applied as each bag is read, so that folds can share one copy of the bag."""

    def __init__(self, scaler: Scaler, features: int, device: str) -> None:
        def tensor(values: np.ndarray | None, otherwise: float) -> Tensor:
            return torch.tensor(np.full(features, otherwise) if values is None else values, dtype=torch.float32).to(
                device
            )

        self.means, self.deviations = tensor(scaler.means, 0), tensor(scaler.deviations, 1)
        self.medians = None if scaler.medians is None else tensor(scaler.medians, 0)


def scaled(x: Tensor, medians: Tensor | None, means: Tensor, deviations: Tensor) -> Tensor:
    filled = x if medians is None else torch.where(x.isnan(), medians, x)
    return (filled - means).div_(deviations)


class Learner:
    def __init__(
        self,
        module: nn.Module,
        caller: Caller,
        task: Task,
        scaling: Scaling,
        training: Role,
        validation: Role,
        seed: int,
    ) -> None:
        self.module, self.caller, self.task, self.scaling, self.seed = module, caller, task, scaling, seed
        self.training, self.validation = training, validation
        self.stopped, self.best_epoch, self.best_state = False, 0, dict[str, Tensor]()

    def scale(self, x: Tensor) -> Tensor:
        return scaled(x, self.scaling.medians, self.scaling.means, self.scaling.deviations)

    def losses(
        self, forward: Callable[..., Any], x: Tensor, coords: Tensor | None, target: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What training minimises, and the task's part of it. `x` has been scaled."""

        def criterion(logits: Tensor) -> Tensor:
            return self.task.loss(logits.reshape(self.caller.outputs), target)

        label = target[0].long() if self.task.has_classes and "label" in self.caller.named else None
        answer = self.caller(forward, x, coords, label, criterion)
        loss = self.task.loss(answer.logits, target)
        return loss if answer.loss is None else loss + answer.loss, loss.detach()

    @torch.no_grad()
    def validate(self, module: nn.Module, place: int, x: Tensor, coords: Tensor | None) -> None:
        loss = self.task.loss(self.caller(module, self.scale(x), coords).logits, self.validation.targets[place])
        self.validation.add(place, float(loss))

    def judge(self, module: nn.Module, patience: int) -> None:
        """After an epoch's validation bags, with the module that scored them."""
        loss, epoch = self.validation.end_epoch(), len(self.validation.losses)
        if not self.best_epoch or loss < self.validation.losses[self.best_epoch - 1]:
            self.best_epoch = epoch
            self.best_state = {name: values.clone() for name, values in module.state_dict().items()}
        self.stopped |= epoch - self.best_epoch >= patience or not math.isfinite(loss)

    def finish(self) -> None:
        if self.best_epoch:
            self.module.load_state_dict(self.best_state)
        else:
            self.best_epoch = len(self.training.losses)
        self.module.eval()

    @property
    def diverged(self) -> bool:
        return not np.isfinite(self.training.losses + self.validation.losses).all()
