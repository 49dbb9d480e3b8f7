"""Trains any torch module with `forward(instances, real)` and `loss(instances, real, target)`, one fit at a time."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from milbench.bags import Bags
from milbench.errors import InputError
from milbench.models.modules.architecture import RATE_DECAY, Schedule, Training, Weights


def check_device(name: str) -> str:
    """The kind of a torch device, which must be present."""
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"Unknown device {name!r}. Use cpu, cuda, cuda:N or mps.") from None
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present.get(device.type, 0):
        raise InputError(f"torch {torch.__version__} finds no device {name!r} here. Use --device cpu.")
    return device.type


def load_weights(module: nn.Module, weights: Weights) -> nn.Module:
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return module


def weights_of(module: nn.Module) -> Weights:
    return {name: values.cpu().numpy().copy() for name, values in module.state_dict().items()}


class Adam:
    """torch's Adam with a Schedule's rate decay and penalties."""

    def __init__(self, matrices: Iterable[Tensor], others: Iterable[Tensor], schedule: Schedule) -> None:
        self.matrices, self.schedule = list(matrices), schedule
        groups = [{"params": self.matrices, "weight_decay": schedule.decoupled}, {"params": others, "weight_decay": 0}]
        self.optimizer = torch.optim.AdamW(groups, schedule.lr, fused=True)

    @torch.no_grad()
    def step(self, step: int) -> None:
        schedule = self.schedule
        for matrix in self.matrices:
            if schedule.l2 and matrix.grad is not None:
                matrix.grad.add_(matrix, alpha=schedule.l2)
            if schedule.l1 and matrix.grad is not None:
                matrix.grad.add_(matrix.sign(), alpha=schedule.l1)
        for group in self.optimizer.param_groups:
            group["lr"] = schedule.lr * RATE_DECAY ** (step // schedule.decay_steps)
        self.optimizer.step()
        self.optimizer.zero_grad()


def _inputs(bag: np.ndarray, columns: np.ndarray, like: Tensor) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(bag.take(columns, axis=1)).to(like), torch.ones(
        len(bag), dtype=torch.bool, device=like.device
    )


class TorchTrainer:
    def __init__(self, module: nn.Module, training: Training, device: str = "cpu") -> None:
        self.module, self.training, self.step = load_weights(module, training.weights).to(device), training, 0
        parameters = list(module.parameters())
        self.adam = Adam(
            (p for p in parameters if p.ndim > 1), [p for p in parameters if p.ndim <= 1], training.schedule
        )
        self.targets = torch.tensor(training.targets).to(parameters[0])

    def train_until(self, last_step: int) -> Weights:
        training = self.training
        for step in range(self.step, last_step):
            batch = range(len(training.bags)) if training.schedule.full_batch else [int(training.order[step])]
            for bag in batch:
                inputs = _inputs(training.bags[bag], training.columns, self.targets)
                loss = self.module.loss(*inputs, self.targets[bag])  # type: ignore[operator]
                (loss * (training.importance[bag] / len(batch))).backward()
            self.adam.step(step)
        self.step = last_step
        return weights_of(self.module)


class TorchScorer:
    def __init__(self, module: nn.Module, weights: Weights, bags: Bags, columns: np.ndarray) -> None:
        self.module, self.bags, self.columns = load_weights(module, weights).eval(), bags, columns

    @torch.no_grad()
    def scores(self) -> np.ndarray:
        like = next(self.module.parameters())
        return np.array([self.module(*_inputs(bag, self.columns, like)).tolist() for bag in self.bags])
