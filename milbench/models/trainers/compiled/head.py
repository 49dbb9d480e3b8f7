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
    CROSS_ENTROPY,
    DYNAMIC,
    HAZARDS,
    HINGE,
    LANES,
    LSE,
    MARGIN,
    MAX,
    MEAN_MAX,
    PNORM,
    SOFTMAX,
    SQUARED,
    Network,
    Work,
)
from milbench.models.trainers.compiled.vectors import view


@inlined
def score_bag(net: Network, work: Work, size: int) -> None:
    """Fill the first row of `work.logits`."""
    width, zero = net.layers[net.depth - 1, 2], np.int64(0)
    h = view(work.outputs, 0, net.layers[net.depth - 1, 3], size, width)
    pooled, shares = view(work.pooled, 0, 0, len(work.pooled), width), view(work.shares, 0, 0, len(work.shares), size)
    unit = view(net.weights, net.unit_row, 0, 1, net.pooled_width)
    own = view(net.weights, net.pooling_row, 0, 1, width)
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
            projected = view(work.outputs, 0, net.layers[net.depth, 3], size, net.layers[net.depth, 2])
            pooling.attend(projected, shares, own)
        elif net.pooling == BEST_INSTANCE:
            pooling.choose_best_instance(h, shares, unit)
        else:
            for i in range(size):
                shares[0, i] = 1 / size
        pooling.weighted_sum(h, shares, zero, pooled, zero)
        if net.pooling == MEAN_MAX:
            pooling.max_pool(h, view(work.pooled, 0, width, 3, width))
    if net.loss == MARGIN:
        squared = pooling.dot(pooled, zero, pooled, zero) + 1e-12
        work.logits[0, 0] = squared / (1 + squared) - 0.5
        return
    for k in range(work.logits.shape[1]):
        unit = view(net.weights, net.unit_row + k * (net.pooled_width // LANES), 0, 1, net.pooled_width)
        work.logits[0, k] = pooling.dot(unit, zero, pooled, zero) + net.weights[net.bias_row + k // LANES, k % LANES]


@inlined
def loss_slope(loss: int, score: float, label: float) -> float:
    """The loss's derivative by the score. It is exactly zero for a bag past its margin."""
    if loss == CROSS_ENTROPY:
        return -1 / (1 + math.exp(score)) if label else 1 / (1 + math.exp(-score))
    if loss == HINGE:
        sign = 2 * label - 1
        return -sign if sign * score < 1 else 0.0
    return 2 * (min(score + 0.5 - POSITIVE_MARGIN, 0.0) if label else max(score + 0.5 - NEGATIVE_MARGIN, 0.0))


@kernel
def find_slopes(loss: int, logits: np.ndarray, target: float, event: float, importance: float) -> bool:
    """Fill the second row of `logits`, and say whether the bag has a gradient. The tasks' `loss` is the definition."""
    if loss == SOFTMAX:
        top, total = logits[0, 0], 0.0
        for k in range(logits.shape[1]):
            top = max(top, logits[0, k])
        for k in range(logits.shape[1]):
            total += math.exp(logits[0, k] - top)
        for k in range(logits.shape[1]):
            logits[1, k] = importance * (math.exp(logits[0, k] - top) / total - (k == target))
    elif loss == HAZARDS:
        for k in range(logits.shape[1]):
            slope = loss_slope(CROSS_ENTROPY, logits[0, k], event if k == target else 0.0)
            logits[1, k] = importance * slope if k <= target else 0.0
    elif loss == SQUARED:
        logits[1, 0] = importance * 2 * (logits[0, 0] - target)
    else:
        logits[1, 0] = importance * loss_slope(loss, logits[0, 0], target)
        return bool(logits[1, 0] != 0)
    return True


@inlined
def head_gradient(net: Network, work: Work, gradient: np.ndarray, size: int) -> None:
    """Add the tail's gradient to `gradient`, and leave that of the pooling's inputs in `work.deltas`."""
    width, column, zero, one = net.layers[net.depth - 1, 2], net.layers[net.depth - 1, 3], np.int64(0), np.int64(1)
    h, deltas = view(work.outputs, 0, column, size, width), view(work.deltas, 0, column, size, width)
    pooled, shares = view(work.pooled, 0, 0, len(work.pooled), width), view(work.shares, 0, 0, len(work.shares), size)
    own, own_gradient = view(net.weights, net.pooling_row, 0, 1, width), view(gradient, net.pooling_row, 0, 1, width)
    incoming = view(work.pooled, 1, 0, 1, net.pooled_width)
    clear(incoming)
    clear(deltas)
    if net.loss == MARGIN:
        pooling.add_scaled(
            incoming, zero, 2 * work.logits[1, 0] / (1 + pooling.dot(pooled, zero, pooled, zero)) ** 2, pooled, zero
        )
    else:
        for k in range(work.logits.shape[1]):
            row, slope = net.unit_row + k * (net.pooled_width // LANES), work.logits[1, k]
            pooling.add_scaled(incoming, zero, slope, view(net.weights, row, 0, 1, net.pooled_width), zero)
            pooling.add_scaled(view(gradient, row, 0, 1, net.pooled_width), zero, slope, pooled, zero)
            gradient[net.bias_row + k // LANES, k % LANES] += slope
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
            pooling.add_scaled(deltas, i, np.float64(shares[0, i]), pooled, one)
        if net.pooling == MEAN_MAX:
            pooling.max_gradient(deltas, view(work.pooled, 0, width, 3, width))
        if net.pooling >= ATTENTION:
            start, extent = net.layers[net.depth, 3], net.layers[net.depth, 2]
            projected, changes = view(work.outputs, 0, start, size, extent), view(work.deltas, 0, start, size, extent)
            pooling.attention_gradient(h, projected, changes, pooled, shares, own, own_gradient)
