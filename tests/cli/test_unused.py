"""No argument or flag is ignored in silence."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import milbench
from milbench.data.flags import FLAGS
from tests.samples import witness_bags

NO_EFFECT = "no effect"
RUN = "run -m size-only -d bags.csv"
# These only permit something, or say how to read what a table may hold, so they apply even where nothing changes.
PERMISSIONS = {"impute", "skip_missing"}
FOR_TABLES = {"encoding", "decimal"}


@pytest.fixture
def kinds(table):
    bags = witness_bags(8)
    owners = np.repeat(np.arange(8), bags.sizes)
    savemat("bags.mat", {"features": bags.instances, "bag_ids": owners, "labels": bags.labels[owners]})
    Path("folder").mkdir()
    for number, bag in enumerate(bags):
        np.save(f"folder/{number}.npy", bag)
    return {
        "catalogue": "digits",
        "Bags": bags,
        "matrices": list(bags),
        "mat": "bags.mat",
        "folder": "folder",
        "table": table,
        "DataFrame": pd.read_csv(table),
    }


@pytest.mark.parametrize("kind", ["catalogue", "Bags", "matrices", "mat", "folder", "table", "DataFrame"])
def test_a_reading_flag_that_cannot_apply_is_refused_or_warned_of(kinds, kind, caplog):
    values = {"encoding": "latin-1", "decimal": ".", "layout": "uci-musk", "task": "survival"}
    applying = PERMISSIONS | (FOR_TABLES if kind in ("table", "DataFrame") else set())
    for flag in FLAGS.values():
        if flag.name in applying:
            continue
        caplog.clear()
        try:
            milbench.load(kinds[kind], **{flag.keyword: values.get(flag.name, "nowhere")})
        except milbench.InputError:
            continue
        assert f"{flag.spelling} has no effect" in caplog.text


def test_a_catalogue_dataset_takes_the_labels_that_it_is_given():
    own = milbench.load("digits").labels
    shuffled = np.random.default_rng(0).permutation(own)
    assert milbench.load("digits", labels=shuffled).labels.tolist() == shuffled.tolist()
    assert milbench.load("digits", labels=np.linspace(0, 1, len(own))).task == "regression"
    assert milbench.load("digits").labels.tolist() == own.tolist()


@pytest.mark.parametrize("flag", ["--folds 10", "--repeats 5", "--seed 0", "--encoding utf-8"])
def test_a_default_beside_a_study_is_refused_like_any_value(cli, flag):
    cli(f"run --study yan2018 {flag}").refused(flag.split()[0])


def test_folds_beside_splits(cli, table, caplog):
    assert NO_EFFECT not in cli(f"{RUN} --folds 2 --repeats 1 --save-splits splits.csv").err
    assert NO_EFFECT not in cli(f"{RUN} --splits splits.csv --save-study study.toml").err
    assert NO_EFFECT not in cli("run --study study.toml").err
    assert "--folds has no effect" in cli(f"{RUN} --splits splits.csv --folds 10").err
    caplog.clear()
    milbench.evaluate("size-only", table, splits="splits.csv", repeats=5)
    assert "--repeats has no effect" in caplog.text


def test_a_flag_given_twice(cli, table):
    assert "An earlier --folds has no effect" in cli(f"{RUN} --folds 3 --folds=2 --repeats 1").err


def test_flags_of_a_report_that_it_has_no_use_for(cli, table):
    assert cli(f"{RUN} --folds 2 --repeats 1").code == 0
    assert NO_EFFECT not in cli("report").err
    for flag in ("--decimal ,", "--test nemenyi", "--by-family"):
        assert f"{flag.split()[0]} has no effect" in cli(f"report {flag}").err


def test_no_output_takes_the_place_of_a_folders_names(cli, table):
    assert cli(f"{RUN} --folds 2 --repeats 1").code == 0
    cli("report -o results/names.json").refused("names")
    assert cli(f"{RUN} --folds 2 --repeats 1 --name Size=size-only").code == 0
    cli("report --reference --results elsewhere -o results/names.json").refused("names")


def test_a_dead_link_is_named(cli, kinds):
    Path("folder/0.npy").unlink()
    Path("folder/0.npy").symlink_to("gone.npy")
    cli("datasets folder").refused("0.npy", "gone.npy")
    Path("data.csv").symlink_to("gone.csv")
    cli("datasets data.csv").refused("data.csv", "gone.csv")
