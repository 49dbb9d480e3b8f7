"""From a bag's last hidden layer to its score, and from its loss back again."""

import math

import numpy as np

from milbench.models.modules.architecture import NEGATIVE_MARGIN, POSITIVE_MARGIN
from milbench.models.trainers.compiled import pooling
from milbench.models.trainers.compiled.dense import clear
from milbench.models.trainers.compiled.jit import inlined, kernel
from milbench.models.trainers.compiled.layout import (
    ATTENTION,
    BEST_INSTANCE,
    COLUMN,
    CROSS_ENTROPY,
    DYNAMIC,
    GRADIENT,
    HAZARDS,
    HINGE,
    LANES,
    LSE,
    MARGIN,
    MAX,
    MEAN_MAX,
    OUTPUTS,
    PNORM,
    SLOPES,
    SOFTMAX,
    SQUARED,
    TOP_ROW,
    VALUE,
    WIDTH,
    Network,
    Work,
)
from milbench.models.trainers.compiled.vectors import view


@inlined
def score_bag(net: Network, work: Work, size: int) -> None:
    """Pool the last hidden layer, and fill the row OUTPUTS of `work.logits`."""
    width = net.layers[net.depth - 1, WIDTH]
    h = view(work.outputs, 0, net.layers[net.depth - 1, COLUMN], size, width)
    pooled = view(work.pooled, 0, 0, len(work.pooled), width)
    shares = view(work.shares, 0, 0, len(work.shares), size)
    unit = view(net.weights, net.unit_row, 0, 1, net.pooled_width)
    own = view(net.weights, net.pooling_row, 0, 1, width)  # the pooling's own parameters
    if net.pooling == DYNAMIC:
        pooling.dynamic_pool(h, pooled, shares, net.routing)
    elif net.pooling == MAX:
        pooling.max_pool(h, pooled)
    elif net.pooling == LSE:
        pooling.lse_pool(h, pooled, net.sharpness)
    elif net.pooling == PNORM:
        pooling.pnorm_pool(h, pooled, own)
    else:  # a weighted sum, whose weights are all that differs
        if net.pooling >= ATTENTION:
            projected = view(work.outputs, 0, net.layers[net.depth, COLUMN], size, net.layers[net.depth, WIDTH])
            pooling.attend(projected, shares, own)
        elif net.pooling == BEST_INSTANCE:
            pooling.choose_best_instance(h, shares, unit)
        else:
            for i in range(size):
                shares[VALUE, i] = 1 / size
        pooling.weighted_sum(h, shares, VALUE, pooled, VALUE)
        if net.pooling == MEAN_MAX:  # the maximum goes beside the mean
            pooling.max_pool(h, view(work.pooled, 0, width, 3, width))
    if net.loss == MARGIN:
        # The squashed vector's length, less the threshold.
        squared = pooling.dot(pooled, VALUE, pooled, VALUE) + 1e-12
        work.logits[OUTPUTS, 0] = squared / (1 + squared) - 0.5
        return
    for k in range(work.logits.shape[1]):
        unit = view(net.weights, net.unit_row + k * (net.pooled_width // LANES), 0, 1, net.pooled_width)
        bias = net.weights[net.bias_row + k // LANES, k % LANES]
        work.logits[OUTPUTS, k] = pooling.dot(unit, TOP_ROW, pooled, VALUE) + bias


@inlined
def loss_slope(loss: int, score: float, label: float) -> float:
    """The loss's derivative by the score. It is exactly zero for a bag past its margin."""
    if loss == CROSS_ENTROPY:
        return -1 / (1 + math.exp(score)) if label else 1 / (1 + math.exp(-score))
    if loss == HINGE:
        sign = 2 * label - 1
        return -sign if sign * score < 1 else 0.0
    if label:
        return 2 * min(score + 0.5 - POSITIVE_MARGIN, 0.0)
    return 2 * max(score + 0.5 - NEGATIVE_MARGIN, 0.0)


@kernel
def find_slopes(loss: int, logits: np.ndarray, target: float, event: float, importance: float) -> bool:
    """Fill the row SLOPES of `logits`, and say whether the bag has a gradient. The tasks' `loss` is the definition."""
    if loss == SOFTMAX:
        top = logits[OUTPUTS, 0]
        for k in range(logits.shape[1]):
            top = max(top, logits[OUTPUTS, k])
        total = 0.0
        for k in range(logits.shape[1]):
            total += math.exp(logits[OUTPUTS, k] - top)
        for k in range(logits.shape[1]):
            probability = math.exp(logits[OUTPUTS, k] - top) / total
            logits[SLOPES, k] = importance * (probability - (k == target))
    elif loss == HAZARDS:
        # `target` is the last interval in which the bag was at risk.
        for k in range(logits.shape[1]):
            slope = loss_slope(CROSS_ENTROPY, logits[OUTPUTS, k], event if k == target else 0.0)
            logits[SLOPES, k] = importance * slope if k <= target else 0.0
    elif loss == SQUARED:
        logits[SLOPES, 0] = importance * 2 * (logits[OUTPUTS, 0] - target)
    else:
        logits[SLOPES, 0] = importance * loss_slope(loss, logits[OUTPUTS, 0], target)
        return bool(logits[SLOPES, 0] != 0)
    return True


@inlined
def head_gradient(net: Network, work: Work, gradient: np.ndarray, size: int) -> None:
    """Add the tail's gradient to `gradient`, and leave that of the pooling's inputs in `work.deltas`."""
    width = net.layers[net.depth - 1, WIDTH]
    column = net.layers[net.depth - 1, COLUMN]
    h = view(work.outputs, 0, column, size, width)
    deltas = view(work.deltas, 0, column, size, width)
    pooled = view(work.pooled, 0, 0, len(work.pooled), width)
    shares = view(work.shares, 0, 0, len(work.shares), size)
    own = view(net.weights, net.pooling_row, 0, 1, width)
    own_gradient = view(gradient, net.pooling_row, 0, 1, width)
    incoming = view(work.pooled, GRADIENT, 0, 1, net.pooled_width)
    clear(incoming)
    clear(deltas)

    # From the outputs back to the bag's vector.
    if net.loss == MARGIN:
        squared = pooling.dot(pooled, VALUE, pooled, VALUE)
        pooling.add_scaled(incoming, TOP_ROW, 2 * work.logits[SLOPES, 0] / (1 + squared) ** 2, pooled, VALUE)
    else:
        for k in range(work.logits.shape[1]):
            row = net.unit_row + k * (net.pooled_width // LANES)
            slope = work.logits[SLOPES, k]
            pooling.add_scaled(incoming, TOP_ROW, slope, view(net.weights, row, 0, 1, net.pooled_width), TOP_ROW)
            pooling.add_scaled(view(gradient, row, 0, 1, net.pooled_width), TOP_ROW, slope, pooled, VALUE)
            gradient[net.bias_row + k // LANES, k % LANES] += slope

    # From the bag's vector back to its instances.
    if net.pooling == DYNAMIC:
        pooling.dynamic_gradient(h, deltas, pooled, shares, net.routing)
    elif net.pooling == MAX:
        pooling.max_gradient(deltas, pooled)
    elif net.pooling == LSE:
        pooling.lse_gradient(h, deltas, pooled, net.sharpness)
    elif net.pooling == PNORM:
        pooling.pnorm_gradient(h, deltas, pooled, own, own_gradient)
    else:
        for i in range(size):
            pooling.add_scaled(deltas, i, np.float64(shares[VALUE, i]), pooled, GRADIENT)
        if net.pooling == MEAN_MAX:
            pooling.max_gradient(deltas, view(work.pooled, 0, width, 3, width))
        if net.pooling >= ATTENTION:
            start = net.layers[net.depth, COLUMN]
            extent = net.layers[net.depth, WIDTH]
            projected = view(work.outputs, 0, start, size, extent)
            projected_deltas = view(work.deltas, 0, start, size, extent)
            pooling.attention_gradient(h, projected, projected_deltas, pooled, shares, own, own_gradient)
