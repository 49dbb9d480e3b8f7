import sys
from pathlib import Path

import numpy as np
import pytest

import milbench
from milbench.models.specs import registry
from milbench.results.store import read_folders
from tests.conftest import forget
from tests.manual import Page
from tests.samples import witness_bags

PAGE = Page("own-model.md")
QUICK = "-d bags.csv --folds 3 --repeats 1 --json"


@pytest.fixture(autouse=True)
def examples(isolated):
    PAGE.save_files()


def test_the_page_leads_from_a_module_to_a_ranking(cli, mirror, short_training, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    milbench.check_model("attention.py:Attention:lr=0.03,epochs=3")
    assert cli("", *PAGE.commands[0]).code == 0
    assert "Attention:lr=0.001 (yours)" in cli("", *PAGE.commands[1]).out


def test_the_pages_class(cli, mirror):
    milbench.check_model("mine.py:MaxLogistic")
    assert cli("", *PAGE.commands[4], "--repeats", 1, "--json").json()[0]["auc"] > 0.8


def test_a_file_is_one_model_with_or_without_a_leading_dot(cli):
    (row,) = cli("run -m ./mine.py:MaxLogistic -m mine.py:MaxLogistic -d digits --folds 2 --repeats 1 --json").json()
    assert row["model"] == "mine.py:MaxLogistic"
    assert cli("report -m ./mine.py:MaxLogistic --format json").json()["results"] == [row]


def test_the_pages_pooling(cli):
    milbench.check_model("top.py:TopMean:steps=40")
    assert cli("", *PAGE.commands[5], "--json").json()[0]["auc"] > 0.7


def test_a_custom_pooling_is_trained_like_ours():
    bags = witness_bags(10)
    ours, theirs = (
        milbench.make_model(name).fit(bags, bags.labels) for name in ("minet:steps=8", "top.py:TopMean:k=1,steps=8")
    )
    np.testing.assert_allclose(theirs.decision_function(bags), ours.decision_function(bags), atol=1e-3)


def test_a_torchmil_model(cli):
    pytest.importorskip("torchmil")
    assert (
        cli("run -m wrapped.py:Wrapped:lr=0.01,epochs=5 -d digits --folds 2 --repeats 1 --json").json()[0]["auc"] > 0.7
    )


LAZY = """
class Model:
    def __init__(self, sizes=(), loud=False, name=""):
        assert (sizes, loud, name) in [((), False, ""), ([1, 2], True, "relu")]

    def fit(self, bags, y):
        print("fitting")

    def predict_proba(self, bags):
        from {package} import parts
        return [[0, parts.SIGN * bag.max() / 100 + 0.5] for bag in bags]
"""


@pytest.mark.parametrize("spec", ["pkg/model.py:Model", "pkg.model:Model"])
def test_editing_the_file_or_what_it_imports_invalidates_results(cli, table, tmp_path, spec, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    Path("pkg").mkdir()
    files = {
        "__init__": "",
        "model": LAZY.format(package="pkg"),
        "parts": "from .deep import SIGN",
        "deep": "SIGN = 1",
        "other": "",
    }
    for name, code in files.items():
        Path(f"pkg/{name}.py").write_text(code)

    def run(edited=None, code=""):
        if edited:
            Path(f"pkg/{edited}.py").write_text(code)
        forget(tmp_path)
        result = cli(f"run -m {spec}:sizes=[1,2],loud=true,name=relu {QUICK} --jobs 1")
        return "fitting" in result.err, result.json()[0]["auc"]

    _, auc = run()
    assert run() == run("other", "x = 1") == (False, auc)
    assert run("model", files["model"] + "# edited") == (True, auc)
    assert run("deep", "SIGN = -1") == (True, pytest.approx(1 - auc))
    assert cli("report --format json").json()["results"][0]["auc"] == pytest.approx(1 - auc)
    assert run("deep", "SIGN = 1") == (False, auc)
    assert cli("report --format json").json()["results"][0]["auc"] == auc


@pytest.mark.workers
def test_a_class_without_source_is_never_answered_from_the_store(caplog):
    namespace = {"__name__": "notebook"}
    exec(PAGE.files["mine.py"], namespace)
    for _ in range(2):
        rows = milbench.evaluate(namespace["MaxLogistic"](), witness_bags(12), folds=2, repeats=1, jobs=1)
    assert rows["auc"][0] > 0.9 and len({cell.key for cell in read_folders([Path("results")])}) == 2
    assert "source cannot be found" in caplog.text


def test_an_objects_attributes_are_in_its_key():
    sys.path.append(str(Path.cwd()))
    from mine import MaxLogistic

    for C in (1.0, 1.0, 1e-3):
        milbench.evaluate(MaxLogistic(C), witness_bags(12), folds=2, repeats=1, jobs=1)
    assert sorted(cell.parameters["C"] for cell in read_folders([Path("results")])) == [1e-3, 1.0]


def test_scaling_is_ours_unless_switched_off():
    Path("echo.py").write_text(
        "class Echo:\n def fit(s, b, y): pass\n def decision_function(s, b): return b.instances[:, 0]"
    )
    bags = [[[10.0]], [[30.0]]]
    for spec, expected in (("echo.py:Echo", [-1, 1]), ("echo.py:Echo:scale=none", [10, 30])):
        assert milbench.make_model(spec).fit(bags, [0, 1]).decision_function(bags).tolist() == expected


@pytest.mark.workers
def test_an_entry_point(cli, table, tmp_path, monkeypatch, request):
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text("[milbench.models]\nmaxlog = mine:MaxLogistic\n")
    monkeypatch.syspath_prepend(tmp_path)
    registry.plugins.cache_clear()
    request.addfinalizer(registry.plugins.cache_clear)
    assert "maxlog" in cli("models").out
    assert cli(f"run -m maxlog:C=2 {QUICK} --jobs 2").json()[0]["parameters"]["C"] == 2


def test_mistakes_get_one_line(cli, table):
    Path("bad.py").write_text("import nothing_of_this_name")
    Path("half.py").write_text("class Half:\n    def fit(self, bags, y): pass")
    cli(f"run -m bad.py:Net {QUICK}").refused("bad.py", "nothing_of_this_name")
    cli(f"run -m mine.py:Net {QUICK}").refused("no class 'Net'", "MaxLogistic")
    cli(f"run -m mine.py:MaxLogistic:lr=1 {QUICK}").refused("'lr'")
    cli(f"run -m half.py:Half {QUICK}").refused("decision_function")
    cli("train -m mine.py:MaxLogistic -d bags.csv -o model").refused("Only built-in")
