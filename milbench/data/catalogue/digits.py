"""Bags of scikit-learn's digit images, labelled by the nines in them. No image is in two bags."""

from collections.abc import Callable

import numpy as np

from milbench.bags import Bags, offsets_of
from milbench.data.catalogue.entries import DIGITS, DIGITS_COUNT

CITATION = "Images by Alpaydin and Kaynak 1998, as shipped in scikit-learn"
TERMS = "Built in: nothing is downloaded."


def make_digits() -> Bags:
    """A bag is positive when it holds a nine."""
    return _bags(np.arange(200) % 2, "binary", lambda label, rng: label * rng.randint(1, 3))


def make_digits_count() -> Bags:
    """A bag's target is its number of nines, which has no bearing on its size. All 180 nines are used."""
    counts = np.random.RandomState(1).permutation(np.repeat([0.0, 1, 2, 3, 4], [90, 60, 32, 16, 2]))
    return _bags(counts, "regression", lambda count, rng: count)


MAKERS = {DIGITS: make_digits, DIGITS_COUNT: make_digits_count}


def _bags(labels: np.ndarray, task: str, count_nines: Callable[[int, np.random.RandomState], int]) -> Bags:
    from sklearn.datasets import load_digits

    images, digits = load_digits(return_X_y=True)
    rng = np.random.RandomState(0)  # the one generator whose stream numpy keeps fixed
    nines = list(rng.permutation(np.flatnonzero(digits == 9)))
    others = list(rng.permutation(np.flatnonzero(digits != 9)))
    members = []
    for label in labels:
        size = rng.randint(5, 12)
        witnesses = int(count_nines(label, rng))
        chosen = [nines.pop() for _ in range(witnesses)]
        chosen += [others.pop() for _ in range(size - witnesses)]
        members.append(rng.permutation(chosen))
    rows = np.concatenate(members)
    return Bags(
        images[rows],
        offsets_of([len(bag) for bag in members]),
        labels,
        np.arange(1, len(labels) + 1),
        instance_labels=(digits[rows] == 9).astype(np.int64),
        task=task,
    )
