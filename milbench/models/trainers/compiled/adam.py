"""Adam, with torch's result, over a run of parameter rows.

Most of DP-MINN's steps have no gradient, and only let both moments decay. So the second moment is kept as its root,
and the decay is counted instead of stored: such a step takes no square root and writes nothing but the weights.
"""

import math
from typing import NamedTuple

import numpy as np

from milbench.models.modules.architecture import RATE_DECAY, Schedule, Weights
from milbench.models.trainers.compiled.jit import inlined
from milbench.models.trainers.compiled.layout import LANES, Optimizer, aligned_zeros
from milbench.models.trainers.compiled.vectors import if_greater, load, splat, sqrt, store

BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8
# Once the first moment has decayed by this much, what is left of it moves a weight by less than its rounding.
SPENT = 1e-8


def make_optimizer(schedule: Schedule, penalised: np.ndarray) -> Optimizer:
    rows = len(penalised)
    # The casts keep the fields' types fixed, so that the kernels are compiled once.
    return Optimizer(
        gradient=aligned_zeros(rows, LANES),
        first_moment=aligned_zeros(rows, LANES),
        root_moment=aligned_zeros(rows, LANES),
        stored_at=np.zeros(1),
        penalised=penalised,
        lr=float(schedule.lr),
        decay_steps=int(schedule.decay_steps),
        decoupled=float(schedule.decoupled),
        l2=float(schedule.l2),
        l1=float(schedule.l1),
    )


def penalty_mask(weights: Weights) -> Weights:
    """For each parameter, whether the penalties apply: they do to matrices alone."""
    return {name: np.array(values.ndim == 2) for name, values in weights.items()}


class Rates(NamedTuple):
    """One step's scalars, with both bias corrections folded in."""

    has_gradient: bool
    coasting: bool  # neither a gradient nor a penalty, so the moments only decay
    step_size: np.float32
    epsilon: np.float32
    shrinkage: np.float32
    first_decay: np.float32  # since the moments were last stored
    root_decay: np.float32


@inlined
def begin_step(optimizer: Optimizer, step: int, has_gradient: bool) -> Rates:
    lr = optimizer.lr * RATE_DECAY ** float(step // optimizer.decay_steps)
    correction = math.sqrt(1 - BETA2 ** (step + 1.0))
    age = step + 1.0 - optimizer.stored_at[0]
    coasting = not has_gradient and optimizer.l1 == 0 and optimizer.l2 == 0
    if not coasting:
        optimizer.stored_at[0] = step + 1
    step_size = np.float32(lr * correction / (1 - BETA1 ** (step + 1.0)))
    epsilon = np.float32(EPSILON * correction)
    shrinkage = np.float32(lr * optimizer.decoupled)
    first_decay = np.float32(BETA1**age)
    root_decay = np.float32(BETA2 ** (age / 2))
    return Rates(has_gradient, coasting, step_size, epsilon, shrinkage, first_decay, root_decay)


@inlined
def update(weights: np.ndarray, optimizer: Optimizer, rates: Rates, first: int, gradient: np.ndarray) -> None:
    """Move as many rows from `first` as `gradient` has."""
    l1 = np.float32(optimizer.l1)
    l2 = np.float32(optimizer.l2)
    for offset in range(len(gradient)):
        row = first + offset
        weight = load(weights, row, 0)
        penalised = optimizer.penalised[row]
        kept = np.float32(1) - rates.shrinkage * penalised
        if rates.coasting and rates.first_decay < SPENT:
            store(weights, row, 0, kept * weight)
            continue
        momentum = rates.first_decay * load(optimizer.first_moment, row, 0)
        root = rates.root_decay * load(optimizer.root_moment, row, 0)
        if not rates.coasting:
            slope = load(gradient, offset, 0) if rates.has_gradient else splat(0)
            if l1 > 0 or l2 > 0:
                l2_slope = l2 * weight
                l1_slope = if_greater(weight, 0, l1, if_greater(0, weight, -l1, 0))
                slope += penalised * (l2_slope + l1_slope)
            momentum += (1 - BETA1) * slope
            root = sqrt(root * root + (1 - BETA2) * slope * slope)
            store(optimizer.first_moment, row, 0, momentum)
            store(optimizer.root_moment, row, 0, root)
        store(weights, row, 0, kept * weight - rates.step_size * momentum / (root + rates.epsilon))
