"""Nothing is left out quietly, and the advice that is printed gives the right data."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import milbench
from milbench import InputError
from milbench.data.cohorts.exclusions.left_out import _changed_shares, find_bias
from milbench.data.options import ReadOptions
from milbench.tasks.labels import doubtful_labels

TIMES = {"time_column": "days_to_death", "event_column": "vital_status"}


def folder(sheet, absent=(), empty=()):
    Path("bags").mkdir()
    names = [f"s{number}" for number in range(len(sheet))]
    for number, name in enumerate(names):
        if number not in absent:
            np.save(f"bags/{name}.npy", np.full((0 if number in empty else 2, 3), float(number)))
    sheet.assign(slide_id=names).to_csv("bags/labels.csv", index=False)
    return "bags"


def instances(sheet):
    return sheet.assign(bag=range(len(sheet)), u=0.5).loc[sheet.index.repeat(2)]


def gdc():
    """The dead may have an earlier visit too, and other columns are filled for everyone."""
    number = np.arange(12)
    is_dead = number % 3 == 0
    return pd.DataFrame(
        {
            "age_at_index": 50 + number,
            "days_to_diagnosis": 0,
            "vital_status": np.where(is_dead, "Dead", "Alive"),
            "days_to_death": np.where(is_dead, 900.0 + number, np.nan),
            "days_to_last_follow_up": np.where(number % 6 == 0, np.nan, 300.0 + number),
        }
    )


def advised(message):
    """The options that a message prints, as keywords of `load`."""
    keywords = {"--column": "column", "--where": "where", "--ignore-column": "ignore_columns"}
    found = re.findall(r"""(--column|--where|--ignore-column) ("[^"]*"|'[^']*'|\w+)""", str(message))
    return {keywords[flag]: shlex.split(value)[0] for flag, value in found}


def warnings_of(bags):
    return [note for note in bags.notes if note.startswith("Warning")]


@pytest.mark.parametrize("form", [folder, instances])
@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("time", ["days_to_death", "days_to_last_follow_up"])
def test_the_advice_for_two_columns_of_times_gives_everyones_time(form, skip, time):
    sheet = gdc()
    expected = sheet.days_to_death.fillna(sheet.days_to_last_follow_up).tolist()
    if time == "days_to_last_follow_up":
        sheet.loc[sheet.vital_status == "Dead", time] = np.nan
    data = form(sheet)
    options = {"time_column": time, "event_column": "vital_status", "skip_missing": skip}
    with pytest.raises(InputError, match=r"none would be left that is (un)?censored") as refusal:
        milbench.load(data, **options)
    assert "--skip-missing" not in str(refusal.value)
    bags = milbench.load(data, **options, **advised(refusal.value))
    assert bags.labels["time"].tolist() == expected
    assert not {"days_to_death", "days_to_last_follow_up"} & set(bags.feature_names or ())


def test_no_column_is_proposed_for_being_filled():
    with pytest.raises(InputError, match="put its name for OTHER"):
        milbench.load(folder(gdc().drop(columns="days_to_last_follow_up")), **TIMES, skip_missing=True)


def test_events_that_are_marked_only_where_they_happened():
    data = folder(pd.DataFrame({"t": range(1, 7), "died": [1, None] * 3}))
    with pytest.raises(InputError, match="all the others are uncensored") as refusal:
        milbench.load(data, time_column="t", event_column="died", skip_missing=True)
    bags = milbench.load(data, time_column="t", event_column="died", column=advised(refusal.value)["column"])
    assert bags.labels["event"].tolist() == [True, False] * 3


def test_a_whole_class_goes_only_if_the_user_says_so():
    data = folder(pd.DataFrame({"label": list("abc") * 3}), absent=[2, 5], empty=[8])
    with pytest.raises(InputError, match="none would be left that is labelled 'c'") as refusal:
        milbench.load(data, skip_missing=True)
    bags = milbench.load(data, positive="a", **advised(refusal.value))
    assert (len(bags), warnings_of(bags)) == (6, [])


@pytest.mark.parametrize(
    ("labels", "finding"),
    [
        ([1] * 14 + [0] * 16, "12 of the 12 left out are labelled '1', against 2 of the 18 kept"),
        (np.arange(30) + 0.5, "the median of 'label' is 6 among the 12 left out, against 21 among the 18 kept"),
    ],
)
def test_a_warning_where_those_left_out_differ(labels, finding):
    (text,) = warnings_of(milbench.load(folder(pd.DataFrame({"label": labels}), absent=range(12)), skip_missing=True))
    assert finding in text


