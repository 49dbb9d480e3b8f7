"""Targets that leave a metric undefined, or are tiny, and scores that are huge."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from milbench import make_model
from tests.samples import witness_bags

QUICK = "-d t.csv --folds 2 --repeats 1 --jobs 1"
OWN = """
import numpy as np
class Huge:
    def fit(self, bags, y): pass
    def predict(self, bags): return 1e200 * np.arange(1, len(bags) + 1)
class Reversed:
    classes_ = [1, 0]
    def fit(self, bags, y): pass
    def predict_proba(self, bags): return np.array([[bag.max() > 0, bag.max() <= 0] for bag in bags], float)
"""


def write(**targets):
    Path("own.py").write_text(OWN)
    pd.DataFrame({"bag": range(12), **targets, "x": np.arange(12) + np.arange(12) % 3}).to_csv("t.csv", index=False)


def test_validation_bags_of_one_class_choose_nothing():
    bags, held = witness_bags(24), witness_bags(6, seed=1)[::2]
    with pytest.warns(UserWarning, match="inner folds chose"):
        model = make_model("probe:random_state=0").fit(bags, bags.labels, validation=(held, held.labels))
    assert model.strength_ == make_model("probe:random_state=0").fit(bags, bags.labels).strength_


def test_a_fold_without_events_is_counted(cli):
    write(time=np.arange(1, 13), event=[0] * 4 + [1] * 8)
    pd.DataFrame({"bag": range(12), "fold": np.arange(12) // 4}).to_csv("s.csv", index=False)
    result = cli("run -m probe:C=1 -d t.csv --time-column time --event-column event --splits s.csv")
    assert "1 of the 3 test sets have no C-index" in result.err


def test_tiny_targets_keep_their_digits(cli):
    write(label=np.arange(1, 13) * 1.5e-9)
    rmse = cli(f"run -m probe:C=1 {QUICK} --json").json()[0]["rmse"]
    for command in ("run", "audit"):
        row = next(line for line in cli(f"{command} -m probe:C=1 {QUICK}").out.splitlines() if " 0.0000" in line[:40])
        assert float(row.split()[1]) == pytest.approx(rmse, rel=0.06)


def test_a_prediction_that_would_overflow_fails_its_cell(cli):
    write(label=np.arange(12) / 2)
    result = cli(f"run -m own.py:Huge {QUICK} --json")
    assert result.code == 1 and "infinite" in json.loads(result.out)[0]["error"]


def test_probabilities_follow_the_classes_that_the_model_lists(cli):
    write(label=np.arange(12) // 6)
    assert cli(f"run -m own.py:Reversed {QUICK} --json").json()[0]["auc"] > 0.8
