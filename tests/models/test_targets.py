"""A fit's targets decide its task."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score

import milbench
from milbench import Bags

MATRICES = list(np.random.default_rng(0).normal(size=(12, 3, 2)))
TARGETS = {
    "binary": np.arange(12) // 6,
    "multiclass": np.arange(12) // 4,
    "regression": np.arange(12.0),
    "survival": np.array([(True, 1.0 + time) for time in range(12)], [("event", bool), ("time", float)]),
}


def probe():
    return milbench.make_model("probe:C=1")


@pytest.mark.parametrize("own", TARGETS)
@pytest.mark.parametrize("given", TARGETS)
def test_the_targets_decide(own, given):
    bags = Bags.from_arrays(MATRICES, TARGETS[own], task=own)
    assert probe().fit(bags, TARGETS[given]).task_ == given


def test_what_bags_say_holds_only_for_their_own_labels():
    counts = Bags.from_arrays(MATRICES, TARGETS["multiclass"], task="regression")
    assert probe().fit(counts, counts.labels).task_ == "regression"
    named = Bags.from_arrays(MATRICES, TARGETS["binary"], class_names=["well", "ill"])
    assert probe().fit(named, named.labels).class_names_ == ["well", "ill"]
    assert probe().fit(named, 1 - named.labels).class_names_ is None


@pytest.mark.parametrize("task", TARGETS)
def test_a_number_of_folds_stratifies_classes_and_only_classes(task):
    y = TARGETS[task]
    folds = StratifiedKFold(2) if task in ("binary", "multiclass") else KFold(2)
    expected = cross_val_score(probe(), MATRICES, y, cv=folds, error_score="raise")
    assert cross_val_score(probe(), MATRICES, y, cv=2).tolist() == expected.tolist()
    search = GridSearchCV(probe(), {"C": [1]}, cv=2).fit(MATRICES, y)
    assert search.best_score_ == pytest.approx(expected.mean())
