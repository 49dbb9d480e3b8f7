"""Each method against an answer worked by hand, or known by construction."""

import numpy as np
import pytest
import torch
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from milbench import Bags, load, make_model
from milbench.folds import inner_splits
from milbench.models.methods import auto
from milbench.models.methods.instance_space import _density_loss
from milbench.models.modules import bag_network as modules
from milbench.models.modules.architecture import Architecture, bag_order
from milbench.models.numerics import distances
from milbench.models.numerics.scaling import Scaler
from milbench.models.numerics.segments import bag_statistics
from milbench.models.numerics.solvers import fit_logistic, fit_standardised
from milbench.tasks import TASKS, Task
from tests.samples import quick, sparse_bags, witness_bags


def line(*bags):
    return Bags.from_arrays([np.array(bag, float)[:, None] for bag in bags])


def fitted(name, bags, labels=None):
    return make_model(name, scale="none").fit(bags, bags.labels if labels is None else labels)


def test_dynamic_pooling_by_hand():
    h, real = torch.tensor([[2.0, 0], [0, 0]]), torch.ones(2, dtype=bool)
    # The mean is (1, 0), squashed to (0.5, 0); the logits become (1, 0).
    share = np.e / (np.e + 1)
    np.testing.assert_allclose(
        modules.Dynamic(Architecture(1, (2,), "dynamic", "margin", 2))(h, real), [2 * share, 0], 1e-6
    )
    assert modules.margin_loss(torch.tensor([[0.0, 0.0, 0.45]]), torch.tensor([[1, 0, 1]])).tolist() == pytest.approx(
        [0.16, 0.16, 0]
    )


def test_fixed_poolings_by_hand():
    h, real = torch.tensor([[3.0], [4.0], [99.0]]), torch.tensor([True, True, False])
    expected = {
        "mean": [3.5],
        "max": [4],
        "mean-max": [3.5, 4],
        "pnorm": [12.5**0.5],
        "lse": [np.log((np.e**3 + np.e**4) / 2)],
    }
    for name, value in expected.items():
        assert modules.POOLINGS[name](Architecture(1, (1,), name, "hinge"))(h, real).tolist() == pytest.approx(value)


@pytest.mark.parametrize("name", ["attention", "gated-attention"])
def test_attention_by_hand(name):
    pooling, h = modules.Attention(Architecture(1, (1,), name, "hinge")), np.array([0.5, 2.0], np.float32)
    for parameter in pooling.parameters():
        torch.nn.init.constant_(parameter, parameter.ndim - 1)
    logits = np.tanh(h) / (1 + np.exp(-h) * (name != "attention"))
    pooled = pooling(torch.tensor(h[:, None]), torch.ones(2, dtype=bool)).item()
    assert pooled == pytest.approx(np.exp(logits) @ h / np.exp(logits).sum())


def test_dsmil_by_hand():
    network = modules.DualStream(1)
    for parameter in network.parameters():
        torch.nn.init.constant_(parameter, parameter.ndim - 1)
    torch.nn.init.constant_(network.query.weight, 128**-0.25)
    # The critical instance is 2, so the logits are 2 and 4.
    attended = (np.e**2 + 2 * np.e**4) / (np.e**2 + np.e**4)
    assert network(torch.tensor([[1.0], [2.0]]), torch.ones(2, dtype=bool)).item() == pytest.approx((2 + attended) / 2)


def test_initial_weights_and_order():
    weights = Architecture(166, (256,), "mean", "hinge").initial_weights(np.random.default_rng(0))
    deviation = (2 / (166 + 256)) ** 0.5
    assert np.abs(weights["layers.0.weight"]).max() == pytest.approx(2 * deviation, rel=0.01)
    assert weights["layers.0.weight"].std() == pytest.approx(0.88 * deviation, rel=0.02)
    assert not weights["layers.0.bias"].any()
    epochs = bag_order(9, 27, np.random.default_rng(0)).reshape(3, 9)
    assert (np.sort(epochs) == np.arange(9)).all() and (epochs[0] != epochs[1]).any()


@pytest.mark.parametrize("layers", [1, 2])
def test_mean_before_and_after_are_one_function(layers):
    bags = witness_bags()
    before, after = (fitted(f"embedded-{layers}-mean-{place}:steps=200", bags) for place in ("before", "after"))
    np.testing.assert_array_equal(before.decision_function(bags), after.decision_function(bags))
    # Scored alone, an instance gives the output unit's value; their mean is pooling after the unit.
    assert before.decision_function(bags[0][:, None]).mean() == pytest.approx(
        before.decision_function(bags)[0], abs=1e-5
    )


