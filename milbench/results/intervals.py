"""95% intervals: over the folds of cross-validation, or by resampling the patients of one test set."""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

RESAMPLES = 1000
RESAMPLES_AT_ONCE = 50


def defined_mean(values: np.ndarray) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else None


def corrected_error(values: np.ndarray, test_to_train: float) -> float:
    """The standard error of a mean over folds that share training bags (Nadeau and Bengio 2003)."""
    return float(np.sqrt((1 / len(values) + test_to_train) * values.var(ddof=1)))


def half_interval(values: np.ndarray, test_to_train: float) -> float | None:
    """Half the width of the corrected 95% interval."""
    defined = values[~np.isnan(values)]
    if len(defined) < 2:
        return None
    return float(stdtrit(len(defined) - 1, 0.975)) * corrected_error(defined, test_to_train)


def resampled_bags(patients: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Bootstrap samples of whole patients, as places among the bags. They are the same for every model."""
    order = np.argsort(patients, kind="stable")
    _, starts = np.unique(patients[order], return_index=True)
    members = np.split(order, starts[1:])
    rng = np.random.RandomState(0)  # the one stream that numpy keeps fixed
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = rng.randint(len(members), size=(RESAMPLES_AT_ONCE, len(members)))
        yield [np.concatenate([members[patient] for patient in draw]) for draw in draws.tolist()]


def percentile_bounds(values: np.ndarray) -> list[float] | None:
    defined = values[~np.isnan(values)]
    return np.quantile(defined, [0.025, 0.975]).tolist() if len(defined) > 1 else None
