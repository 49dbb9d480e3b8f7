"""What the kernels work on. They allocate nothing, so every array is made here.

All parameters live in one array of rows of LANES floats. A dense layer is a run of panels; a panel holds LANES output
units, as one row per input and then a row of biases, so it is read front to back. After the layers comes the tail: the
output units' weights, their biases and the pooling's own vector. Padding is zero and stays zero.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from milbench.bags import Matrix
from milbench.models.modules.architecture import Architecture, Weights

LANES = 32
# Instances multiplied at a time, so that a large bag's block stays in the processor's cache.
BLOCK = 96
# A sparse product is the quicker one where at most one value in so many is not zero.
SPARSE_RATIO = 5

POOLINGS = ("dynamic", "mean", "max", "best-instance", "mean-max", "lse", "pnorm", "attention", "gated-attention")
DYNAMIC, MEAN, MAX, BEST_INSTANCE, MEAN_MAX, LSE, PNORM, ATTENTION, GATED_ATTENTION = range(len(POOLINGS))
LOSSES = ("margin", "cross-entropy", "hinge", "softmax", "squared", "hazards")
MARGIN, CROSS_ENTROPY, HINGE, SOFTMAX, SQUARED, HAZARDS = range(len(LOSSES))


class Network(NamedTuple):
    weights: np.ndarray
    layers: np.ndarray  # per layer: first row in `weights`, inputs, padded width, first column in `Work.outputs`
    depth: int  # ReLU layers; attention has one more, linear, layer
    pooling: int
    routing: int
    sharpness: float
    loss: int
    pooled_width: int
    unit_row: int
    bias_row: int
    pooling_row: int


class Batch(NamedTuple):
    """Bags, either in `dense` or in the three CSR arrays."""

    dense: np.ndarray
    values: np.ndarray
    columns: np.ndarray
    row_starts: np.ndarray
    offsets: np.ndarray


class Work(NamedTuple):
    """One bag's intermediate values."""

    outputs: np.ndarray  # one row per instance, the layers side by side
    deltas: np.ndarray  # the loss's gradient for those
    pooled: np.ndarray  # row 0: the bag's vector; row 1: its gradient; then the pooling's scratch
    shares: np.ndarray  # one column per instance; row 0: the pooling's weights; then its scratch
    panel: np.ndarray
    logits: np.ndarray  # row 0: the output units; row 1: the loss's derivative by each
    active: Batch  # a block of one layer's outputs, where few are not zero


class Optimizer(NamedTuple):
    gradient: np.ndarray
    first_moment: np.ndarray
    root_moment: np.ndarray
    stored_at: np.ndarray  # one number: the step at which the moments were last written
    penalised: np.ndarray  # one value per row: 1 for weights, 0 for biases
    lr: float
    decay_steps: int
    decoupled: float
    l2: float
    l1: float


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A vector that straddles two cache lines takes twice as long to load."""
    buffer = np.zeros(rows * columns + 16, np.float32)
    skip = -buffer.ctypes.data % 64 // 4
    return buffer[skip : skip + rows * columns].reshape(rows, columns)


def make_batch(instances: Matrix, offsets: np.ndarray) -> Batch:
    def plain(array: object, dtype: type) -> np.ndarray:
        # One array type, so one compilation: numba tells read-only arrays apart.
        return np.require(array, dtype, ["C", "W", "E"])

    is_dense = not sparse.issparse(instances)
    csr = ([], [], []) if is_dense else (instances.data, instances.indices, instances.indptr)
    matrix = plain(instances if is_dense else [[]], np.float32)
    return Batch(matrix, plain(csr[0], np.float32), plain(csr[1], np.int32), plain(csr[2], np.int64), offsets)


class Layout:
    """Where each named parameter of an architecture sits among the rows."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        shapes = architecture.shapes()
        self.places: dict[str, np.ndarray] = {}
        layers, row, column = [], 0, 0
        for name in architecture.dense_layers():
            width, inputs = shapes[f"{name}.weight"]
            units = np.arange(width)
            starts = (row + units // LANES * (inputs + 1)) * LANES + units % LANES
            self.places[f"{name}.weight"] = starts[:, None] + np.arange(inputs) * LANES
            self.places[f"{name}.bias"] = starts + inputs * LANES
            layers.append((row, inputs, padded(width), column))
            row, column = row + padded(width) // LANES * (inputs + 1), column + padded(width)
        self.layers, self.columns = np.array(layers, np.int64), column
        units = np.arange(architecture.widths[-1])
        if architecture.pooling == "mean-max":
            units = np.concatenate([units, padded(len(units)) + units])
        self.pooled_width = padded(int(units[-1]) + 1)
        outputs = np.arange(architecture.outputs)
        self.unit_row, self.bias_row = row, row + len(outputs) * self.pooled_width // LANES
        self.pooling_row = self.bias_row + padded(len(outputs)) // LANES
        # The spare rows at the end let a kernel read a whole square of the last panel.
        self.rows = self.pooling_row + self.pooled_width // LANES + LANES
        pooling_vector = self.pooling_row * LANES + units
        tail = {
            "output.weight": self.unit_row * LANES + outputs[:, None] * self.pooled_width + units,
            "output.bias": self.bias_row * LANES + outputs,
            "pooling.score.weight": pooling_vector[None],
            "pooling.order": pooling_vector,
        }
        self.places |= {name: place for name, place in tail.items() if name in shapes}

    def pack(self, weights: Weights) -> np.ndarray:
        rows = aligned_zeros(self.rows, LANES)
        for name, place in self.places.items():
            rows.reshape(-1)[place] = weights[name]
        return rows

    def unpack(self, rows: np.ndarray) -> Weights:
        return {name: rows.reshape(-1)[place] for name, place in self.places.items()}

    def network(self, weights: Weights) -> Network:
        plan = self.architecture
        return Network(
            self.pack(weights),
            self.layers,
            len(plan.widths),
            POOLINGS.index(plan.pooling),
            int(plan.routing),
            float(plan.sharpness),
            LOSSES.index(plan.loss),
            self.pooled_width,
            self.unit_row,
            self.bias_row,
            self.pooling_row,
        )

    def work(self, largest_bag: int) -> Work:
        routing = self.architecture.routing
        # The extra 16 columns keep successive rows from competing for the same cache sets.
        outputs, deltas = (aligned_zeros(largest_bag, self.columns + 16) for _ in range(2))
        pooled, shares = aligned_zeros(routing + 4, self.pooled_width), aligned_zeros(routing + 2, largest_bag)
        panel = aligned_zeros(int(self.layers[:, 1:3].max()) + 1, LANES)
        room = BLOCK * self.columns // SPARSE_RATIO
        csr = np.zeros(room, np.float32), np.zeros(room, np.int32), np.zeros(BLOCK + 1, np.int64)
        active = Batch(aligned_zeros(1, 0), *csr, np.zeros(0, np.int64))
        return Work(outputs, deltas, pooled, shares, panel, np.zeros((2, self.architecture.outputs)), active)