def test_only_max_before_the_unit_can_need_two_instances():
    one, other = [1.0, 0], [0, 1.0]
    bags, labels = [np.array(bag) for bag in ([one, other], [one, one], [other, other])], [1, 0, 0]
    assert fitted("embedded-2-max-before", bags, labels).score(bags, labels) == 1
    assert fitted("embedded-2-max-after", bags, labels).score(bags, labels) < 1


@pytest.mark.parametrize(
    "name", ["misvm:C=1", "misvm-bag", "misvm-bag:kernel=linear", "emdd", "milboost", "simplemil", "dpminn:steps=2000"]
)
def test_the_witness_is_found(name):
    train, test = witness_bags(80), witness_bags(40, seed=1)
    model = make_model(name).fit(train, train.labels)
    scores = np.split(model.instance_scores(test), test.offsets[1:-1])
    witnesses = np.split(test.instance_labels, test.offsets[1:-1])
    assert np.mean([marks[bag.argmax()] for bag, marks in zip(scores, witnesses, strict=True) if marks.any()]) >= 0.9
    assert roc_auc_score(test.labels, model.decision_function(test)) > 0.9


@pytest.mark.parametrize("name", ["misvm", "misvm-bag", "mikernel", "migraph"])
def test_on_single_instances_an_svm_is_scikit_learns(name):
    bags = witness_bags(sizes=(1, 2), shift=1.5)
    expected = SVC(C=10).fit(bags.instances, bags.labels).decision_function(bags.instances)
    np.testing.assert_allclose(fitted(name, bags).decision_function(bags), expected, atol=5e-3)


@pytest.mark.parametrize("name", ["misvm", "misvm-bag"])
def test_the_margin_lies_between_the_negatives_and_the_witnesses(name):
    model = fitted(f"{name}:kernel=linear,C=1000", line([0, 1], [-1, 1], [0, 5], [-1, 6]), [0, 0, 1, 1])
    assert model.decision_function(line([1], [3], [5, -9])) == pytest.approx([-1, 0, 1], abs=0.01)


def test_simplemil_is_logistic_regression_on_instances():
    bags = witness_bags()
    plain = LogisticRegression().fit(bags.instances, np.repeat(bags.labels, bags.sizes))
    expected = [plain.predict_proba(bag)[:, 1].mean() - 0.5 for bag in bags]
    np.testing.assert_allclose(fitted("simplemil", bags).decision_function(bags), expected, atol=1e-4)


def test_emdd_finds_the_shared_point():
    model = fitted("emdd", line([0, 5], [5.1, 9], [4.9, -3], [0, 9], [-3, 2], [7, 0]), [1, 1, 1, 0, 0, 0])
    assert model.target_ == pytest.approx([5], abs=0.2)
    rng = np.random.default_rng(0)
    points, concept, rest = rng.normal(size=(6, 3)), rng.normal(size=6), (np.arange(6) % 2, rng.random(6))
    numeric = approx_fprime(concept, lambda c: _density_loss(c, points, points**2, *rest)[0])
    np.testing.assert_allclose(_density_loss(concept, points, points**2, *rest)[1], numeric, atol=1e-4)


def test_milboost_cuts_between_the_witnesses_and_the_rest():
    bags = line([0, 2], [2, 1], [0, 8], [1, 9])
    model = fitted("milboost:rounds=1", bags, [0, 0, 1, 1])
    assert model.cuts_.tolist() == [5] and model.steps_[0] > 0
    miss = np.prod(1 / (1 + np.exp(model.instance_scores(bags[2:3]))))
    assert model.decision_function(bags)[2] == pytest.approx(np.log(-np.log(miss) / np.log(2)))


@pytest.mark.parametrize("bags", [witness_bags(9), load(sparse_bags(9, 1200))], ids=["dense", "sparse"])
@pytest.mark.parametrize("block", [4, 768])
def test_bag_distances_match_scipy(bags, block, monkeypatch):
    monkeypatch.setattr(distances, "BLOCK", block)
    plain = {
        distances.mean_min: lambda d: d.min(axis=1).mean(),
        distances.min_min: np.min,
        distances.mean_mean: np.mean,
        distances.hausdorff: lambda d: max(d.min(axis=0).max(), d.min(axis=1).max()),
    }
    for right in (bags, bags[2:7]):
        for measure, reduce in plain.items():
            expected = [[reduce(cdist(a, b, "sqeuclidean")) for b in right] for a in bags]
            np.testing.assert_allclose(measure(bags, right), expected, atol=1e-4)


