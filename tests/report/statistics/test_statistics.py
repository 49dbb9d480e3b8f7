from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from milbench.report.content.verdicts import verdict
from milbench.report.statistics import significance as statistics
from milbench.report.statistics.ranking import Method, rank
from milbench.report.statistics.scores import Scores
from milbench.tasks import METRICS


def table(seed, datasets=12, models=5):
    """Whole numbers, so that there are ties."""
    return (np.random.default_rng(seed).integers(0, 12, (datasets, models)) + np.arange(models)).astype(float)


def ranked(values, metric="accuracy", families=None, **method):
    datasets = [f"d{index}" for index in range(len(values))]
    models = list("abcdefgh"[: len(values[0])])
    return rank(
        Scores(METRICS[metric], datasets, families or datasets, models, np.array(values, float)), Method(**method)
    )


@given(st.integers(0, 999))
def test_friedman_matches_scipy(seed):
    found = statistics.friedman(table(seed))
    expected = stats.friedmanchisquare(*table(seed).T)
    assert (found.statistic, found.p) == pytest.approx(tuple(expected))
    assert found.iman_davenport_p == pytest.approx(stats.f.sf(11 * expected[0] / (48 - expected[0]), 4, 44))


def test_critical_differences_match_demsars_tables():
    error = (4 * 5 / (6 * 14)) ** 0.5
    assert statistics.nemenyi_difference(4, 14, 0.05) / error == pytest.approx(2.569, abs=1e-3)
    assert statistics.nemenyi_difference(4, 14, 0.10) / error == pytest.approx(2.291, abs=1e-3)
    assert statistics.bonferroni_dunn_difference(4, 14, 0.05) / error == pytest.approx(2.394, abs=1e-3)


def test_nemenyi_matches_scikit_posthocs():
    expected = pytest.importorskip("scikit_posthocs").posthoc_nemenyi_friedman(table(0, 60)).to_numpy()
    pairs = ranked(table(0, 60))[0].pairs
    assert {pair["significant"] for pair in pairs} == {True, False}
    for pair in pairs:
        assert pair["significant"] == (expected["abcde".index(pair["model"]), "abcde".index(pair["against"])] < 0.05)


@pytest.mark.parametrize("datasets", [7, 20])
def test_wilcoxon_holm_matches_scipy(datasets):
    scores = table(1, datasets, 4)
    pairs = list(combinations(range(4), 2))
    method = stats.PermutationMethod() if datasets <= 13 else "approx"
    gaps = [scores[:, a] - scores[:, b] for a, b in pairs]
    raw = np.array([stats.wilcoxon(gap[gap != 0], method=method).pvalue for gap in gaps])
    assert [statistics.wilcoxon_holm(scores)[pair] for pair in pairs] == pytest.approx(statistics.holm(raw))


@pytest.mark.parametrize(
    ("gaps", "method"),
    [([*range(1, 19), -19, -20], "exact"), ([0, *range(1, 18), -19, -20], "approx"), ([1] * 15 + [-2] * 5, "approx")],
)
def test_wilcoxon_is_exact_only_without_ties_and_zeros(gaps, method):
    scores = np.column_stack([gaps, np.zeros(len(gaps))])
    assert statistics.wilcoxon_holm(scores)[0, 1] == pytest.approx(stats.wilcoxon(gaps, method=method).pvalue)


@pytest.mark.parametrize("datasets", [2, 9, 16, 60])
def test_tied_untied_and_equal_pairs_in_one_table_match_scipy(datasets):
    scores = np.random.default_rng(datasets).normal(np.arange(5), 1, (datasets, 5))
    scores[:, :2] = scores[:, :2].round()
    scores[:, 4] = scores[:, 3]
    pairs = list(combinations(range(5), 2))
    raw = []
    for first, second in pairs:
        gaps = scores[:, first] - scores[:, second]
        method = "exact" if second > 1 and datasets <= 50 else "approx"
        if np.count_nonzero(gaps) < 2:
            raw.append(1)
        else:
            raw.append(stats.wilcoxon(gaps, method=stats.PermutationMethod() if datasets <= 13 else method).pvalue)
    found = statistics.wilcoxon_holm(scores)
    assert [found[pair] for pair in pairs] == pytest.approx(statistics.holm(np.array(raw)), rel=1e-9, abs=0)


def test_holm_steps_down():
    # On its own, 0.04 would pass as the last test; but 0.03 fails before it.
    assert statistics.holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])


def test_the_corrected_t_test():
    gaps = np.array([0.1, 0.0, 0.2, 0.1, 0.05])
    assert statistics.corrected_t_test(gaps, 0, 5) == pytest.approx(stats.ttest_1samp(gaps, 0).pvalue)
    assert statistics.corrected_t_test(gaps, 0.25, 5) == pytest.approx(2 * stats.t.sf(0.09 / (0.45 * 0.0055) ** 0.5, 4))
    assert statistics.corrected_t_test(0 * gaps, 0.25, 5) == 1
    copied = statistics.corrected_t_test(np.tile(gaps, 4), 0.25, 5)
    assert copied == pytest.approx(statistics.corrected_t_test(gaps, 0.25, 5))


