"""Files that a release wrote must open, whole, in every later one. Add files to tests/formats; never change one."""

import json
from pathlib import Path

import numpy as np
import pytest

import milbench
from milbench.data.bagfile import read_bags
from milbench.evaluation.store import read_folders

FORMATS = Path(__file__).parent / "formats"
EXPECTED = json.loads((FORMATS / "expected-1.json").read_text())


def test_results():
    (cell,) = read_folders([FORMATS / "results-1"])
    assert json.loads(json.dumps(cell.summary())).items() >= EXPECTED["result"].items()


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_cache(kind):
    bags = read_bags(FORMATS / f"{kind}-1.bags")
    assert ([bag.tolist() for bag in bags], bags.labels.tolist(), bags.ids.tolist()) == tuple(EXPECTED[kind])


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_models(name):
    model = milbench.load_model(FORMATS / "models-1" / f"{name}.npz")
    np.testing.assert_allclose(model.decision_function(EXPECTED["dense"][0]), EXPECTED["models"][name], atol=1e-4)
