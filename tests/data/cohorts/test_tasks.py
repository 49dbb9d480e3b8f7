"""Choosing the task, and reading its targets."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import io

from milbench import Bags, InputError, load
from milbench.bags import anonymous
from milbench.data.catalogue.sources import Sources
from milbench.data.cohorts.external import join_external
from milbench.data.loading import open_dataset
from milbench.data.options import ReadOptions
from milbench.evaluation.predicting import open_new_bags
from milbench.tasks.survival import outcomes

TIMES = {"time_column": "months", "event_column": "status"}
OUTCOMES = [(True, 5.5), (False, 0.0), (True, 12.0)]
ARRAYS = [np.full((2, 2), number, float) for number in range(3)]


def write(name="t.csv", start=0, sep=",", **columns):
    """Two instances for each of the bags that the columns describe."""
    frame = pd.DataFrame(columns)
    frame.insert(0, "bag", [f"b{start + number}" for number in range(len(frame))])
    frame = frame.loc[frame.index.repeat(2)]
    frame.assign(f=np.arange(len(frame)) + 100 * start).to_csv(name, index=False, sep=sep)
    return name


def opened(data, **options):
    return open_dataset(data, ReadOptions(**options), Sources())


@pytest.mark.parametrize(
    ("labels", "options", "task", "expected", "names"),
    [
        (["G10", "g2", "G1", "g2"], {}, "multiclass", [2, 1, 0, 1], ["G1", "g2", "G10"]),
        (["10", "-1", "2.0", "2"], {"task": "multiclass"}, "multiclass", [2, 0, 1, 1], ["-1", "2", "10"]),
        (["None", "Mild", "Severe"], {}, "multiclass", [1, 0, 2], ["Mild", "None", "Severe"]),
        (["1", "2.5", "-3e-9"], {}, "regression", [1, 2.5, -3e-9], None),
        (["1,25", "2,500", "3"], {}, "regression", [1.25, 2.5, 3], None),
        (["1", "2", "7"], {"task": "regression"}, "regression", [1, 2, 7], None),
        (["0", "1"], {"task": "regression"}, "regression", [0, 1], None),
        (["a", "b", "c"], {"positive": "b"}, "binary", [0, 1, 0], ["not b", "b"]),
        (["yes", "Yes", "no"], {}, "binary", [1, 1, 0], ["no", "yes"]),
        (["true", "false"], {"task": "multiclass"}, "binary", [1, 0], ["false", "true"]),
        (["dog", "cat"], {"task": "multiclass"}, "binary", [1, 0], ["cat", "dog"]),
    ],
)
def test_the_labels_choose_the_task(labels, options, task, expected, names):
    for bags in load(write(label=labels, sep=";"), **options), load([[[1.0]]] * len(labels), labels=labels, **options):
        assert (bags.task, bags.labels.tolist(), bags.class_names) == (task, expected, names)
        again = load(bags)
        assert (again.task, again.labels.tolist(), again.class_names) == (task, expected, names)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["1", "2", "3"], {}, "--task multiclass or --task regression"),
        (["1", "2", "3", "x"], {}, "--task multiclass or --task regression"),
        (["1.5", "2.5", ">10"], {}, "Row 6, column 'label': '>10' is not a number"),
        (["1.5", "2.5", "inf"], {}, "Row 6 has 'inf'"),
        (["1.5", "", "3"], {}, "Row 4 has no label.*Row 5"),
        (["1.5", "1.50"], {}, "constant"),
        (["A", "B", "A", "C", "a"], {}, "case or spacing: Row 10 has 'a'"),
        (["clear cell", "clearcell", "other"], {}, "case or spacing: Row 4"),
        (["a", "b", "c"], {"task": "binary"}, "--positive"),
        (["a", "b", "c"], {"task": "multiclass", "positive": "a"}, "options disagree"),
        (["a", "b", "c"], {"task": "survival"}, "needs --time-column"),
        (["a", "b", "c"], {"task": "regresion"}, "Did you mean regression"),
    ],
)
def test_bad_labels(labels, options, message):
    with pytest.raises(InputError, match=message):
        load(write(label=labels), **options)


@pytest.mark.parametrize("labels", ["abcc", [0.5, 1, 2, 2]])
def test_a_bag_has_one_target(labels):
    with pytest.raises(InputError, match="Row 1 and Row 2 are in one bag"):
        load(pd.DataFrame({"bag": [1, 1, 2, 3], "label": list(labels), "f": 0}))


@pytest.mark.parametrize(
    ("flag", "seen", "unseen"),
    [
        ("event_column", "1.0", "0"),
        ("event_column", "TRUE", "no"),
        ("event_column", "Dead", "Alive"),
        ("event_column", "1:Recurred/Progressed", "0:LIVING"),
        ("censored_column", "0", "1"),
        ("censored_column", "deceased", "living"),
    ],
)
def test_survival(flag, seen, unseen):
    path = write(months=[5.5, 0, 12], status=[seen, unseen, seen], label=[1, 0, 1])
    bags = load(path, time_column="Months", **{flag: "status"})
    assert (bags.task, bags.labels.tolist(), bags.feature_names) == ("survival", OUTCOMES, ["f"])
    assert "2 events and 1 censored" in bags.notes[0]


@pytest.mark.parametrize(
    ("months", "status", "message"),
    [
        ([1, -2], [1, 0], "negative or infinite time: b1"),
        ([1, "NA"], [1, 0], "Row 4 has no value in 'months'"),
        ([1, 2], [0, 0], "no events.*--censored-column"),
        ([1, 2], [1, 2], "Row 4 has '2'"),
    ],
)
def test_bad_times_and_events(months, status, message):
    with pytest.raises(InputError, match=message):
        load(write(months=months, status=status), **TIMES)


def test_survival_in_other_formats():
    io.savemat("rows.mat", {"features": np.eye(3), "bag_ids": [1, 2, 3], "months": [5.5, 0, 12], "status": [1, 0, 1]})
    cells = np.empty((3, 1), object)
    cells[:, 0] = ARRAYS
    io.savemat("cells.mat", {"data": cells, "months": [5.5, 0, 12], "status": [1, 0, 1]})
    start, end = "@attribute id {a,b,c}\n", "@attribute months numeric\n@attribute status {0,1}\n@data\n"
    Path("flat.arff").write_text(f"{start}@attribute f numeric\n{end}a,1,5.5,1\nb,2,0,0\nc,3,12,1\n")
    inner = "@attribute bag relational\n@attribute f numeric\n@end bag\n"
    Path("nested.arff").write_text(f"{start}{inner}{end}a,'1\\n2',5.5,1\nb,'2',0,0\nc,'3',12,1\n")
    for path in ("rows.mat", "cells.mat", "flat.arff", "nested.arff"):
        assert load(path, **TIMES).labels.tolist() == OUTCOMES
    assert load("nested.arff", label_column="months").labels.tolist() == [5.5, 0, 12]
    records = np.array([pair[::-1] for pair in OUTCOMES], [("days", float), ("dead", bool)])
    frame = pd.DataFrame(OUTCOMES, columns=["status", "months"])
    for bags in load(ARRAYS, labels=records), load(ARRAYS, labels=frame, **TIMES):
        assert bags.labels.tolist() == load(bags).labels.tolist() == OUTCOMES


def test_bags_keep_their_task():
    assert load(Bags.from_arrays(ARRAYS, [1.0, 2.0, 4.0])).task == "regression"
    assert load(Bags.from_arrays(ARRAYS, [1, 2, 4], task="multiclass")).class_names == ["1", "2", "4"]
    assert load(Bags.from_arrays(ARRAYS, outcomes(np.ones(3), np.arange(3)))).task == "survival"
    assert load(load(ARRAYS, labels=list("xyz")), positive="y").labels.tolist() == [0, 1, 0]


def test_a_sheet_with_several_targets_and_sites():
    Path("slides").mkdir()
    for name in "abcd":
        np.save(f"slides/{name}.npy", np.ones((2, 2)))
    sheet = "slide_id,case_id,months,status,grade,site\na,p,5.5,1,1,X\nb,q,0,0,2,Y\nc,p,5.5,1,3,X\nd,r,12,1,3,Y\n"
    Path("slides/labels.csv").write_text(sheet)
    merged = opened("slides", merge_by="case_id", site_column="site", **TIMES).bags
    assert (merged.labels.tolist(), merged.sites.tolist()) == (OUTCOMES, ["X", "Y", "Y"])
    assert merged[1:].sites.tolist() == ["Y", "Y"] and anonymous(merged).sites is None
    with pytest.raises(InputError, match=r"Row 2 \(a\) and Row 4 \(c\) would be merged"):
        load("slides", label_column="grade", task="multiclass", merge_by="case_id")
    choices = [{"label_column": "grade", "task": task} for task in ("multiclass", "regression")]
    choices += [TIMES, {"time_column": "months", "censored_column": "status"}, {"label_column": "months"}]
    datasets = [opened("slides", **options) for options in choices]
    assert len({dataset.name for dataset in datasets}) == len({dataset.source for dataset in datasets}) == 5
    Path("slides/labels.csv").write_text(sheet.replace("q,0,", "q,,"))
    with pytest.raises(InputError, match="no time or no event: b"):
        load("slides", **TIMES)
    assert load("slides", skip_missing=True, **TIMES).ids.tolist() == ["a", "c", "d"]


def test_a_site_is_never_a_feature():
    bags = opened(write(label=[0, 1], centre=[7, 8]), site_column="centre").bags
    assert (bags.sites.tolist(), bags.feature_names) == (["7", "8"], ["f"])


def new_bags(path, kind, names=None, trained_with=(), **options):
    origin = {"reading": ReadOptions(**dict(trained_with)).remembered()}
    model = SimpleNamespace(
        task_=kind,
        classes_=names,
        class_names_=names,
        origin_=origin,
        impute=None,
        feature_names_=["f"],
        n_features_in_=1,
        scaler_=SimpleNamespace(means=None),
    )
    return open_new_bags(model, path, ReadOptions(**options), Sources())


def test_new_bags_are_read_as_the_models_task():
    assert new_bags(write(label=["C", "a"]), "multiclass", list("abc")).labels.tolist() == [2, 0]
    unknown = new_bags(write(label=["c", "d"]), "multiclass", list("abc"))
    assert unknown.labels is None and "Warning: no metric" in unknown.notes[0]
    assert new_bags(write(label=[3, 3]), "regression").labels.tolist() == [3, 3]
    assert new_bags(write(label=["high", "low"]), "regression").labels is None
    assert new_bags(write(months=[2], status=[0]), "survival", None, TIMES).labels.tolist() == [(False, 2)]
    flipped = new_bags(write(months=[2], lost=[0]), "survival", None, TIMES, censored_column="lost")
    assert flipped.labels.tolist() == [(True, 2)]
    for columns in {"months": [2]}, {"label": [1]}, {"months": [2], "status": ["unsure"]}:
        bags = new_bags(write(**columns), "survival", None, TIMES)
        assert bags.labels is None and bags.feature_names == ["f"]
    assert new_bags("digits-count", "survival", None, TIMES).labels is None
    with pytest.raises(InputError, match="options disagree"):
        new_bags(write(label=[0, 1]), "regression", task="binary")


def test_an_external_cohort_is_read_as_the_training_one():
    def joined(train, test, **options):
        dataset = opened(write(**train), **options)
        return join_external(dataset, write("u.csv", 9, **test), None, ReadOptions(**options), Sources())[0].bags

    assert joined({"label": list("abc")}, {"label": list("cb")}).labels.tolist() == [0, 1, 2, 2, 1]
    assert joined({"label": [0.5, 1]}, {"label": [0, 1]}).labels.tolist() == [0.5, 1, 0, 1]
    both = joined({"months": [5.5, 0], "status": [1, 0]}, {"months": [12], "status": ["dead"]}, **TIMES)
    assert (both.task, both.labels.tolist()) == ("survival", OUTCOMES)
    with pytest.raises(InputError, match="Row 4 has 'd'"):
        joined({"label": list("abc")}, {"label": list("cd")})


def test_the_command_line(cli):
    write(months=[5.5, 0, 12], status=[1, 0, 1])
    (row,) = cli("datasets t.csv --time-column months --censored-column status --json").json()
    assert (row["task"], row["events"], row["positive"], row["features"]) == ("survival", 1, None, 1)
    cli("datasets t.csv --time-column months").refused("--event-column")


def test_real_activities(formats):
    bags = load(formats / "chembl2954-fragments.csv", bag_column="molecule", label_column="activity")
    assert (bags.task, len(bags), bags.n_instances, bags.n_features, bags.labels[0]) == (
        "regression",
        522,
        4529,
        166,
        5.42,
    )


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "sheet.xlsx"])
def test_no_decimal_mark_applies_to_a_cell_that_is_a_number(name):
    frame = pd.DataFrame({"bag": list("abc"), "label": [1.125, 12.375, 3], "f": [1, 2, 3]})
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_excel(name, index=False)
    Path("slides").mkdir()
    for bag, array in zip("abc", ARRAYS, strict=True):
        np.save(f"slides/{bag}.npy", array)
    bags = load("slides", labels=name, decimal=",") if name == "sheet.xlsx" else load(name, decimal=",")
    assert bags.labels.tolist() == [1.125, 12.375, 3]


@pytest.mark.parametrize("labels", [["3.5 nM", "1.25 nM", "7 nM"], ["3.5%", "1%", "7%"], [">10", "5.5", "2.5", "<0.1"]])
def test_amounts_with_units_or_bounds_are_no_classes(labels):
    write(label=labels)
    with pytest.raises(InputError, match="is not a number"):
        load("t.csv")


def test_an_event_column_that_says_censored_gets_a_warning():
    write(months=[1, 2, 3], censorship=[0, 1, 0])
    for option, warned in (("event_column", True), ("censored_column", False)):
        notes = load("t.csv", time_column="months", **{option: "censorship"}).notes
        assert any(note.startswith("Warning") for note in notes) == warned
