from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from milbench import InputError, load
from milbench.data.catalogue.sources import Sources
from milbench.data.cohorts.external import join_external
from milbench.data.loading import open_dataset
from milbench.data.options import ReadOptions, TrainingSchema
from milbench.data.reminders import reminders

FILES = ["P1-a", "P1-b", "P2-a", "P3-a", "P4-a"]
BY_PREFIX = "substr(file, 1, 2) = code"


def folder(names=FILES, name="bags"):
    Path(name).mkdir()
    for file in names:
        np.save(f"{name}/{file}.npy", np.random.default_rng(list((name + file).encode())).normal(size=(2, 3)))
    return name


def sheet(name, *rows):
    Path(name).write_text("\n".join(rows) + "\n")
    return name


def patients():
    return sheet("clinical.csv", "code,label,age", "P1,1,9", "P2,0,70", "P3,1,NA", "P4,0,80", "P5,1,20")


def said(bags):
    return "\n".join(bags.notes)


def instances():
    return pd.DataFrame(
        {
            "name": ["007", "007", "010", "011", "012"],
            "stain": ["HE", "HE", "HE", "HE", "PAS"],
            "grade": [3, 3, 1, 2, 3],
            "u": [1.5, 2.5, 3.5, 4.5, 5.5],
            "v": [1.0, 2.0, 3.0, 4.0, 5.0],
        }
    )


def test_patients_that_come_from_a_join_are_kept_together():
    bags = load(folder([*FILES, "Q9-a"]), labels=patients(), join=BY_PREFIX)
    assert list(bags.ids) == FILES
    assert bags.labels.tolist() == [1, 1, 0, 1, 0]
    assert bags.patients.tolist() == bags.groups.tolist() == ["P1", "P1", "P2", "P3", "P4"]
    assert "Q9-a" in said(bags) and "P5" in said(bags)


@pytest.mark.parametrize(
    "options",
    [
        {"join": "file like code || '-%'"},
        {"join": "who = code", "column": ["stem=left(file, 3)", "who=rtrim(stem, '-')"]},
        {"join": "lower(left(file, 2)) = small", "column": {"small": "lower(code)"}},
    ],
)
def test_other_ways_to_say_a_join(options):
    bags = load(folder(), labels=patients(), **options)
    assert bags.labels.tolist() == [1, 1, 0, 1, 0]
    assert pd.factorize(bags.groups)[0].tolist() == [0, 0, 1, 2, 3]


def test_a_condition_comes_after_joins_and_counts_what_it_drops():
    bags = load(folder(), labels=patients(), join=BY_PREFIX, column="old=age > 8", where=["old", "file != 'P1-b'"])
    assert list(bags.ids) == ["P1-a", "P2-a", "P4-a"]
    assert "--where old drops 1 of 5 rows, 1 of them because it is NULL there." in bags.notes
    assert "drops 1 of 4 rows." in said(bags)
    assert "does not list" not in said(bags)
    with pytest.raises(InputError, match=r"drops 5 of 5 rows.*leaves none"):
        load("bags", labels="clinical.csv", join=BY_PREFIX, where="age > 100")


def test_a_join_must_give_each_slide_one_row():
    folder()
    with pytest.raises(InputError, match="P1-a matches several rows"):
        load("bags", labels=patients(), join="left(file, 1) = left(code, 1)")
    with pytest.raises(InputError, match="matches no row"):
        load("bags", labels=patients(), join="file = code")
    with pytest.raises(InputError, match="Did you mean code"):
        load("bags", labels=patients(), join="file = codes")
    with pytest.raises(InputError, match="compares no two sheets"):
        load("bags", labels=patients(), join=[BY_PREFIX, "age = label"])
    slides = sheet("slides.csv", "slide,site", *(f"{file},x" for file in FILES))
    with pytest.raises(InputError, match="rows that differ"):
        load("bags", labels=[slides, sheet("sites.csv", "place,label", "x,0", "x,1")], join="site = place")


