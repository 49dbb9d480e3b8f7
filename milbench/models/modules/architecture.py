"""A network and its training as plain data, which the torch modules and the compiled trainers are both built from."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from milbench.bags import Bags

Weights: TypeAlias = dict[str, np.ndarray]  # by the torch module's parameter names

RATE_DECAY = 0.96
QUERIES = 128  # the length of DSMIL's query vectors
POSITIVE_MARGIN = 0.9
NEGATIVE_MARGIN = 0.1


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
        names = [f"layers.{index}" for index in range(len(self.widths))]
        if self.pooling.endswith("attention"):
            names.append("pooling.project")
        return names

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each parameter's shape. Initial weights are drawn in this order."""
        last = self.widths[-1]
        shapes: dict[str, tuple[int, ...]] = {}
        inputs = self.features
        for index, width in enumerate(self.widths):
            shapes[f"layers.{index}.weight"] = (width, inputs)
            shapes[f"layers.{index}.bias"] = (width,)
            inputs = width
        if self.pooling.endswith("attention"):
            projected = 2 * last if self.pooling == "gated-attention" else last
            shapes["pooling.project.weight"] = (projected, last)
            shapes["pooling.project.bias"] = (projected,)
            shapes["pooling.score.weight"] = (1, last)
        if self.pooling == "pnorm":
            shapes["pooling.order"] = (last,)
        if self.loss != "margin":
            pooled = 2 * last if self.pooling == "mean-max" else last
            shapes["output.weight"] = (self.outputs, pooled)
            shapes["output.bias"] = (self.outputs,)
        return shapes

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        """Normal weights with Glorot's deviation, cut at two deviations; everything else zero."""
        weights = {name: np.zeros(shape, np.float32) for name, shape in self.shapes().items()}
        for values in weights.values():
            if values.ndim == 2:
                deviation = np.sqrt(2 / sum(values.shape))
                values[:] = _truncated_normal(values.size, rng).reshape(values.shape) * deviation
        return weights


def _truncated_normal(count: int, rng: np.random.Generator) -> np.ndarray:
    draws = rng.standard_normal(count, np.float32)
    while True:
        outside = np.flatnonzero(np.abs(draws) > 2)
        if not outside.size:
            return draws
        draws[outside] = rng.standard_normal(outside.size, np.float32)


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
    epochs = math.ceil(steps / bags)
    in_order = np.tile(np.arange(bags), (epochs, 1))
    return rng.permuted(in_order, axis=1).ravel()[:steps]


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
