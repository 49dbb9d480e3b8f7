"""`--sweep`, `--save-study` and `--study`."""

import shutil
import sys
from pathlib import Path

import pytest

from milbench.evaluation.studies.files import find_study, read_study
from milbench.results.names import read_names

QUICK = "-d bags.csv --folds 2 --repeats 1 --jobs 1 --json"
OWN = """
print("now running")
class Net:
    def __init__(self, dims=(1,)):
        self.column = dims[0]
    def fit(self, bags, y):
        pass
    def decision_function(self, bags):
        return [bag[:, self.column].max() - 1 for bag in bags]
"""


def test_a_sweep_varies_only_the_models_that_have_the_parameter(cli, table):
    result = cli(f"run -m simplemil -m mind:C=3 -m covcoef --sweep c=1,2 --sweep combine=mean,max {QUICK}")
    simple = [f"simplemil:c={C},combine={how}" for C in (1, 2) for how in ("mean", "max")]
    assert [row["model"] for row in result.json()] == [*simple, "mind:C=3", "covcoef:c=1", "covcoef:c=2"]
    assert result.json()[3]["parameters"].items() >= {"C": 2, "combine": "max"}.items() and "--tune" in result.err
    cli(f"run -m simplemil --sweep combin=mean {QUICK}").refused("'combin'", "combine")
    cli(f"run -m simplemil --sweep C {QUICK}").refused("lr=0.001,0.01")
    cli(f"run -m simplemil --sweep C=1,high {QUICK}").refused("C must be")


def test_a_saved_study_gives_the_same_figures_from_another_place(cli, table, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("lab/paper").mkdir(parents=True)
    Path("lab/own.py").write_text(OWN)
    shutil.move(table, "lab")
    monkeypatch.chdir("lab")
    flags = "-m own.py:Net --sweep dims=[0,1],[2,3] --name Ours=own.py:Net:dims=[0,1] --ignore-column f4 --seed 4"
    first = cli(f"run {flags} {QUICK} --save-study paper/study.toml").json()
    assert '"../own.py:Net"' in Path("paper/study.toml").read_text()
    monkeypatch.chdir("..")
    Path("lab").rename("moved")
    result = cli("run --study moved/paper/study.toml --results elsewhere --json --jobs 1")
    assert [row["auc"] for row in result.json()] == [row["auc"] for row in first] and first[0]["auc"] != first[1]["auc"]
    assert result.err.index("not milbench's: moved/own.py") < result.err.index("now running")
    assert read_names(Path("elsewhere")) == {"Ours": "moved/own.py:Net:dims=[0,1]"}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("", "", None),
        ("folds = 2", "fold = 2", "protocol.fold'. Did you mean protocol.folds"),
        ("folds = 2", 'folds = "two"', "protocol.folds must be a whole number"),
        ('["simplemil"]', '"simplemil"', "experiments[1].models must be a list"),
        ('datasets = ["bags.csv"]', "", "experiments[1].datasets is missing"),
        ("version = 1", "version = 3\nnovel = 1", "format version 3"),
        ("[reading]", "[reading", "line 9"),
        ("folds = 2", "folds = 1", "s.toml: protocol.folds: Use at least 2"),
        ('["simplemil"]', '["simple"]', "experiments[1].models: Unknown model"),
        ('["bags.csv"]', '["bag.csv"]', "experiments[1].datasets: "),
        ("C=1,2", "C", "experiments[1].sweep: "),
        ("simplemil:C=2", "simplemil:C=5", "name Ours"),
    ],
)
def test_a_stored_study_runs_and_a_mistake_names_its_key(cli, table, old, new, words):
    Path("s.toml").write_text((Path(__file__).parents[2] / "formats/study-1.toml").read_text().replace(old, new))
    result = cli("run --study s.toml --jobs 1 --json")
    if words:
        result.refused(words)
    else:
        assert [(row["model"], row["folds"]) for row in result.json()] == [("simplemil:C=1", 2), ("simplemil:C=2", 2)]
        cli("run --study s.toml --folds 3").refused("folds")


def test_the_papers_are_studies():
    assert read_study(find_study("yan2018")).experiments[-1]["models"] == ["dpminn", "dpminn:loss=cross-entropy"]


def test_one_file_by_two_paths_is_one_model(cli, table, monkeypatch):
    Path("own.py").write_text(OWN)
    results = Path("results").resolve()
    cli(f"run -m own.py:Net {QUICK}").json()
    Path("below").mkdir()
    monkeypatch.chdir("below")
    cli(f"run -m ../own.py:Net {QUICK.replace('bags', '../bags')}").json()
    assert len(list(results.glob("*/*.json"))) == 2
    assert [row["model"] for row in cli("report --format json").json()["results"]] == ["../own.py:Net"]
    assert "Ours" in cli("report --name Ours=own.py:Net -m own.py:Net").out