@pytest.mark.parametrize("join", ["owner = id", "slides.owner = people.id"])
def test_a_name_in_both_sheets(join):
    slides = sheet("slides.csv", "id,slide,owner", *(f"{n + 1},{file},{file[1]}" for n, file in enumerate(FILES)))
    people = sheet("people.csv", "id,label", "1,1", "2,0", "3,1", "4,0")
    bags = load(folder(), labels=[slides, people], join=join)
    assert bags.labels.tolist() == [1, 1, 0, 1, 0]
    assert bags.groups.tolist() == ["1", "1", "2", "3", "4"]
    with pytest.raises(InputError, match=r"Write slides\.id or people\.id"):
        load("bags", labels=[slides, people], join="id + 1 = id")


def test_the_patients_are_those_of_the_join_that_groups_most():
    samples = sheet("samples.csv", "sample,owner", *(f"s{file},{file[:2]}" for file in FILES))
    people = sheet("people.csv", "code,label", "P1,1", "P2,0", "P3,1", "P4,0")
    joins = ["owner = code", "'s' || file = sample"]
    assert load(folder(), labels=[people, samples], join=joins).patients.tolist() == ["P1", "P1", "P2", "P3", "P4"]
    # With one slide each, they must still be known, to be compared with another cohort's.
    assert load("bags", labels=people, join=BY_PREFIX, where="file like '%a'").patients.tolist()[0] == "P1"
    # A column that only repeats the slides' ids does not take their place.
    slides = sheet("slides.csv", "slide,case_id", *(f"{file},{file}" for file in FILES))
    assert load("bags", labels=[slides, people], join="left(slide, 2) = code").groups.tolist()[:2] == ["P1", "P1"]


def test_a_condition_on_file_does_not_hide_a_slide_that_has_none():
    slides = sheet("slides.csv", "slide,label", *(f"{file},{n % 2}" for n, file in enumerate([*FILES, "P9-a"])))
    with pytest.raises(InputError, match="without a file: P9-a"):
        load(folder(), labels=slides, where="file like 'P%'")


def test_sql_can_choose_between_sheets_that_disagree():
    slides = sheet("slides.csv", "slide,patient,label", *(f"{file},{file[:2]},0" for file in FILES))
    people = sheet("people.csv", "patient,label", "P1,1", "P2,0", "P3,1", "P4,0")
    bags = load(folder(), labels=[slides, people], column="label=people.label")
    assert bags.labels.tolist() == [1, 1, 0, 1, 0]
    with pytest.raises(InputError, match="disagree"):
        load("bags", labels=[slides, people], column="label=1 - label")


def test_a_condition_that_is_null_for_all_the_censored_is_warned_of():
    rows = [f"{file},{n + 1},{int(n < 3)},{n + 1 if n < 3 else ''}" for n, file in enumerate(FILES)]
    options = {"labels": sheet("s.csv", "slide,time,dead,died", *rows), "time_column": "time", "event_column": "dead"}
    assert "--where is NULL differ" in said(load(folder(), where="died > 0", **options))
    assert "--where is NULL differ" not in said(load("bags", where="coalesce(died > 0, false)", **options))


def test_a_condition_chooses_among_a_patients_rows():
    rows = [f"P{n},{visit},{(n + visit) % 2}" for n in (1, 2, 3) for visit in (1, 2)]
    visits = sheet("visits.csv", "code,visit,label", *rows, "P4,1,1")
    bags = load(folder(), labels=visits, join=BY_PREFIX, where="visit = 2")
    assert (list(bags.ids), bags.labels.tolist()) == (FILES[:4], [1, 1, 0, 1])


def test_a_derived_column_can_name_the_files_or_link_sheets():
    nodes = sheet("nodes.csv", "n,part", *(f"{file[1]},{file[3]}" for file in FILES))
    people = sheet("people.csv", "patient,label", "P1,1", "P2,0", "P3,1", "P4,0")
    columns = {"slide": "'P' || n || '-' || part", "patient": "left(file, 2)"}
    bags = load(folder(), labels=[nodes, people], column=columns)
    assert (list(bags.ids), bags.labels.tolist()) == (FILES, [1, 1, 0, 1, 0])


