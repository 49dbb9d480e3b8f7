"""The training loops: one bag per step, or the full batch."""

from typing import NamedTuple

import numpy as np

from milbench.models.trainers.compiled.adam import begin_step, update
from milbench.models.trainers.compiled.dense import apply_layer, backpropagate, clear, panel_gradient
from milbench.models.trainers.compiled.head import find_slopes, head_gradient, score_bag
from milbench.models.trainers.compiled.jit import entry, inlined, kernel
from milbench.models.trainers.compiled.layout import (
    COLUMN,
    FIRST_ROW,
    INPUTS,
    LANES,
    OUTPUTS,
    WIDTH,
    Batch,
    Network,
    Optimizer,
    Work,
)
from milbench.models.trainers.compiled.vectors import (
    FLUSH_DENORMALS,
    load,
    magnitude,
    splat,
    sqrt,
    store,
    swap_float_mode,
    view,
)

# The rows of `Slack.bounds`: how much a unit's output can have changed, and how large it can be.
CHANGE, SIZE = range(2)


class Slack(NamedTuple):
    """What lets a full-batch step pass over the bags that must still be outside the hinge's margin."""

    enabled: bool
    radii: np.ndarray  # a bag's longest instance, with a 1 appended for the bias
    safe_until: np.ndarray  # a bag has no gradient while `drift` is below this
    drift: np.ndarray  # one number: a bound on how far the score of a bag of radius 1 has moved, summed over steps
    previous: np.ndarray  # the weights before the last step
    bounds: np.ndarray  # one column per unit


@inlined
def forward(net: Network, work: Work, batch: Batch, first: int, size: int) -> None:
    for layer in range(len(net.layers)):
        apply_layer(net, work, batch, first, size, layer)
    score_bag(net, work, size)


@kernel
def largest_change(net: Network, slack: Slack) -> float:
    """Bound what the last step did to the score of any bag of radius 1, and note the weights for the next.

    A first-layer unit is bounded by Cauchy-Schwarz. Further up, |new - old| <= |W_old| change + |W_new - W_old| size.
    Neither ReLU, a mean nor a maximum widens such a bound, and it grows at most in proportion to the radius.
    """
    bounds = slack.bounds
    for layer in range(net.depth):
        inputs = net.layers[layer, INPUTS]
        for unit in range(0, net.layers[layer, WIDTH], LANES):
            first = net.layers[layer, FIRST_ROW] + unit // LANES * (inputs + 1)
            change = splat(0)
            size = splat(0)
            for i in range(inputs + 1):
                new = load(net.weights, first + i, 0)
                old = load(slack.previous, first + i, 0)
                store(slack.previous, first + i, 0, new)
                if layer == 0:
                    change += (new - old) * (new - old)
                    size += new * new
                elif i == inputs:  # the biases
                    change += magnitude(new - old)
                    size += magnitude(new)
                else:
                    below = net.layers[layer - 1, COLUMN] + i
                    change += magnitude(old) * bounds[CHANGE, below] + magnitude(new - old) * bounds[SIZE, below]
                    size += magnitude(new) * bounds[SIZE, below]
            store(bounds, CHANGE, net.layers[layer, COLUMN] + unit, sqrt(change) if layer == 0 else change)
            store(bounds, SIZE, net.layers[layer, COLUMN] + unit, sqrt(size) if layer == 0 else size)
    result = abs(net.weights[net.bias_row, 0] - slack.previous[net.bias_row, 0])
    for j in range(net.pooled_width):
        row = net.unit_row + j // LANES
        lane = j % LANES
        below = net.layers[net.depth - 1, COLUMN] + j % net.layers[net.depth - 1, WIDTH]
        result += abs(slack.previous[row, lane]) * bounds[CHANGE, below]
        result += abs(net.weights[row, lane] - slack.previous[row, lane]) * bounds[SIZE, below]
    for row in range(net.unit_row, net.bias_row + 1):
        store(slack.previous, row, 0, load(net.weights, row, 0))
    return result


