"""Each pooling and its gradient. `h` is (instances, units); layout.Work says what `pooled` and `shares` hold."""

import math

import numpy as np

from milbench.models.trainers.compiled.jit import kernel
from milbench.models.trainers.compiled.layout import GRADIENT, LANES, LOGITS, SPARE, TOP_ROW, VALUE
from milbench.models.trainers.compiled.vectors import (
    Vector,
    if_greater,
    load,
    maximum,
    nearest_whole,
    power_of_two,
    splat,
    store,
    total,
)


@kernel
def exp(x: Vector) -> Vector:
    """e^x = 2^k e^r with r small, for a vector."""
    x = maximum(if_greater(x, 87, 87, x), -87)  # float32's range
    k = nearest_whole(x * 1.442695041)
    r = x - k * 0.693359375 + k * 2.12194440e-4  # ln 2 in two parts, the first exact in float32
    return power_of_two(k) * (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))))))


@kernel
def dot(a: np.ndarray, a_row: int, b: np.ndarray, b_row: int) -> float:
    sums = splat(0)
    for j in range(0, a.shape[1], LANES):
        sums += load(a, a_row, j) * load(b, b_row, j)
    return total(sums)


@kernel
def weighted_sum(h: np.ndarray, shares: np.ndarray, share_row: int, pooled: np.ndarray, row: int) -> None:
    for j in range(0, h.shape[1], LANES):
        sums = splat(0)
        for i in range(h.shape[0]):
            sums += shares[share_row, i] * load(h, i, j)
        store(pooled, row, j, sums)


@kernel
def add_scaled(out: np.ndarray, out_row: int, factor: float, source: np.ndarray, source_row: int) -> None:
    for j in range(0, out.shape[1], LANES):
        store(out, out_row, j, load(out, out_row, j) + factor * load(source, source_row, j))


@kernel
def softmax(shares: np.ndarray, source: int, target: int) -> None:
    """Of the row `source`, into the row `target`."""
    top = shares[source, 0]
    for i in range(shares.shape[1]):
        top = max(top, shares[source, i])
    sums = 0.0
    for i in range(shares.shape[1]):
        shares[target, i] = math.exp(shares[source, i] - top)
        sums += shares[target, i]
    for i in range(shares.shape[1]):
        shares[target, i] *= 1 / sums


@kernel
def dynamic_pool(h: np.ndarray, pooled: np.ndarray, shares: np.ndarray, routing: int) -> None:
    """Algorithm 1 of Yan et al. The last iteration fills the row VALUE; iteration t before it fills row t + 3."""
    for i in range(h.shape[0]):
        shares[LOGITS, i] = 0
    for t in range(routing):
        row = VALUE if t == routing - 1 else np.int64(t + 3)
        softmax(shares, LOGITS, row)
        weighted_sum(h, shares, row, pooled, row)
        if row != VALUE:
            squared = dot(pooled, row, pooled, row) + 1e-12
            squash = math.sqrt(squared) / (1 + squared)
            for i in range(h.shape[0]):
                shares[LOGITS, i] += squash * dot(h, i, pooled, row)


@kernel
def dynamic_gradient(h: np.ndarray, deltas: np.ndarray, pooled: np.ndarray, shares: np.ndarray, routing: int) -> None:
    """Back through the iterations. Here the row LOGITS of `shares` gathers the logits' gradient."""
    for i in range(h.shape[0]):
        shares[LOGITS, i] = 0
    for t in range(routing - 1, -1, -1):
        row = VALUE if t == routing - 1 else np.int64(t + 3)
        if row != VALUE:
            squared = dot(pooled, row, pooled, row) + 1e-12
            squash = math.sqrt(squared) / (1 + squared)
            for i in range(h.shape[0]):
                add_scaled(deltas, i, shares[LOGITS, i] * squash, pooled, row)
            weighted_sum(h, shares, LOGITS, pooled, GRADIENT)
            radial = dot(pooled, row, pooled, GRADIENT) * (1 - squared) / (math.sqrt(squared) * (1 + squared) ** 2)
            for j in range(0, h.shape[1], LANES):
                store(pooled, GRADIENT, j, squash * load(pooled, GRADIENT, j) + radial * load(pooled, row, j))
        average = dot(pooled, row, pooled, GRADIENT)
        for i in range(h.shape[0]):
            add_scaled(deltas, i, np.float64(shares[row, i]), pooled, GRADIENT)
            shares[LOGITS, i] += shares[row, i] * (dot(h, i, pooled, GRADIENT) - average)


@kernel
def max_pool(h: np.ndarray, pooled: np.ndarray) -> None:
    """The row SPARE remembers which instance was the first to reach each maximum."""
    for j in range(0, h.shape[1], LANES):
        top = load(h, 0, j)
        winner = splat(0)
        for i in range(1, h.shape[0]):
            winner = if_greater(load(h, i, j), top, i, winner)
            top = maximum(top, load(h, i, j))
        store(pooled, VALUE, j, top)
        store(pooled, SPARE, j, winner)


