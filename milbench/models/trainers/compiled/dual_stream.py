"""DSMIL's trainer. Only one query is ever compared with the others, so a step needs no product of two matrices.

The weights are one row per unit: the instance classifier, the output unit, the queries, then the values. A row's last
LANES columns hold its bias, and an input has a 1 there, so `dot` applies a unit whole.
"""

import math
from typing import NamedTuple

import numpy as np

from milbench.models.modules.architecture import QUERIES, Training, Weights
from milbench.models.trainers.compiled.adam import begin_step, make_optimizer, penalty_mask, update
from milbench.models.trainers.compiled.dense import clear
from milbench.models.trainers.compiled.head import loss_slope
from milbench.models.trainers.compiled.jit import entry
from milbench.models.trainers.compiled.layout import CROSS_ENTROPY, LANES, Optimizer, aligned_zeros, padded
from milbench.models.trainers.compiled.pooling import add_scaled, dot, softmax, weighted_sum
from milbench.models.trainers.compiled.vectors import FLUSH_DENORMALS, swap_float_mode, view

# Rows are numpy integers for the reason that layout.py gives. First, those of the weights.
INSTANCE_UNIT, OUTPUT_UNIT = np.arange(2, dtype=np.int64)
FIRST_QUERY = 2
FIRST_VALUE = FIRST_QUERY + QUERIES
# The rows of `Scratch.shares`.
ATTENTION, LOGITS = np.arange(2, dtype=np.int64)
# The rows of `Scratch.vectors`.
VECTORS = 5
KEY, POOLED, VALUES, POOLED_GRADIENT, KEY_GRADIENT = np.arange(VECTORS, dtype=np.int64)


class Scratch(NamedTuple):
    shares: np.ndarray  # (2, instances)
    vectors: np.ndarray  # (VECTORS, columns)
    units: np.ndarray  # the weights, seen as (units, columns)
    gradient: np.ndarray  # the optimizer's gradient, seen likewise


@entry
def dual_stream_step(
    weights: np.ndarray,
    optimizer: Optimizer,
    scratch: Scratch,
    bag: np.ndarray,
    label: float,
    importance: float,
    step: int,
) -> None:
    """One step on a bag of (instances, columns). Each stream has half of the loss."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    size, width = bag.shape
    x = view(bag, 0, 0, size, width)
    units = view(scratch.units, 0, 0, len(scratch.units), width)
    gradient = view(scratch.gradient, 0, 0, len(scratch.gradient), width)
    shares = view(scratch.shares, 0, 0, 2, size)
    vectors = view(scratch.vectors, 0, 0, VECTORS, width)
    scale = 1 / math.sqrt(QUERIES)
    clear(vectors)
    clear(gradient)

    # The instance stream, forward and backward.
    critical = 0
    top = -np.inf
    for i in range(size):
        score = dot(x, i, units, INSTANCE_UNIT)
        if score > top:
            critical = i
            top = score
    add_scaled(gradient, INSTANCE_UNIT, importance / 2 * loss_slope(CROSS_ENTROPY, top, label), x, critical)

    # The bag stream. q_i . q_critical = x_i . key, where key is the query layer's transpose applied to q_critical.
    for unit in range(FIRST_QUERY, FIRST_VALUE):
        add_scaled(vectors, KEY, scale * dot(units, unit, x, critical), units, unit)
    for i in range(size):
        shares[LOGITS, i] = dot(x, i, vectors, KEY)
    softmax(shares, LOGITS, ATTENTION)
    weighted_sum(x, shares, ATTENTION, vectors, POOLED)
    vectors[VALUES, width - LANES] = 1  # meets the output unit's bias
    for unit in range(FIRST_VALUE, len(units)):
        vectors[VALUES, unit - FIRST_VALUE] = dot(units, unit, vectors, POOLED)

    # Back through the output unit, the values, the softmax and the queries.
    slope = importance / 2 * loss_slope(CROSS_ENTROPY, dot(units, OUTPUT_UNIT, vectors, VALUES), label)
    add_scaled(gradient, OUTPUT_UNIT, slope, vectors, VALUES)
    for unit in range(FIRST_VALUE, len(units)):
        by_value = slope * units[OUTPUT_UNIT, unit - FIRST_VALUE]
        add_scaled(gradient, unit, by_value, vectors, POOLED)
        add_scaled(vectors, POOLED_GRADIENT, by_value, units, unit)
    average = dot(vectors, POOLED, vectors, POOLED_GRADIENT)
    for i in range(size):
        by_logit = scale * shares[ATTENTION, i] * (dot(x, i, vectors, POOLED_GRADIENT) - average)
        add_scaled(vectors, KEY_GRADIENT, by_logit, x, i)
    for unit in range(FIRST_QUERY, FIRST_VALUE):
        add_scaled(gradient, unit, np.float64(dot(units, unit, x, critical)), vectors, KEY_GRADIENT)
        add_scaled(gradient, unit, np.float64(dot(units, unit, vectors, KEY_GRADIENT)), x, critical)
    update(weights, optimizer, begin_step(optimizer, step, True), 0, optimizer.gradient)
    swap_float_mode(mode)


class DualStreamTrainer:
    def __init__(self, training: Training) -> None:
        self.training = training
        self.step = 0
        self.features = len(training.columns)
        self.bias_column = padded(self.features)
        columns = self.bias_column + LANES
        self.shape = (FIRST_VALUE + self.features, columns)
        self.weights = self._pack(training.weights)
        penalised = self._pack(penalty_mask(training.weights)).max(axis=1)
        self.optimizer = make_optimizer(training.schedule, penalised)
        largest_bag = int(training.bags.sizes.max())
        self.scratch = Scratch(
            shares=aligned_zeros(2, largest_bag),
            vectors=aligned_zeros(VECTORS, columns),
            units=self.weights.reshape(self.shape),
            gradient=self.optimizer.gradient.reshape(self.shape),
        )
        self.inputs = aligned_zeros(largest_bag, columns)
        self.inputs[:, self.bias_column] = 1

    def unpack(self, rows: np.ndarray) -> Weights:
        """Views of `rows`, by the torch module's parameter names."""
        parts = np.split(rows.reshape(self.shape), [OUTPUT_UNIT, FIRST_QUERY, FIRST_VALUE])
        layers = dict(zip(("instance", "output", "query", "value"), parts, strict=True))
        matrices = {f"{name}.weight": units[:, : self.features] for name, units in layers.items()}
        biases = {f"{name}.bias": units[:, self.bias_column] for name, units in layers.items()}
        return matrices | biases

    def _pack(self, weights: Weights) -> np.ndarray:
        rows = aligned_zeros(math.prod(self.shape) // LANES, LANES)
        for name, place in self.unpack(rows).items():
            place[:] = weights[name]
        return rows

    def train_until(self, last_step: int) -> Weights:
        training = self.training
        for step, index in enumerate(training.order[self.step : last_step].tolist(), self.step):
            bag = training.bags[index]
            x = self.inputs[: len(bag)]
            x[:, : self.features] = bag[:, training.columns]
            label = float(training.targets[index, 0])
            importance = float(training.importance[index])
            dual_stream_step(self.weights, self.optimizer, self.scratch, x, label, importance, step)
        self.step = last_step
        return {name: values.copy() for name, values in self.unpack(self.weights).items()}
