"""The arithmetic of 95% intervals. Numbers in, numbers out."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri, stdtrit

RESAMPLES = 1000
RESAMPLES_AT_ONCE = 50
NORMAL_QUANTILE = float(ndtri(0.975))


def defined_mean(values: np.ndarray) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else None


def corrected_error(values: np.ndarray, test_to_train: float, splits: float) -> float:
    """The standard error of a mean over folds that share training bags (Nadeau and Bengio 2003).

    The values count as `splits` distinct ones, so listing each of them twice changes nothing.
    """
    variance = values.var() * splits / (splits - 1)
    return float(np.sqrt((1 / splits + test_to_train) * variance))


def t_quantile(count: float) -> float:
    """How many standard errors a 95% interval reaches from a mean of `count` values."""
    return float(stdtrit(count - 1, 0.975))


def score_bounds(share: float, trials: float) -> tuple[float, float]:
    """Wilson's interval. scipy's takes whole numbers only, and a test holds this one to it."""
    weight = NORMAL_QUANTILE**2 / trials
    centre = (share + weight / 2) / (1 + weight)
    half = (weight * share * (1 - share) + weight**2 / 4) ** 0.5 / (1 + weight)
    return centre - half, centre + half


def resampled_bags(patients: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Bootstrap samples of whole patients, as places among the bags. They are the same for every model."""
    order = np.argsort(patients, kind="stable")
    _, starts, sizes = np.unique(patients[order], return_index=True, return_counts=True)
    rng = np.random.RandomState(0)  # the one stream that numpy keeps fixed
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = rng.randint(len(starts), size=(RESAMPLES_AT_ONCE, len(starts)))
        # The samples are laid end to end. Each drawn patient brings a run of consecutive places in `order`.
        lengths = sizes[draws].ravel()
        ends = lengths.cumsum()
        places = np.arange(ends[-1]) + np.repeat(starts[draws].ravel() - (ends - lengths), lengths)
        sample_ends = ends.reshape(draws.shape)[:, -1]
        yield np.split(order[places], sample_ends[:-1])
