"""Data too large for memory takes another path through the same trainers."""

from pathlib import Path

import numpy as np
import pytest

import milbench
from milbench.bags import is_streamed
from milbench.data.catalogue.sources import Sources
from milbench.data.loading import open_dataset
from milbench.data.options import ReadOptions
from milbench.models.numerics import scaling
from tests.samples import quick, witness_bags, write_folder


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", 100)
    return milbench.load(write_folder(witness_bags(12), Path("slides")))


@pytest.mark.parametrize("name", ["dpminn", "attention", "embedded", "dsmil", "stats-forest", "mind"])
def test_streaming_gives_the_in_memory_scores(name, streamed):
    assert is_streamed(streamed[2:]) and np.shares_memory(streamed[2:][0], streamed[2])
    found, expected = (
        milbench.make_model(quick(name)).fit(bags[2:], bags.labels[2:]).decision_function(bags[::-1])
        for bags in (streamed, witness_bags(12))
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_evaluate_keeps_streaming_and_class_names(streamed):
    streamed.class_names = ["normal", "tumor"]
    dataset = open_dataset(streamed, ReadOptions(), Sources())
    assert is_streamed(dataset.bags) and dataset.bags.class_names == ["normal", "tumor"]
    assert dataset.file.parent == Path("cache/folders").resolve()
    found, expected = (
        milbench.evaluate("simplemil", data, folds=2, repeats=1, jobs=1)["auc"][0] for data in (streamed, "slides")
    )
    assert found == expected and len(list(Path("results").glob("*/*.json"))) == 2


def test_folds_scale_as_in_memory_and_share_one_read_of_each_bag(streamed, monkeypatch):
    reads = []
    real = scaling._moments
    monkeypatch.setattr(scaling, "_moments", lambda piece: reads.append(1) or real(piece))
    for part in (slice(2, None), slice(None, -2), slice(None, None, -1)):
        scaler = scaling.Scaler.fit(streamed[part], "standard", None)
        instances = witness_bags(12)[part].instances
        np.testing.assert_allclose(scaler.means, instances.mean(axis=0), atol=1e-6)
        np.testing.assert_allclose(scaler.deviations, instances.std(axis=0), rtol=1e-5)
    assert len(reads) == 12