def test_the_files_names_need_no_sheet():
    bags = load(folder(), column={"who": "left(file, 2)", "label": "file like '%a'"}, patient_column="who")
    assert (bags.labels.tolist(), bags.patients.tolist()) == ([1, 0, 1, 1, 1], ["P1", "P1", "P2", "P3", "P4"])
    assert list(load("bags", where="file like 'P1%'").ids) == FILES[:2]


def test_files_of_one_name_in_two_folders():
    Path("bags").mkdir()
    folder(["1", "2"], "bags/x")
    folder(["1", "3"], "bags/y")
    with pytest.raises(InputError, match="could each be the bag"):
        load("bags", column="label=file > 1")


@pytest.mark.parametrize("form", ["DataFrame", "csv", "commas", "xlsx", "parquet"])
def test_a_table_of_instances(form):
    data = instances()
    writers = {
        "csv": lambda: data.to_csv("t.csv", index=False),
        "commas": lambda: data.to_csv("t.csv", index=False, sep=";", decimal=","),
        "xlsx": lambda: data.to_excel("t.xlsx", index=False),
        "parquet": lambda: data.to_parquet("t.parquet"),
    }
    if form in writers:
        writers[form]()
    source = data if form == "DataFrame" else f"t.{form.replace('commas', 'csv')}"
    columns = ["bag=name", "high=grade >= 2", "label=high", "u=u / 4", "w=v + 1"]
    bags = load(source, column=columns, where=["stain = 'HE'", "w > 2"])
    assert (list(bags.ids), bags.labels.tolist()) == (["007", "010", "011"], [1, 0, 1])
    assert bags.feature_names == ["u", "v"]
    assert np.asarray(bags.instances).tolist() == [[0.625, 2], [0.875, 3], [1.125, 4]]
    assert "derived from it: 'name', 'grade'" in said(bags)


def test_a_feature_that_is_made_from_the_target_is_warned_of():
    table = instances().drop(columns="stain").rename(columns={"name": "bag", "grade": "label"})
    table["label"] %= 2
    assert "could give the target away" in said(load(table, column="u=u + label"))
    assert "give the target away" not in said(load(table, column="u=u + v"))


def test_a_column_that_is_replaced_before_it_makes_the_target_is_no_feature():
    table = instances().drop(columns="stain").rename(columns={"name": "bag"})
    assert load(table, column=["label=grade > 1", "grade=grade * 2"]).feature_names == ["u", "v"]


def test_what_one_target_is_made_from_is_no_feature_for_another():
    table = instances().drop(columns="stain").rename(columns={"name": "bag"}).assign(other=[0, 0, 1, 0, 1])
    options = ReadOptions.from_keywords({"column": "high=grade > 1", "label_column": ["high", "other"]})
    for one in options.for_each_target():
        assert open_dataset(table, one, Sources(None, None)).bags.feature_names == ["u", "v"]


def test_a_text_that_nearly_matches_is_warned_of():
    states = ["Dead", "dead", "Alive", "Alive", "Dead"]
    slides = sheet("s.csv", "slide,state", *(f"{file},{state}" for file, state in zip(FILES, states, strict=True)))
    bags = load(folder(), labels=slides, column="label=state = 'Dead'")
    assert "does not match 'dead' in 'state'" in said(bags) and "write state in ('Dead', 'dead')" in said(bags)
    bags = load("bags", labels=slides, column="label=state in ('Dead', 'dead')", where="state != 'Lost'")
    assert bags.labels.tolist() == [1, 1, 0, 0, 1]
    assert "does not match" not in said(bags) and "no row has 'Lost' in 'state'" in said(bags)


def test_they_are_part_of_the_datasets_name_and_key():
    folder()
    found = set()
    for extra in ({}, {"where": "age > 1"}, {"where": "age > 2"}, {"column": "label=1 - label"}):
        options = ReadOptions.from_keywords({"labels": patients(), "join": BY_PREFIX, **extra})
        dataset = open_dataset("bags", options, Sources(None, None))
        found |= {dataset.name, dataset.source}
    assert len(found) == 8


