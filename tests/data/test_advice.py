"""Each refusal or warning prints options. Pasted into the same command, they must give the right bags and targets."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.advice import advised, opened, write_slides

SLIDES = [f"s{number:02}" for number in range(12)]
SHEET = "datasets features --labels sheet.csv"


@pytest.fixture
def follow(cli):
    """The bags of a command with the options that its own message prints after these words."""

    def run(command, after, more=""):
        words = shlex.split(command)
        result = cli("", *words)
        options = advised(" ".join((result.out + result.err).split()), after)
        return opened([*words, *options, *more.split()])

    return run


def write_sheet(slides=SLIDES, name="sheet.csv", folder="features", **columns):
    write_slides(slides, folder)
    pd.DataFrame({"slide_id": slides, **columns}).to_csv(name, index=False)


def names_of(bags):
    return [bags.class_names[label] for label in bags.labels]


@pytest.mark.parametrize("flag", ["--event-column", "--censored-column"])
@pytest.mark.parametrize("event", [1, 2])
def test_each_reading_of_event_codes_is_offered(follow, flag, event):
    codes = [1, 2, 2] * 4
    write_sheet(time=range(1, 13), **{"vital status": codes})
    bags = follow(f"{SHEET} --time-column time {flag} 'vital status'", f"If the event is '{event}'")
    assert bags.labels["event"].tolist() == [code == event for code in codes]


@pytest.mark.parametrize(
    ("after", "events"),
    [
        ("If the event is 'Dead',", [True, False, False]),
        ("If the event is 'Dead' or 'Lost'", [True, False, True]),
        ("If 'Lost' means that it is not known", [True, False]),
    ],
)
def test_a_third_status(follow, after, events):
    write_sheet(time=range(1, 13), status=["Dead", "Alive", "Lost", "[Not Available]"] * 3)
    bags = follow(f"{SHEET} --time-column time --event-column status --skip-missing", after)
    assert bags.labels["event"].tolist() == events * 3


def test_a_rare_class(follow):
    grades = ["None", "Severe"] * 5 + ["Crohn's", "Other"]
    write_sheet(label=grades)
    assert names_of(follow(SHEET, "Too rare", "--positive Severe")) == grades[:10]


@pytest.mark.parametrize(("after", "count"), [("they are one class", 3), ("they are two", 4)])
def test_labels_that_differ_in_case(follow, after, count):
    write_sheet(label=["idc", "IDC", "IDC", "IDC"] + ["ILC", "MDLC"] * 4)
    assert len(follow(SHEET, after).class_names) == count


def test_text_among_targets(follow):
    write_sheet(label=[number + 0.5 for number in range(10)] + [">100", "inactive"])
    assert follow(SHEET, "To leave such bags out").labels.tolist() == [number + 0.5 for number in range(10)]


def test_slides_of_a_patient_that_conflict(follow):
    write_sheet(patient=np.repeat(list("abcdef"), 2), label=[0, 1, 1, 0, 0, 0, 1, 1, 0, 0, 1, 1])
    bags = follow(f"{SHEET} --merge-by patient", "To leave such bags out")
    assert dict(zip(bags.ids, bags.labels.tolist(), strict=True)) == {"c": 0, "d": 1, "e": 0, "f": 1}


def test_a_slide_with_no_site(follow):
    write_sheet(label=[0, 1] * 6, site=["", *"ababababab", "a"])
    assert list(follow(f"{SHEET} --site-column site", "To leave out such rows").ids) == SLIDES[1:]


@pytest.mark.parametrize("pattern", ["patient_{:03}_node_{}", "P{}-{}"])
def test_a_patient_inside_a_slides_name(follow, pattern):
    slides = [pattern.format(patient, node) for patient in range(6, 12) for node in range(2)]
    write_slides(slides)
    pd.DataFrame({"patient": slides, "label": [0, 1] * 6}).to_csv("sheet.csv", index=False)
    bags = follow(SHEET, "If the patients are")
    assert pd.factorize(np.array(bags.groups))[0].tolist() == np.repeat(range(6), 2).tolist()


@pytest.mark.parametrize("pattern", ["{}-01Z-DX{}", "{}_{}", "HE_{}_{}", "{1}.{0}"])
@pytest.mark.parametrize("first", [1, 10])
def test_a_sheet_of_patients_beside_files_that_hold_their_names(follow, pattern, first):
    labels = {f"P{number}": number % 2 for number in range(first, first + 12)}
    patients = {pattern.format(patient, slide): patient for patient in labels for slide in "ab"}
    write_slides(patients)
    pd.DataFrame(labels.items(), columns=["Patient ID", "label"]).to_csv("sheet.csv", index=False)
    bags = follow(SHEET, "belongs to")
    assert len(bags) == 24
    assert list(bags.groups) == [patients[name] for name in bags.ids]
    assert bags.labels.tolist() == [labels[patient] for patient in bags.groups]


@pytest.mark.parametrize("spelling", ["TCGA-ZZ-{}", "tcga.zz.{}"])
@pytest.mark.parametrize("uuid_column", ["case_id", "uuid"])
def test_sheets_that_match_on_another_column(follow, spelling, uuid_column):
    write_sheet(PATIENT=[f"TCGA-ZZ-{9000 + number}" for number in range(12)])
    rows = [(f"{number:x}fe-{number}", spelling.format(9000 + number), int(number < 5)) for number in range(12)]
    pd.DataFrame(rows[::-1], columns=[uuid_column, "submitter_id", "label"]).to_csv("clinical.csv", index=False)
    bags = follow(f"{SHEET} --labels clinical.csv", "belongs to")
    assert (list(bags.ids), bags.labels.tolist()) == (SLIDES, [1] * 5 + [0] * 7)


def test_an_id_that_could_be_a_patients_or_a_slides(follow):
    write_sheet(id=range(12), patient_id=range(11, -1, -1))
    pd.DataFrame({"id": range(12), "label": [1] * 5 + [0] * 7}).to_csv("patients.csv", index=False)
    assert follow(f"{SHEET} --labels patients.csv", "If it names patients").labels.tolist() == [0] * 7 + [1] * 5
    assert follow(f"{SHEET} --labels patients.csv", "if not").labels.tolist() == [1] * 5 + [0] * 7


def test_several_rows_of_a_patient_that_conflict(follow):
    write_sheet(patient=[f"P{number}" for number in range(12)])
    rows = [(f"P{number}", "first", number % 2) for number in range(12)] + [("P0", "second", 1)]
    pd.DataFrame(rows, columns=["patient", "visit", "label"]).to_csv("visits.csv", index=False)
    assert follow(f"{SHEET} --labels visits.csv", "To choose").labels.tolist() == [0, 1] * 6


@pytest.mark.parametrize(
    ("after", "expected"),
    [("To leave such bags out", [1, 0]), ("is negative", [1, 0, 0]), ("is positive", [1, 0, 1])],
)
def test_a_label_that_only_the_test_cohort_has(cli, after, expected):
    write_sheet(subtype=["ILC", "IDC"] * 6)
    write_sheet([f"t{number}" for number in range(6)], "other.csv", "other", subtype=["ILC", "IDC", "MDLC"] * 2)
    reading = "--labels sheet.csv --label-column subtype --positive ILC"
    message = cli(f"run -m size-only -d features {reading} --test other --test-labels other.csv").err
    assert "--positive" not in message
    command = f"datasets other {reading.replace('sheet', 'other')}".split()
    assert opened([*command, *advised(message, after)]).labels.tolist() == expected * 2


@pytest.mark.parametrize(("sheet", "first"), [("sheet", 0), ("review", 1)])
def test_sheets_that_disagree(follow, sheet, first):
    write_sheet(label=[0, 1] * 6)
    write_sheet(name="review.csv", label=[1, 1] + [0, 1] * 5, reviewer="A")
    assert follow(f"{SHEET} --labels review.csv", f"If {sheet}.csv is right").labels[0] == first


def write_table(*last_lines):
    lines = [f"b{row // 2},{row // 2 % 2},{row},{row % 5}" for row in range(24)]
    Path("table.csv").write_text("\n".join(["bag,label,area,mean size", *lines, *last_lines]) + "\n")


@pytest.mark.parametrize(("after", "count"), [("To leave it out", 12), ("If it is a bag", 13)])
def test_a_summary_row(follow, after, count):
    write_table("Total,1,276,46")
    assert len(follow("datasets table.csv", after)) == count


def test_text_among_features(follow):
    write_table("b11,1,3,<LOD", "b11,1,3,n.d.")
    bags = follow("datasets table.csv", "If such cells have no value")
    assert list(bags.feature_names) == ["area", "mean size"]
    assert np.isnan(bags.instances).sum(axis=0).tolist() == [0, 2]
    assert list(follow("datasets table.csv", "To leave the column out").feature_names) == ["area"]
