from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.samples import table_text, witness_bags

RUN = "run -m simplemil -d bags.csv --folds 3 --repeats 2 --jobs 1"


def test_the_table(cli, table):
    result, (row,) = cli(RUN), cli(f"{RUN} --json").json()
    assert (
        f"{row['accuracy']:.3f} ± {row['intervals']['accuracy']:.3f}" in result.out
        and "larger class: 0.500" in result.out
    )
    assert "'1' is taken as positive" in result.err and "Training: 6 fits" in result.err and row["folds"] == 6


def test_presets_are_applied_and_printed(cli, mirror):
    assert (
        "preset fox: lr=0.001, weight_decay=0.01, steps=5,"
        in cli("run -m dpminn:steps=5 -d fox --repeats 1 --jobs 1").out
    )


def test_wrong_calls(cli, table):
    cli("run -m dpminn -d musk3").refused("Did you mean musk")
    cli("run -d digits").refused("--model")
    for flags, cause in {
        "--folds 13": "--folds 12",
        "--folds 1": "at least 2",
        "--jobs 0": "--jobs",
        "--repeats 999999": "at most",
        "--timeout 0": "--timeout",
    }.items():
        cli(f"{RUN} {flags}").refused(cause)
    assert not Path("results").exists()


def test_exported_scores_give_the_metrics(cli, table):
    (row,) = cli(f"{RUN} --save-scores scores.csv --pooled --json").json()
    repeats = [roc_auc_score(part["label"], part["score"]) for _, part in pd.read_csv("scores.csv").groupby("repeat")]
    assert row["auc"] == pytest.approx(sum(repeats) / 2)


def test_exported_splits_give_the_same_cell(cli, table):
    table.write_text(table.read_text().replace("b1,", "=1+1,"))
    first = cli(f"{RUN} --save-splits splits.csv --json").json()
    assert ",'=1+1," in Path("splits.csv").read_text()
    again = cli("run -m simplemil -d bags.csv --splits splits.csv --json")
    assert again.json() == first and "Training" not in again.err


def test_the_users_folds(cli, table):
    def run(header, rows):
        Path("splits.csv").write_text("\n".join([header, *rows]))
        return cli("run -m simplemil -d bags.csv --splits splits.csv --jobs 1")

    rows = [f"b{index};{'AB'[index % 2] if index < 4 else 'C' if index < 12 else 'D'}" for index in range(24)]
    assert "have one class" in " ".join(run("My folds\nBag ID;Fold", rows).out.split())
    assert "does not list the bags b23" in run("bag;fold", rows[:-1]).err
    run("bag;fold", [*rows, "b99;A"]).refused("no bag b99")
    run("bag;fold", [*rows, "b0;B"]).refused("b0 on both sides")
    run("bag;fold", [*rows[:-1], "b23;NA"]).refused("Row 25: 'NA' is no fold")
    run("bag;fold", [*(f"b{index};{index % 3}" for index in range(23)), "b23;two"]).refused("'two' is no fold")
    roles = [f"b{index},{'Test' if index < 6 else 'training'}" for index in range(24)]
    assert run("bag,split", roles).code == 0
    run("bag,split", [*roles, "b0,train"]).refused("b0 on both sides")
    run("bag,split", [*roles, "b0,val"]).refused("not val")


def test_groups_imputation_and_warnings(cli):
    Path("bags.csv").write_text(table_text(witness_bags(24)))
    frame = pd.read_csv("bags.csv").assign(
        patient=lambda rows: rows["bag"].str[1:].astype(int) // 4, leak=lambda rows: rows["label"]
    )
    frame.loc[3, "f2"] = None
    frame.to_csv("bags.csv", index=False)
    cli(f"{RUN} --group-column patient").refused("Row 5, column 'f2'", "--impute")
    result = cli(f"{RUN} --group-column patient --impute median --save-splits splits.csv")
    assert result.code == 0 and "'leak' gives away the label" in result.err
    splits = pd.read_csv("splits.csv").assign(patient=lambda rows: rows["bag"].str[1:].astype(int) // 4)
    assert splits.groupby(["repeat", "fold", "patient"])["role"].nunique().max() == 1
