"""Data too large for memory takes another path through the same trainers."""

from pathlib import Path

import numpy as np
import pytest

import milbench
from milbench.bags import is_streamed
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


def test_an_edited_file_is_read_again(streamed):
    np.save("slides/b3.npy", np.full((2, 5), 7.0))
    assert milbench.load("slides")[3].tolist() == [[7] * 5] * 2
    assert len(list(Path("cache/folders").glob("*.bags"))) == 1
