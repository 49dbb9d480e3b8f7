"""Names, ablations, stale code and LaTeX."""

import re
from pathlib import Path

import pytest

from milbench.data.options import ReadOptions
from milbench.identities import read_model_name
from milbench.report.selection.naming import choose_names
from milbench.report.selection.score_file import read_scores
from milbench.results.names import write_names
from milbench.tasks import METRICS
from tests.report.cells import made_cell, store, store_field

JSON, OURS = "report --format json", "work/mine.py:Net:dim=16"


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        (
            ["/home/x/mine.py:Net:dim=8", "mind:distance=a", "pkg.mod:Net2"],
            ["Net:dim=8", "mind:distance=a", "pkg.mod:Net2"],
        ),
        (["a/one.py:Net", "a/two.py:Net+tuned"], ["one:Net", "two:Net+tuned"]),
        (["a/m.py:Net", "C:\\b\\m.py:Net:x=1"], ["a.m:Net", "b.m:Net:x=1"]),
        (["m.py:probe", "probe"], ["m:probe", "probe"]),
    ],
)
def test_default_names_have_no_paths_and_stay_distinct(stored, shown):
    assert [*map(choose_names(map(read_model_name, stored), [], {}).shown, stored)] == shown


def test_a_name_reaches_every_format_and_picture(cli):
    store_field("binary", ["a", "b"], [OURS, "mind"], code="1")
    assert {row["model"] for row in cli(JSON).json()["results"]} == {OURS, "mind"}
    for kind in ("text", "markdown", "csv", "json", "latex", "html"):
        assert (OURS in cli(f"report --format {kind}").out) == (kind == "json")
        out = cli(f"report --format {kind} --name Ours={OURS} --test bonferroni-dunn --control Ours").out
        assert "Ours" in out and out.count("Net") == (kind == "json")
    cli(f"{JSON} --diagram d.svg")
    assert "Net:dim=16" in Path("d.svg").read_text() and "mine.py" not in Path("d.svg").read_text()
    assert {row["model"] for row in cli(f"{JSON} --name Ours=Net:dim=16 -m Ours").json()["results"]} == {"Ours"}
    for flags, cause in {
        "Ours": "NEW=MODEL",
        "A=nope": "'nope'",
        f"mind={OURS}": "both",
        "A=mind --name B=mind": "one",
    }.items():
        cli(f"report --name {flags}").refused(cause)


def test_a_folders_names_are_defaults(cli):
    store_field("binary", ["a"], [OURS, OURS + "+tuned"])
    write_names(Path("results"), {"Ours": OURS, "Unrun": "other"})
    assert [row["model"] for row in cli(JSON).json()["results"]] == ["Ours", "Ours+tuned"]
    assert cli(f"{JSON} --name New=Ours").json()["names"]["New"] == OURS


def test_a_sweep_is_an_ablation_table(cli):
    models = [f"mine.py:Net:dim={dim},lr={lr},shape=(1,2)" for dim in (16, 8) for lr in (0.01, 0.001)]
    store_field("binary", ["a", "b"], [*models, "mine.py:Net:shape=(1,2)", "mind"], parameters={"dim": 32, "lr": 0.1})
    report = cli(JSON).json()
    (ablation,) = report["ablations"]
    assert (ablation["method"], ablation["parameters"]) == ("Net", ["dim", "lr"])
    assert [row["settings"]["dim"] for row in ablation["rows"]] == ["8", "8", "16", "16", "32"]
    figures = {(row["model"], row["dataset"]): row["accuracy"] for row in report["results"]}
    assert all(row["scores"]["b"] == figures[row["model"], "b"] for row in ablation["rows"])
    table = cli("report --format markdown").out.partition("### Ablation of Net")[2]
    assert "| dim | lr | a | b | mean |" in table and f"| 16 | 0.01 | **{figures[models[0], 'a']:.3f}" in table
    for kind in ("text", "latex", "html"):
        text = " ".join(cli(f"report --format {kind}").out.split())
        assert "Ablation of Net" in text and "chosen on test folds" in text and "--tune" in text
    renamed = cli(f"{JSON} --name Ours=Net").json()
    assert renamed["ablations"][0]["method"] == "Ours" and "Ours:shape=(1,2)" in renamed["ranking"]["mean_ranks"]


def test_cells_from_before_an_edit_are_named(cli):
    store(made_cell("mine.py:Net:dim=8", "a", code="1"), made_cell("other.py:Net", "a", code="3"))
    assert not cli("report").err
    store(made_cell("mine.py:Net:dim=16", "a", code="2"))
    result = cli(JSON)
    assert "of mine.py: mine.py:Net:dim=8 on a." in result.json()["notes"][0] and "Warning: These" in result.err
    assert not cli("report -m mine.py:Net:dim=8 -m other.py:Net").err


def test_a_usual_table_is_one_labelled_float(cli):
    models = ["mine.py:Net", "gated-attention", *"abcdefghij"]
    store_field("binary", ["musk1", "musk2", "fox", "tiger", "elephant"], models)
    cli("report --metric accuracy --output main_table.tex")
    text = Path("main_table.tex").read_text()
    assert text.count(r"\begin{table") == text.count(r"\toprule") == text.count(r"\label{tab:main-table}") == 1
    assert cli("report --reference -d classic --metric auc --format latex").out.count(r"\toprule") == 2
    caption = re.search(r"\\caption\{(.*)\}", text)[1]
    assert caption.count(". ") == 1 and " beat" in caption and text.count(r"$\pm$") == 1 + 5 * 12


def test_names_that_look_alike_in_a_long_table_are_one(cli):
    Path("s.csv").write_text(
        "model,dataset,score\nA b,é,0.9\nc,e\u0301,0.8\nA\u00a0b,x,0.7\nc,x,0.6\n", encoding="utf-8"
    )
    assert cli(f"{JSON} --scores s.csv").json()["ranking"]["mean_ranks"] == {"A b": 1, "c": 2}


@pytest.mark.parametrize(
    "text",
    [
        "dataset,model,split,auc x,a,train,1 x,a,test,.7 x,b,train,.8 x,b,test,.8",
        "dataset,model,fold,auc x,a,0,.6 x,a,1,.8 x,a,Mean,.7 x,a,std,.9 x,b,0,.8 x,b,1,.8 x,b,Mean,.8 x,b,std,0",
        "dataset,model,auc_mean,auc_std x,a,.7,.1 x,b,.8,0",
        "dataset,model,mean,std x,a,.7,.1 x,b,.8,0",
        "dataset,Method,AUROC x,a,.7 x,b,.8",
        "dataset,a,a_std,b,b_std x,.7,.1,.8,0",
        "dataset,a,b x,.7,.8 Std,.1,0 Wins,0,1",
    ],
)
def test_only_test_scores_are_ranked(text):
    Path("s.csv").write_text(text.replace(" ", "\n"))
    scores = read_scores(Path("s.csv"), METRICS["auc"], ReadOptions())[0]
    assert scores.models == ["a", "b"] and scores.values.tolist() == [pytest.approx([0.7, 0.8])]
