"""One contract over the whole registry."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score

import milbench
from milbench import InputError, check_model, load_model, make_model, save_model
from milbench.models.specs.registry import registry
from tests.samples import quick, sparse_bags, witness_bags

VARIANTS = ["dpminn:loss=cross-entropy", "minet:pooling=lse", "embedded:pooling=pnorm", "embedded:pooling=mean-max"]
VARIANTS += ["misvm:kernel=linear", "misvm-bag:kernel=linear", "mind:distance=hausdorff", "mind:distance=minmin"]
EVERY = pytest.mark.parametrize("name", [*(name for name in registry() if not name.endswith("-only")), *VARIANTS])


@EVERY
def test_contract(name):
    check_model(quick(name))


@EVERY
def test_shuffled_labels_give_chance(name):
    bags = witness_bags(120, sizes=(1, 4))
    shuffled = milbench.load(bags, labels=np.random.default_rng(0).permutation(bags.labels))
    (auc,) = milbench.evaluate(quick(name), shuffled, folds=3, repeats=1, jobs=1)["auc"]
    assert abs(auc - 0.5) < 0.17  # three standard errors


@EVERY
@pytest.mark.parametrize("bags", [witness_bags(20), sparse_bags(20)], ids=["dense", "sparse"])
def test_saving_keeps_every_score(name, bags):
    model = make_model(quick(name), class_weight="balanced").fit(bags, np.array(["no", "yes"])[bags.labels])
    save_model(model, "model")
    loaded = load_model("model")
    np.testing.assert_array_equal(loaded.decision_function(bags), model.decision_function(bags))
    assert loaded.predict(bags).tolist() == model.predict(bags).tolist()
    assert loaded.get_params() == model.get_params()


@EVERY
def test_grid_and_description(name):
    model = make_model(name)
    assert model.paper and model.departures
    for parameter, values in model.grid.items():
        assert all(make_model(name, **{parameter: value}).get_params()[parameter] == value for value in values)


@pytest.mark.parametrize("name", ["dpminn", "embedded", "misvm", "mikernel", "mind", "emdd", "bag-forest", "auto"])
def test_wide_sparse_data_equals_its_dense_list(name):
    bags = sparse_bags(16, 1100)
    scores = [
        make_model(quick(name)).fit(data, bags.labels).decision_function(data)
        for data in (list(bags), milbench.load(bags))
    ]
    np.testing.assert_array_equal(*scores)
    assert roc_auc_score(bags.labels, scores[0]) > 0.6


@pytest.mark.parametrize(
    "name", ["simplemil", "mikernel:C=0.1", "mind:C=0.01", "mivlad:C=0.1", "minet:steps=60", "citation-knn"]
)
def test_balancing_moves_scores_toward_the_rare_class(name):
    bags, labels = witness_bags(60, shift=0), np.arange(60) < 8
    plain, balanced = (make_model(name, class_weight=weight).fit(bags, labels) for weight in (None, "balanced"))
    fresh = witness_bags(40, shift=0, seed=1)
    assert balanced.decision_function(fresh).mean() > plain.decision_function(fresh).mean()


def test_scikit_learn_takes_bags():
    bags = witness_bags()
    assert cross_val_score(make_model("misvm-bag"), bags, bags.labels, cv=3).mean() > 0.8
    search = GridSearchCV(make_model("embedded"), {"steps": [1, 300]}, cv=3).fit(bags, bags.labels)
    assert search.best_params_ == {"steps": 300}


class Mean:
    def fit(self, bags, y):
        return self

    def decision_function(self, bags):
        return np.array([bag.mean() for bag in bags])


class FirstInstance(Mean):
    def decision_function(self, bags):
        return np.array([bag[0].mean() for bag in bags])


class Centred(Mean):
    def decision_function(self, bags):
        return (scores := super().decision_function(bags)) - scores.mean()


class Backwards(Mean):
    def decision_function(self, bags):
        return -super().decision_function(bags)


class Unseeded(Mean):
    def decision_function(self, bags):
        return super().decision_function(bags) + np.random.default_rng().normal(0, 1e-6)


@pytest.mark.parametrize(
    ("model", "clause"),
    [(FirstInstance, "order"), (Centred, "scored with it"), (Backwards, "above 0"), (Unseeded, "seed")],
)
def test_the_contract_can_fail(model, clause):
    check_model(Mean())
    with pytest.raises(AssertionError, match=clause):
        check_model(model())


def test_wrong_input_is_named():
    bags, model = witness_bags(6), make_model("simplemil")
    with pytest.raises(InputError, match="two classes"):
        model.fit(bags, np.ones(6))
    with pytest.raises(InputError, match="one label per bag"):
        model.fit(bags, np.ones(7))
    with pytest.raises(InputError, match="trained on 5 features"):
        model.fit(bags, bags.labels).predict([np.ones((2, 4))])
    with pytest.raises(InputError, match="missing or infinite"):
        model.predict([np.full((2, 5), np.nan)])
