"""Dense layers, forward and backward, for one bag. Shared by every compiled network."""

import numpy as np

from milbench.models.trainers.compiled.jit import inlined, kernel
from milbench.models.trainers.compiled.layout import (
    BLOCK,
    COLUMN,
    FIRST_ROW,
    INPUTS,
    LANES,
    SPARSE_RATIO,
    TOP_ROW,
    WIDTH,
    Batch,
    Network,
    Work,
)
from milbench.models.trainers.compiled.tiles import SQUARE, TILE_ROWS, multiply_tile, transpose_square
from milbench.models.trainers.compiled.vectors import (
    count_bits,
    if_greater,
    load,
    maximum,
    nonzero_bits,
    splat,
    store,
    transposed_view,
    view,
)


@kernel
def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, add: bool) -> None:
    """out = left @ right, or += if `add`. `out` and `right` are LANES wide."""
    rows = out.shape[0]
    row = 0
    while row < rows:
        remaining = rows - row
        # Two middling tiles are faster than a full one and a sliver.
        height = remaining if remaining <= TILE_ROWS else min(TILE_ROWS, (remaining + 1) // 2)
        multiply_tile(view(out, row, 0, height, LANES), view(left, row, 0, height, left.shape[1]), right, add)
        row += height


@kernel
def clear(matrix: np.ndarray) -> None:
    for row in range(matrix.shape[0]):
        for column in range(0, matrix.shape[1], LANES):
            store(matrix, row, column, splat(0))


@kernel
def multiply_sparse(out: np.ndarray, left: Batch, first: int, right: np.ndarray) -> None:
    """out = left[first:] @ right, to the bit as `multiply` has it."""
    for i in range(out.shape[0]):
        sums = splat(0)
        for k in range(left.row_starts[first + i], left.row_starts[first + i + 1]):
            sums += left.values[k] * load(right, left.columns[k], 0)
        store(out, i, 0, sums)


@kernel
def gather_if_sparse(active: Batch, outputs: np.ndarray) -> bool:
    """Copy `outputs` to the CSR arrays of `active` if few are not zero, and say whether it did.

    On text, training soon switches off most of a layer's units for most instances.
    """
    count = 0
    for i in range(outputs.shape[0]):
        for column in range(0, outputs.shape[1], LANES):
            count += count_bits(nonzero_bits(load(outputs, i, column)))
        # Give up early on a dense block, with a few rows' grace.
        if SPARSE_RATIO * count > min(i + 8, outputs.shape[0]) * outputs.shape[1]:
            return False
    count = 0
    for i in range(outputs.shape[0]):
        for column in range(0, outputs.shape[1], LANES):
            bits = nonzero_bits(load(outputs, i, column))
            while bits:
                unit = column + count_bits(~bits & (bits - 1))  # the place of the lowest set bit
                active.values[count] = outputs[i, unit]
                active.columns[count] = unit
                count += 1
                bits &= bits - 1  # clears that bit
        active.row_starts[i + 1] = count
    return True


@inlined
def apply_layer(net: Network, work: Work, batch: Batch, first: int, size: int, layer: int) -> None:
    """Compute a layer's outputs for the instances `first` to `first + size`."""
    row = net.layers[layer, FIRST_ROW]
    inputs = net.layers[layer, INPUTS]
    width = net.layers[layer, WIDTH]
    column = net.layers[layer, COLUMN]
    floor = 0.0 if layer < net.depth else -np.inf  # ReLU, except on attention's linear layer
    for start in range(0, size, BLOCK):
        rows = min(BLOCK, size - start)
        below = view(work.outputs, start, net.layers[max(layer - 1, 0), COLUMN], rows, inputs)
        few_active = layer > 0 and width > 2 * LANES and gather_if_sparse(work.active, below)
        for unit in range(0, width, LANES):
            panel = view(net.weights, row + unit // LANES * (inputs + 1), 0, inputs + 1, LANES)
            out = view(work.outputs, start, column + unit, rows, LANES)
            if few_active:
                multiply_sparse(out, work.active, TOP_ROW, panel)
            elif layer > 0:
                multiply(out, below, panel, False)
            elif len(batch.row_starts):
                multiply_sparse(out, batch, first + start, panel)
            else:
                multiply(out, view(batch.dense, first + start, 0, rows, inputs), panel, False)
            bias = load(panel, inputs, 0)
            for i in range(rows):
                store(out, i, 0, maximum(load(out, i, 0) + bias, floor))


@inlined
def propagate(net: Network, work: Work, size: int, layer: int) -> None:
    """Carry the gradient from a layer's outputs to its inputs. Attention's adds to what the pooling left there."""
    row = net.layers[layer, FIRST_ROW]
    inputs = net.layers[layer, INPUTS]
    width = net.layers[layer, WIDTH]
    column = net.layers[layer, COLUMN]
    for first_input in range(0, inputs, LANES):
        # Rows past `inputs` hold other parameters. They reach only padding units, which ReLU's gradient then clears.
        for unit in range(0, width, SQUARE):
            for lane in range(0, LANES, SQUARE):
                source_row = row + unit // LANES * (inputs + 1) + first_input + lane
                source = view(net.weights, source_row, unit % LANES, SQUARE, SQUARE)
                transpose_square(view(work.panel, unit, lane, SQUARE, SQUARE), source)
        out = view(work.deltas, 0, net.layers[layer - 1, COLUMN] + first_input, size, LANES)
        transposed = view(work.panel, 0, 0, width, LANES)
        multiply(out, view(work.deltas, 0, column, size, width), transposed, layer == net.depth)


@inlined
def backpropagate(net: Network, work: Work, size: int) -> None:
    """From the gradient at the pooling's inputs, find the gradient before every ReLU."""
    for layer in range(len(net.layers) - 1, -1, -1):
        if layer < net.depth:
            start = net.layers[layer, COLUMN]
            for i in range(size):
                for column in range(start, start + net.layers[layer, WIDTH], LANES):
                    delta = if_greater(load(work.outputs, i, column), 0, load(work.deltas, i, column), 0)
                    store(work.deltas, i, column, delta)
        if layer > 0:
            propagate(net, work, size, layer)


@inlined
def panel_gradient(
    out: np.ndarray, net: Network, work: Work, batch: Batch, first: int, size: int, layer: int, unit: int, add: bool
) -> None:
    """The gradient of the panel that starts at `unit`, written or added to `out`."""
    inputs = net.layers[layer, INPUTS]
    deltas = view(work.deltas, 0, net.layers[layer, COLUMN] + unit, size, LANES)
    bias = load(out, inputs, 0) if add else splat(0)
    for i in range(size):
        bias += load(deltas, i, 0)
    store(out, inputs, 0, bias)
    weights = view(out, 0, 0, inputs, LANES)
    if layer == 0 and len(batch.row_starts):
        if not add:
            clear(weights)
        for i in range(size):
            delta = load(deltas, i, 0)
            for k in range(batch.row_starts[first + i], batch.row_starts[first + i + 1]):
                store(out, batch.columns[k], 0, load(out, batch.columns[k], 0) + batch.values[k] * delta)
        return
    for start in range(0, size, BLOCK):
        rows = min(BLOCK, size - start)
        if layer == 0:
            left = transposed_view(batch.dense, first + start, 0, rows, inputs)
        else:
            left = transposed_view(work.outputs, start, net.layers[layer - 1, COLUMN], rows, inputs)
        multiply(weights, left, view(deltas, start, 0, rows, LANES), add or start > 0)
