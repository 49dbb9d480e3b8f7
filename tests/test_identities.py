"""The records of models and datasets: their names, their stored form, and those made from earlier results."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import milbench
from benchmarks.reference_files import write_reference
from milbench.formats.results import with_identities
from milbench.identities import DatasetId, ModelId, read_model_name
from milbench.results.figures import summarise
from milbench.results.records import decode, encode
from milbench.results.reference import read_reference
from milbench.results.store import read_folders
from tests.report.cells import made_cell

FORMATS = Path(__file__).parent / "formats"
OURS = ModelId("Net", "a/mine.py", (("dim", "8"), ("sizes", "(4,2)")), tuned=True, copy=2)
KIDNEY = DatasetId(
    "kidney", "/my data/kidney", "kidney", ("clinical", "grade"), ("grade",), external=DatasetId("b", "/b")
)
names = st.lists(st.sampled_from(["a", ".py", ":", "=", ",", "#", "2", "0", "+tuned", " -> ", "\n", "/"])).map("".join)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("a/mine.py:Net:dim=8,sizes=(4,2)#2+tuned", OURS),
        ("package.nets:Net", ModelId("Net", "package.nets")),
        ("C:\\mine.py:Net", ModelId("Net", "C:\\mine.py")),
        ("dpminn:routing=1", ModelId("dpminn", settings=(("routing", "1"),))),
        ("size-only", ModelId("size-only", baseline=True)),
    ],
)
def test_a_models_name(name, model):
    assert model.name == name
    assert read_model_name(name) == model


def test_a_datasets_names():
    assert KIDNEY.name == "kidney:clinical,grade -> b"
    assert KIDNEY.source == "/my data/kidney grade -> /b"
    assert KIDNEY.cohort_names() == {"kidney", "kidney:clinical,grade", "b"}


def test_a_label_is_not_read_as_settings():
    model = ModelId("probe", label="Ours:dim=8")
    assert model.named_settings == {}
    assert model.plain.name == "Ours:dim=8"


def stored_again(record):
    return decode(json.loads(json.dumps(record)), Path("result.json"))


def test_the_records_are_stored():
    cell = replace(made_cell("m", "d"), model_id=replace(OURS, label="Ours"), dataset_id=KIDNEY)
    found = stored_again(encode(cell))
    assert found.model_id == cell.model_id
    assert found.dataset_id == KIDNEY


@given(names, names, names)
def test_any_earlier_names_stay_as_they_were(model, dataset, source):
    old = {"version": 2, "model": model, "dataset": dataset, "source": source}
    record = encode(made_cell("m", "d")) | old
    del record["model_id"], record["dataset_id"]
    cell = stored_again(record)
    assert (cell.model, cell.dataset, cell.source) == (model, dataset, source)


@pytest.mark.parametrize(
    ("name", "method", "code", "baseline"),
    [("Size", "SizeOnly", "", True), ("size-only", "Probe", "", False), ("size-only", "SizeOnly", "digest", False)],
)
def test_an_earlier_baseline_is_known_by_its_class(name, method, code, baseline):
    record = {"model": name, "dataset": "d", "source": "d", "family": "d"}
    record["identity"] = {"method": method, "source": code}
    assert with_identities(record)["model_id"]["baseline"] is baseline


def test_a_labelled_baseline_is_not_ranked(cli):
    rng = np.random.default_rng(0)
    labels = [0, 1] * 10
    datasets = {name: milbench.Bags.from_arrays(list(rng.normal(size=(20, 3, 2))), labels) for name in "ab"}
    models = {"Size": "size-only", "Norm": milbench.make_model("norm-only"), "size-only": "probe", "B": "probe:C=1"}
    milbench.evaluate(models, datasets, folds=2, repeats=1, jobs=1)
    assert set(cli("report --format json").json()["ranking"]["mean_ranks"]) == {"size-only", "B"}
    assert "Size (baseline)" in cli("report").out


def test_results_of_the_third_version():
    (cell,) = read_folders([FORMATS / "results-3"])
    assert cell.finished
    assert cell.model_id == OURS
    assert cell.dataset_id == KIDNEY


def test_reference_results_of_the_first_version(tmp_path):
    cell = made_cell("m:C=1+tuned", "d")
    write_reference([cell], tmp_path)
    with np.load(tmp_path / "d.npz") as arrays:
        description = json.loads(arrays["description"].item()) | {"version": 1}
    del description["cells"][0]["model_id"], description["cells"][0]["dataset_id"]
    np.savez(tmp_path / "d.npz", description=json.dumps(description).encode(), scores=[cell.signed_ranks()])
    (found,) = read_reference(tmp_path)
    assert found.model_id == cell.model_id
    assert summarise([found]) == summarise([cell])
