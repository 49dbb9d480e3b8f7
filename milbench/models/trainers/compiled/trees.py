"""Randomized trees over bags. A split asks whether more than a share of a bag's instances exceeds a threshold."""

from typing import NamedTuple

import numpy as np

from milbench.bags import Bags, dense
from milbench.errors import InputError
from milbench.models.trainers.compiled.jit import entry, kernel
from milbench.models.trainers.compiled.layout import LANES, aligned_zeros
from milbench.models.trainers.compiled.vectors import if_greater, load, splat, store

# A tree has one row per node. A leaf has no child; otherwise the bags that pass go to the child's successor.
# The columns from MEANS on hold the mean of each target in the node.
FEATURE, THRESHOLD, SHARE, CHILD, MEANS = range(5)


class Columns(NamedTuple):
    """Bags by feature, so that a split reads one contiguous row."""

    values: np.ndarray
    lowest: np.ndarray  # (features, bags)
    highest: np.ndarray
    offsets: np.ndarray


def _columns(bags: Bags) -> Columns:
    values, starts = np.array(dense(bags.instances).T, order="C"), bags.offsets[:-1]
    if bags.n_instances == len(bags):
        return Columns(values, values, values, bags.offsets)
    return Columns(values, np.minimum.reduceat(values, starts, 1), np.maximum.reduceat(values, starts, 1), bags.offsets)


@kernel
def passes(data: Columns, bag: int, nodes: np.ndarray, node: int) -> np.bool:
    first, last, feature, count = data.offsets[bag], data.offsets[bag + 1], int(nodes[node, FEATURE]), 0
    for i in range(first, last):
        count += data.values[feature, i] > nodes[node, THRESHOLD]
    return np.float32(count) > np.float32(nodes[node, SHARE]) * np.float32(last - first)


@entry
def tree_grower(
    data: Columns,
    targets: np.ndarray,
    weight: np.ndarray,
    settings: tuple[int, int, int],
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    nodes: np.ndarray,
) -> int:
    """Grow one tree until its leaves are pure, and return its size. A feature's random rules fill a vector's lanes."""
    tried_features, rules, seed = settings
    members, features, spans, lanes, sums = scratch
    np.random.seed(seed)
    spans[0, 0], spans[0, 1], node, size = 0, len(members), 0, 1
    while node < size:
        start, stop, total, mixed = spans[node, 0], spans[node, 1], 0.0, False
        for k in range(start, stop):
            total += weight[members[k]]
        for column in range(len(sums)):
            sums[column] = 0
            for k in range(start, stop):
                sums[column] += weight[members[k]] * targets[members[k], column]
                mixed |= targets[members[k], column] != targets[members[start], column]
            nodes[node, MEANS + column] = sums[column] / total
        nodes[node, CHILD], nodes[node, FEATURE] = 0, 0
        best, tried, drawn = -1.0, 0, 0
        while mixed and drawn < len(features) and (tried < tried_features or best < 0):
            pick = drawn + int(np.random.random() * (len(features) - drawn))
            feature = features[pick]
            features[pick], features[drawn], drawn = features[drawn], feature, drawn + 1
            low, high = data.lowest[feature, members[start]], data.highest[feature, members[start]]
            for k in range(start + 1, stop):
                low, high = min(low, data.lowest[feature, members[k]]), max(high, data.highest[feature, members[k]])
            if low == high:
                continue
            tried += 1
            for rule in range(rules):
                lanes[0, rule], lanes[1, rule] = low + np.random.random() * (high - low), np.random.random()
            thresholds, shares, passed, passed_first = load(lanes, 0, 0), load(lanes, 1, 0), splat(0), splat(0)
            for column in range(1, len(sums)):  # the first target's sum stays in a register
                store(lanes, 3 + column, 0, splat(0))
            for k in range(start, stop):
                bag, counts = members[k], splat(0)
                if data.highest[feature, bag] > low:  # most bags of sparse data pass no threshold
                    for i in range(data.offsets[bag], data.offsets[bag + 1]):
                        counts += if_greater(data.values[feature, i], thresholds, 1, 0)
                    gained = if_greater(counts, shares * (data.offsets[bag + 1] - data.offsets[bag]), weight[bag], 0)
                    passed += gained
                    passed_first += gained * targets[bag, 0]
                    for column in range(1, len(sums)):
                        if targets[bag, column] != 0:
                            store(lanes, 3 + column, 0, load(lanes, 3 + column, 0) + gained * targets[bag, column])
            # The targets' variance, which for classes is Gini's impurity, falls as this rises.
            rest, rest_first = total - passed, sums[0] - passed_first
            purity = passed_first * passed_first / passed + rest_first * rest_first / rest
            for column in range(1, len(sums)):
                part = load(lanes, 3 + column, 0)
                purity += part * part / passed + (sums[column] - part) * (sums[column] - part) / rest
            # The tolerance tells an empty side from rounding.
            store(lanes, 2, 0, if_greater(passed, 0, if_greater(rest, 1e-5 * total, purity, -1), -1))
            for rule in range(rules):
                if lanes[2, rule] > best:
                    best = lanes[2, rule]
                    nodes[node, FEATURE], nodes[node, THRESHOLD] = feature, lanes[0, rule]
                    nodes[node, SHARE] = lanes[1, rule]
        middle = start
        for k in range(start, stop if best >= 0 else start):
            if not passes(data, members[k], nodes, node):
                members[middle], members[k], middle = members[k], members[middle], middle + 1
        if start < middle < stop:
            spans[size, 0], spans[size, 1], spans[size + 1, 0], spans[size + 1, 1] = start, middle, middle, stop
            nodes[node, CHILD], size = size - node, size + 2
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
    data, nodes, grown = _columns(bags), np.zeros((2 * len(bags), MEANS + targets.shape[1]), np.float32), []
    varying = np.flatnonzero(data.highest.max(axis=1) > data.lowest.min(axis=1))
    scratch = (
        np.arange(len(bags)),
        varying,
        np.zeros((len(nodes), 2), np.int64),
        aligned_zeros(3 + targets.shape[1], LANES),
        np.zeros(targets.shape[1]),
    )
    targets, weight = np.ascontiguousarray(targets, np.float32), weight.astype(np.float32)
    for seed in rng.integers(2**31, size=trees).tolist():
        grown.append(
            nodes[: tree_grower(data, targets, weight, (int(features), int(rules), seed), scratch, nodes)].copy()
        )
    return np.concatenate(grown), np.cumsum([0, *map(len, grown[:-1])])


def forest_votes(bags: Bags, nodes: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The mean, over the trees, of each target's mean in each bag's leaf."""
    # The kernel checks no bounds, and these arrays may have come from a file.
    child, feature, rows = nodes[:, CHILD], nodes[:, FEATURE], np.arange(len(nodes))
    inside = (child == 0) | ((child >= 1) & (rows + child + 1 < len(nodes)))
    known = (feature >= 0) & (feature < bags.n_features)
    if not (nodes.shape[1] > MEANS and inside.all() and known.all() and np.isin(roots, rows).all()):
        raise InputError("The model's trees are damaged. Train it again.")
    votes = np.zeros((len(bags), nodes.shape[1] - MEANS))
    forest_scorer(_columns(bags), np.array(nodes, np.float32), roots.astype(np.int64), votes)
    return votes / len(roots)
