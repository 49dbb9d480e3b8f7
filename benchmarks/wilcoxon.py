"""Wilcoxon-Holm on 100 models: milbench against one call of scipy for each pair, in CPU time on one core."""

import time
from itertools import combinations

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from milbench.report.statistics.significance import differences, holm, wilcoxon_holm


def pair_by_pair(scores):
    pairs, raw = list(combinations(range(scores.shape[1]), 2)), []
    for pair in pairs:
        gaps = differences(scores, *pair)
        untied = gaps.all() and len(np.unique(np.abs(gaps))) == len(gaps)
        if len(gaps) <= 13 and not untied:
            # `wilcoxon` would rank every permutation again, which is far slower still.
            signed = np.sign(gaps[gaps != 0]) * stats.rankdata(np.abs(gaps[gaps != 0]))
            raw.append(stats.permutation_test((signed,), np.sum, permutation_type="samples", vectorized=True).pvalue)
        else:
            raw.append(stats.wilcoxon(gaps, method="exact" if untied and len(gaps) <= 50 else "approx").pvalue)
    return holm(np.array(raw))


def timed(function, scores):
    started = time.process_time()
    return function(scores), time.process_time() - started


def compare(models=100, datasets=30, decimals=3):
    """The CPU seconds of the plain calls and of milbench, whose p-values must agree."""
    means = np.linspace(0.6, 0.9, models)
    scores = np.random.default_rng(0).normal(means, 0.03, (datasets, models)).round(decimals)
    with threadpool_limits(1):
        (expected, plain), (found, ours) = timed(pair_by_pair, scores), timed(wilcoxon_holm, scores)
    np.testing.assert_allclose(found[np.triu_indices(models, 1)], expected, rtol=1e-9)
    return plain, ours
