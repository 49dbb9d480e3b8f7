"""Bags of scikit-learn's digit images, positive when they hold a 9. No image is in two bags."""

import numpy as np

from milbench.bags import Bags, offsets_of

CITATION = "Images by Alpaydin and Kaynak 1998, as shipped in scikit-learn"
TERMS = "Built in: nothing is downloaded."


def make_digits() -> Bags:
    from sklearn.datasets import load_digits

    images, digits = load_digits(return_X_y=True)
    rng = np.random.RandomState(0)  # the one generator whose stream numpy keeps fixed
    nines, others = (list(rng.permutation(np.flatnonzero(chosen))) for chosen in (digits == 9, digits != 9))
    labels, members = np.arange(200) % 2, []
    for label in labels:
        size, witnesses = rng.randint(5, 12), label * rng.randint(1, 3)
        members.append(rng.permutation([(nines if place < witnesses else others).pop() for place in range(size)]))
    rows = np.concatenate(members)
    return Bags(
        images[rows],
        offsets_of([len(bag) for bag in members]),
        labels,
        np.arange(1, len(labels) + 1),
        instance_labels=(digits[rows] == 9).astype(np.int64),
    )
