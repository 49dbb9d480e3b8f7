"""A worker fits the model that the user wrote, and a result's key says which one that was."""

import json
import os
import py_compile
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import milbench
from milbench.evaluation.execution import scheduling
from milbench.formats.results import keeps_earlier_key
from milbench.models.specs.parsing import choose_models
from milbench.results.store import read_folders
from tests.samples import witness_bags

pytestmark = pytest.mark.workers

BASE = """
SIGN = 1
def pool(bag): return bag[:, 0].max()
class Model:
    def fit(self, bags, y): pass
    def decision_function(self, bags): return [SIGN * pool(bag) for bag in bags]
"""


@pytest.fixture(autouse=True)
def own_imports(isolated, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write(base=BASE)


def write(**files):
    for name, text in files.items():
        path = Path(name.replace("_in_", "/") + ".py")
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)


def directions(*models):
    """For each model, 1 if it orders the bags as the base does, and -1 if it is turned around."""
    rows = milbench.evaluate(list(models), witness_bags(12, shift=9.0), folds=2, repeats=1, jobs=1)
    assert set(rows["status"]) == {"finished"}, rows["error"].tolist()
    return [1 if auc > 0.5 else -1 for auc in rows["auc"]]


def identity(model):
    return choose_models([model])[0].code_identity()


def test_a_patch_reaches_its_own_model_and_no_other():
    write(
        function="import base\nfrom base import Model\nbase.pool = lambda bag: -bag[:, 0].max()",
        plain="from base import Model",
        variable="import base\nbase.SIGN = -1\nclass Model(base.Model): pass",
    )
    alone = identity("plain.py:Model")
    assert directions("function.py:Model", "plain.py:Model", "variable.py:Model") == [-1, 1, -1]
    assert identity("plain.py:Model") == alone


def test_stale_bytecode_and_an_edit_during_the_run_are_not_run(monkeypatch):
    lazy = BASE.replace("return [SIGN", "import late; return [late.SIGN")
    write(mine=lazy, late="SIGN = +1")
    os.utime("late.py", (0, 0))
    py_compile.compile("late.py")
    write(late="SIGN = -1")
    os.utime("late.py", (0, 0))
    real = scheduling.LocalWorkers
    monkeypatch.setattr(scheduling, "LocalWorkers", lambda *options: write(late="SIGN = 1") or real(*options))
    assert directions("mine.py:Model") == [-1]


def test_two_classes_of_one_name_have_two_keys():
    write(zoo_in___init__="from . import good, bad", zoo_in_good=BASE, zoo_in_bad=BASE + "SIGN = -1")
    assert identity("zoo.good:Model") != identity("zoo.bad:Model")


@pytest.mark.parametrize(
    ("line", "is_spelled_out"),
    [
        ("import importlib; importlib.import_module('late')", True),
        ("__import__('late')", True),
        ("import importlib; importlib.import_module('la' + 'te')", False),
        ("from importlib import import_module as load; load('late')", False),
        ("import runpy; runpy.run_path('late.py')", False),
    ],
)
def test_a_helper_that_a_call_imports_is_never_left_out_of_the_key(line, is_spelled_out):
    write(mine=f"{BASE}    def helper(self): {line}", late="SIGN = 1")
    before = identity("mine.py:Model")
    assert identity("mine.py:Model") == before
    write(unrelated="")
    later = identity("mine.py:Model")
    assert (later == before) == is_spelled_out
    write(late="SIGN = -1")
    assert identity("mine.py:Model") != later


def test_an_installed_package_is_a_library_wherever_it_lies(tmp_path, monkeypatch):
    write(libs_in_installed="", libs_in_beside="", mine="import installed, beside" + BASE)
    Path("libs/installed-1.0.dist-info").mkdir()
    Path("libs/installed-1.0.dist-info/RECORD").write_text("installed.py,,\n")
    monkeypatch.syspath_prepend(tmp_path / "libs")
    (spec,) = choose_models(["mine.py:Model"])
    assert {file.name for file in spec.code.files} == {"mine.py", "beside.py"}