def test_set_kernels_by_hand():
    bags = line([0, 0.1, 5], [1, 2])
    for name, first in (("mikernel", [1, 1, 1]), ("migraph", [0.5, 0.5, 1])):
        weights = [np.array(first), np.ones(2)]
        raw = np.array([[weights[i] @ rbf_kernel(bags[i], bags[j], 0.3) @ weights[j] for j in (0, 1)] for i in (0, 1)])
        expected = raw / np.sqrt(np.outer(raw.diagonal(), raw.diagonal()))
        np.testing.assert_allclose(make_model(name, gamma=0.3)._training_matrix(bags), expected, 1e-5)


def test_citation_knn_by_hand():
    model = fitted("citation-knn:references=1,citers=1", line([0], [1, 50], [10], [14]), [0, 0, 1, 1])
    # 6.5: the reference and only citer is [10]. 2.5: the reference is [1, 50], and none cites it.
    # 49.5 and 13.5 together: [1, 50] and [14] tie as references, and they and [10] cite it.
    assert model.decision_function(line([6.5], [2.5], [49.5, 13.5])).tolist() == [1, -1, 0.2]


def test_miles_keeps_the_concept_as_its_prototype():
    bags = line(*([offset, 20] for offset in range(6)), *([offset, offset + 1] for offset in range(6)))
    model = fitted("miles", bags, [1] * 6 + [0] * 6)
    assert set(model.prototypes_[model.line_.coefficients > 0, 0]) == {20}
    assert model.predict(line([3, 20], [3, 4])).tolist() == [1, 0]


def test_codebook_encodings_by_hand():
    vlad, fisher = make_model("mivlad"), make_model("mifv")
    vlad.means_ = np.array([[0.0], [10]])
    assert vlad._encode(np.array([[1.0], [2], [9]])).tolist() == [[3], [-1]]
    fisher.priors_, fisher.means_, fisher.deviations_ = np.ones(1), np.array([[1.0]]), np.array([[2.0]])
    # z is 1 and 2.
    assert fisher._encode(np.array([[3.0], [5]]))[0] == pytest.approx([0, 3, 3 / 2**0.5])


def test_covcoef_sees_a_correlation_that_bag_statistics_cannot():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    bags = [np.stack([x := rng.normal(size=12), x * (2 * label - 1) + 3 * rng.normal()], 1) for label in labels]
    model = fitted("covcoef", bags[:30], labels[:30])
    assert model.score(bags[30:], labels[30:]) > 0.95
    assert model._embed(bags[0], np.ones((2, 2), bool)) == pytest.approx(np.cov(bags[0].T, bias=True).ravel())


def test_wide_logistic_regression_matches_the_plain_one():
    rng = np.random.default_rng(0)
    features, fresh, y = rng.normal(3, 2, (12, 60)), rng.normal(3, 2, (5, 60)), np.arange(12) % 2
    scaler = StandardScaler().fit(features)
    expected = (
        LogisticRegression(tol=1e-8).fit(scaler.transform(features), y).decision_function(scaler.transform(fresh))
    )
    np.testing.assert_allclose(
        fit_standardised(fit_logistic, features, y, np.ones(12), 1.0)(fresh), expected, atol=0.01
    )


def test_stats_forest_matches_scikit_learns_extra_trees():
    train, test = witness_bags(60, shift=2), witness_bags(60, shift=2, seed=1)
    assert bag_statistics(line([1, 2, 6])).tolist() == [[3, 1, 6]]
    plain = ExtraTreesClassifier(1500, random_state=0).fit(bag_statistics(train), train.labels)
    gaps = (
        fitted("stats-forest:trees=1500", train).decision_function(test)
        + 0.5
        - plain.predict_proba(bag_statistics(test))[:, 1]
    )
    assert np.abs(gaps).mean() < 0.02  # the two forests' own sampling noise is 0.013


def test_bag_forest_sees_a_share_that_bag_statistics_cannot():
    # Both have mean 0, minimum -1 and maximum 1.
    bags, labels = line(*[[-1, 0, 0, 0, 0, 1], [-1, -1, -1, 1, 1, 1]] * 5), np.arange(10) % 2
    assert fitted("bag-forest", bags, labels).score(bags, labels) == 1
    assert not fitted("stats-forest", bags, labels).decision_function(bags).any()


