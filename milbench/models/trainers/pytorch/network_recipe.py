"""The recipe of the papers' networks: a `Training` fixes the first weights, each step's bags and the rate's decay."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.func import vmap

from milbench.bags import Bags, offsets_of
from milbench.matrices import dense
from milbench.models.modules.architecture import RATE_DECAY, Schedule, Training, Weights
from milbench.models.modules.bag_network import Network
from milbench.models.trainers.pytorch.optimiser import AdamSettings
from milbench.models.trainers.pytorch.state import copy_module, load_weights, weights_of
from milbench.models.trainers.pytorch.steps import Single, Stack


def _adam_settings(schedule: Schedule) -> AdamSettings:
    return AdamSettings(schedule.lr, schedule.decoupled, l2=schedule.l2, l1=schedule.l1, matrices_only=True)


def _rate_at(step: int, schedule: Schedule) -> float:
    return schedule.lr * RATE_DECAY ** (step // schedule.decay_steps)


def _unpadded_inputs(bag: np.ndarray, columns: np.ndarray, like: Tensor) -> tuple[Tensor, Tensor]:
    instances = torch.from_numpy(bag.take(columns, axis=1)).to(like)  # (n, features)
    real = torch.ones(len(bag), dtype=torch.bool, device=like.device)  # (n,)
    return instances, real


class TorchTrainer:
    """Trains one network. It reads one bag at a time, so the bags may be streamed, and the pooling a user's own."""

    def __init__(self, network: Network, training: Training, device: str = "cpu") -> None:
        self.network = load_weights(network, training.weights).to(device)
        self.training = training
        self.single = Single(network.parameters(), _adam_settings(training.schedule))
        self.targets = torch.tensor(training.targets).to(next(network.parameters()))  # (bags, 2)
        self.step = 0

    def train_until(self, last_step: int) -> Weights:
        if not self.network.training:  # it has scored at a checkpoint
            self.network.train()
        for step in range(self.step, last_step):
            self.single.optimiser.lr = _rate_at(step, self.training.schedule)
            self.single.step(self._weighted_losses(step))
        self.step = last_step
        return weights_of(self.network)

    def _weighted_losses(self, step: int) -> Iterator[Tensor]:
        training = self.training
        batch = range(len(training.bags)) if training.schedule.full_batch else [int(training.order[step])]
        for bag in batch:
            instances, real = _unpadded_inputs(training.bags[bag], training.columns, like=self.targets)
            loss = self.network.loss(instances, real, self.targets[bag])
            yield loss * (training.importance[bag] / len(batch))


class TorchScorer:
    """A trained network's forward pass."""

    def __init__(self, network: Network, weights: Weights, bags: Bags, columns: np.ndarray) -> None:
        self.network = load_weights(network, weights).eval()
        self.bags = bags
        self.columns = columns

    @torch.no_grad()
    def scores(self) -> np.ndarray:
        """(bags, outputs)."""
        like = next(self.network.parameters())
        outputs = [self.network(*_unpadded_inputs(bag, self.columns, like)) for bag in self.bags]
        return np.array([output.tolist() for output in outputs])


def train_stacked(network: Network, trainings: Sequence[Training], device: str) -> list[Weights]:
    """Train several folds at once, since one small network leaves a GPU idle. Each keeps its own bags and order.

    The trainings must share a schedule, and the network must be as wide as the widest of them.
    """
    schedule = trainings[0].schedule
    networks = [_widened(network, training.weights).to(device) for training in trainings]
    stack = Stack(networks, _adam_settings(schedule))
    for step, batch in enumerate(_FoldBags(trainings, device).batches(schedule)):
        stack.optimiser.lr = _rate_at(step, schedule)
        losses = stack.map(_loss_of_each_bag, batch.instances, batch.real, batch.targets)  # (folds, bags)
        stack.step(losses, batch.importance)
    return [_narrowed(own, training.weights) for own, training in zip(networks, trainings, strict=True)]