def test_a_factorys_classes_are_told_apart():
    factory = "def make(sign):\n class Made(Model):\n  def decision_function(s, b): return [sign * pool(x) for x in b]"
    write(made=f"{BASE}{factory}\n return Made\nUp = make(1)\nDown = make(-1)")
    assert directions("made.py:Up", "made.py:Down") == [1, -1]


def test_what_the_caller_changes_is_run_and_keyed():
    base = import_module("base")
    untouched = identity(base.Model)
    assert untouched == identity("base.py:Model")
    base.SIGN = -1
    assert identity(base.Model) == identity(base.Model) != untouched
    assert directions(base.Model) == [-1]
    base.SIGN = 1
    assert identity(base.Model) == untouched
    base.Model.decision_function = lambda self, bags: [-bag[:, 0].max() for bag in bags]
    assert identity(base.Model) != identity(base.Model)  # so nothing stored is reused
    assert directions(base.Model) == [-1]


def test_a_file_reads_what_the_caller_set_before_it_ran():
    write(mine=BASE.replace("SIGN = 1", "from base import SIGN"))
    milbench.make_model("mine.py:Model")
    import_module("base").SIGN = -1
    assert directions("mine.py:Model") == [-1]


def test_a_file_may_be_part_of_a_package():
    write(nets_in___init__="", nets_in_parts="SIGN = -1", nets_in_net=BASE + "from .parts import SIGN")
    assert directions("nets/net.py:Model") == [-1]


@pytest.mark.parametrize("patch", ["", "import numpy\nold = numpy.ptp\nnumpy.ptp = lambda x, **k: old(x, **k) + 1"])
def test_every_fit_starts_from_the_files_own_state(patch, monkeypatch):
    import numpy

    monkeypatch.setattr(numpy, "ptp", numpy.ptp)
    write(
        counting=f"""{patch}
import numpy
FITS = []
class Model:
    def fit(self, bags, y): FITS.append(1)
    def decision_function(self, bags): return [len(FITS) + numpy.ptp([0])] * len(bags)
"""
    )
    directions("counting.py:Model")
    (cell,) = read_folders([Path("results")])
    assert {score for fold in cell.folds.values() for score in fold.scores} == {2 if patch else 1}


def test_a_script_without_a_guard_runs_once_and_its_variables_count(table):
    calls = """
import milbench
print("started")
for SIGN in (1, -1):
    print(milbench.evaluate(Model, "bags.csv", folds=2, repeats=1, jobs=1)["auc"][0] > 0.5)
"""
    write(script=BASE + calls)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["started", "True", "False"] and "started" not in done.stderr


def test_a_module_is_built_only_in_a_worker(cli, table):
    write(
        nets="""
import os, torch
class Loud(torch.nn.Linear):
    def __init__(self, in_features, out_features, crash=False):
        super().__init__(in_features, out_features)
        os.write(1, b"building")
        if crash: os._exit(1)
    def forward(self, x): return super().forward(x.mean(0))
"""
    )
    result = cli("run -m nets.py:Loud:epochs=1 -m nets.py:Loud:crash=true -d bags.csv --folds 2 --repeats 1 --json")
    assert [row["status"] for row in json.loads(result.out)] == ["finished", "failed"]


@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ("", True),
        ("if __name__ == '__main__': print(1)", True),
        ("import numpy\nnumpy.max = min", False),
        ("import numpy\nsetattr(numpy, 'max', min)", False),
    ],
)
def test_only_a_file_of_definitions_keeps_its_earlier_results(ending, kept):
    assert keeps_earlier_key([(BASE + ending).encode()], is_module=False, calibrates_own_fit=False) == kept


def test_a_subclass_that_calibrates_its_own_fit_is_trained_again():
    write(own="import milbench\nclass Own(milbench.PoolingNetwork):\n def fit(s, b, y): return super().fit(b, y)")
    assert "code" not in identity("own.py:Own") and "code" in identity("own.py:Own:calibrate=sigmoid")
