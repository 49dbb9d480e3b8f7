from pathlib import Path

import numpy as np
import pytest

from milbench import Bags, load, make_model
from milbench.evaluation.jobs import fold_of
from milbench.folds import Protocol, make_splits
from milbench.models.fitting import reseeded
from tests.samples import sparse_bags, table_text

FLAGS = "--folds 3 --repeats 1 --jobs 1 --json"


def test_the_honest_column_is_runs_and_nothing_is_stored(cli, table):
    rows = cli(f"audit -m dpminn:steps=300 -m embedded:steps=200 -m mind -d bags.csv {FLAGS}").json()
    assert not Path("results").exists()
    run = cli(f"run -m dpminn:steps=300 -m embedded:steps=200 -m mind -d bags.csv {FLAGS}").json()
    assert [row["honest"] for row in rows] == [row["accuracy"] for row in run]
    assert [row["test_checkpoint"] is None for row in rows] == [False, False, True]
    assert all(row["all_shortcuts"] >= row["global_scaling"] and row["test_threshold"] >= row["honest"] for row in rows)


def test_the_shortcuts_match_plain_refits(cli, table):
    (row,), bags = cli(f"audit -m embedded:steps=12,lr=0.02 -d bags.csv {FLAGS}").json(), load(table)
    scaled = Bags((bags.instances - bags.instances.mean(axis=0)) / bags.instances.std(axis=0), bags.offsets)

    def accuracy(split, data, **parameters):
        model = reseeded(make_model("embedded:lr=0.02", **parameters), fold_of(split, 0, bags.labels, None).seed)
        return model.fit(data[split.train], bags.labels[split.train]).score(data[split.test], bags.labels[split.test])

    splits = make_splits(bags.labels, Protocol(3, 1))
    assert row["test_checkpoint"] == pytest.approx(
        np.mean([max(accuracy(s, bags, steps=n) for n in range(1, 13)) for s in splits])
    )
    assert row["global_scaling"] == pytest.approx(
        np.mean([accuracy(s, scaled, steps=12, scale="none") for s in splits])
    )


def test_sparse_data_has_no_scaling_shortcut(cli):
    Path("text.csv").write_text(table_text(load(sparse_bags())))
    (row,) = cli(f"audit -m simplemil -d text.csv {FLAGS}").json()
    assert row["global_scaling"] is row["published"] is None and row["all_shortcuts"] == row["test_threshold"]


def test_the_published_figure(cli, mirror):
    assert cli(f"audit -m misvm -d musk1 {FLAGS}").json()[0]["published"] == 0.874
    assert "0.874" in cli("audit -m misvm -d musk1 --repeats 1 --jobs 1").out
