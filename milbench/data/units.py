"""A patient is the unit of a figure and of its interval. A group is whatever folds keep together."""

import numpy as np

from milbench.bags import Bags


def patients_of(bags: Bags) -> np.ndarray | None:
    """Where nothing else names the patients, the groups stand for them, unless those are known to be sites."""
    if bags.patients is not None:
        return bags.patients
    if bags.sites is not None and np.array_equal(bags.groups, bags.sites):
        return None
    return bags.groups


def numbered(names: np.ndarray | None) -> np.ndarray | None:
    """A number per bag, in place of the name of its patient or group."""
    return None if names is None else np.unique(names, return_inverse=True)[1]