@kernel
def max_gradient(deltas: np.ndarray, pooled: np.ndarray) -> None:
    for j in range(deltas.shape[1]):
        deltas[int(pooled[SPARE, j]), j] += pooled[GRADIENT, j]


@kernel
def choose_best_instance(h: np.ndarray, shares: np.ndarray, unit: np.ndarray) -> None:
    """A maximum after the output unit is that unit applied to the best instance alone."""
    best = 0
    top = -np.inf
    for i in range(h.shape[0]):
        shares[VALUE, i] = 0
        score = dot(h, i, unit, TOP_ROW)
        if score > top:
            best = i
            top = score
    shares[VALUE, best] = 1


@kernel
def lse_pool(h: np.ndarray, pooled: np.ndarray, sharpness: float) -> None:
    max_pool(h, pooled)
    for j in range(0, h.shape[1], LANES):
        sums = splat(0)
        for i in range(h.shape[0]):
            sums += exp(sharpness * (load(h, i, j) - load(pooled, VALUE, j)))
        store(pooled, SPARE, j, sums)
    for j in range(h.shape[1]):
        pooled[VALUE, j] += math.log(pooled[SPARE, j] / h.shape[0]) / sharpness


@kernel
def lse_gradient(h: np.ndarray, deltas: np.ndarray, pooled: np.ndarray, sharpness: float) -> None:
    for i in range(h.shape[0]):
        for j in range(0, h.shape[1], LANES):
            share = exp(sharpness * (load(h, i, j) - load(pooled, VALUE, j))) / h.shape[0]
            store(deltas, i, j, share * load(pooled, GRADIENT, j))


@kernel
def pnorm_pool(h: np.ndarray, pooled: np.ndarray, order: np.ndarray) -> None:
    """Powers are taken of h over its maximum, so that they cannot overflow."""
    max_pool(h, pooled)
    for j in range(h.shape[1]):
        if pooled[VALUE, j] > 0:
            p = np.float32(1 + math.exp(order[0, j]))
            sums = 0.0
            for i in range(h.shape[0]):
                if h[i, j] > 0:
                    sums += (h[i, j] / pooled[VALUE, j]) ** p
            pooled[VALUE, j] *= (sums / h.shape[0]) ** (1 / p)


@kernel
def pnorm_gradient(
    h: np.ndarray, deltas: np.ndarray, pooled: np.ndarray, order: np.ndarray, order_gradient: np.ndarray
) -> None:
    for j in range(h.shape[1]):
        if pooled[VALUE, j] > 0:
            p = np.float32(1 + math.exp(order[0, j]))
            by_order = 0.0
            for i in range(h.shape[0]):
                if h[i, j] > 0:
                    log_ratio = math.log(h[i, j] / pooled[VALUE, j])
                    deltas[i, j] = pooled[GRADIENT, j] * math.exp(np.float32(p - 1) * log_ratio) / h.shape[0]
                    by_order += deltas[i, j] * h[i, j] * log_ratio
            order_gradient[0, j] += by_order * (p - 1) / p


@kernel
def attend(projected: np.ndarray, shares: np.ndarray, score: np.ndarray) -> None:
    """Ilse et al.'s weights. `projected` is V h, then U h if gated; it is overwritten by tanh and sigmoid of those."""
    width = score.shape[1]
    for i in range(projected.shape[0]):
        sums = splat(0)
        for j in range(0, width, LANES):
            value = 1 - 2 / (exp(2 * load(projected, i, j)) + 1)  # tanh
            store(projected, i, j, value)
            if projected.shape[1] > width:
                gate = 1 / (1 + exp(0 - load(projected, i, width + j)))
                store(projected, i, width + j, gate)
                value *= gate
            sums += value * load(score, 0, j)
        shares[LOGITS, i] = total(sums)
    softmax(shares, LOGITS, VALUE)


@kernel
def attention_gradient(
    h: np.ndarray,
    projected: np.ndarray,
    projected_deltas: np.ndarray,
    pooled: np.ndarray,
    shares: np.ndarray,
    score: np.ndarray,
    score_gradient: np.ndarray,
) -> None:
    width = score.shape[1]
    average = dot(pooled, VALUE, pooled, GRADIENT)
    for i in range(h.shape[0]):
        by_logit = shares[VALUE, i] * (dot(h, i, pooled, GRADIENT) - average)
        for j in range(0, width, LANES):
            value = load(projected, i, j)
            gate = splat(1)
            incoming = by_logit * load(score, 0, j)
            if projected.shape[1] > width:
                gate = load(projected, i, width + j)
                store(projected_deltas, i, width + j, incoming * value * gate * (1 - gate))
            store(projected_deltas, i, j, incoming * gate * (1 - value * value))
            store(score_gradient, 0, j, load(score_gradient, 0, j) + by_logit * value * gate)
