from dataclasses import replace

import numpy as np
import pytest

from milbench.data.catalogue.entries import catalogue
from milbench.folds import CrossValidation
from milbench.identities import DatasetId, Splitting
from milbench.report.selection.cells import Filter, select
from milbench.results.warnings import cell_warnings
from tests.report.cells import SMALL, made_cell, store

JSON = "report --format json"
LONGER = CrossValidation(5, 2)
PATIENTS = np.arange(60) // 2


def cell_of(model="m", name="f", folder="/a", data="new", column="", file="", **fields):
    dataset_id = DatasetId(name, f"{folder}/{name}", name, reading=(column,) if column else ())
    cell = made_cell(model, name, dataset_id=dataset_id, splitting=Splitting(column, file), **fields)
    cell.identity |= {"data": name + data, "splits": f"{cell.protocol}{column}{file}"}
    return cell


def mislabelled(**options):
    cell = cell_of(data="old", **options)
    cell.labels = 1 - cell.labels
    return cell


@pytest.mark.parametrize("options", [{"protocol": LONGER}, {"column": "site"}, {"file": "/s.csv"}, {}])
def test_earlier_labels_are_left_out_under_any_protocol(options):
    cells, notes = select([mislabelled(updated=1.0, **options), cell_of(updated=2.0)], Filter())
    assert [cell.identity["data"] for cell in cells] == ["fnew"]
    assert notes == ["Results on earlier data, with other labels, are not shown: m on f."]


@pytest.mark.parametrize("wanted", [Filter(folds=5), Filter(models=["early"])])
def test_a_cell_on_earlier_data_says_so_where_it_is_asked_for(wanted):
    latest = cell_of(updated=2.0)
    for change, earlier in (
        ("labels", mislabelled(model="early", protocol=LONGER)),
        ("features", cell_of("early", data="old", protocol=LONGER)),
    ):
        (cell,), _ = select([earlier, latest], wanted)
        assert f"from earlier {change}" in cell_warnings(cell)[0]


def test_the_last_run_gives_every_model_its_class_names_and_warnings():
    earlier = cell_of("a", class_names=["1", "2"], data_warnings=["stale"])
    later = cell_of("b", class_names=["2", "3"], data_warnings=["fresh"], updated=1.0)
    cells, _ = select([earlier, later], Filter())
    assert [(cell.class_names, cell.data_warnings) for cell in cells] == [(["2", "3"], ["fresh"])] * 2


def test_withdrawn_data_is_marked_and_never_hides_the_right_data(cli, monkeypatch):
    entry = replace(catalogue()["fox"], withdrawn={"fold": "Its labels are wrong."})
    monkeypatch.setitem(catalogue(), "fox", entry)
    store(mislabelled(model="flattered"), folder="alone")
    (row,) = cli(f"{JSON} --results alone").json()["results"]
    assert "withdrawn copy of the data. Its labels are wrong." in row["warnings"][0]

    store(cell_of("honest"), mislabelled(model="flattered"))
    report = cli(JSON).json()
    assert [row["model"] for row in report["results"]] == ["honest"]
    assert "That copy of f has been withdrawn. Its labels are wrong." in report["notes"]


def test_namesakes_go_by_their_folders():
    cells, _ = select([cell_of(folder="/data/x"), cell_of(folder="/data/y", data="other")], Filter())
    assert [cell.dataset for cell in cells] == ["f (x)", "f (y)"]


@pytest.mark.parametrize("protocol", [SMALL, LONGER])
def test_each_grouping_has_its_own_ranking(cli, protocol):
    for name in ("f", "g"):
        for model in ("m", "n"):
            store(cell_of(model, name, groups=PATIENTS, patients=PATIENTS))
            store(cell_of(model, name, column="site", groups=PATIENTS // 3, patients=PATIENTS, protocol=protocol))
    report = cli(JSON).json()
    assert [(ranking["splitting"], ranking["datasets"]) for ranking in report["rankings"]] == [
        (None, ["f (by patient)", "g (by patient)"]),
        ("by site", ["f (by site)", "g (by site)"]),
    ]
    assert "each patient and each site together" in str(report["notes"])


def test_another_patient_column_is_another_grouping():
    by_donor = cell_of(groups=PATIENTS // 2, patients=PATIENTS // 2, updated=1.0)
    by_donor.splitting = Splitting(patient_column="donor")
    by_donor.identity["splits"] = "by donor"
    cells, _ = select([cell_of(groups=PATIENTS, patients=PATIENTS), by_donor], Filter())
    assert [cell.dataset for cell in cells] == ["f (by patient)", "f (by donor)"]


def test_split_files_go_by_their_names_and_then_their_folders():
    files = ["/x/few.csv", "/x/many.csv", "/y/many.csv"]
    cells, _ = select([cell_of(file=file) for file in files] + [cell_of(name="g", file=files[0])], Filter())
    assert [(cell.dataset, cell.shown_splitting) for cell in cells] == [
        ("f (split by few.csv)", "split by few.csv"),
        ("f (split by many.csv, x)", "split by many.csv, x"),
        ("f (split by many.csv, y)", "split by many.csv, y"),
        ("g", "split by few.csv"),
    ]
