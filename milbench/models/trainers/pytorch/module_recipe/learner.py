"""One fold's module while it is being trained: its bags, its losses and its early stop."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from milbench.models.trainers.pytorch.module_recipe.calling import Caller
from milbench.models.trainers.pytorch.module_recipe.inputs import Bag, Scaling
from milbench.tasks import Metric, Task


class Readings:
    """A small tensor for each bag of an epoch. They gather on the device, since to read one is to wait for it."""

    def __init__(self, n_bags: int) -> None:
        self.n_bags = n_bags
        self._rows: dict[int, int] = {}  # by place
        # One table, since many small tensors that outlive the large ones between them would fragment the heap.
        self._table: Tensor | None = None

    def put(self, place: int, values: Tensor) -> None:
        if self._table is None:
            self._table = values.new_zeros(self.n_bags, *values.shape)
        row = self._rows.setdefault(place, len(self._rows))
        self._table[row] = values

    def take(self) -> dict[int, Any]:
        """By place, all that has been put since the last time, as numbers or lists of them."""
        if self._table is None or not self._rows:
            return {}
        table = self._table.tolist()
        taken = {place: table[row] for place, row in self._rows.items()}
        self._rows = {}
        return taken


@dataclass
class Subset:
    """The bags that a fold trains on, or those that it validates on, by their places in the feed."""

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


@dataclass
class Monitor:
    """A metric of the validation bags, which chooses the epoch in place of their loss."""

    metric: Metric
    task: Task
    anchors: np.ndarray
    places: list[int]
    y: np.ndarray  # in the order of `places`
    logits: dict[int, list[float]] = field(default_factory=dict)  # by place, in the latest epoch

    def merit(self) -> float:
        """Higher is better, and minus infinity stands for undefined."""
        logits = np.array([self.logits[place] for place in self.places])
        if not np.isfinite(logits).all():
            return -math.inf
        scores = self.task.network_scores(logits, self.anchors)
        value = self.task.measure([self.y], [scores])[self.metric.name][0]
        if np.isnan(value):
            return -math.inf
        rounded = float(f"{value:.12g}")  # so that the last digits of a sum break no tie
        return rounded if self.metric.higher_is_better else -rounded


class Merit(NamedTuple):
    """Of an epoch; the greater is the better. The loss counts only where there is no metric, or it is undefined."""

    by_metric: float = -math.inf
    by_loss: float = -math.inf


@dataclass(eq=False)
class Learner:
    module: nn.Module
    caller: Caller
    task: Task
    scaling: Scaling
    training: Subset
    validation: Subset
    seed: int
    label_smoothing: float = 0.0
    monitor: Monitor | None = None
    precision: str = "float32"
    stopped: bool = False
    best_epoch: int = 0  # counted from 1
    best_merit: Merit = field(default_factory=Merit)
    best_state: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._validation_losses = Readings(len(self.validation.targets))
        self._validation_logits = Readings(len(self.validation.targets))

    def scaled(self, bag: Bag) -> Bag:
        return Bag(self.scaling.apply(bag.x), bag.coords)

    def task_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        if self.precision == "bf16":
            logits = logits.float()
        if self.label_smoothing:
            return self.task.smoothed_loss(logits, target, self.label_smoothing)
        return self.task.loss(logits, target)

    def losses(self, module: nn.Module, scaled_bag: Bag, target: Tensor) -> tuple[Tensor, Tensor]:
        """What training minimises, and the task's part of it."""

        def criterion(logits: Tensor) -> Tensor:
            return self.task_loss(logits.reshape(self.caller.outputs), target)

        takes_label = self.task.has_classes and "label" in self.caller.optional_arguments
        label = target[0].long() if takes_label else None
        if self.precision == "bf16" and module.training:
            with torch.autocast(scaled_bag.x.device.type, torch.bfloat16):
                answer = self.caller(module, scaled_bag, label, criterion)
        else:
            answer = self.caller(module, scaled_bag, label, criterion)
        task_loss = self.task_loss(answer.logits, target)
        objective = task_loss if answer.loss is None else task_loss + answer.loss
        return objective, task_loss.detach()

    @torch.no_grad()
    def validate(self, module: nn.Module, place: int, bag: Bag) -> None:
        logits = self.caller(module, self.scaled(bag)).logits
        loss = self.task_loss(logits, self.validation.targets[place])
        self._validation_losses.put(place, loss)
        if self.monitor:
            self._validation_logits.put(place, logits)

    def end_validation(self, module: nn.Module, patience: int) -> None:
        """Keep the weights that scored this epoch's validation bags if they are the best so far, or stop early."""
        for place, bag_loss in self._validation_losses.take().items():
            self.validation.add_loss(place, bag_loss)
        if self.monitor:
            self.monitor.logits.update(self._validation_logits.take())
        loss = self.validation.end_epoch()
        epoch = len(self.validation.epoch_losses)
        by_metric = self.monitor.merit() if self.monitor else -math.inf
        merit = Merit(by_metric) if math.isfinite(by_metric) else Merit(by_loss=-loss)
        if not self.best_epoch or merit > self.best_merit:
            self.best_epoch = epoch
            self.best_merit = merit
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
