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
