"""The board across a study's tasks, on reference results that the tests make."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from milbench.data.catalogue.entries import catalogue, suites
from milbench.folds import CrossValidation
from milbench.results.reference import STUDY_PROTOCOL
from tests.report.cells import made_cell, store

BOARD = "report --reference --dataset pathology"
MADE = {"hardware": "a chip", "machine": "x86_64"}
METRIC_OF = {"binary": "auc", "multiclass": "auc", "regression": "spearman", "survival": "c-index"}


def cells(model, noise, datasets=None, protocol=STUDY_PROTOCOL, **fields):
    return [
        made_cell(model, dataset, catalogue()[dataset].task, noise, protocol, **fields)
        for dataset in datasets or suites()["pathology"]
    ]


@pytest.fixture
def shipped(monkeypatch):
    found = cells("probe", 1.5, versions=MADE, n_parameters=385, multiplications=15700.0)
    found += cells("abmil", 1.6, versions=MADE) + cells("size-only", 30, versions=MADE)
    usual = [cell for model in "ab" for cell in cells(model, 1, ["musk1", "tcga-rcc"], CrossValidation(2, 2))]
    monkeypatch.setattr("milbench.report.content.drafts.read_study_reference", lambda: found)
    monkeypatch.setattr("milbench.report.content.drafts.read_reference", lambda: usual)
    return found


def words(text):
    return " ".join(text.split())


def by_cohort(values):
    members = {}
    for dataset, value in values.items():
        members.setdefault(catalogue()[dataset].cohort, []).append(value)
    return {cohort: np.mean(each, axis=0) for cohort, each in members.items()}


def test_ranks_and_gains_follow_from_the_results(cli, shipped):
    store(*cells("m.py:Net", 0.1, code="1"))
    report = cli(f"{BOARD} --name Ours=Net --format json").json()
    figures = {(row["model"], row["dataset"]): row[METRIC_OF[row["task"]]] for row in report["results"]}
    rows = {row["model"]: row for row in report["board"]["rows"]}
    tasks = suites()["pathology"]
    models = ["Ours", "probe", "abmil"]

    ranks = by_cohort({task: stats.rankdata([-figures[model, task] for model in models]) for task in tasks})
    assert len(ranks) == 9 and set(report["ranking"]["datasets"]) == set(ranks)
    assert [rows[model]["mean_rank"] for model in models] == pytest.approx(np.mean(list(ranks.values()), axis=0))
    assert rows["size-only"]["place"] is None and rows["Ours"]["place"] == 1

    ranges = {task: 2 if catalogue()[task].task == "regression" else 1 for task in tasks}
    gains = by_cohort({task: (figures["Ours", task] - figures["probe", task]) / ranges[task] for task in tasks})
    real = [gain for cohort, gain in gains.items() if cohort != "tcga-needle"]
    for key, values in (("gain", list(gains.values())), ("real_gain", real)):
        expected = [np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval()]
        assert [rows["Ours"][key][part] for part in ("value", "low", "high")] == pytest.approx(expected)
    assert report["board"]["control"] == "Ours" and rows["abmil"]["p"] == 1 / 256
    assert all(figure["p"] is not None for figure in rows["abmil"]["figures"])
    assert (rows["probe"]["n_parameters"], rows["probe"]["multiplications"]) == (385, 15700)
    assert "Ours is significantly better than probe" in report["board"]["findings"][0]


def test_every_format_has_the_board_and_its_caveats(cli, shipped, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = cli(BOARD).out
    assert max(map(len, text.splitlines())) <= 80 and "15.7k" in text
    for output in (text, cli(f"{BOARD} --format markdown").out, cli(f"{BOARD} --format html").out):
        for phrase in ("15 tasks of 9 cohorts", "nothing beats probe", "chosen where", "40 per slide"):
            assert phrase in words(output)
    table = cli(f"{BOARD} --format csv")
    rows = {row["model"]: row for row in csv.DictReader(io.StringIO(table.out))}
    assert 0.5 < float(rows["abmil"]["tcga-rcc-survival c-index"]) < 1 and rows["size-only"]["place"] == ""
    assert "40 per slide" in words(table.err)


def test_a_model_with_a_gap_or_another_protocol_is_not_ranked(cli, shipped):
    partly = cells("m.py:Net", 0.1, code="1")
    partly[0] = replace(partly[0], folds={(0, 0): partly[0].folds[0, 0]})
    store(*partly, *cells("m.py:Other", 0.1, ["tcga-rcc"], CrossValidation(2, 2), code="1"))
    report = cli(f"{BOARD} --format json").json()
    assert set(report["ranking"]["mean_ranks"]) == {"probe", "abmil"} and report["board"]["control"] == "probe"
    other, gap = report["warnings"][:2]
    assert "2 x 2 folds" in other and "`milbench run --study pathology --model m.py:Other`" in other
    assert partly[0].dataset in gap and "`milbench run --study pathology --model m.py:Net`" in gap
    cli(f"{BOARD} --model m.py:Other").refused("milbench run --study pathology")


def test_a_warning_that_spans_kinds_of_task_is_given_once(cli, shipped):
    ours = cells("m.py:Net", 0.1, code="1")
    for cell in ours:
        cell.folds[0, 0].warnings = ["its loss was unsteady."]
    store(*ours)
    for kind in ("text", "markdown", "csv"):
        assert words(cli(f"{BOARD} --format {kind}").out).count("its loss was unsteady") == 1


def test_shipped_gaps_are_named_and_can_be_filled(cli, shipped):
    partly = cells("transmil", 1, versions=MADE)
    shipped += partly[1:]
    shipped += [replace(cell, folds={}, failure="not run") for cell in partly[:1] + cells("rrt", 1)]
    report = cli(f"{BOARD} --format json").json()
    assert "rrt" not in [row["model"] for row in report["board"]["rows"]]
    assert any("No results ship for rrt" in note for note in report["notes"])
    assert "`milbench run --study pathology --model transmil`" in report["warnings"][0]

    for seed in (1, 2):
        (cell,) = cells(f"transmil:random_state={seed}", 1, [partly[0].dataset])
        cell.identity["method"] = "transmil"
        store(cell)
    report = cli(f"{BOARD} --format json").json()
    assert "transmil" in report["ranking"]["mean_ranks"]
    assert not any("leaves out" in warning for warning in report["warnings"])


def test_metrics_apply_to_the_tasks_that_have_them(cli, shipped):
    shipped += cells("perfect", 0.01, versions=MADE)
    board = cli(f"{BOARD} --metric rmse --metric accuracy --metric auc --format json").json()["board"]
    ranked = {(column["task"], column["metric"]) for column in board["columns"] if column["ranked"]}
    assert ranked == {
        ("binary", "accuracy"),
        ("multiclass", "accuracy"),
        ("regression", "rmse"),
        ("survival", "c-index"),
    }
    assert {column["metric"] for column in board["columns"] if not column["ranked"]} == {"auc"}
    assert (board["rows"][0]["model"], board["rows"][0]["mean_rank"]) == ("perfect", 1)


def test_a_test_that_cannot_fire_says_so(cli, shipped):
    text = words(cli(f"{BOARD} --task survival --test wilcoxon-holm").out)
    assert "p cannot go below 0.25" in text and "That test cannot fire here" in text and "nothing beats" not in text


def test_the_usual_boards_keep_apart_from_the_study(cli, shipped):
    plain = cli("report --reference").out
    assert plain.splitlines()[-1].endswith("milbench report --reference --dataset pathology")
    store(*cells("m.py:Net", 0.1, code="1"))
    assert cli("report --reference").out == plain
    for choice in ("--dataset tcga-crc-msi", "--dataset tcga-rcc --folds 5 --repeats 1"):
        assert "Net is in place 1 of 3" in cli(f"report --reference {choice}").out
    cli("report --reference -d musk1 -d tcga-crc-msi").refused("another protocol")
    cli(f"{BOARD} -d musk1").refused("no other --dataset")
    assert "board" not in cli("report --dataset pathology --format json").json()


def test_the_diagram_counts_cohorts(cli, shipped):
    cli(f"{BOARD} --diagram ranks.svg")
    assert "on 9 cohorts" in Path("ranks.svg").read_text()


def test_an_ordinary_report_shows_each_metric_asked_for(cli):
    for task, datasets in (("binary", "ab"), ("regression", "cd"), ("survival", "ef")):
        store(*(made_cell(model, dataset, task) for model in ("x", "y") for dataset in datasets))
    asked = "report --metric eer --metric mae --metric auc"
    rankings = cli(f"{asked} --format json").json()["rankings"]
    assert [ranking["metric"] for ranking in rankings] == ["eer", "mae"]
    titles = [line for line in cli(f"{asked} --format markdown").out.splitlines() if "is better" in line]
    assert [title.split()[2] for title in titles] == ["EER,", "AUC,", "MAE,"]
    cli(f"{asked} --output table.csv")
    again = cli("report --scores table.csv --task binary --metric auc --format json").json()["results"]
    expected = cli("report --metric auc --format json").json()["results"]
    assert [row["auc"] for row in again] == pytest.approx([row["auc"] for row in expected])
    cli("report --scores table.csv --metric auc --metric eer").refused("once")


def test_seeds_and_settings_by_dataset_make_one_row_of_the_board(cli, shipped):
    settings = {"tcga-rcc": "lr=1", "tcga-needle": "lr=2"}
    for dataset, setting in settings.items():
        for seed in (1, 2):
            (cell,) = cells(f"m.py:Net:{setting},random_state={seed}", 0.5, [dataset], code="1")
            cell.identity["method"] = "Net"
            store(cell)
    for kind in ("text", "latex"):
        text = words(cli(f"{BOARD} --name Ours=Net --format {kind}").out)
        assert "Ours is the mean over 2 seeds" in text and "random" not in text
        assert "The settings of Ours differ by dataset: " in text and "lr=2 on tcga-needle" in text
