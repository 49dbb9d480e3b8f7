"""Users' classes that were written against 0.1.0, before some of their names came to mean something."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import milbench
from milbench.models.contract import TrainingSet
from milbench.models.fitting import fit_fold
from tests.samples import table_text, witness_bags

SOURCE = """
import milbench

SIGN = 1

class Plain:
    def __init__(self, column=0): self.column = column
    def fit(self, bags, y): pass
    def decision_function(self, bags): return [SIGN * bag[:, self.column].max() for bag in bags]

class OwnMeanings(Plain):
    def fit(self, bags, y, groups=2, validation=0.2): assert (groups, validation) == (2, 0.2)
    def warm_up(self, epoch): pass

class Pooling(milbench.PoolingNetwork):
    tasks: int = 2
    def make_pooling(self, units): return lambda h: h.mean(0)
    def fit(self, bags, y): return super().fit(bags, y)
"""


def evaluated(model, table):
    return milbench.evaluate(model, table, folds=2, repeats=1, jobs=1).iloc[0]


@pytest.mark.parametrize("model", ["OwnMeanings", "Pooling:steps=5"])
def test_they_still_run(table, model):
    Path("old.py").write_text(SOURCE)
    assert evaluated(f"old.py:{model}", table)["status"] == "finished"


def test_the_constructors_arguments_can_be_set_at_once():
    Path("old.py").write_text(SOURCE)
    assert milbench.make_model("old.py:Plain").set_params(arguments={"column": 2}).get_params()["column"] == 2


@pytest.mark.workers
def test_a_worker_sees_what_the_caller_set_in_a_module(table, monkeypatch):
    Path("old_settings.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(Path.cwd())
    module = import_module("old_settings")
    module.SIGN = -1
    assert evaluated(module.Plain(), table)["auc"] < 0.3


def test_an_ignored_column_that_cannot_be_patients_is_ignored():
    header, *rows = table_text(witness_bags(4)).splitlines()
    Path("t.csv").write_text("\n".join([f"{header},subject", *(f"{row},{n}" for n, row in enumerate(rows))]))
    assert milbench.load("t.csv", ignore_columns=["subject"]).groups is None


class ByPosition:
    def fit(self, *given):
        self.groups = given[2]


class ByName:
    def fit(self, bags, y, **given):
        self.groups = given["groups"]


@pytest.mark.parametrize("kind", [ByPosition, ByName])
def test_a_fit_that_passes_its_arguments_on_gets_the_groups(kind):
    model, bags = kind(), witness_bags(4)
    fit_fold(model, bags, TrainingSet(np.arange(4), bags.labels, np.array([0, 0, 1, 1])))
    assert model.groups.tolist() == [0, 0, 1, 1]
