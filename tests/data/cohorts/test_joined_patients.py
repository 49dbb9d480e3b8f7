"""The rows that --join matches may be patients, hospitals or samples."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import milbench
from milbench.cli import invoke

BY_FILE = "left(file, 3) = pt"
BY_HOSPITAL = "hospital = centre"


@pytest.fixture(autouse=True)
def cohort():
    """Twelve patients in three hospitals, each with two samples of two slides."""
    rows = [
        {
            "slide": f"p{patient:02}{sample}{slide}",
            "block": f"p{patient:02}{sample}",
            "pt": f"p{patient:02}",
            "hospital": f"H{patient % 3}",
            "stage": patient // 2,
            "label": patient % 2,
        }
        for patient in range(12)
        for sample in "ab"
        for slide in "12"
    ]
    slides = pd.DataFrame(rows)
    Path("bags").mkdir()
    rng = np.random.default_rng(0)
    for name in slides["slide"]:
        np.save(f"bags/{name}.npy", rng.normal(size=(2, 3)))
    slides.to_csv("slides.csv", index=False)
    slides.drop(columns="slide").drop_duplicates().to_csv("samples.csv", index=False)
    slides.drop(columns=["slide", "block"]).drop_duplicates().to_csv("people.csv", index=False)
    pd.DataFrame({"centre": ["H0", "H1", "H2"], "scanner": list("xxy")}).to_csv("centres.csv", index=False)
    return slides


def warnings_of(bags):
    return " ".join(str(note) for note in bags.notes if str(note).startswith("Warning"))


@pytest.mark.parametrize("option", ["site_column", "group_column"])
def test_joined_sites_and_groups_are_not_the_patients(option):
    bags = milbench.load(
        "bags", labels=["people.csv", "centres.csv"], join=[BY_FILE, BY_HOSPITAL], **{option: "hospital"}
    )
    assert len(set(bags.patients)) == 12
    assert not warnings_of(bags)


def test_joined_hospitals_are_warned_of_until_the_patients_are_named():
    options = {"labels": ["slides.csv", "centres.csv"], "join": BY_HOSPITAL}
    assert "makes patients of the 3 values of 'centre'" in warnings_of(milbench.load("bags", **options))
    for column in ("pt", "centre"):
        assert not warnings_of(milbench.load("bags", patient_column=column, **options))


def test_joined_samples_do_not_hide_their_patients():
    options = {"labels": "samples.csv", "join": "left(file, 4) = block"}
    assert "use --patient-column pt; if not, --patient-column block" in warnings_of(milbench.load("bags", **options))
    bags = milbench.load("bags", patient_column="pt", **options)
    assert len(set(bags.groups)) == 12
    assert not warnings_of(bags)


def test_the_source_of_a_target_is_not_taken_for_patients():
    bags = milbench.load("bags", labels="people.csv", join=BY_FILE, column="late=stage > 2", label_column="late")
    assert len(set(bags.patients)) == 12
    assert not warnings_of(bags)


def test_loaded_groups_split_no_patient(cohort):
    cohort.loc[0, "hospital"] = "H1"
    cohort.to_csv("slides.csv", index=False)
    bags = milbench.load("bags", labels="slides.csv", patient_column="pt", group_column="hospital")
    assert sorted(set(bags.groups)) == ["H0", "H2"]
    assert pd.Series(bags.groups).groupby(bags.patients).nunique().max() == 1


def test_several_targets_are_told_how_to_have_their_own_positives(capsys):
    command = ["datasets", "bags", "--labels", "slides.csv", "--label-column", "hospital", "--label-column", "label"]
    assert invoke([*command, "--positive", "H1", "--positive", "1"]) == 2
    advice = " ".join(capsys.readouterr().err.split()).partition("as in ")[2].removesuffix(".")
    assert shlex.split(advice) == ["--column", "hospital=hospital in ('H1')"]
    assert invoke([*command, *shlex.split(advice)]) == 0


def test_a_test_cohort_with_nothing_to_join_is_asked_for_its_sheet(capsys):
    command = ["run", "-m", "probe", "-d", "bags", "--labels", "people.csv", "--join", BY_FILE, "--test", "bags"]
    assert invoke(command) == 2
    assert "--test-labels" in capsys.readouterr().err


def test_a_report_names_the_patients_once(capsys):
    data = ["-d", "bags", "--labels", "slides.csv", "--patient-column", "pt"]
    assert invoke(["run", "-m", "probe:C=1", *data, "--folds", "2", "--repeats", "1", "--jobs", "1"]) == 0
    assert invoke(["report"]) == 0
    assert "the bags of each patient together" in " ".join(capsys.readouterr().out.split())


def test_shared_barcodes_come_with_the_options_that_name_their_patients(capsys):
    Path("coded").mkdir()
    names = [f"TCGA-AA-{patient:04}-{sample}" for patient in range(6) for sample in ("01", "06")]
    for number, name in enumerate(names):
        np.save(f"coded/{name}.npy", np.random.default_rng(number).normal(size=(2, 3)))
    pd.DataFrame({"slide": names, "label": [0, 1] * 6}).to_csv("coded/labels.csv", index=False)
    command = ["run", "-m", "probe:C=1", "-d", "coded", "--folds", "2", "--repeats", "1", "--jobs", "1"]
    assert invoke(command) == 0
    advice = " ".join(capsys.readouterr().err.split()).partition("For a folder, add ")[2].partition(".")[0]
    assert invoke([*command, *shlex.split(advice)]) == 0
    assert "names 6 patients for 12 bags" in capsys.readouterr().err
