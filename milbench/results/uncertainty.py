"""The 95% interval of one figure. benchmarks/calibration.py measures how often it misses."""

from typing import NamedTuple

import numpy as np

from milbench.results.evidence import Evidence, lack_of_evidence
from milbench.results.intervals import corrected_error, score_bounds, t_quantile
from milbench.tasks import Metric

FEWEST_OUTCOMES = 5  # with fewer hits or misses than this, a share is far from normally distributed
# A spread that gives less than this share of the score interval of independent bags is small by luck.
LEAST_WIDTH = 0.75
NO_SPREAD = 1e-12  # of a figure's size


class Interval(NamedTuple):
    bounds: list[float] | None = None  # within the metric's range
    half: float | None = None  # what follows ±, or half the distance between a bootstrap's bounds
    lack: str = ""  # why there is none


def interval_of(
    figure: float, samples: np.ndarray, metric: Metric, evidence: Evidence, least_error: float = 0
) -> Interval:
    """`samples` holds the metric on each fold, or on each resample of a fixed test set."""
    lack = lack_of_evidence(samples, metric.name, evidence)
    if lack:
        return Interval(lack=lack)
    is_resampled = evidence.method == "bootstrap"
    is_share = metric.name in evidence.trials
    if is_resampled:
        low, high = _resampled(figure, samples, is_share, evidence)
    else:
        low, high = _folded(figure, samples, evidence, least_error)
    if is_share:
        low, high = _with_score_interval(figure, low, high, metric.name, evidence)
    elif high - low <= NO_SPREAD * abs(figure):
        return Interval(lack="the figure does not vary over the sample, which does not make it certain")
    if not is_resampled:
        half = max(figure - low, high - figure)
        return Interval([max(figure - half, metric.lowest), min(figure + half, metric.highest)], half)
    low = max(low, metric.lowest)
    high = min(high, metric.highest)
    return Interval([low, high], (high - low) / 2)


def _folded(figure: float, values: np.ndarray, evidence: Evidence, least_error: float) -> tuple[float, float]:
    splits = evidence.splits_with(values)
    error = corrected_error(values[~np.isnan(values)], evidence.test_to_train, splits)
    half = max(t_quantile(splits) * error, t_quantile(evidence.patients) * least_error)
    return figure - half, figure + half


def _resampled(figure: float, resamples: np.ndarray, is_share: bool, evidence: Evidence) -> tuple[float, float]:
    defined = resamples[~np.isnan(resamples)]
    low, high = np.quantile(defined, [0.025, 0.975]).tolist()
    if is_share:
        return low, high
    # Percentiles alone are too narrow on few patients, and only a share has a score interval to make up for it.
    half = t_quantile(evidence.patients) * resampled_error(defined, evidence.patients)
    return min(low, figure - half), max(high, figure + half)


def resampled_error(resamples: np.ndarray, patients: int) -> float:
    """The bootstrap's standard error, without its bias on few patients."""
    return float(resamples.std(ddof=1) * np.sqrt(patients / max(patients - 1, 1)))


def _with_score_interval(share: float, low: float, high: float, metric: str, evidence: Evidence) -> tuple[float, float]:
    """Where the spread can't be trusted, the bounds are widened to hold the score interval of the tested patients."""
    trials = evidence.trials[metric]
    share = min(max(share, 0), 1)  # a sum of areas can pass 1 by rounding
    bag_low, bag_high = score_bounds(share, evidence.bag_trials[metric])
    is_near_an_end = min(share, 1 - share) * trials < FEWEST_OUTCOMES
    is_too_narrow = high - low < LEAST_WIDTH * (bag_high - bag_low)
    if not (is_near_an_end or is_too_narrow):
        return low, high
    score_low, score_high = score_bounds(share, trials)
    return min(low, score_low), max(high, score_high)