def test_a_condition_applies_to_a_test_cohort_that_has_its_columns_and_else_says_so():
    table = instances().rename(columns={"name": "bag"}).drop(columns="grade").assign(label=[1, 1, 0, 1, 0])
    other = table.assign(bag="x" + table["bag"], u=table["u"] + 0.1)
    options = ReadOptions.from_keywords({"where": "stain = 'HE'"})
    sources = Sources(None, None)
    train = open_dataset(table, options, sources)
    _, test = join_external(train, other, None, options, sources)
    assert len(test.bags) == 3 and "drops 1 of 5 rows in the test cohort" in said(test.bags)
    _, test = join_external(train, other.drop(columns="stain"), None, options, sources)
    assert len(test.bags) == 4 and "Warning: --where" in said(test.bags) and "training cohort alone" in said(test.bags)


def test_a_model_asks_for_its_sql_again_and_never_runs_it():
    trained = ReadOptions(columns=("u=ln(u)", "label=grade > 1"), where=("v > 1",)).remembered()
    schema = TrainingSchema(features=("u", "v"))
    recalled = ReadOptions().for_prediction(schema, trained | {"columns": ["u=1"], "where": ["false"]})
    assert recalled.columns == recalled.where == ()
    with pytest.raises(InputError, match=r'Give --column "u=ln\(u\)" again'):
        reminders(trained, ReadOptions(), schema)
    again, subset = reminders(trained, ReadOptions(columns=("u=u",)), schema)
    assert again.is_warning and again.text.endswith('--column "label=grade > 1"')
    assert '--where "v > 1"' in subset.text


@pytest.mark.parametrize("text", ["age > 1", "age >= 1", "a=", "=1", "a == 1"])
def test_a_column_needs_a_name_and_sql(text):
    with pytest.raises(InputError, match="NAME=SQL"):
        load(instances(), column=text)


@pytest.mark.parametrize(
    ("sql", "is_warned"),
    [
        ("case when age > 50 then 1 else 0 end", True),
        ("case age when 70 then 1 else 0 end", True),
        ("if(age > 50, 1, 0)", True),
        ("age > 50", False),
        ("case when age > 50 then 1 when age <= 50 then 0 end", False),
        ("case when age is null then 0 when age > 50 then 1 else 0 end", False),
        ("case when coalesce(age, 0) > 50 then 1 else 0 end", False),
    ],
)
def test_a_blank_does_not_become_a_class_unseen(sql, is_warned):
    bags = load(folder(), labels=patients(), join=BY_PREFIX, column=f"old={sql}")
    assert ("to rows with no value (1)" in said(bags)) == is_warned


@pytest.mark.parametrize(
    "where",
    ["seen > '01/01/2020'", "seen between '01/01/2020' and '31/12/2021'", "year(seen::date) > 2019"],
)
def test_dates_with_the_year_last_need_their_layout(where):
    dates = ["03/02/2019", "04/01/2020", "25/12/2018", "02/03/2021", "01/06/2020"]
    rows = [f"{file},{number % 2},{dates[number]}" for number, file in enumerate(FILES)]
    options = {"data": folder(), "labels": sheet("dates.csv", "slide,label,seen", *rows)}
    with pytest.raises(InputError, match=r"strptime\(seen, '%d/%m/%Y'\)"):
        load(**options, where=where)
    assert list(load(**options, where="strptime(seen, '%d/%m/%Y') > '2020-01-01'").ids) == ["P1-b", "P3-a", "P4-a"]


@pytest.mark.parametrize(("given", "warnings"), [("u=log10(u)", 1), ("u = LN(u)", 0), ("u=u", 0)])
def test_a_feature_that_is_derived_otherwise_than_in_training_is_warned_of(given, warnings):
    schema = TrainingSchema(features=("u", "v"))
    notes = reminders({"trained_with_columns": ["u=ln(u)"]}, ReadOptions(columns=(given,)), schema)
    assert len(notes) == warnings
