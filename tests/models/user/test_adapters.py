"""A user's class can do what a built-in model can, and harms nothing around it."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV

from milbench import evaluate, make_model
from tests.samples import witness_bags

QUICK = "-d bags.csv --folds 2 --repeats 1 --json"
PLAIN = """
import os, random
import numpy as np
print("imported")

class Plain:
    def __init__(self, sign=1, share=1.0):
        self.sign = sign

    def fit(self, bags, y):
        self.noise = random.random() + np.random.normal()

    def decision_function(self, bags):
        return np.array([self.sign * (bag[:, 0].max() - 1) for bag in bags])

class Moves(Plain):
    def fit(self, bags, y):
        os.makedirs("away", exist_ok=True)
        os.chdir("away")

class Prints(Plain):
    def fit(self, bags, y):
        os.write(1, b"from C\\n")

class Dies(Plain):
    def fit(self, bags, y):
        os._exit(3)

class Probabilities(Plain):
    def decision_function(self, bags):
        return 1 / (1 + np.exp(-super().decision_function(bags)))

class Able(Plain):
    def fit(self, bags, y, groups=None, validation=None):
        self.seen = groups, validation

    def fit_with_checkpoints(self, bags, y):
        for self.sign in (1, -1):
            yield self

    def instance_scores(self, bags):
        return bags.instances[:, 0]

    def fitted_choices(self):
        return {"colour": "red"}

    def estimate_memory(self, bags):
        return 1e15 * (self.sign == 0)

class Together(Plain):
    def folds_together(self, bags):
        return 2

    def fit_together(self, models, fits):
        for model, (bags, y, groups, validation) in zip(models, fits):
            model.sign = -1
"""
POOLING = """
from __future__ import annotations
from typing import Literal
import torch, milbench

class Drop(milbench.PoolingNetwork):
    kind: Literal["mean", "max"] = "mean"

    def make_pooling(self, units):
        class Pool(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.mix = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(units, units))

            def forward(self, h):
                return self.mix(h).mean(dim=0)
        return Pool()
"""


@pytest.fixture(autouse=True)
def files(isolated, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own.py").write_text(PLAIN)
    Path("pool.py").write_text(POOLING)


@pytest.mark.workers
def test_unruly_models_are_isolated_with_one_job(cli, table, tmp_path):
    models = " ".join(f"-m own.py:{name}" for name in ("Moves", "Prints", "Dies", "Probabilities"))
    result = cli(f"run {models} {QUICK} --jobs 1 --results here --save-scores scores.csv")
    assert [row["status"] for row in json.loads(result.out)] == ["finished", "finished", "failed", "finished"]
    assert Path.cwd() == tmp_path and Path("scores.csv").exists() and not list(Path("away").iterdir())
    assert result.code == 1 and "Probabilities on bags.csv: it called every bag positive" in result.err


def test_grid_search_reaches_a_users_parameters():
    bags = witness_bags(20)
    search = GridSearchCV(make_model("own.py:Plain"), {"sign": [-1, 1], "scale": ["none"]}, cv=2).fit(bags, bags.labels)
    assert search.best_params_["sign"] == 1 and "sign=1" in repr(search.best_estimator_)


def test_defaults_are_listed_and_naming_one_trains_nothing(cli, table):
    (row,) = cli(f"run -m own.py:Plain {QUICK}").json()
    assert row["parameters"].items() >= {"sign": 1, "share": 1.0}.items()
    assert "Training" not in cli(f"run -m own.py:Plain:share=1.0 {QUICK}").err
    assert "Training" in cli(f"run -m own.py:Plain:share=1 {QUICK} --jobs 1").err


@pytest.mark.parametrize("name", ["own.py:Plain", "pool.py:Drop:steps=3"])
def test_the_callers_generators_are_left_alone(name):
    def draws(fit):
        random.seed(5), np.random.seed(5), torch.manual_seed(5)
        if fit:
            make_model(name).fit(bags, bags.labels).predict(bags)
        return random.random(), np.random.normal(), torch.rand(1).item()

    bags = witness_bags(6)
    assert draws(fit=True) == draws(fit=False)


@pytest.mark.workers
def test_a_pooling_with_dropout_and_postponed_annotations_is_audited_as_it_is_run(cli, table):
    flags = f"-m pool.py:Drop:kind=max,steps=40 {QUICK} --jobs 2"
    assert cli(f"audit {flags}").json()[0]["honest"] == cli(f"run {flags} --jobs 1").json()[0]["accuracy"]
    bags, model = witness_bags(6), make_model("pool.py:Drop:steps=9")
    for stage in model.fit_with_checkpoints(bags, bags.labels):
        paused = stage.decision_function(bags)
    np.testing.assert_array_equal(paused, model.fit(bags, bags.labels).decision_function(bags))


def test_a_users_class_has_the_abilities_that_it_defines(cli, table):
    bags, held = witness_bags(6), witness_bags(4, seed=1)
    assert not hasattr(make_model("own.py:Plain"), "instance_scores")
    model = make_model("own.py:Able:scale=none").fit(bags, bags.labels, list("aabbcc"), (held, held.labels))
    groups, (validation, y) = model.model_.seen
    assert (groups.tolist(), y.tolist(), validation.labels) == ([0, 0, 1, 1, 2, 2], [0, 1, 0, 1], None)
    np.testing.assert_array_equal(model.instance_scores(bags), bags.instances[:, 0])
    (row,) = cli(f"audit -m own.py:Able {QUICK} --jobs 1").json()
    assert row["test_checkpoint"] == pytest.approx(1 - row["honest"]) and row["honest"] < 0.5
    rows = evaluate(["own.py:Able", "own.py:Able:sign=0", "own.py:Together"], table, folds=2, repeats=1, jobs=1)
    assert rows["chosen"][0] == [{"colour": "red"}] * 2 and "GB" in rows["error"][1]
    assert rows["auc"][2] == pytest.approx(1 - rows["auc"][0])
