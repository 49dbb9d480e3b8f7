"""`train` saves the model that `run --test` validates."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.samples import table_text, witness_bags

MODULE = """
from torch import nn

class Net(nn.Module):
    def __init__(self, in_features):
        super().__init__()
        self.layers = nn.Sequential(nn.Dropout(0.3), nn.Linear(in_features, 1))

    def forward(self, x):
        return self.layers(x).mean(0)
"""


def write_cohort(name, seed, grouped):
    frame = pd.read_csv(io.StringIO(table_text(witness_bags(24, seed=seed, shift=1.0))))
    numbers = frame.groupby("bag", sort=False).ngroup()
    frame["bag"] = name + numbers.astype(str)
    if grouped:
        # The cohorts' patients alternate when sorted, so the external ones change the others' numbers.
        frame["patient"] = (numbers // 2).astype(str) + name
    frame.to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize(
    ("model", "flags", "grouped"),
    [
        ("probe", "", False),
        ("probe", "", True),
        ("simplemil:calibrate=sigmoid", "--tune", False),
        ("stats-forest", "", False),
        ("embedded:pooling=mean,position=after,steps=20", "", False),
        ("abmil:hidden=4,attention=2,epochs=2", "", True),
        ("mine.py:Net:epochs=2", "", False),
        ("mine.py:Net:epochs=2", "--tune", True),
    ],
)
def test_the_saved_model_gives_the_validated_scores(cli, model, flags, grouped):
    Path("mine.py").write_text(MODULE)
    write_cohort("own", 0, grouped)
    write_cohort("other", 1, grouped)
    common = f"-m {model} -d own.csv --seed 2 {flags}"
    validated = cli(f"run {common} --test other.csv --save-scores scores.csv")
    assert validated.code == 0, validated.err
    assert cli(f"train {common} -o model").code == 0
    predicted = cli("predict model other.csv" + (" -m mine.py:Net" if "mine" in model else ""))
    saved = pd.read_csv(io.StringIO(predicted.out), index_col="bag")["score"]
    expected = pd.read_csv("scores.csv", index_col="bag")["score"]
    np.testing.assert_allclose(saved[expected.index], expected, atol=1e-5)
