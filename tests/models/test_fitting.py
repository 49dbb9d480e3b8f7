"""Every command goes through a model's own `fit`, whatever faster routes its base class has."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from milbench import PoolingNetwork, make_model
from milbench.models import base
from milbench.models.contract import TrainingSet
from milbench.models.fitting import fit_folds, on_device, search, stack_size
from milbench.models.user import as_model
from tests.samples import witness_bags

QUICK = "-d bags.csv --folds 2 --repeats 1 --jobs 1 --json"
SUBCLASSES = """
import milbench

class Max(milbench.PoolingNetwork):
    def make_pooling(self, units): return lambda h: h.max(0).values

class Flip(Max):
    def fit(self, bags, y): return super().fit(bags, 1 - y)

class Shifted(Max):
    def fit(self, bags, y):
        super().fit(bags, y)
        self.shift = 0.1
    def decision_function(self, bags): return super().decision_function(bags) - self.shift
"""


class Max(PoolingNetwork):
    def make_pooling(self, units):
        return lambda h: h.max(0).values


def flipped(parent):
    class Flip(parent):
        def fit(self, bags, y):
            return super().fit(bags, 1 - y)

    return Flip


def fitted_on_all(model, bags, y=None, groups=None, **options):
    fold = TrainingSet(np.arange(len(bags)), bags.labels if y is None else y, groups)
    return fit_folds(model, bags, [fold], **options)[0]


@pytest.fixture
def subclasses(table, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("sub.py").write_text(SUBCLASSES)


def test_the_audit_goes_through_an_overriding_fit_and_still_has_checkpoints(cli, subclasses):
    (audit,) = cli(f"audit -m sub.py:Flip:steps=40 {QUICK}").json()
    (run,) = cli(f"run -m sub.py:Flip:steps=40 {QUICK}").json()
    assert audit["honest"] == run["accuracy"] < 0.5
    assert audit["test_checkpoint"] > audit["honest"]


def test_a_subclass_that_cannot_score_during_its_fit_is_audited_without_checkpoints(cli, subclasses):
    result = cli(f"audit -m sub.py:Shifted:steps=10 {QUICK}")
    (audit,) = result.json()
    assert audit["honest"] == cli(f"run -m sub.py:Shifted:steps=10 {QUICK}").json()[0]["accuracy"]
    assert audit["test_checkpoint"] is None and "no checkpoints" in result.err


@pytest.mark.parametrize(
    ("name", "parameters", "options"),
    [
        ("attention", {"steps": 10}, {"device": "cpu"}),
        ("attention", {"steps": 10}, {"at_checkpoint": lambda place, model: None}),
        ("abmil", {"epochs": 2, "patience": 0}, {}),
        ("abmil", {"epochs": 2, "patience": 0}, {"at_checkpoint": lambda place, model: None}),
        ("mind", {"calibrate": "sigmoid"}, {}),
        ("simplemil", {"calibrate": "sigmoid"}, {}),
    ],
)
def test_an_overriding_fit_is_applied_exactly_once(name, parameters, options):
    bags = witness_bags(20)
    parent = make_model(name, **parameters)
    subclass = flipped(type(parent))(**parent.get_params())
    scores = fitted_on_all(subclass, bags, **options).decision_function(bags)
    expected = on_device(parent, options.get("device")).fit(bags, 1 - bags.labels).decision_function(bags)
    # Calibration by plain inner fits differs a little from calibration on a shared matrix.
    np.testing.assert_allclose(scores, expected, atol=0.3 if name == "mind" else 0)


def test_tuning_does_not_share_inner_work_past_an_overriding_fit():
    sizes = []

    class Counting(type(make_model("mind"))):
        def fit(self, bags, y):
            sizes.append(len(bags))
            return super().fit(bags, y)

    bags = witness_bags(20)
    search(Counting(), {"C": [1.0]}, bags, TrainingSet(np.arange(20), bags.labels))
    assert sum(20 - size for size in sizes) == 20  # each bag was left out once


class Able:
    def fit(self, bags, y):
        self.route = "fit"

    def decision_function(self, bags):
        return np.zeros(len(bags))

    def fit_with_checkpoints(self, bags, y):
        self.route = "checkpoints"
        yield self

    def folds_together(self, bags):
        return 2

    def fit_together(self, models, fits):
        for model in models:
            model.route = "together"


class Heir(Able):
    pass


class Overriding(Able):
    def fit(self, bags, y):
        self.route = "own fit"


@pytest.mark.parametrize(
    ("kind", "plain", "watched"), [(Heir, "together", "checkpoints"), (Overriding, "own fit", "own fit")]
)
def test_a_users_second_routes_stand_in_only_for_the_fit_that_they_knew(kind, plain, watched):
    bags = witness_bags(6)
    assert fitted_on_all(as_model(kind), bags).model_.route == plain
    assert fitted_on_all(as_model(kind), bags, at_checkpoint=lambda place, model: None).model_.route == watched


def test_a_subclass_that_leaves_fit_alone_keeps_its_stacks():
    class Plain(type(make_model("attention"))):
        pass

    bags = witness_bags(6)
    assert stack_size(on_device(Plain(), "cpu"), bags) > 1
    assert stack_size(on_device(flipped(Plain)(), "cpu"), bags) == 0
    assert stack_size(on_device(Plain(calibrate="sigmoid"), "cpu"), bags) == 0


def test_patients_stay_together_in_inner_folds_though_a_subclass_drops_them(monkeypatch):
    made = []
    inner_splits = base.inner_splits
    monkeypatch.setattr(base, "inner_splits", lambda *given: made.append(inner_splits(*given)) or made[-1])
    bags = witness_bags(24)
    patients = np.arange(24) // 4
    fitted_on_all(flipped(Max)(steps=2, calibrate="sigmoid"), bags, groups=patients)
    (splits,) = made
    for split in splits:
        assert not set(patients[split.train]) & set(patients[split.test])


def test_groups_that_cannot_follow_a_subclasses_own_bags_are_warned_of(recwarn):
    class Reversing(Max):
        def fit(self, bags, y):
            return super().fit(list(bags)[::-1], y[::-1])

    bags = witness_bags(24)
    patients = np.arange(24) // 4
    fitted_on_all(Reversing(steps=2), bags, groups=patients)
    assert not [warning for warning in recwarn if "patient" in str(warning.message)]
    with pytest.warns(UserWarning, match="may split a patient"):
        fitted_on_all(Reversing(steps=2, calibrate="sigmoid"), bags, groups=patients)


def test_checkpoints_of_one_against_the_rest_are_those_of_shorter_fits():
    bags = witness_bags(12)
    bags.labels = np.arange(12) % 3
    seen = []
    model = make_model("embedded:steps=3,lr=0.02")
    fitted = fitted_on_all(model, bags, at_checkpoint=lambda place, stage: seen.append(stage.decision_function(bags)))
    shorter = [model.set_params(steps=steps).fit(bags, bags.labels).decision_function(bags) for steps in (1, 2, 3)]
    np.testing.assert_array_equal(seen, shorter)
    # The watcher, which cannot be pickled, is gone.
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).decision_function(bags), shorter[-1])


@pytest.mark.parametrize(("name", "length"), [("embedded:lr=0.02", "steps"), ("abmil:patience=0", "epochs")])
def test_fit_with_checkpoints_yields_the_model_as_it_was(name, length):
    bags = witness_bags(8)
    model = make_model(name, **{length: 2})
    stages = [stage.decision_function(bags) for stage in model.fit_with_checkpoints(bags, bags.labels)]
    first, last = (make_model(name, **{length: n}).fit(bags, bags.labels).decision_function(bags) for n in (1, 2))
    np.testing.assert_array_equal(stages[0], first)
    np.testing.assert_array_equal(stages[-1], last)
    np.testing.assert_array_equal(model.decision_function(bags), last)
