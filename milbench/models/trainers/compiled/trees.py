"""Randomized trees over bags. A split asks whether more than a share of a bag's instances exceeds a threshold."""

from typing import NamedTuple

import numpy as np

from milbench.bags import Bags
from milbench.errors import InputError
from milbench.matrices import dense
from milbench.models.trainers.compiled.jit import entry, inlined, kernel
from milbench.models.trainers.compiled.layout import LANES, aligned_zeros
from milbench.models.trainers.compiled.vectors import if_greater, load, splat, store

# A tree has one row per node. A leaf has no child; otherwise the bags that pass go to the child's successor.
# The columns from MEANS on hold the mean of each target in the node.
FEATURE, THRESHOLD, SHARE, CHILD, MEANS = range(5)
# The rows of `Scratch.lanes`. Those from PASSED_SUMS on hold each target's sum over the bags that pass a rule.
THRESHOLDS, SHARES, PURITIES, PASSED_SUMS = range(4)


class Columns(NamedTuple):
    """Bags by feature, so that a split reads one contiguous row."""

    values: np.ndarray  # (features, instances)
    lowest: np.ndarray  # (features, bags)
    highest: np.ndarray
    offsets: np.ndarray


class Scratch(NamedTuple):
    members: np.ndarray  # the bags, ordered so that those of a node are a run
    features: np.ndarray  # those that vary, shuffled as they are drawn
    spans: np.ndarray  # (nodes, 2): where each node's run starts and stops
    lanes: np.ndarray  # one column per rule
    sums: np.ndarray  # each target's weighted sum in the node


def _columns(bags: Bags) -> Columns:
    values = np.array(dense(bags.instances).T, order="C")
    if bags.n_instances == len(bags):
        return Columns(values, values, values, bags.offsets)
    lowest = np.minimum.reduceat(values, bags.offsets[:-1], axis=1)
    highest = np.maximum.reduceat(values, bags.offsets[:-1], axis=1)
    return Columns(values, lowest, highest, bags.offsets)


@kernel
def passes(data: Columns, bag: int, nodes: np.ndarray, node: int) -> np.bool:
    first = data.offsets[bag]
    last = data.offsets[bag + 1]
    feature = int(nodes[node, FEATURE])
    count = 0
    for i in range(first, last):
        count += data.values[feature, i] > nodes[node, THRESHOLD]
    return np.float32(count) > np.float32(nodes[node, SHARE]) * np.float32(last - first)


@inlined
def judge_rules(
    data: Columns,
    targets: np.ndarray,
    weight: np.ndarray,
    scratch: Scratch,
    node: int,
    feature: int,
    low: float,
    total: float,
) -> None:
    """Fill the row PURITIES for one feature's rules, all at once. A rule that leaves a side empty gets -1."""
    lanes = scratch.lanes
    sums = scratch.sums
    thresholds = load(lanes, THRESHOLDS, 0)
    shares = load(lanes, SHARES, 0)
    passed = splat(0)
    passed_first = splat(0)  # the first target's sum stays in a register
    for column in range(1, len(sums)):
        store(lanes, PASSED_SUMS + column, 0, splat(0))
    for k in range(scratch.spans[node, 0], scratch.spans[node, 1]):
        bag = scratch.members[k]
        if data.highest[feature, bag] <= low:  # most bags of sparse data pass no threshold
            continue
        counts = splat(0)
        for i in range(data.offsets[bag], data.offsets[bag + 1]):
            counts += if_greater(data.values[feature, i], thresholds, 1, 0)
        size = data.offsets[bag + 1] - data.offsets[bag]
        gained = if_greater(counts, shares * size, weight[bag], 0)
        passed += gained
        passed_first += gained * targets[bag, 0]
        for column in range(1, len(sums)):
            if targets[bag, column] != 0:
                row = PASSED_SUMS + column
                store(lanes, row, 0, load(lanes, row, 0) + gained * targets[bag, column])

    # The targets' variance, which for classes is Gini's impurity, falls as the purity rises.
    rest = total - passed
    rest_first = sums[0] - passed_first
    purity = passed_first * passed_first / passed + rest_first * rest_first / rest
    for column in range(1, len(sums)):
        part = load(lanes, PASSED_SUMS + column, 0)
        purity += part * part / passed + (sums[column] - part) * (sums[column] - part) / rest
    # The tolerance tells an empty side from rounding.
    store(lanes, PURITIES, 0, if_greater(passed, 0, if_greater(rest, 1e-5 * total, purity, -1), -1))


