"""A patient is not a group, and no option hides a patient who is on both sides."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from milbench import Bags, load
from milbench.data.checks.misleading import check_bags
from milbench.data.units import groups_of, linked, patients_of
from milbench.errors import InputError
from milbench.evaluation.studies.files import read_study, study_text

RUN = "run -m size-only --jobs 1 --json"
EXTERNAL = f"{RUN} -d a.csv --test b.csv"


def cohort(prefix="A", patient="P", seed=0, column="case_id"):
    """12 patients from 4 hospitals, with two slides each, of two instances."""
    rows = np.arange(48)
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(48, 3)), columns=["f1", "f2", "f3"])
    frame["bag"] = [f"{prefix}{row // 2}" for row in rows]
    frame[column] = [f"{patient}{row // 4}" for row in rows]
    frame["label"] = rows // 4 % 2
    return frame


def with_hospitals(frame):
    return frame.assign(hospital=[f"H{row // 12}" for row in range(48)])


def write(**frames):
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv", index=False)


def warnings_of(result):
    return " ".join(result.json()[0]["warnings"])


@pytest.mark.parametrize(("column", "named"), [("case_id", None), ("who", "who")])
def test_patients_stay_patients_beside_groups(column, named):
    frame = with_hospitals(cohort(column=column))
    bags = load(frame, patient_column=named, group_column="hospital")
    assert (len(set(patients_of(bags))), len(set(groups_of(bags))), bags.n_features) == (12, 4, 3)
    by_default = load(frame, patient_column=named, ignore_columns="hospital")
    assert by_default.groups.tolist() == bags.patients.tolist()


def test_groups_stand_for_patients_unless_they_are_sites():
    frame = with_hospitals(cohort()).drop(columns="case_id")
    assert len(set(patients_of(load(frame, group_column="hospital")))) == 4
    assert patients_of(load(frame, group_column="hospital", site_column="hospital")) is None


def test_given_patients_are_the_groups_unless_that_was_turned_off():
    bags = Bags.from_arrays(np.ones((4, 1, 1)), [0, 0, 1, 1], patients=list("ppqq"))
    assert load(bags).groups.tolist() == list("ppqq")
    assert load(load(bags, group_column="none")).groups is None
    assert load(load(cohort(), group_column="none")).groups is None


def test_groups_are_linked_through_their_patients():
    assert linked(np.array(list("DCCBBAE")), np.array(list("ppqqrst"))).tolist() == list("BBBBBAE")


def test_a_patient_in_two_groups_stays_on_one_side(cli):
    frame = with_hospitals(cohort())
    frame.loc[:1, "hospital"] = "H3"
    write(a=frame)
    assert cli(f"{RUN} -d a.csv --group-column hospital --folds 3 --repeats 2 --save-scores s.csv").code == 0
    scores = pd.read_csv("s.csv").merge(frame[["bag", "case_id", "hospital"]], on="bag")
    for column in ("case_id", "hospital"):
        assert scores.groupby(["repeat", column])["fold"].nunique().max() == 1


def test_a_blank_patient_is_refused_with_a_remedy_that_leaks_nothing():
    frame = cohort()
    frame.loc[:1, "case_id"] = ""
    with pytest.raises(InputError, match=r"no patient.*--skip-missing"):
        load(frame)
    bags = load(frame, skip_missing=True)
    assert (len(bags), len(set(bags.groups))) == (23, 12)


@pytest.mark.parametrize("options", ["", "--group-column none", "--group-column bag", "--ignore-column case_id"])
@pytest.mark.parametrize("blank", [False, True])
def test_nothing_turns_off_the_check_for_shared_patients(cli, options, blank):
    other = cohort("B", seed=1)
    if blank:
        other.loc[:1, "case_id"] = ""
    write(a=cohort(), b=other)
    cli(f"{EXTERNAL} {options}").refused("Patients in both", "(12)", "--separate-ids")


def test_cohorts_are_compared_by_the_same_column(cli):
    other = cohort("B", "Q", 1, "subject").assign(case_id=cohort()["case_id"])
    write(a=cohort(), b=other)
    cli(EXTERNAL).refused("Patients in both")


@pytest.mark.parametrize("options", ["", "--group-column case_id", "--patient-column case_id"])
def test_a_cohort_without_patients_gets_a_warning(cli, options):
    write(a=cohort(), b=cohort("B", seed=1).drop(columns="case_id"))
    assert "b.csv has no column of patients" in warnings_of(cli(f"{EXTERNAL} {options}"))


def test_cohorts_that_only_number_alike(cli):
    write(a=cohort(), b=cohort(seed=1))
    cli(EXTERNAL).refused("--separate-ids")
    assert "12 names of patients are in both" in warnings_of(cli(f"{EXTERNAL} --separate-ids"))
    (stored,) = Path("results").glob("*/*.json")
    assert len(set(json.loads(stored.read_text())["patients"])) == 24
    write(b=cohort("B", "Q"))
    cli(f"{EXTERNAL} --separate-ids").refused("identical features")


@pytest.mark.parametrize("merging", ["", "--merge-by case_id"])
def test_predict_knows_training_patients_and_slides(cli, merging):
    renamed = cohort("B").drop(columns="case_id")
    write(a=cohort("Slide", "Person"), same=cohort("B", "Person", 1), new=cohort("B", "Q", 1), renamed=renamed)
    assert cli(f"train -m size-only -d a.csv -o m.npz {merging}").code == 0
    assert "trained on 12 of these patients" in cli("predict m.npz same.csv").err
    assert "trained on 24 of these 24 bags" in cli("predict m.npz renamed.csv").err
    assert "trained on" not in cli("predict m.npz same.csv --separate-ids").err
    assert "trained on" not in cli("predict m.npz new.csv").err
    content = Path("m.npz").read_bytes().replace(b"\0", b"").lower()
    assert b"person1" not in content and b"slide1" not in content


def test_a_column_of_slide_ids_names_no_patients():
    frame = cohort()
    frame["case_id"] = frame["bag"] + ".svs"
    bags = load(frame)
    assert bags.patients is None
    assert any(note.startswith("Warning") and "own ids" in note for note in bags.notes)
    assert len(set(load(frame, patient_column="case_id").patients)) == 24


@pytest.mark.parametrize(("prefix", "ignored"), [("", ()), ("P", "pid")])
def test_a_tables_column_that_behaves_like_patients(prefix, ignored):
    frame = cohort(patient=prefix, column="pid")
    assert any("--patient-column pid" in note for note in load(frame, ignore_columns=ignored).notes)
    frame["label"] = np.arange(48) // 2 % 2
    assert not any("pid" in note for note in load(frame, ignore_columns=ignored).notes)


def test_merging_hides_no_duplicate():
    frame = cohort()
    frame.iloc[4:6, :3] = frame.iloc[0:2, :3].to_numpy()
    warnings = " ".join(check_bags(load(frame, merge_by="case_id")))
    assert "1 slides duplicate one in another bag, such as A0 of P0 and A2 of P1" in warnings


def test_a_study_has_version_2_only_if_it_needs_it(cli):
    write(bags=cohort(column="who"), other=cohort(seed=1, column="who"))
    for version in (1, 2):
        file = Path(shutil.copy(Path(__file__).parents[2] / f"formats/study-{version}.toml", "s.toml"))
        assert f"version = {version}" in study_text(read_study(file), Path())
    assert cli("run --study s.toml --jobs 1 --json").json()[0]["status"] == "finished"


def test_figures_per_patient_reach_every_output(cli):
    write(a=with_hospitals(cohort()))
    run = "run -m simplemil --jobs 1 --json -d a.csv --group-column hospital --folds 2 --repeats 1 --save-scores s.csv"
    figures = cli(run).json()[0]["per_patient"]
    assert figures["patients"] == 12

    scores = pd.read_csv("s.csv")
    assert list(scores) == ["model", "dataset", "repeat", "fold", "bag", "label", "score", "patient", "patient_score"]
    assert scores["patient"].nunique() == 12
    assert np.allclose(scores["patient_score"], scores.groupby("patient")["score"].transform("mean"))

    for form in ("text", "markdown", "latex", "html"):
        assert "12 patients" in " ".join(cli(f"report --format {form}").out.split())
    Path("r.csv").write_text(cli("report --format csv").out)
    assert pd.read_csv("r.csv")["simplemil (per patient)"][0] == pytest.approx(figures["accuracy"])
    assert [row["model"] for row in cli("report --scores r.csv --format json").json()["results"]] == ["simplemil"]


def test_a_split_file_tells_patients_from_groups(cli):
    frame = with_hospitals(cohort())
    roles = pd.DataFrame({"bag": frame["bag"].unique(), "split": (["train"] * 4 + ["test"] * 2) * 4})
    write(a=frame, s=roles)
    warnings = warnings_of(cli(f"{RUN} -d a.csv --group-column hospital --splits s.csv"))
    assert "has groups in both training and test" in warnings
    assert "has patients in both" not in warnings