def test_a_warning_where_the_patients_without_slides_differ():
    data = folder(pd.DataFrame({"case_id": range(12)}))
    pd.DataFrame({"case_id": range(30), "grade": [0, 0, 1] * 4 + [1] * 18}).to_csv("patients.csv", index=False)
    bags = milbench.load(data, labels=["bags/labels.csv", "patients.csv"], label_column="grade")
    assert "18 of the 18 left out are labelled '1', against 4 of the 12 kept" in warnings_of(bags)[0]


def test_the_test_of_shares_is_fishers():
    classes = np.array(list("a" * 9 + "b" * 11), object)
    gone = np.isin(np.arange(20), [0, 1, 2, 3, 4, 5, 19])
    ((p, _),) = _changed_shares(classes, gone)
    assert p == pytest.approx(2 * fisher_exact([[6, 1], [3, 10]], alternative="greater").pvalue)


def test_few_false_alarms_even_with_several_slides_of_each_patient():
    random = np.random.default_rng(0)
    alarms = 0
    for _ in range(200):
        table = pd.DataFrame({"case_id": np.arange(60), "label": random.integers(2, size=60)}).astype(str)
        gone = np.repeat(random.random(60) < 0.3, 4)
        alarms += find_bias(table.loc[table.index.repeat(4)], gone, ReadOptions()) is not None
    assert alarms <= 5


def test_empty_slides_and_impossible_times_are_named_all_at_once():
    sheet = pd.DataFrame({"days_to_death": [5, -1, 7, 8, "inf", 3, 4, 6, 9], "vital_status": [0, 1, 1] * 3})
    data = folder(sheet, absent=[8], empty=[2, 3])
    with pytest.raises(InputError, match=r"file: s8\..*time: s1, s4\..*empty bag: s2, s3\..*--skip-missing"):
        milbench.load(data, **TIMES)
    assert milbench.load(data, **TIMES, skip_missing=True).ids.tolist() == ["s0", "s5", "s6", "s7"]
    with pytest.raises(InputError, match=r"time: 1, 4\..*--skip-missing"):
        milbench.load(instances(sheet), **TIMES)
    assert len(milbench.load(instances(sheet), **TIMES, skip_missing=True)) == 7
    Path("bags/labels.csv").unlink()
    assert len(milbench.load(data, skip_missing=True)) == 6


@pytest.mark.parametrize(
    ("labels", "doubtful"),
    [
        (["LUAD", "LUSC", "Not Reported", "Unknown", "[Pending]"], ["Not Reported", "Unknown", "[Pending]"]),
        (["Positive", "Negative", "Equivocal"], ["Equivocal"]),
        (["amplified", "not amplified", "gain"], []),
        (["mutant", "not altered"], []),
        (["0", "1", "2+", "3+"], []),
        (["none", "mild", "severe"], []),
    ],
)
def test_labels_that_may_be_no_finding(labels, doubtful):
    assert doubtful_labels(labels) == doubtful


@pytest.mark.parametrize("form", [folder, instances])
def test_the_advice_for_a_class_that_is_no_finding(form):
    data = form(pd.DataFrame({"label": ["yes", "no", "not reported", "Unknown"] * 2}))
    (text,) = warnings_of(milbench.load(data))
    bags = milbench.load(data, **advised(text))
    assert (bags.labels.tolist(), warnings_of(bags)) == ([1, 0, 1, 0], [])


def test_a_header_that_names_a_file_is_a_row():
    data = folder(pd.DataFrame({"label": range(4)}))
    Path("bags/labels.csv").write_text("s0,Tumor\ns1,Normal\ns2,Tumor\ns3,Normal\n")
    bags = milbench.load(data, label_column="Tumor", positive="Tumor")
    assert (bags.ids.tolist(), bags.labels.tolist()) == (["s0", "s1", "s2", "s3"], [1, 0, 1, 0])
    assert "no header" in warnings_of(bags)[0]
    Path("bags/labels.csv").write_text("s0,0,0\ns1,0,1\ns2,1,1\ns3,1,0\n")
    assert milbench.load(data, label_column="0:2").labels.tolist() == [0, 1, 1, 0]


