"""What a module is given: a bag on the device, sampled and scaled for its fold."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from milbench.models.numerics.scaling import Scaler


class Bag(NamedTuple):
    x: Tensor  # (instances, features)
    coords: Tensor | None  # (instances, 2)

    def sampled(self, max_instances: int | None) -> "Bag":
        """At most so many instances, drawn at random and left in their order."""
        if max_instances is None or len(self.x) <= max_instances:
            return self
        drawn = torch.randperm(len(self.x), device=self.x.device)[:max_instances]
        rows = drawn.sort().values
        return Bag(self.x[rows], None if self.coords is None else self.coords[rows])


def noise_bag(instances: int, features: int, device: str = "cpu") -> Bag:
    """It is drawn without touching the generator that training uses."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(instances, features, generator=generator)
    coords = torch.rand(instances, 2, generator=generator)
    return Bag(x.to(device), coords.to(device))


class Scaling(NamedTuple):
    """A fold's `Scaler`, applied as each bag is read, so that folds can share one copy of the bag."""

    # Each is (features,), or (folds, 1, features) when stacked.
    medians: Tensor | None
    means: Tensor
    deviations: Tensor

    @classmethod
    def of(cls, scaler: Scaler, features: int, device: str) -> Self:
        def on_device(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32).to(device)

        return cls(
            medians=None if scaler.medians is None else on_device(scaler.medians),
            means=on_device(np.zeros(features) if scaler.means is None else scaler.means),
            deviations=on_device(np.ones(features) if scaler.deviations is None else scaler.deviations),
        )

    @classmethod
    def stacked(cls, scalings: Sequence["Scaling"]) -> Self:
        """It turns one bag into every fold's scaled copy, (folds, instances, features)."""
        medians = [scaling.medians for scaling in scalings if scaling.medians is not None]
        return cls(
            medians=torch.stack(medians)[:, None] if medians else None,
            means=torch.stack([scaling.means for scaling in scalings])[:, None],
            deviations=torch.stack([scaling.deviations for scaling in scalings])[:, None],
        )

    def apply(self, x: Tensor) -> Tensor:
        """Always a new tensor, since a module may write into its input."""
        filled = x if self.medians is None else torch.where(x.isnan(), self.medians, x)
        return (filled - self.means).div_(self.deviations)