@entry
def tree_grower(
    data: Columns,
    targets: np.ndarray,
    weight: np.ndarray,
    tried_features: int,
    rules: int,
    seed: int,
    scratch: Scratch,
    nodes: np.ndarray,
) -> int:
    """Grow one tree until its leaves are pure, and return its size. A feature's random rules fill a vector's lanes."""
    members, features, spans, lanes, sums = scratch
    np.random.seed(seed)
    spans[0, 0] = 0
    spans[0, 1] = len(members)
    node = 0
    size = 1
    while node < size:
        start = spans[node, 0]
        stop = spans[node, 1]

        # The node begins as a leaf, with its targets' means.
        total = 0.0
        for k in range(start, stop):
            total += weight[members[k]]
        mixed = False
        for column in range(len(sums)):
            sums[column] = 0
            for k in range(start, stop):
                sums[column] += weight[members[k]] * targets[members[k], column]
                mixed |= targets[members[k], column] != targets[members[start], column]
            nodes[node, MEANS + column] = sums[column] / total
        nodes[node, CHILD] = 0
        nodes[node, FEATURE] = 0

        # Draw features without replacement, until enough have been tried and some rule splits the node.
        best = -1.0
        tried = 0
        drawn = 0
        while mixed and drawn < len(features) and (tried < tried_features or best < 0):
            pick = drawn + int(np.random.random() * (len(features) - drawn))
            feature = features[pick]
            features[pick], features[drawn] = features[drawn], feature
            drawn += 1
            low = data.lowest[feature, members[start]]
            high = data.highest[feature, members[start]]
            for k in range(start + 1, stop):
                low = min(low, data.lowest[feature, members[k]])
                high = max(high, data.highest[feature, members[k]])
            if low == high:
                continue
            tried += 1
            for rule in range(rules):
                lanes[THRESHOLDS, rule] = low + np.random.random() * (high - low)
                lanes[SHARES, rule] = np.random.random()
            judge_rules(data, targets, weight, scratch, node, feature, low, total)
            for rule in range(rules):
                if lanes[PURITIES, rule] > best:
                    best = lanes[PURITIES, rule]
                    nodes[node, FEATURE] = feature
                    nodes[node, THRESHOLD] = lanes[THRESHOLDS, rule]
                    nodes[node, SHARE] = lanes[SHARES, rule]

        # The bags that fail the rule go to the front of the run, and each part becomes a child.
        middle = start
        if best >= 0:
            for k in range(start, stop):
                if not passes(data, members[k], nodes, node):
                    members[middle], members[k] = members[k], members[middle]
                    middle += 1
        if start < middle < stop:
            spans[size, 0] = start
            spans[size, 1] = middle
            spans[size + 1, 0] = middle
            spans[size + 1, 1] = stop
            nodes[node, CHILD] = size - node
            size += 2
        node += 1
    return size


@entry
def forest_scorer(data: Columns, nodes: np.ndarray, roots: np.ndarray, votes: np.ndarray) -> None:
    for root in roots:
        for bag in range(len(votes)):
            node = root
            while nodes[node, CHILD]:
                node += int(nodes[node, CHILD]) + passes(data, bag, nodes, node)
            for column in range(votes.shape[1]):
                votes[bag, column] += nodes[node, MEANS + column]


def grow_forest(
    bags: Bags, targets: np.ndarray, weight: np.ndarray, trees: int, features: int, rules: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """All the trees' nodes, and each tree's first row. CHILD is relative to a node's own row."""
    data = _columns(bags)
    targets = np.ascontiguousarray(targets, np.float32)  # (bags, columns)
    weight = weight.astype(np.float32)
    most_nodes = 2 * len(bags)
    nodes = np.zeros((most_nodes, MEANS + targets.shape[1]), np.float32)
    scratch = Scratch(
        members=np.arange(len(bags)),
        features=np.flatnonzero(data.highest.max(axis=1) > data.lowest.min(axis=1)),
        spans=np.zeros((most_nodes, 2), np.int64),
        lanes=aligned_zeros(PASSED_SUMS + targets.shape[1], LANES),
        sums=np.zeros(targets.shape[1]),
    )
    grown = []
    for seed in rng.integers(2**31, size=trees).tolist():
        size = tree_grower(data, targets, weight, int(features), int(rules), seed, scratch, nodes)
        grown.append(nodes[:size].copy())
    sizes = [len(tree) for tree in grown]
    return np.concatenate(grown), np.cumsum([0, *sizes[:-1]])


def forest_votes(bags: Bags, nodes: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The mean, over the trees, of each target's mean in each bag's leaf."""
    # The kernel checks no bounds, and these arrays may have come from a file.
    child = nodes[:, CHILD]
    feature = nodes[:, FEATURE]
    rows = np.arange(len(nodes))
    inside = (child == 0) | ((child >= 1) & (rows + child + 1 < len(nodes)))
    known = (feature >= 0) & (feature < bags.n_features)
    if not (nodes.shape[1] > MEANS and inside.all() and known.all() and np.isin(roots, rows).all()):
        raise InputError("The model's trees are damaged. Train it again.")
    votes = np.zeros((len(bags), nodes.shape[1] - MEANS))
    forest_scorer(_columns(bags), np.array(nodes, np.float32), roots.astype(np.int64), votes)
    return votes / len(roots)
