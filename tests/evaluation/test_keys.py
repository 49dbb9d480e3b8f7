"""What names a result, and what does not."""

import json
from pathlib import Path

import numpy as np
import pytest

from milbench import evaluate, load, make_model
from milbench.models.methods.instance_space import SimpleMIL
from milbench.models.modules import architecture
from milbench.models.trainers.compiled import jit
from milbench.results.store import read_folders
from tests.samples import witness_bags

QUICK = {"folds": 2, "repeats": 1, "jobs": 1}


def test_a_renamed_dataset_keeps_its_preset(mirror):
    assert evaluate("dpminn:steps=2", {"Fox": "fox"}, **QUICK)["parameters"][0]["weight_decay"] == 0.01


def test_an_object_and_a_name_get_a_row_each(mirror):
    rows = evaluate([make_model("dpminn:steps=2"), "dpminn:steps=2"], "fox", **QUICK)
    assert [parameters["lr"] for parameters in rows["parameters"]] == [0.0005, 0.001]


def test_a_model_that_imputes_takes_bags_with_gaps(table):
    lines = table.read_text().splitlines()
    table.write_text("\n".join([*lines, "b0,0,,1,1,1,1"]))
    rows = evaluate(["simplemil:impute=median", "simplemil"], load(table, allow_missing=True), **QUICK)
    assert rows["status"].tolist() == ["finished", "failed"] and "impute=median" in rows["error"][1]


def test_a_new_parameter_or_field_orphans_no_result(monkeypatch, caplog):
    first = evaluate("simplemil", witness_bags(8), **QUICK)
    (path,) = Path("results").glob("*/*.json")
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"novel": 1, "folds": [fold | {"novel": 1} for fold in record["folds"]]}))
    parameters, defaults = SimpleMIL.get_params, SimpleMIL.declared_defaults()
    monkeypatch.setattr(SimpleMIL, "__sklearn_clone__", lambda self: SimpleMIL(**parameters(self)))
    monkeypatch.setattr(SimpleMIL, "get_params", lambda self, deep=True: parameters(self) | {"novel": 7})
    monkeypatch.setattr(SimpleMIL, "_defaults", lambda self: defaults | {"novel": 7})
    again = evaluate("simplemil", witness_bags(8), **QUICK)
    assert again["seconds"][0] == first["seconds"][0] and again["parameters"][0]["novel"] == 7
    assert "damaged" not in caplog.text


def test_coordinates_are_in_the_key():
    bags = witness_bags(8)
    for shift in (0, 0, 1):
        bags.coords = np.full((bags.n_instances, 2), float(shift))
        evaluate("simplemil", bags, **QUICK)
    assert len({cell.key for cell in read_folders([Path("results")])}) == 2


@pytest.mark.parametrize("module", [architecture, jit])
def test_the_compiled_code_is_named_by_the_constants_that_it_freezes(module):
    assert Path(module.__file__) in jit.SOURCE_FILES
