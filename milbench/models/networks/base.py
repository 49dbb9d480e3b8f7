"""What the networks share: how a fit starts, pauses at checkpoints and scores."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np

from milbench.bags import Bags
from milbench.errors import InputError
from milbench.models.base import Model, resident_bytes
from milbench.models.networks.architecture import Architecture, Schedule, Training, Weights, bag_order
from milbench.models.parameters import Penalty, Positive, Steps


class NeuralModel(Model):
    compiled: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def _architecture(self, features: int) -> Architecture:
        raise NotImplementedError

    def _schedule(self, bags: int) -> Schedule:
        raise NotImplementedError

    def _module(self, features: int) -> Any:
        from milbench.models.networks.modules import BagNetwork

        return BagNetwork(self._architecture(features))

    def _initial_weights(self, features: int, rng: np.random.Generator) -> Weights:
        return self._architecture(features).initial_weights(rng)

    def _training(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> Training:
        rng, schedule = np.random.default_rng(self.random_state), self._schedule(len(bags))
        if not len(columns := self._columns()):
            raise InputError("Every feature is constant in the training bags, so there is nothing to learn from.")
        order = bag_order(len(bags), 0 if schedule.full_batch else schedule.steps, rng)
        return Training(schedule, self._initial_weights(len(columns), rng), bags, columns, y, weight, order)

    def _stages(self, training: Training, checkpoints: int = 1, device: str | None = None) -> Iterator[Self]:
        """Train, yielding the model at evenly spaced steps, the last step among them."""
        trainer = self._torch_trainer(training, device) if device else self._cpu_trainer(training)
        for step in np.unique(np.linspace(0, training.schedule.steps, checkpoints + 1)[1:].round().clip(1)):
            self.weights_ = trainer.train_until(int(step))
            yield self

    def _cpu_trainer(self, training: Training) -> Any:
        if not self.compiled:
            return self._torch_trainer(training, "cpu")
        from milbench.models.compiled.trainer import CompiledTrainer

        return CompiledTrainer(self._architecture(len(training.columns)), training)

    def _torch_trainer(self, training: Training, device: str) -> Any:
        from milbench.models.networks.torch_trainer import TorchTrainer

        return TorchTrainer(self._module(len(training.columns)), training, device)

    def _fit(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> None:
        next(self._stages(self._training(bags, y, weight)))

    def _columns(self) -> np.ndarray:
        return self.scaler_.used_columns(self.n_features_in_)

    def _scorer(self, bags: Bags) -> Any:
        columns = self._columns()
        if self.compiled:
            from milbench.models.compiled.trainer import CompiledScorer

            return CompiledScorer(self._architecture(len(columns)), self.weights_, bags, columns)
        from milbench.models.networks.torch_trainer import TorchScorer

        return TorchScorer(self._module(len(columns)), self.weights_, bags, columns)

    def _score(self, bags: Bags) -> np.ndarray:
        return self._scorer(bags).scores()

    def _memory(self, bags: Bags) -> float:
        return 5 * resident_bytes(bags) + 5e3 * float(bags.sizes.max()) + 1e4 * bags.n_features

    def _cost(self, bags: Bags) -> float:
        schedule = self._schedule(len(bags))
        if not self.compiled:
            return 5e7 * schedule.steps
        if schedule.full_batch:
            return 5.0 * schedule.steps * bags.n_instances * (bags.n_features + 50)
        return 500.0 * schedule.steps * (bags.sizes.mean() + 10) * (bags.n_features + 160)

    def _compile(self) -> None:
        if self.compiled:
            self._warm_up(steps=1)


def _table_5(lr: float, weight_decay: float, steps: int = 10_000, decay_steps: int = 250) -> dict[str, Any]:
    return {"lr": lr, "weight_decay": weight_decay, "steps": steps, "decay_steps": decay_steps}


class MINetLayers(NeuralModel):
    """Layers of 256, 128 and 64 units, trained one bag a step with the settings of Yan et al. 2018, Table 5."""

    lr: Positive = 0.0005
    weight_decay: Penalty = 0.005
    steps: Steps = 10_000
    decay_steps: Steps = 250
    decay: Literal["decoupled", "l2"] = "decoupled"

    widths: ClassVar = (256, 128, 64)
    grid: ClassVar = {"lr": (0.0001, 0.0005, 0.002)}
    presets: ClassVar = {
        "musk1": _table_5(0.0005, 0.005),
        "musk2": _table_5(0.0005, 0.005),
        "fox": _table_5(0.001, 0.01),
        "tiger": _table_5(0.001, 0.005),
        "elephant": _table_5(0.001, 0.005),
        "newsgroups": _table_5(0.001, 0.001, 5_000, 64),
        "ucsb": _table_5(0.0001, 0.0001),
        "messidor": _table_5(0.0005, 0.001),
    }

    def _schedule(self, bags: int) -> Schedule:
        decoupled, l2 = (self.weight_decay, 0.0) if self.decay == "decoupled" else (0.0, self.weight_decay)
        return Schedule(self.steps, self.lr, decay_steps=self.decay_steps, decoupled=decoupled, l2=l2)
