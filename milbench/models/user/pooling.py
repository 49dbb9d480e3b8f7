"""A base class for trying a new pooling function."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from milbench.bags import Bags
from milbench.models.base import Examples
from milbench.models.fitting import library_seed
from milbench.models.modules.architecture import Architecture, Weights
from milbench.models.numerics.randomness import OwnRandomness
from milbench.models.trainers.network_model import MINetLayers


class PoolingNetwork(MINetLayers):
    """MI-Net's layers, presets and the task's loss around a pooling of your own, trained by torch.

    Subclass it and define `make_pooling`. Annotated class attributes become parameters.
    """

    compiled: ClassVar[bool] = False
    uses_torch: ClassVar[bool] = True
    stackable: ClassVar[bool] = False

    def make_pooling(self, units: int) -> Any:
        """Return a torch module, or a plain function, from one bag's (instances, units) tensor to a (units,) one."""
        raise NotImplementedError(f"{type(self).__name__} must define make_pooling(self, units).")

    def _own_tasks(self) -> Sequence[str]:
        return self.tasks if isinstance(self.tasks, list | tuple | set) else MINetLayers.tasks  # or a parameter's name

    def _architecture(self, features: int) -> Architecture:
        return self._pooled_by(features, "mean")

    def _module(self, features: int) -> Any:
        from milbench.models.modules.bag_network import BagNetwork, Unpadded

        return BagNetwork(self._architecture(features), Unpadded(self.make_pooling(self.widths[-1])))

    def _initial_weights(self, features: int, rng: np.random.Generator) -> Weights:
        from milbench.models.trainers.torch_trainer import weights_of

        return weights_of(self._module(features)) | super()._initial_weights(features, rng)

    def _randomness(self) -> OwnRandomness:
        import torch  # noqa: F401 (the pooling draws its weights, and any dropout, from torch's global generator)

        return OwnRandomness(library_seed(self))

    def _fit(self, train: Examples) -> None:
        with self._randomness():
            super()._fit(train)

    def _score(self, bags: Bags) -> np.ndarray:
        with self._randomness():
            return super()._score(bags)