def test_differences_without_spread_are_not_certain():
    equal = np.full(2, 0.1)
    # Nine of 90 patients came out differently at least, so McNemar's statistic is at most 3.
    assert statistics.corrected_t_test(equal, 1, 2, trials=90) == pytest.approx(2 * stats.t.sf(3, 1))
    assert statistics.corrected_t_test(equal, 1, 2) == pytest.approx(stats.binomtest(2, 2).pvalue)
    assert statistics.bootstrap_test(0.25, np.full(1000, 0.25), 8, trials=8) > 0.05
    assert statistics.bootstrap_test(0.5, np.full(1000, 0.5), 300, trials=300) == 1 / 1001


def test_datasets_that_agree_on_the_order_are_not_certain():
    assert statistics.friedman(np.tile([0.9, 0.8, 0.7], (4, 1))).iman_davenport_p == pytest.approx(1 / 6**3)


def test_groups_need_not_be_contiguous():
    assert statistics.cliques(np.array([[1, 0, 1], [0, 1, 1], [1, 1, 1]], bool)) == [[0, 2], [1, 2]]
    # a always beats b by a hair; c loses to both more often than not, but wins big when it wins.
    values = [[0.5 + 0.001 * row, 0.5, 0.9 if row % 4 == 0 else 0.4] for row in range(1, 21)]
    assert ranked(values, test="wilcoxon-holm")[0].groups == [["a", "c"], ["b", "c"]]


def test_ties_direction_and_two_models():
    values = [[0.1 + 0.2, 0.3], [0.9, 0.1], [0.8, 0.2]]
    assert ranked(values)[0].mean_ranks == pytest.approx({"a": 7 / 6, "b": 11 / 6})
    (pair,) = ranked(values, "eer")[0].pairs
    assert (pair["model"], pair["wins"], pair["ties"], pair["losses"]) == ("b", 2, 1, 0)
    assert ranked([[1, 0]] * 10)[0].groups == [["a"], ["b"]]


@pytest.mark.parametrize("method", [{}, {"test": "wilcoxon-holm"}, {"test": "bonferroni-dunn", "control": "b"}])
def test_all_equal_scores(method):
    ranking, _ = ranked(np.ones((15, 3)), **method)
    assert (ranking.friedman_p, ranking.iman_davenport_p, ranking.groups) == (1, 1, [["a", "b", "c"]])


def test_a_control_is_the_only_one_tested():
    ranking, _ = ranked([[4, 3, 2, 1]] * 8, test="bonferroni-dunn", control="a")
    assert ranking.groups == [["a", "b"]]
    assert [pair["significant"] for pair in ranking.pairs] == [False, True, True, None, None, None]


def test_bonferroni_dunn_gives_each_tested_pair_its_p_value():
    ranking, _ = ranked([[4, 3, 2, 1]] * 8, test="bonferroni-dunn", control="a")
    expected = [6 * stats.norm.sf(gap / (20 / 48) ** 0.5) for gap in (1, 2, 3)]
    assert [pair["p"] for pair in ranking.pairs] == [*map(pytest.approx, expected), None, None, None]
    assert verdict(ranking)[1].endswith("2 of 3 pairs differ significantly: a beats c and d.")


def test_wilcoxons_winner_need_not_have_the_better_rank():
    (pair,) = ranked([[0.01, 0]] * 51 + [[0, 0.5]] * 49, test="wilcoxon-holm")[0].pairs
    assert (pair["model"], pair["winner"]) == ("a", "b")


def test_gaps_few_datasets_and_families():
    values = table(0, 6, 4)
    values[1:, 3] = values[0, 0] = np.nan
    ranking, notes = ranked(values)
    assert (sorted(ranking.mean_ranks), len(ranking.datasets)) == (["a", "b", "c"], 5)
    assert "models: d" in notes[0] and "datasets: d0" in notes[1]
    assert "too few" in ranked([[3, 2, 1]] * 2)[1][0] and not ranked([[3, 2, 1]] * 4)[1]
    assert "too few" in ranked([[3, 2, 1]] * 6, test="wilcoxon-holm")[1][0]
    values = [[1, 0]] * 4 + [[0, 1]] * 2
    families = [*"nnnnxy"]
    assert "n family dominates" in ranked(values, families=families)[1][0]
    ranking, notes = ranked(values, families=families, by_family=True)
    assert ranking.mean_ranks == pytest.approx({"b": 4 / 3, "a": 5 / 3})
    assert "2 models and 3 families" in verdict(ranking)[0] and "3 families are too few" in notes[-1]
