"""Every model on every task that it takes."""

import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from milbench import Bags, InputError, check_model, evaluate, load_model, make_model, save_model
from milbench.folds import inner_splits
from milbench.models.numerics.segments import bag_statistics
from milbench.models.numerics.solvers import fit_cox
from milbench.models.specs.registry import groups, name_of, registry
from milbench.tasks import TASKS
from milbench.tasks.survival import outcomes
from tests.samples import quick, witness_bags

METHODS = sorted(
    {name_of(entry.model) for entry in registry().values()} - {"size-only", "norm-only", *groups().get("slide", ())}
)
PAIRS = [(name, task) for name in METHODS for task in make_model(name).supported_tasks()[1:]]


def graded_bags(task, count=48, seed=0):
    """The instances, and one of them most, lie further out the higher the target."""
    rng = np.random.default_rng(seed)
    y, heights = TASKS[task].example(np.arange(count) % 6)
    arrays = [rng.normal(size=(rng.integers(2, 6), 4)) for _ in y]
    for bag, height in zip(arrays, heights, strict=True):
        bag[:, :2] += height
        bag[0, :2] += 4 * height
        bag[0, 2] += 6 * (height == 1)
    return Bags.from_arrays(arrays, y, [f"b{index}" for index in range(count)], task=task)


@pytest.mark.parametrize(("name", "task"), PAIRS)
def test_it_learns_and_is_saved(name, task):
    train, test = graded_bags(task), graded_bags(task, seed=1)
    model = make_model(quick(name)).fit(train, train.labels)
    scores = model.decision_function(test)
    assert TASKS[task].skill_of(test.labels, scores) > (0.1 if task == "regression" else 0.62)
    save_model(model, "model")
    np.testing.assert_array_equal(load_model("model").decision_function(test), scores)
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(test)
        assert shares.sum(axis=1) == pytest.approx(1) and (shares.argmax(axis=1) == model.predict(test)).mean() > 0.95
    if hasattr(model, "instance_scores"):
        assert model.instance_scores(test).shape == (test.n_instances,)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["probe", "attention:steps=200", "stats-forest:trees=20", "mikernel"])
def test_the_contract_and_chance_on_shuffled_targets(name, task):
    check_model(name, task=task)
    bags = graded_bags(task, 180)
    bags.labels = np.random.default_rng(0).permutation(bags.labels)
    (row,) = evaluate(name, bags, folds=3, repeats=1, jobs=1).to_dict("records")
    assert row["task"] == task and row["parameters"]
    if task == "regression":
        assert row["r2"] < 0.03 and abs(row["spearman"]) < 0.23 and row["auc"] is None
    else:
        assert abs(row[TASKS[task].skill] - 0.5) < 0.13 and row["rmse"] is None  # three standard errors


@pytest.mark.parametrize(("task", "plain"), [("multiclass", ExtraTreesClassifier), ("regression", ExtraTreesRegressor)])
def test_the_forest_matches_scikit_learns(task, plain):
    train, test = graded_bags(task), graded_bags(task, seed=1)
    theirs = plain(600, max_features="sqrt", random_state=0).fit(bag_statistics(train), train.labels)
    ours, method = (
        make_model("stats-forest:trees=600").fit(train, train.labels),
        "predict_proba" if hasattr(theirs, "classes_") else "predict",
    )
    assert np.abs(getattr(ours, method)(test) - getattr(theirs, method)(bag_statistics(test))).mean() < 0.03


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["mind:scale=none", "mikernel:scale=none,gamma=0.1"])
def test_inner_scores_from_a_shared_matrix_are_those_of_plain_fits(name, task):
    bags = graded_bags(task)
    splits = inner_splits(bags.labels, None, 0, TASKS[task])
    shared = make_model(name).inner_scores(bags, bags.labels, splits, {})
    for split in splits:
        plain = make_model(name).fit(bags[split.train], bags.labels[split.train]).decision_function(bags[split.test])
        np.testing.assert_allclose(shared[split.test], plain, rtol=0.05, atol=0.05)


def test_cox_maximises_the_plain_partial_likelihood():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 3)), outcomes(rng.random(30) < 0.7, rng.integers(1, 8, 30))

    def loss(b):
        terms = [np.log(np.exp(x[y["time"] >= y["time"][i]] @ b).sum()) - x[i] @ b for i in np.flatnonzero(y["event"])]
        return sum(terms) + x.var(axis=0).sum() * b @ b / 4

    np.testing.assert_allclose(fit_cox(x, y, np.ones(30), 2.0).coefficients, minimize(loss, np.zeros(3)).x, atol=1e-3)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_calibration_gives_any_classifier_probabilities(task):
    train, test = graded_bags(task, 60), graded_bags(task, seed=1)
    assert not hasattr(make_model("mikernel"), "predict_proba")
    model = make_model("mikernel:calibrate=sigmoid").fit(train, train.labels)
    shares = model.predict_proba(test)
    assert log_loss(test.labels, shares) < 0.7 * np.log(shares.shape[1])
    assert (shares.argmax(axis=1) == model.predict(test)).all()
    save_model(model, "model")
    np.testing.assert_array_equal(load_model("model").predict_proba(test), shares)


def test_a_group_skips_and_a_name_is_refused(caplog):
    bags, quickly = graded_bags("regression"), {"folds": 2, "repeats": 1, "jobs": 1}
    with pytest.raises(InputError, match="misvm does not take regression"):
        evaluate(["probe", "misvm"], bags, **quickly)
    assert not Path("results").exists()
    with caplog.at_level("INFO", "milbench"):
        assert evaluate(["embedded-all", "probe"], bags, **quickly)["model"].tolist() == ["probe"]
    assert "skipping" in caplog.text
    assert cross_val_score(make_model("probe"), bags, bags.labels, cv=2, scoring="r2").min() > 0.3


def test_the_shortcut_baselines_see_one_number():
    bags = witness_bags(40, shift=0)
    for name, numbers in (("size-only", bags.sizes), ("norm-only", [np.linalg.norm(b, axis=1).max() for b in bags])):
        y = numbers > np.median(numbers)
        assert make_model(name).fit(bags, y).score(bags, y) >= 0.95


OWN = """
import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

def means(bags):
    return np.array([bag.mean(axis=0) for bag in bags])

class Regressor:
    def fit(self, bags, y):
        self.line = Ridge().fit(means(bags), -y["time"] if y.dtype.names else y)

    def predict(self, bags):
        return self.line.predict(means(bags))

class Classifier:
    def fit(self, bags, y):
        self.line = LogisticRegression().fit(means(bags), y)

    def predict_proba(self, bags):
        return self.line.predict_proba(means(bags))

class TwoClasses(Classifier):
    tasks = ["binary"]

    def predict_proba(self, bags):
        return super().predict_proba(bags)[:, 1]

class Backwards(Regressor):
    def predict(self, bags):
        return -super().predict(bags)
"""


def test_users_classes_follow_scikit_learns_conventions(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own.py").write_text(OWN)
    for name, task in [
        ("Regressor", None),
        ("Regressor", "survival"),
        ("Classifier", "multiclass"),
        ("TwoClasses", "multiclass"),
        ("Classifier:calibrate=sigmoid", None),
    ]:
        check_model(f"own.py:{name}", task=task)
    with pytest.raises(AssertionError, match="earlier event"):
        check_model("own.py:Backwards", task="survival")