def test_the_warning_is_stored_with_the_result(cli):
    folder(pd.DataFrame({"label": [1] * 15 + [0] * 15}), absent=range(11))
    assert cli("run -m size-only -d bags --skip-missing --folds 2 --repeats 1 --jobs 1").code == 0
    assert "11 of the 11 left out" in " ".join(cli("report").out.split())


@pytest.mark.parametrize("option", ["event_column", "censored_column"])
@pytest.mark.parametrize(("mark", "is_event"), [("Dead", True), ("Alive", False)])
def test_the_advice_for_blank_states_keeps_the_meaning_of_the_marked_ones(option, mark, is_event):
    data = folder(pd.DataFrame({"days": range(1, 7), "status": [mark, ""] * 3}))
    options = {"time_column": "days", option: "status"}
    with pytest.raises(InputError, match="a blank stands for the opposite") as refusal:
        milbench.load(data, **options)
    bags = milbench.load(data, column=advised(refusal.value)["column"], **options)
    assert bags.labels["event"].tolist() == [is_event, not is_event] * 3


def test_a_third_state_without_times_can_be_skipped():
    data = folder(pd.DataFrame({"days": [4, 5, np.nan] * 3, "status": ["Dead", "Alive", "moved"] * 3}))
    assert len(milbench.load(data, time_column="days", event_column="status", skip_missing=True)) == 6


def test_unexplained_event_codes_are_not_taken_for_blanks():
    sheet = pd.DataFrame({"days": [np.nan, np.nan, 3, 4, 5, 6, 7, 8], "status": [1, 2] * 4})
    data = folder(sheet)
    with pytest.raises(InputError, match="does not say whether the event was seen"):
        milbench.load(data, time_column="days", event_column="status", skip_missing=True)


def test_losing_every_row_of_an_unexplained_code_is_refused_without_advice_that_makes_all_events():
    data = folder(pd.DataFrame({"days": [5, np.nan] * 4, "status": [1, 2] * 4}))
    with pytest.raises(InputError, match="none would be left that is '2' in 'status'") as refusal:
        milbench.load(data, time_column="days", event_column="status", skip_missing=True)
    assert "is not null" not in str(refusal.value)


def test_a_file_of_no_bytes_is_skipped_as_its_refusal_says():
    data = folder(pd.DataFrame({"label": [0, 1] * 3}))
    Path("bags/s2.npy").write_bytes(b"")
    with pytest.raises(InputError, match=r"cut short.*--skip-missing"):
        milbench.load(data)
    bags = milbench.load(data, skip_missing=True)
    assert bags.ids.tolist() == ["s0", "s1", "s3", "s4", "s5"]
    assert "empty bag, so left out (1): s2" in str(bags.notes)


def test_a_large_file_without_instances_gets_advice_that_works():
    h5py = pytest.importorskip("h5py")
    data = folder(pd.DataFrame({"label": [0, 1] * 3}), absent=[2])
    with h5py.File("bags/s2.h5", "w") as file:
        file["features"] = np.zeros((0, 3))
        file["thumbnail"] = np.zeros((300, 300, 3), np.uint8)
    with pytest.raises(InputError, match="the bag is empty") as refusal:
        milbench.load(data, skip_missing=True)
    assert milbench.load(data, **advised(refusal.value)).ids.tolist() == ["s0", "s1", "s3", "s4", "s5"]


@pytest.mark.parametrize("targets", [{"label_column": "died"}, {"time_column": "days", "event_column": "died"}])
def test_a_merged_bags_target_may_stand_in_one_of_its_rows(targets):
    sheet = pd.DataFrame(
        {"case_id": list("aabbcc"), "died": ["1", "", "NA", "0", "1", "1"], "days": ["5", "", "", "7", "9", "9"]}
    )
    data = folder(sheet)
    bags = milbench.load(data, merge_by="case_id", **targets)
    assert bags.sizes.tolist() == [4, 4, 4]
    assert bags.labels.tolist() == ([1, 0, 1] if "label_column" in targets else [(True, 5), (False, 7), (True, 9)])
    assert "2 slides have no" in str(bags.notes)
    assert milbench.load(data, merge_by="case_id", skip_missing=True, **targets).sizes.tolist() == [2, 2, 4]


def test_a_merged_bag_with_no_label_in_any_row_is_refused():
    data = folder(pd.DataFrame({"case_id": list("aabbcc"), "label": ["1", "", "", "", "0", "0"]}))
    with pytest.raises(InputError, match=r"no label: s2, s3\."):
        milbench.load(data, merge_by="case_id")
