"""Trains a cell's folds together as one stacked model, since one small network leaves a GPU idle.

Each fold keeps its own weights, scaling, bags and order. The folds' losses are only added, so no gradient crosses.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from milbench.bags import dense, offsets_of
from milbench.models.modules.architecture import Training, Weights
from milbench.models.trainers.torch_trainer import Adam


class _Loss(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, instances: Tensor, real: Tensor, target: Tensor) -> Tensor:
        return self.network.loss(instances, real, target)


def _padded(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Folds differ in how many features vary. The zeros that even them out get no gradient, and so stay zeros."""
    return np.pad(array, [(0, size - own) for size, own in zip(shape, array.shape, strict=True)])


class _Data:
    """Every fold's scaled training bags on the device, numbered straight through."""

    def __init__(self, trainings: Sequence[Training], device: str) -> None:
        def joined(arrays: Any, dtype: torch.dtype) -> Tensor:
            return torch.cat([torch.tensor(array, dtype=dtype, device=device) for array in arrays])

        self.sizes = np.concatenate([training.bags.sizes for training in trainings])
        width = max(len(training.columns) for training in trainings)
        used = (dense(training.bags.instances)[:, training.columns] for training in trainings)
        self.instances = joined((_padded(matrix, (len(matrix), width)) for matrix in used), torch.float32)
        self.offsets = joined([offsets_of(self.sizes)], torch.int64)
        self.targets = joined((training.targets for training in trainings), torch.float32)
        self.importance = joined((training.importance for training in trainings), torch.float32)

    def padded(self, bags: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """Instances (folds, bags, size, features), which of them are real, and the targets."""
        rows = self.offsets[bags][..., None] + torch.arange(size, device=bags.device)
        last = self.offsets[bags + 1][..., None] - 1
        return self.instances[rows.minimum(last)], rows <= last, self.targets[bags]


def train_stacked(module: nn.Module, trainings: Sequence[Training], device: str) -> list[Weights]:
    """The trainings must share a schedule, and the module must be as wide as the widest of them."""
    schedule, data, loss = trainings[0].schedule, _Data(trainings, device), _Loss(module)
    stacked = {
        name: torch.tensor(
            np.stack([_padded(t.weights[name], widest.shape) for t in trainings]), device=device, requires_grad=True
        )
        for name, widest in module.state_dict().items()
    }
    adam = Adam((p for p in stacked.values() if p.ndim > 2), [p for p in stacked.values() if p.ndim <= 2], schedule)
    parameters = {f"network.{name}": values for name, values in stacked.items()}
    losses = vmap(vmap(lambda weights, *bag: functional_call(loss, weights, bag), in_dims=(None, 0, 0, 0)))

    counts = np.array([len(training.bags) for training in trainings])[:, None]
    first = offsets_of(counts[:, 0])[:-1, None]
    if schedule.full_batch:
        # A fold with fewer bags repeats its last one, with no weight.
        places = np.arange(counts.max())
        chosen, share = (first + np.minimum(places, counts - 1))[None], (places < counts) / counts
    else:
        chosen, share = (first + np.stack([t.order for t in trainings])).T[:, :, None], np.ones(counts.shape)
    sizes = data.sizes[chosen].max(axis=(1, 2))
    batches, shares = torch.tensor(chosen, device=device), torch.tensor(share, dtype=torch.float32, device=device)
    for step in range(schedule.steps):
        if step < len(batches):  # the full batch is gathered once
            batch, importance = data.padded(batches[step], int(sizes[step])), shares * data.importance[batches[step]]
        (losses(parameters, *batch) * importance).sum().backward()
        adam.step(step)
    results = {name: values.detach().cpu().numpy() for name, values in stacked.items()}
    return [
        {name: results[name][fold][tuple(map(slice, initial.shape))] for name, initial in training.weights.items()}
        for fold, training in enumerate(trainings)
    ]
