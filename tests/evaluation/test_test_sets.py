"""Fixed test sets, external cohorts and patients."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from milbench.results.intervals import resampled_bags
from tests.samples import table_text, witness_bags

RUN = "run -m simplemil --jobs 1"


def cohort(name, count, seed, prefix, names=("benign", "tumour")):
    """Two bags of one class per patient."""
    frame = pd.read_csv(io.StringIO(table_text(witness_bags(count, seed=seed, shift=1.5), names)))
    number = frame["bag"].str[1:].astype(int)
    frame.assign(bag=prefix + frame["bag"], patient=prefix + (number // 4 * 2 + number % 2).astype(str)).to_csv(
        name, index=False
    )


def test_an_external_cohort(cli):
    cohort("home.csv", 24, 0, "h"), cohort("away.csv", 40, 1, "a")
    command = f"{RUN} -d home.csv --positive tumour --test away.csv"
    (row,) = cli(f"{command} --json --save-scores scores.csv").json()
    scores = pd.read_csv("scores.csv").merge(pd.read_csv("away.csv")[["bag", "patient"]].drop_duplicates())
    right = ((scores["score"] > 0) == scores["label"]).groupby(scores["patient"]).mean()
    assert len(scores) == 40 and row["accuracy"] == pytest.approx(right.mean())
    plain = stats.bootstrap([right], np.mean, method="percentile", random_state=0).confidence_interval
    assert row["bounds"]["accuracy"] == pytest.approx(plain, abs=0.03) and row["interval_method"] == "bootstrap"
    patients = scores.groupby("patient")[["score", "label"]].mean()
    assert row["per_patient"]["accuracy"] == ((patients["score"] > 0) == patients["label"]).mean()
    again = cli(command)
    assert "Training" not in again.err and "20 patients" in again.out and "±" not in again.out
    assert cli("report --format json").json()["results"] == [row]
    cli(f"{RUN} -d home.csv --positive tumour --test home.csv").refused("both")


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12))
def test_patients_are_resampled_whole(patients):
    patients = np.array(patients)
    for sample in next(resampled_bags(patients)):
        counts = np.bincount(sample, minlength=len(patients))
        assert all(np.ptp(counts[patients == patient]) == 0 for patient in set(patients))


def test_the_baseline_of_a_fixed_test_set_is_over_its_bags(cli, table):
    tested = {0, 2, 4, 6, 1}
    # Training has 8 negative and 11 positive bags, and so the baseline answers positive.
    rows = [f"b{bag},{'test' if bag in tested else 'train'}" for bag in range(24)]
    Path("splits.csv").write_text("\n".join(["bag,role", *rows]))
    (row,) = cli(f"{RUN} -d bags.csv --splits splits.csv --json").json()
    assert row["majority"] == row["baseline"]["accuracy"] == 0.2


def test_test_sets_that_mostly_overlap_get_no_interval(cli, table):
    rows = [f"b{bag},{fold},{'test' if fold <= bag < fold + 6 else 'train'}" for fold in range(3) for bag in range(24)]
    Path("splits.csv").write_text("\n".join(["bag,fold,role", *rows]))
    command = f"{RUN} -d bags.csv --splits splits.csv"
    assert not any(cli(f"{command} --json").json()[0]["intervals"].values())
    assert "±" not in cli(command).out and "no interval" in cli(command).out


def test_a_saved_model_remembers_its_reading_and_its_bags(cli):
    cohort("home.csv", 24, 0, "h"), cohort("away.csv", 8, 1, "a")
    for name in ("home.csv", "away.csv"):
        pd.read_csv(name).rename(columns={"bag": "scan", "label": "dx"}).assign(note="seen").to_csv(name, index=False)
    cli(
        "train -m simplemil -d home.csv --bag-column scan --label-column dx --positive tumour --ignore-column note -o m"
    )
    new, old = cli("predict m away.csv"), cli("predict m home.csv")
    assert new.out.count("\n") == 9 and "accuracy" in new.err and "was trained on" not in new.err
    assert "was trained on 24 of these 24 bags" in old.err
    pd.read_csv("home.csv").iloc[::-1, ::-1].to_csv("reversed.csv", index=False)
    assert "was trained on 24 of these 24 bags" in cli("predict m reversed.csv").err


def test_new_bags_of_zeros_and_ones_are_not_taken_for_those_trained_on(cli):
    rows = [f"b{index},{index % 2},{','.join(f'{index:05b}')}" for index in range(32)]
    Path("home.csv").write_text("\n".join(["bag,label,a,b,c,d,e", *rows[:20]]))
    Path("away.csv").write_text("\n".join(["bag,label,a,b,c,d,e", *rows[19:]]))
    cli("train -m simplemil -d home.csv -o m")
    assert "was trained on 1 of these 13 bags (b19)" in cli("predict m away.csv").err


def test_a_score_that_is_not_finite_names_its_bags(cli, table):
    cli("train -m dpminn:steps=20 -d bags.csv -o model")
    table.write_text(table.read_text() + "huge,0,3e38,3e38,3e38,3e38,3e38\n")
    result = cli("predict model bags.csv")
    result.refused("huge", "NaN", code=1)
    assert result.out == ""
    rows = [f"b{bag},{'test' if bag < 4 else 'train'}" for bag in range(24)]
    Path("splits.csv").write_text("\n".join(["bag,role", "huge,test", *rows]))
    result = cli("run -m dpminn:steps=20 -d bags.csv --splits splits.csv")
    assert result.code == 1 and "score of huge is NaN" in result.err