@entry
def network_scorer(net: Network, work: Work, batch: Batch, scores: np.ndarray) -> None:
    """Score every bag. `work` is left with the last bag's values."""
    for bag in range(len(scores)):
        forward(net, work, batch, batch.offsets[bag], batch.offsets[bag + 1] - batch.offsets[bag])
        for k in range(scores.shape[1]):
            scores[bag, k] = work.logits[OUTPUTS, k]


@entry
def one_bag_trainer(
    net: Network,
    work: Work,
    optimizer: Optimizer,
    batch: Batch,
    targets: np.ndarray,
    importance: np.ndarray,
    order: np.ndarray,
    first_step: int,
) -> None:
    """Take a step on each bag in `order`."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    tail_rows = net.pooling_row + net.pooled_width // LANES - net.unit_row
    tail = view(optimizer.gradient, net.unit_row, 0, tail_rows, LANES)
    for index in range(len(order)):
        bag = order[index]
        first = batch.offsets[bag]
        size = batch.offsets[bag + 1] - first
        forward(net, work, batch, first, size)
        learns = find_slopes(net.loss, work.logits, targets[bag, 0], targets[bag, 1], importance[bag])
        rates = begin_step(optimizer, first_step + index, learns)
        clear(tail)
        if learns:
            head_gradient(net, work, optimizer.gradient, size)
            backpropagate(net, work, size)
        update(net.weights, optimizer, rates, net.unit_row, tail)
        # Last panel first: the forward pass has just read it, and the next one starts where this ends.
        for layer in range(len(net.layers) - 1, -1, -1):
            panel = view(work.panel, 0, 0, net.layers[layer, INPUTS] + 1, LANES)
            for unit in range(net.layers[layer, WIDTH] - LANES, -1, -LANES):
                # A panel's gradient is used while it is still in the nearest cache, and never stored.
                if learns:
                    panel_gradient(panel, net, work, batch, first, size, layer, unit, False)
                row = net.layers[layer, FIRST_ROW] + unit // LANES * len(panel)
                update(net.weights, optimizer, rates, row, panel)
    swap_float_mode(mode)


@entry
def full_batch_trainer(
    net: Network,
    work: Work,
    optimizer: Optimizer,
    batch: Batch,
    targets: np.ndarray,
    importance: np.ndarray,
    slack: Slack,
    steps: tuple[int, int],
    last_piece: bool,
) -> None:
    """Take the steps in a range. A batch may come in pieces, whose gradients add up until the last one."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    gradient = view(optimizer.gradient, 0, 0, len(optimizer.gradient), LANES)
    for step in range(steps[0], steps[1]):
        for bag in range(len(targets)):
            if slack.enabled and slack.drift[0] < slack.safe_until[bag]:
                continue
            first = batch.offsets[bag]
            size = batch.offsets[bag + 1] - first
            forward(net, work, batch, first, size)
            if slack.enabled:
                past_margin = (2 * targets[bag, 0] - 1) * work.logits[OUTPUTS, 0] - 1
                slack.safe_until[bag] = slack.drift[0] + past_margin / slack.radii[bag]
            if find_slopes(net.loss, work.logits, targets[bag, 0], targets[bag, 1], importance[bag]):
                head_gradient(net, work, optimizer.gradient, size)
                backpropagate(net, work, size)
                for layer in range(len(net.layers)):
                    rows = net.layers[layer, INPUTS] + 1
                    for unit in range(0, net.layers[layer, WIDTH], LANES):
                        panel = view(gradient, net.layers[layer, FIRST_ROW] + unit // LANES * rows, 0, rows, LANES)
                        panel_gradient(panel, net, work, batch, first, size, layer, unit, True)
        if last_piece:
            update(net.weights, optimizer, begin_step(optimizer, step, True), 0, gradient)
            clear(gradient)
            if slack.enabled:
                slack.drift[0] += largest_change(net, slack)
    swap_float_mode(mode)
