"""From a bag's last hidden layer to its score, and from its loss back again."""

import math

import numpy as np

from milbench.models.compiled import pooling
from milbench.models.compiled.dense import clear
from milbench.models.compiled.jit import inlined
from milbench.models.compiled.layout import (
    ATTENTION,
    BEST_INSTANCE,
    CROSS_ENTROPY,
    DYNAMIC,
    HINGE,
    LSE,
    MARGIN,
    MAX,
    MEAN_MAX,
    PNORM,
    Network,
    Work,
)
from milbench.models.compiled.vectors import view
from milbench.models.networks.architecture import NEGATIVE_MARGIN, POSITIVE_MARGIN


@inlined
def score_bag(net: Network, work: Work, size: int) -> float:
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
        return squared / (1 + squared) - 0.5
    return pooling.dot(unit, zero, pooled, zero) + net.weights[net.bias_row, 0]


@inlined
def loss_slope(loss: int, score: float, label: float) -> float:
    """The loss's derivative by the score. It is exactly zero for a bag past its margin."""
    if loss == CROSS_ENTROPY:
        return -1 / (1 + math.exp(score)) if label else 1 / (1 + math.exp(-score))
    if loss == HINGE:
        sign = 2 * label - 1
        return -sign if sign * score < 1 else 0.0
    return 2 * (min(score + 0.5 - POSITIVE_MARGIN, 0.0) if label else max(score + 0.5 - NEGATIVE_MARGIN, 0.0))


@inlined
def head_gradient(net: Network, work: Work, gradient: np.ndarray, size: int, slope: float) -> None:
    """Add the tail's gradient to `gradient`, and leave that of the pooling's inputs in `work.deltas`."""
    width, column, zero, one = net.layers[net.depth - 1, 2], net.layers[net.depth - 1, 3], np.int64(0), np.int64(1)
    h, deltas = view(work.outputs, 0, column, size, width), view(work.deltas, 0, column, size, width)
    pooled, shares = view(work.pooled, 0, 0, len(work.pooled), width), view(work.shares, 0, 0, len(work.shares), size)
    own, own_gradient = view(net.weights, net.pooling_row, 0, 1, width), view(gradient, net.pooling_row, 0, 1, width)
    incoming = view(work.pooled, 1, 0, 1, net.pooled_width)
    clear(incoming)
    clear(deltas)
    if net.loss == MARGIN:
        pooling.add_scaled(incoming, zero, 2 * slope / (1 + pooling.dot(pooled, zero, pooled, zero)) ** 2, pooled, zero)
    else:
        pooling.add_scaled(incoming, zero, slope, view(net.weights, net.unit_row, 0, 1, net.pooled_width), zero)
        pooling.add_scaled(view(gradient, net.unit_row, 0, 1, net.pooled_width), zero, slope, pooled, zero)
        gradient[net.bias_row, 0] += slope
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
