"""DSMIL's trainer. Only one query is ever compared with the others, so a step needs no product of two matrices.

The weights are one row per unit: the instance classifier, the output unit, the queries, then the values. A row's last
LANES columns hold its bias, and an input has a 1 there, so `dot` applies a unit whole.
"""

import math

import numpy as np

from milbench.models.modules.architecture import QUERIES, Training, Weights
from milbench.models.trainers.compiled.adam import begin_step, make_optimizer, update
from milbench.models.trainers.compiled.dense import clear
from milbench.models.trainers.compiled.head import loss_slope
from milbench.models.trainers.compiled.jit import entry
from milbench.models.trainers.compiled.layout import CROSS_ENTROPY, LANES, Optimizer, aligned_zeros, padded
from milbench.models.trainers.compiled.pooling import add_scaled, dot, softmax, weighted_sum
from milbench.models.trainers.compiled.vectors import FLUSH_DENORMALS, swap_float_mode, view

FIRST_QUERY, FIRST_VALUE = 2, 2 + QUERIES


@entry
def dual_stream_step(
    weights: np.ndarray,
    optimizer: Optimizer,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    x: np.ndarray,
    label: float,
    importance: float,
    step: int,
) -> None:
    """One step on the bag `x`. `scratch` ends with the weights and their gradient again, with one row per unit."""
    mode, (size, width) = swap_float_mode(FLUSH_DENORMALS), x.shape
    w, gradient = view(scratch[2], 0, 0, len(scratch[2]), width), view(scratch[3], 0, 0, len(scratch[3]), width)
    zero, one, scale = np.int64(0), np.int64(1), 1 / math.sqrt(QUERIES)
    x, shares, vectors = view(x, 0, 0, size, width), view(scratch[0], 0, 0, 2, size), view(scratch[1], 0, 0, 5, width)
    key, pooled, values, by_pooled, by_key = zero, one, np.int64(2), np.int64(3), np.int64(4)
    clear(vectors)
    clear(gradient)

    critical, top = 0, -np.inf
    for i in range(size):
        score = dot(x, i, w, zero)
        if score > top:
            critical, top = i, score
    add_scaled(gradient, zero, importance / 2 * loss_slope(CROSS_ENTROPY, top, label), x, critical)

    # q_i . q_critical = x_i . key, where key is the query layer's transpose applied to q_critical.
    for unit in range(FIRST_QUERY, FIRST_VALUE):
        add_scaled(vectors, key, scale * dot(w, unit, x, critical), w, unit)
    for i in range(size):
        shares[1, i] = dot(x, i, vectors, key)
    softmax(shares, one, zero)
    weighted_sum(x, shares, zero, vectors, pooled)
    vectors[values, width - LANES] = 1
    for unit in range(FIRST_VALUE, len(w)):
        vectors[values, unit - FIRST_VALUE] = dot(w, unit, vectors, pooled)

    slope = importance / 2 * loss_slope(CROSS_ENTROPY, dot(w, one, vectors, values), label)
    add_scaled(gradient, one, slope, vectors, values)
    for unit in range(FIRST_VALUE, len(w)):
        add_scaled(gradient, unit, slope * w[1, unit - FIRST_VALUE], vectors, pooled)
        add_scaled(vectors, by_pooled, slope * w[1, unit - FIRST_VALUE], w, unit)
    average = dot(vectors, pooled, vectors, by_pooled)
    for i in range(size):
        add_scaled(vectors, by_key, scale * shares[0, i] * (dot(x, i, vectors, by_pooled) - average), x, i)
    for unit in range(FIRST_QUERY, FIRST_VALUE):
        add_scaled(gradient, unit, np.float64(dot(w, unit, x, critical)), vectors, by_key)
        add_scaled(gradient, unit, np.float64(dot(w, unit, vectors, by_key)), x, critical)
    update(weights, optimizer, begin_step(optimizer, step, True), 0, optimizer.gradient)
    swap_float_mode(mode)


class DualStreamTrainer:
    def __init__(self, training: Training) -> None:
        self.training, self.step, features = training, 0, len(training.columns)
        self.bias_column = padded(features)
        self.shape = FIRST_VALUE + features, self.bias_column + LANES
        self.weights = self._pack(training.weights)
        penalised = self._pack({name: np.array(values.ndim == 2) for name, values in training.weights.items()})
        self.optimizer = make_optimizer(training.schedule, penalised.max(axis=1))
        largest = int(training.bags.sizes.max())
        by_unit = self.weights.reshape(self.shape), self.optimizer.gradient.reshape(self.shape)
        self.scratch = aligned_zeros(2, largest), aligned_zeros(5, self.shape[1]), *by_unit
        self.inputs = aligned_zeros(largest, self.shape[1])
        self.inputs[:, self.bias_column] = 1

    def unpack(self, rows: np.ndarray) -> Weights:
        """Views of `rows`, by the torch module's parameter names."""
        layers = np.split(rows.reshape(self.shape), [1, FIRST_QUERY, FIRST_VALUE])
        named = dict(zip(("instance", "output", "query", "value"), layers, strict=True))
        matrices = {f"{name}.weight": units[:, : len(self.training.columns)] for name, units in named.items()}
        return matrices | {f"{name}.bias": units[:, self.bias_column] for name, units in named.items()}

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
            x[:, : len(training.columns)] = bag[:, training.columns]
            label, importance = float(training.targets[index, 0]), float(training.importance[index])
            dual_stream_step(self.weights, self.optimizer, self.scratch, x, label, importance, step)
        self.step = last_step
        return {name: values.copy() for name, values in self.unpack(self.weights).items()}
