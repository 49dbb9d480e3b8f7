"""A network and its training as plain data, which the torch modules and the compiled trainers are both built from."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from milbench.bags import Bags

Weights: TypeAlias = dict[str, np.ndarray]  # by the torch module's parameter names

RATE_DECAY = 0.96
QUERIES = 128  # the length of DSMIL's query vectors
POSITIVE_MARGIN, NEGATIVE_MARGIN = 0.9, 0.1


@dataclass(frozen=True)
class Architecture:
    """ReLU layers on each instance, a pooling, and (unless the loss is the margin loss) linear output units."""

    features: int
    widths: tuple[int, ...]
    pooling: str
    loss: str
    routing: int = 1
    sharpness: float = 1.0
    outputs: int = 1

    def dense_layers(self) -> list[str]:
        hidden = [f"layers.{index}" for index in range(len(self.widths))]
        return [*hidden, "pooling.project"] if self.pooling.endswith("attention") else hidden

    def shapes(self) -> dict[str, tuple[int, ...]]:
        last = self.widths[-1]
        outputs = (*self.widths, 2 * last if self.pooling == "gated-attention" else last)
        shapes: dict[str, tuple[int, ...]] = {}
        for name, inputs, width in zip(self.dense_layers(), (self.features, *self.widths), outputs, strict=False):
            shapes |= {f"{name}.weight": (width, inputs), f"{name}.bias": (width,)}
        if self.pooling.endswith("attention"):
            shapes["pooling.score.weight"] = (1, last)
        if self.pooling == "pnorm":
            shapes["pooling.order"] = (last,)
        if self.loss != "margin":
            pooled = 2 * last if self.pooling == "mean-max" else last
            shapes |= {"output.weight": (self.outputs, pooled), "output.bias": (self.outputs,)}
        return shapes

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        """Normal weights with Glorot's deviation, cut at two deviations; everything else zero."""
        weights = {name: np.zeros(shape, np.float32) for name, shape in self.shapes().items()}
        for values in weights.values():
            if values.ndim == 2:
                draws = rng.standard_normal(values.size, np.float32)
                while (outside := np.flatnonzero(np.abs(draws) > 2)).size:
                    draws[outside] = rng.standard_normal(outside.size, np.float32)
                values[:] = draws.reshape(values.shape) * np.sqrt(2 / sum(values.shape))
        return weights


@dataclass(frozen=True)
class Schedule:
    """Adam's settings. The three penalties apply to weight matrices, not to biases."""

    steps: int
    lr: float
    full_batch: bool = False
    decay_steps: int = 2**62
    decoupled: float = 0.0
    l2: float = 0.0
    l1: float = 0.0


def bag_order(bags: int, steps: int, rng: np.random.Generator) -> np.ndarray:
    """The bag that each step trains on: whole epochs, each shuffled anew."""
    epochs = np.tile(np.arange(bags), (-(-steps // bags), 1))
    return rng.permuted(epochs, axis=1).ravel()[:steps]


@dataclass
class Training:
    """Everything that a fit depends on, so that the compiled, torch and stacked trainers can do the same one."""

    schedule: Schedule
    weights: Weights
    bags: Bags
    columns: np.ndarray  # the features in use; the ignored ones are always 0, and would only cost time
    targets: np.ndarray  # two numbers per bag, from the task's `network_targets`
    importance: np.ndarray
    order: np.ndarray
