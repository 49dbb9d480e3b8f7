import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milbench import InputError
from milbench.folds import CrossValidation, make_splits


def test_folds_are_pinned():
    """Every stored result depends on these."""
    splits = make_splits(np.array([0] * 7 + [1] * 5), CrossValidation(3, 2, 0))
    assert [split.test.tolist() for split in splits] == [
        [0, 3, 4, 7],
        [2, 5, 8, 11],
        [1, 6, 9, 10],
        [0, 1, 2, 8],
        [3, 5, 9, 11],
        [4, 6, 7, 10],
    ]


@given(st.integers(2, 6), st.integers(0, 30), st.integers(0, 30), st.integers(0, 99))
def test_folds_partition_the_bags_evenly(folds, more_negatives, more_positives, seed):
    labels = np.random.default_rng(seed).permutation([0] * (folds + more_negatives) + [1] * (folds + more_positives))
    splits = make_splits(labels, CrossValidation(folds, 1, seed))
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(labels)))
    assert all(sorted([*split.train, *split.test]) == list(range(len(labels))) for split in splits)
    for members in (labels == 0, labels == 1, labels >= 0):
        assert np.ptp([members[split.test].sum() for split in splits]) <= 1


@given(st.integers(0, 99))
def test_a_group_stays_in_one_fold(seed):
    groups = np.random.default_rng(seed).integers(0, 20, 80)
    splits = make_splits(groups % 2, CrossValidation(4, 2, seed), groups)
    for split in splits:
        assert not set(groups[split.train]) & set(groups[split.test])
        assert set(groups[split.test] % 2) == {0, 1}


def test_too_few_bags_or_groups():
    with pytest.raises(InputError, match=r"3 positive bags, fewer than the 10 folds\. Use --folds 3"):
        make_splits(np.array([0] * 20 + [1] * 3), CrossValidation())
    with pytest.raises(InputError, match="2 groups"):
        make_splits(np.arange(20) % 2, CrossValidation(3), np.arange(20) // 10)
