"""The warning that new features lie far outside the training data's."""

from pathlib import Path

import numpy as np
import pytest

import milbench
from milbench.bags import Bags
from milbench.data.checks.shifts import FeatureProfile
from milbench.matrices import compact
from tests.samples import table_text, witness_bags

FAR = "far outside"
CHANGES = {
    "shifted": lambda values: values + 3 * values.std(),
    "larger": lambda values: values * 5,
    "smaller": lambda values: values / 5,
    "permuted": lambda values: values[:, np.random.default_rng(0).permutation(values.shape[1])],
    "unrelated": lambda values: np.random.default_rng(0).normal(0, values.std(), values.shape),
}


def embeddings(rows, seed):
    """Centred, so that only their correlations tell a permutation."""
    mixing = np.random.default_rng(99).normal(size=(4, 64))
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, 4)) @ mixing + random.normal(size=(rows, 64))


def words(rows, seed):
    frequencies = 0.9 / (1 + np.arange(200) / 3) ** 2
    return (np.random.default_rng(seed).random((rows, 200)) < frequencies).astype(float)


def bags_of(values):
    return Bags(compact(values), np.arange(0, len(values) + 1, 10))


@pytest.mark.parametrize("make", [embeddings, words])
@pytest.mark.parametrize("change", CHANGES)
def test_another_extractor_is_told_from_another_sample(make, change):
    profile = FeatureProfile.of(bags_of(make(300, 0)))
    new = make(100, 1)
    assert not profile.warnings(bags_of(new))
    assert profile.warnings(bags_of(CHANGES[change](new)))


@pytest.mark.parametrize("count", [2, 5, 6])
def test_tiny_cohorts(count):
    profile = FeatureProfile.of(bags_of(embeddings(10 * count, 0)))
    assert not profile.warnings(bags_of(embeddings(10, 1)))
    assert profile.warnings(bags_of(embeddings(10, 1) + 20))


def test_missing_and_constant_features_count_for_nothing():
    train = embeddings(300, 0)
    train[:, 0] = 0.1
    train[:, 1] = np.nan
    new = embeddings(100, 1)
    new[::2, 2] = np.nan
    assert not FeatureProfile.of(bags_of(train)).warnings(bags_of(new))


@pytest.fixture
def cohorts():
    Path("train.csv").write_text(table_text(witness_bags()))
    new = witness_bags(10, seed=1)
    new.ids = np.array([f"new{number}" for number in range(10)])
    Path("same.csv").write_text(table_text(new))
    new.instances[:] += 20
    Path("far.csv").write_text(table_text(new))


@pytest.mark.parametrize("scale", ["auto", "none"])
def test_predict_warns_of_a_shift_and_of_one_class(cli, cohorts, scale):
    assert cli(f"train -m probe:C=1,scale={scale} -d train.csv -o model").code == 0
    assert "Warning" not in cli("predict model same.csv").err
    far = cli("predict model far.csv")
    assert far.code == 0 and FAR in far.err and "calls every bag" in far.err


def test_a_model_without_a_profile_is_checked_by_its_scaling(cli, cohorts):
    bags = milbench.load("train.csv")
    milbench.save_model(milbench.make_model("probe:C=1").fit(bags, bags.labels), "model")
    assert FAR not in cli("predict model same.csv").err
    assert FAR in cli("predict model far.csv").err


def test_an_external_cohort_gets_the_warning(cli, cohorts):
    same = cli("run -m probe:C=1 -d train.csv --test same.csv")
    assert same.code == 0 and FAR not in same.err
    assert FAR in cli("run -m probe:C=1 -d train.csv --test far.csv").err
    (row,) = cli("run -m probe:C=1 -d train.csv --test far.csv --json").json()
    assert any(FAR in text for text in row["warnings"])