@pytest.mark.parametrize("name", ["mikernel:gamma=0.1", "migraph:gamma=0.1", "mind"])
def test_sharing_one_matrix_equals_refitting(name):
    bags, model = witness_bags(shift=2), make_model(name, scale="none")
    splits, memo = inner_splits(bags.labels, None, 0, TASKS["binary"]), {}
    shared = model.inner_scores(bags, bags.labels, splits, memo)
    for split in splits:
        np.testing.assert_allclose(
            shared[split.test], fitted(name, bags[split.train]).decision_function(bags[split.test]), atol=0.01
        )
    expected = fitted(name, bags).decision_function(bags)
    np.testing.assert_array_equal(model.fit_after_inner(memo).decision_function(bags), expected)


def test_auto_weights_shrink_toward_equal_when_bags_are_few():
    def weights(copies):
        scores = np.array([[0, 1, 3, 2, 4, 5], [0, 2, 4, 1, 3, 5]])  # AUCs of 8/9 and 6/9
        y = np.tile([0, 0, 0, 1, 1, 1], copies)
        return auto.member_weights(list(np.tile(scores, copies)), y, TASKS["binary"], seed=0)

    assert 0.5 < weights(1)[0] < 0.85 and weights(100)[0] > 0.999


def test_the_formula_for_an_aucs_error_agrees_with_the_bootstrap():
    y = np.arange(400) % 2
    noise = np.random.default_rng(0).normal(size=(2, len(y)))
    scores = [noise[0] + y, noise[1]]
    aucs, error = TASKS["binary"].compare_skills(y, scores, seed=0)
    _, by_bootstrap = Task.compare_skills(TASKS["binary"], y, scores, seed=0)
    assert aucs == pytest.approx([roc_auc_score(y, own) for own in scores])
    assert error == pytest.approx(by_bootstrap, rel=0.25)


def test_auto_leaves_out_quadratic_members_and_says_so(monkeypatch):
    monkeypatch.setattr(auto, "PAIRWISE_INSTANCES", 50)
    bags = witness_bags()
    with pytest.warns(UserWarning, match="leaves out migraph, mind"):
        model = make_model(quick("auto")).fit(bags, bags.labels)
    assert list(model.members_) == ["stats-forest", "bag-forest", "probe", "dpminn"]
    assert model.fitted_choices()["left out"] == ["migraph", "mind"]


def test_scaling_uses_training_statistics_and_ignores_constants():
    train = Bags.from_arrays([[[1e6, 0.1, np.nan], [1e6 + 2, 0.1, 1]], [[1e6 + 4, 0.1, 3]]])
    scaled = Scaler.fit(train, "auto", "median").transform(Bags.from_arrays([[[1e6 + 4, 77, np.nan]]]))
    assert scaled[0][0] == pytest.approx([2 / (8 / 3) ** 0.5, 0, 0])
    text = sparse_bags()
    np.testing.assert_array_equal(Scaler.fit(text, "auto", None).transform(text).instances.toarray(), text.instances)


@pytest.mark.parametrize("name", ["misvm:C=1", "misvm:kernel=linear,C=1", "misvm-bag:kernel=linear,C=1"])
def test_the_solvers_for_many_instances_match_libsvm(name, monkeypatch):
    train, test = witness_bags(50, shift=2.5), witness_bags(20, seed=1)
    y = train.labels * (np.arange(50) > 10)
    expected = make_model(name, class_weight="balanced").fit(train, y).decision_function(test)
    monkeypatch.setattr("milbench.models.methods.svm.FEW_INSTANCES", 0)
    found = make_model(name, class_weight="balanced").fit(train, y).decision_function(test)
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_misvm_warns_when_it_relabels_nothing(recwarn):
    bags = witness_bags(20, features=30)
    make_model("misvm:C=0.5,width=16").fit(witness_bags(), witness_bags().labels)
    assert not recwarn
    with pytest.warns(UserWarning, match="relabelled almost no instance"):
        make_model("misvm").fit(bags, bags.labels)


def test_covcoef_keeps_the_sizes_of_its_covariances():
    """Z-scoring each would blow the many that are nearly constant up to the size of the one that matters."""
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    bags = [rng.normal(size=(12, 40)) * np.r_[1 + 2 * label, np.full(39, 0.1)] for label in labels]
    assert fitted("covcoef", bags[:20], labels[:20]).score(bags[20:], labels[20:]) > 0.85
