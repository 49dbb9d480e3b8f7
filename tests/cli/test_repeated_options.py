"""--positive adds up, --label-column makes a dataset of each target, and any other repeat is pointed out."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import milbench
from milbench import InputError
from milbench.data.catalogue.sources import Sources
from milbench.data.options import ReadOptions
from milbench.evaluation.predicting import open_new_bags

STAGES = ["negative", "itc", "micro", "macro"] * 4
QUICK = "-m size-only --folds 2 --repeats 1 --jobs 1"


@pytest.fixture
def sheet():
    names = [f"s{number}" for number in range(len(STAGES))]
    Path("bags").mkdir()
    for number, name in enumerate(names):
        np.save(f"bags/{name}.npy", np.random.default_rng(number).normal(size=(2 + number % 3, 3)))
    table = pd.DataFrame({"slide_id": names, "label": STAGES, "tp53": [0, 1] * 8, "cdh1": [None, 0, 1, 1] * 4})
    table.to_csv("bags/labels.csv", index=False)
    return table


def test_positive_labels_add_up(sheet):
    bags = milbench.load("bags", positive=["micro", "Macro"])
    assert bags.labels.tolist() == [0, 0, 1, 1] * 4
    assert bags.class_names == ["neither macro nor micro", "macro or micro"]
    assert milbench.load("bags", positive=["micro"]).class_names == ["not micro", "micro"]
    with pytest.raises(InputError, match="No bag has the label 'mega'"):
        milbench.load("bags", positive=["micro", "mega"])
    with pytest.raises(InputError, match="no bag is negative"):
        milbench.load("bags", positive=STAGES)


def test_a_study_keeps_several_positives_and_one_as_it_always_has(cli, sheet):
    def saved(flags):
        assert cli(f"run {QUICK} -d bags {flags} --save-study study.toml").code == 0
        return tomllib.loads(Path("study.toml").read_text())

    one = saved("--positive micro")
    assert (one["version"], one["reading"]) == (1, {"positive": "micro"})
    two = saved("--positive micro --positive macro")
    assert (two["version"], two["reading"]) == (2, {"positive": ["micro", "macro"]})
    assert cli("run --study study.toml --json").json()[0]["dataset"] == "bags:macro+micro"


def test_a_saved_model_remembers_all_its_positives(cli, sheet):
    assert cli("train -m size-only -d bags --positive micro --positive macro -o model.npz").code == 0
    model = milbench.load_model("model.npz")

    def labels(**options):
        return open_new_bags(model, "bags", ReadOptions(**options), Sources(None, None), False).labels

    assert labels().tolist() == [0, 0, 1, 1] * 4
    sheet[sheet.label != "macro"].to_csv("bags/labels.csv", index=False)
    assert labels().tolist() == [0, 0, 1] * 4
    assert labels(positive="itc") is None


def test_each_target_is_a_dataset_with_its_own_rows(cli, sheet):
    targets = "--label-column tp53 --label-column cdh1 --skip-missing"
    rows = cli(f"datasets bags {targets} --json").json()
    assert [(row["name"], row["bags"]) for row in rows] == [("bags:tp53", 16), ("bags:cdh1", 12)]
    for command in (f"run {QUICK} -d bags {targets} --save-study study.toml", "run --study study.toml"):
        assert [row["dataset"] for row in cli(f"{command} --json").json()] == ["bags:tp53", "bags:cdh1"]
    cli(f"train -m size-only -d bags {targets} -o model.npz").refused("one at a time")
    with pytest.raises(InputError, match="one at a time"):
        milbench.load("bags", label_column=["tp53", "cdh1"])


def test_one_target_is_no_feature_for_another(cli):
    Path("table.csv").write_text("bag,a,b,u\np,0,1,0.5\nq,1,0,0.25\n")
    rows = cli("datasets table.csv --label-column a --label-column b --json").json()
    assert [(row["name"], row["features"]) for row in rows] == [("table.csv:a", 1), ("table.csv:b", 1)]


def test_only_a_repeat_with_another_value_is_pointed_out(cli, sheet):
    start = "datasets bags --positive micro --bag-column"
    assert "An earlier --bag-column has no effect" in cli(f"{start} label --bag-column=slide_id").err
    assert "An earlier" not in cli(f"{start} slide_id --bag-column slide_id").err