def _loss_of_each_bag(network: Network, instances: Tensor, real: Tensor, targets: Tensor) -> Tensor:
    return vmap(network.loss)(instances, real, targets)


def _zero_padded(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return np.pad(array, [(0, size - own) for size, own in zip(shape, array.shape, strict=True)])


def _widened(widest: Network, weights: Weights) -> Network:
    """Folds differ in how many features vary. The zeros that even them out get no gradient, and so stay zeros."""
    padded = {name: _zero_padded(weights[name], values.shape) for name, values in widest.state_dict().items()}
    return load_weights(copy_module(widest), padded)


def _narrowed(network: Network, initial: Weights) -> Weights:
    """The network's weights, cut back to the shapes that the fold began with."""
    weights = weights_of(network)
    for name, values in initial.items():
        corner = tuple(slice(size) for size in values.shape)
        weights[name] = weights[name][corner]
    return weights


class _Batch(NamedTuple):
    instances: Tensor  # (folds, bags, size, features), padded to the size of the largest bag
    real: Tensor  # (folds, bags, size), False on padding
    targets: Tensor  # (folds, bags, 2)
    importance: Tensor  # (folds, bags)


class _FoldBags:
    """Every fold's scaled training bags on the device, numbered straight through."""

    def __init__(self, trainings: Sequence[Training], device: str) -> None:
        self.trainings = trainings
        self.device = device
        self.counts = np.array([len(training.bags) for training in trainings])  # (folds,)
        self.first_bags = offsets_of(self.counts)[:-1]  # (folds,)
        self.sizes = np.concatenate([training.bags.sizes for training in trainings])
        self.offsets = torch.tensor(offsets_of(self.sizes), dtype=torch.int64, device=device)
        width = max(len(training.columns) for training in trainings)
        matrices = (dense(training.bags.instances)[:, training.columns] for training in trainings)
        self.instances = self._joined(_zero_padded(matrix, (len(matrix), width)) for matrix in matrices)
        self.targets = self._joined(training.targets for training in trainings)
        self.importance = self._joined(training.importance for training in trainings)

    def batches(self, schedule: Schedule) -> Iterable[_Batch]:
        """One for each step."""
        if schedule.full_batch:
            return [self._full_batch()] * schedule.steps
        return self._one_bag_batches()

    def _full_batch(self) -> _Batch:
        # A fold with fewer bags repeats its last one, with no weight.
        counts = self.counts[:, None]
        places = np.arange(counts.max())
        numbers = self.first_bags[:, None] + np.minimum(places, counts - 1)  # (folds, bags)
        shares = torch.tensor((places < counts) / counts, dtype=torch.float32, device=self.device)
        batch = self._gather(torch.tensor(numbers, device=self.device), int(self.sizes.max()))
        return batch._replace(importance=shares * batch.importance)

    def _one_bag_batches(self) -> Iterator[_Batch]:
        orders = np.stack([training.order for training in self.trainings], axis=1)
        numbers = self.first_bags + orders  # (steps, folds)
        # The sizes stay on the CPU, so that no step waits for the device.
        largest = self.sizes[numbers].max(axis=1).tolist()
        on_device = torch.tensor(numbers[:, :, None], device=self.device)
        for step, size in enumerate(largest):
            yield self._gather(on_device[step], size)

    def _gather(self, numbers: Tensor, size: int) -> _Batch:
        """`numbers` is (folds, bags). A shorter bag is padded with its last instance."""
        rows = self.offsets[numbers][..., None] + torch.arange(size, device=self.device)  # (folds, bags, size)
        last_rows = self.offsets[numbers + 1][..., None] - 1  # (folds, bags, 1)
        return _Batch(
            instances=self.instances[rows.minimum(last_rows)],
            real=rows <= last_rows,
            targets=self.targets[numbers],
            importance=self.importance[numbers],
        )

    def _joined(self, arrays: Iterable[np.ndarray]) -> Tensor:
        return torch.cat([torch.tensor(array, dtype=torch.float32, device=self.device) for array in arrays])
