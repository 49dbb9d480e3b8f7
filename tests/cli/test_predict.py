"""`train` and `predict`."""

import io
from pathlib import Path

import pandas as pd
import pytest

import milbench
from tests.samples import table_text, witness_bags, write_folder


@pytest.fixture
def frame(cli):
    Path("train.csv").write_text(table_text(witness_bags(), ("normal", "tumour")))
    assert cli("train -m attention:steps=400 -d train.csv --positive tumour -o model").code == 0
    return pd.read_csv(io.StringIO(table_text(witness_bags(10, seed=1), ("normal", "tumour"))))


def predicted(cli, frame, flags=""):
    frame.to_csv("new.csv", index=False)
    return cli(f"predict model new.csv {flags}")


def test_labels_come_in_the_users_names_with_metrics_where_known(cli, frame):
    result = predicted(cli, frame)
    rows = pd.read_csv(io.StringIO(result.out))
    assert list(rows) == ["bag", "score", "label", "probability_normal", "probability_tumour"]
    assert rows["label"].tolist() == ["normal", "tumour"] * 5
    assert "accuracy 1.000" in result.err
    assert "accuracy 1.000" in predicted(cli, frame.query("label == 'normal'")).err
    unknown = predicted(cli, frame.assign(label=frame["label"].map({"normal": 0, "tumour": 1})))
    assert unknown.out == result.out and "--positive" in unknown.err and "accuracy" not in unknown.err


def test_the_models_negative_class_cannot_be_made_positive(cli, frame):
    result = predicted(cli, frame, "--positive normal")
    assert "takes 'normal' for negative" in result.err and "accuracy" not in result.err


def test_columns_are_matched_by_name(cli, frame):
    expected, bare = predicted(cli, frame).out, frame.drop(columns="label")
    result = predicted(cli, bare.iloc[:, ::-1].rename(columns=str.upper))
    assert result.out == expected and "accuracy" not in result.err
    predicted(cli, bare.rename(columns={"f1": "g1"})).refused("Missing: f1", "Unknown: g1", "every feature")
    predicted(cli, bare.assign(age=1)).refused("Unknown: age", "--ignore-column")
    assert predicted(cli, bare.assign(age=1), "--ignore-column age").out == expected


def test_instances_with_coordinates_and_a_plot(cli, frame):
    bags = witness_bags(10, seed=1)
    write_folder(bags, Path("slides"), "h5")
    Path("slides/labels.csv").unlink()
    result = cli("predict model slides --instances --plot weights.png --output weights.csv")
    rows = pd.read_csv("weights.csv")
    assert "by position" in result.err and list(rows) == ["bag", "instance", "score", "x", "y"]
    assert rows.groupby("bag")["score"].sum().tolist() == pytest.approx([1] * 10)
    assert rows["score"][bags.instance_labels == 1].min() > 0.5 and rows["y"][1] == 256
    assert Path("weights.png").read_bytes()[1:4] == b"PNG"
    Path("maps").mkdir()
    assert cli("predict model slides --plot maps").code == 0 and len(list(Path("maps").iterdir())) == 10


def test_auto_is_the_default_and_says_what_it_leaned_on(cli, table):
    assert "weight of bag-forest" in cli("train -d bags.csv -o model").out
    assert milbench.load_model("model").weights_.sum() == pytest.approx(1)
    assert cli("predict model bags.csv --instances").out.count("\n") == table.read_text().count("\n")
    cli("train -m mind -d bags.csv -o model")
    cli("predict model bags.csv --instances").refused("whole bags")


def test_imputation_is_saved_with_the_model(cli, frame):
    frame.loc[0, "f3"] = None
    predicted(cli, frame).refused("Row 2", "missing")
    cli("train -m mind -d train.csv --positive tumour --impute median --tune -o model")
    assert predicted(cli, frame).code == 0


def test_wrong_calls(cli, table):
    cli("train -m mind -d bags.csv -o bags.csv").refused("is an input")
    cli("train -m mind -d classic -o model").refused("is a suite")
    cli("predict bags.csv bags.csv").refused("not from `milbench train`")
    cli("predict nothing bags.csv").refused("No such file")
