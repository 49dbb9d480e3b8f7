"""The dual-stream network of Li, Li and Eliceiri 2021."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from milbench.bags import Bags
from milbench.models.modules.architecture import QUERIES, Schedule, Training, Weights
from milbench.models.parameters import Count, Penalty, Positive
from milbench.models.specs.registry import register
from milbench.models.trainers.network_model import NeuralModel

if TYPE_CHECKING:
    from milbench.models.modules.bag_network import DualStream
    from milbench.models.trainers.compiled.dual_stream import DualStreamTrainer


@register("dsmil")
class DSMIL(NeuralModel):
    """Averages the best instance's score and that of the instances which resemble it."""

    lr: Positive = 0.0002
    weight_decay: Penalty = 0.005
    epochs: Count = 40

    paper: ClassVar = "Li, Li and Eliceiri 2021: Dual-stream multiple instance learning network"
    departures: ClassVar = (
        "The aggregator alone, on the given features. Adam has its default moments and a constant rate for 40 epochs, "
        "and the model after the last is scored. The score is the mean of the two streams' logits. It follows the "
        "authors' code of 2020, with linear queries and values; their later code makes the query nonlinear."
    )
    grid: ClassVar = {"lr": (0.0002, 0.001)}
    uses_torch: ClassVar[bool] = True
    compiled: ClassVar[bool] = False  # torch scores it; its trainer is compiled apart from the other networks'
    link: ClassVar = "logit"

    def _schedule(self, bags: int) -> Schedule:
        return Schedule(self.epochs * bags, self.lr, l2=self.weight_decay)

    def _module(self, features: int) -> "DualStream":
        from milbench.models.modules.bag_network import DualStream

        return DualStream(features)

    def _initial_weights(self, features: int, rng: np.random.Generator) -> Weights:
        """torch's default for a linear layer; every layer here has the features as its inputs."""
        weights = {}
        for name, values in self._module(features).state_dict().items():
            draws = rng.uniform(-1, 1, values.shape)
            weights[name] = (draws / features**0.5).astype(np.float32)
        return weights

    def _cpu_trainer(self, training: Training) -> "DualStreamTrainer":
        from milbench.models.trainers.compiled.dual_stream import DualStreamTrainer

        return DualStreamTrainer(training)

    def _weight_count(self, features: int) -> int:
        return features * (features + QUERIES + 2)

    def warm_up(self) -> None:
        self._fit_tiny(epochs=1)

    def estimate_cost(self, bags: Bags) -> float:
        return 20.0 * self.epochs * len(bags) * bags.n_features * (bags.n_features + QUERIES)

    def estimate_memory(self, bags: Bags) -> float:
        return super().estimate_memory(bags) + 32.0 * bags.n_features**2
