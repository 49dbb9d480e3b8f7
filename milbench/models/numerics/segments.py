"""Reductions over each bag's instances."""

import numpy as np

from milbench.bags import Bags


def bag_max(values: np.ndarray, bags: Bags) -> np.ndarray:
    return np.maximum.reduceat(values, bags.offsets[:-1])


def bag_sum(values: np.ndarray, bags: Bags) -> np.ndarray:
    return np.add.reduceat(values, bags.offsets[:-1])


def bag_argmax(values: np.ndarray, bags: Bags) -> np.ndarray:
    """The row of each bag's first best instance."""
    is_best = values == np.repeat(bag_max(values, bags), bags.sizes)
    rows = np.where(is_best, np.arange(len(values)), len(values))
    return np.minimum.reduceat(rows, bags.offsets[:-1])


def bag_statistics(bags: Bags) -> np.ndarray:
    """One row per bag: each feature's mean, then minimum, then maximum. The bags are read one at a time."""
    rows = [[bag.mean(axis=0, dtype=np.float64), bag.min(axis=0), bag.max(axis=0)] for bag in bags]
    return np.array(rows, np.float32).reshape(len(bags), -1)
