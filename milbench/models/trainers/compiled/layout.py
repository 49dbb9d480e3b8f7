"""What the kernels work on. They allocate nothing, so every array is made here.

All parameters live in one array of rows of LANES floats. A dense layer is a run of panels; a panel holds LANES output
units, as one row per input and then a row of biases, so it is read front to back. After the layers comes the tail: the
output units' weights, their biases and the pooling's own vector. Padding is zero and stays zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from milbench.matrices import Matrix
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

# The columns of `Network.layers`: a layer's first row in the weights, its inputs, its padded width, and its first
# column in `Work.outputs`.
FIRST_ROW, INPUTS, WIDTH, COLUMN = range(4)
# The rows of `Work.logits`: the output units, and the loss's derivative by each.
OUTPUTS, SLOPES = range(2)

# Rows that are passed to kernels are numpy integers, since numba compiles a kernel anew for each plain constant.
TOP_ROW = np.int64(0)
VALUE = np.int64(0)  # in `Work.pooled`, the bag's vector; in `Work.shares`, the instances' weights
GRADIENT = np.int64(1)  # in `Work.pooled`, the gradient of the bag's vector
SPARE = np.int64(2)  # in `Work.pooled`, what a pooling keeps for its gradient
LOGITS = np.int64(1)  # in `Work.shares`, the weights before the softmax

CACHE_LINE = 16  # in floats


class Network(NamedTuple):
    weights: np.ndarray
    layers: np.ndarray  # one row per dense layer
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
    pooled: np.ndarray  # one column per unit
    shares: np.ndarray  # one column per instance
    panel: np.ndarray  # room for one panel: its gradient, or transposed weights
    logits: np.ndarray  # one column per output unit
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
    """Rounded up to whole vectors."""
    return (width + LANES - 1) // LANES * LANES


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """Zeros that start on a cache line. A vector that straddles two lines takes twice as long to load."""
    buffer = np.zeros(rows * columns + CACHE_LINE, np.float32)
    skip = -(buffer.ctypes.data // buffer.itemsize) % CACHE_LINE
    return buffer[skip : skip + rows * columns].reshape(rows, columns)


def _plain(array: ArrayLike, dtype: type) -> np.ndarray:
    """One array type, so one compilation: numba tells read-only arrays apart."""
    return np.require(array, dtype, ["C", "W", "E"])


def make_batch(instances: Matrix, offsets: np.ndarray) -> Batch:
    is_sparse = sparse.issparse(instances)
    return Batch(
        dense=_plain([[]] if is_sparse else instances, np.float32),
        values=_plain(instances.data if is_sparse else [], np.float32),
        columns=_plain(instances.indices if is_sparse else [], np.int32),
        row_starts=_plain(instances.indptr if is_sparse else [], np.int64),
        offsets=offsets,
    )


class Layout:
    """Where each named parameter of an architecture sits among the rows."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.places: dict[str, np.ndarray] = {}  # in each parameter's shape, its values' places in the flattened rows
        self._place_layers()
        self._place_tail()

    def _place_layers(self) -> None:
        shapes = self.architecture.shapes()
        layers = []
        row = 0
        column = 0
        for name in self.architecture.dense_layers():
            width, inputs = shapes[f"{name}.weight"]
            panel_rows = inputs + 1
            units = np.arange(width)
            starts = (row + units // LANES * panel_rows) * LANES + units % LANES
            self.places[f"{name}.weight"] = starts[:, None] + np.arange(inputs) * LANES
            self.places[f"{name}.bias"] = starts + inputs * LANES
            layers.append((row, inputs, padded(width), column))
            row += padded(width) // LANES * panel_rows
            column += padded(width)
        self.layers = np.array(layers, np.int64)
        self.columns = column
        self.unit_row = row

    def _place_tail(self) -> None:
        units = np.arange(self.architecture.widths[-1])
        if self.architecture.pooling == "mean-max":  # each half is padded by itself
            units = np.concatenate([units, padded(len(units)) + units])
        self.pooled_width = padded(int(units[-1]) + 1)
        outputs = np.arange(self.architecture.outputs)
        self.bias_row = self.unit_row + len(outputs) * self.pooled_width // LANES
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
        shapes = self.architecture.shapes()
        self.places |= {name: place for name, place in tail.items() if name in shapes}

    def pack(self, weights: Weights) -> np.ndarray:
        rows = aligned_zeros(self.rows, LANES)
        for name, place in self.places.items():
            rows.reshape(-1)[place] = weights[name]
        return rows

    def unpack(self, rows: np.ndarray) -> Weights:
        return {name: rows.reshape(-1)[place] for name, place in self.places.items()}

    def network(self, weights: Weights) -> Network:
        return Network(
            weights=self.pack(weights),
            layers=self.layers,
            depth=len(self.architecture.widths),
            pooling=POOLINGS.index(self.architecture.pooling),
            routing=int(self.architecture.routing),
            sharpness=float(self.architecture.sharpness),
            loss=LOSSES.index(self.architecture.loss),
            pooled_width=self.pooled_width,
            unit_row=self.unit_row,
            bias_row=self.bias_row,
            pooling_row=self.pooling_row,
        )

    def work(self, largest_bag: int) -> Work:
        routing = self.architecture.routing
        # The extra columns keep successive rows from competing for the same cache sets.
        columns = self.columns + CACHE_LINE
        longest_side = int(self.layers[:, [INPUTS, WIDTH]].max())
        most_active = BLOCK * self.columns // SPARSE_RATIO
        active = Batch(
            dense=aligned_zeros(1, 0),
            values=np.zeros(most_active, np.float32),
            columns=np.zeros(most_active, np.int32),
            row_starts=np.zeros(BLOCK + 1, np.int64),
            offsets=np.zeros(0, np.int64),
        )
        return Work(
            outputs=aligned_zeros(largest_bag, columns),
            deltas=aligned_zeros(largest_bag, columns),
            pooled=aligned_zeros(routing + 4, self.pooled_width),
            shares=aligned_zeros(routing + 2, largest_bag),
            panel=aligned_zeros(longest_side + 1, LANES),
            logits=np.zeros((2, self.architecture.outputs)),
            active=active,
        )
