"""Reports on several tasks and on fixed test sets."""

import csv
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix

from milbench.folds import CrossValidation
from milbench.identities import DatasetId
from milbench.report.rendering.plotting import charts, plots
from milbench.tasks import TASKS
from tests.report.cells import FIXED, made_cell, store, store_field

JSON = "report --format json"


@pytest.fixture
def every_task():
    for task in TASKS:
        store_field(task, [f"{task}1", f"{task}2"], ["good", "fair", "size-only"])


def test_each_task_has_its_own_ranking(cli, every_task):
    report = cli(JSON).json()
    assert [(each["task"], each["metric"], each["datasets"]) for each in report["rankings"]] == [
        (name, task.metrics[0].name, [f"{name}1", f"{name}2"]) for name, task in TASKS.items()
    ]
    assert all(each["mean_ranks"] == {"good": 1, "fair": 2} for each in report["rankings"])
    assert report["ranking"] == report["rankings"][0] and report["baselines"] == ["size-only"]
    assert [each["task"] for each in cli(f"{JSON} --metric auc").json()["rankings"]] == ["binary", "multiclass"]
    assert {row["task"] for row in cli(f"{JSON} --task Survival").json()["results"]} == {"survival"}
    cli("report --task survival --metric auc").refused("c-index")
    cli("report -d binary1 --metric rmse").refused("no regression results", "only binary")
    assert "first of 4 rankings" in cli("report --diagram d.svg").err
    assert "rmse" in cli("report --diagram d.svg --task regression").out and "rmse" in Path("d.svg").read_text()


@pytest.mark.parametrize("kind", ["text", "markdown", "latex", "html"])
def test_figures_come_with_direction_interval_and_baselines(cli, kind):
    store_field("regression", ["one", "two"], ["good", "size-only", "poor"])
    row = cli(JSON).json()["results"][0]
    text = cli(f"report --format {kind}").out
    assert "RMSE, lower is better" in text and "R2, higher is better" in text and "(baseline)" in text
    assert all(f"{value:.3f}" in text for value in (row["mae"], row["intervals"]["mae"], row["baseline"]["mae"]))


def test_tiny_targets_keep_their_digits(cli):
    cell = made_cell("m", "d", "regression")
    cell.labels = cell.labels * 1e-6
    for fold in cell.folds.values():
        fold.scores *= 1e-6
    store(cell)
    shown = re.search(r"^m +([\d.]+)", cli("report").out, re.MULTILINE)[1]
    assert float(shown) == pytest.approx(cli(JSON).json()["results"][0]["rmse"], rel=0.01)


def test_a_csv_of_several_tasks_is_never_ranked_whole(cli, every_task):
    assert cli("report --task binary --format csv").out.startswith("dataset,fair,good,size-only\n")
    cli("report --output all.csv")
    assert next(csv.reader(Path("all.csv").read_text().splitlines()))[:3] == ["dataset", "task", "metric"]
    cli("report --scores all.csv").refused("--task")
    ranking = cli(f"{JSON} --scores all.csv --task regression").json()["ranking"]
    assert (ranking["metric"], ranking["mean_ranks"]) == ("rmse", {"good": 1, "fair": 2})


def test_each_task_keeps_its_own_protocol(cli):
    store_field("binary", ["a", "b", "c"])
    store_field("survival", ["d", "e"], protocol=CrossValidation(2, 1))
    assert [each["protocol"]["folds"] for each in cli(JSON).json()["rankings"]] == [3, 2]


def test_an_external_cohort_is_shown_beside_cross_validation(cli):
    kidney = DatasetId("kidney", "kidney", "kidney", choices=("grade",))
    external = replace(kidney, external=DatasetId("other", "other", "other"))
    store_field("binary", [kidney.name], dataset_id=kidney)
    store_field("binary", ["lung"])
    store_field("binary", [external.name], protocol=FIXED, dataset_id=external)
    store(made_cell("good", "lung", protocol=FIXED))
    report = cli(JSON).json()
    assert report["ranking"]["datasets"] == ["kidney:grade", "lung"] and len(report["results"]) == 9
    assert {(row["dataset"], row["test"]) for row in report["comparisons"]} == {("kidney:grade -> other", "bootstrap")}
    flags = re.search(r"see it with (.*?)\)", report["notes"][0])[1]
    assert [row["interval_method"] for row in cli(f"{JSON} -d lung {flags}").json()["results"]] == ["bootstrap"]
    assert {row["dataset"] for row in cli(f"{JSON} -d kidney").json()["results"]} == {
        "kidney:grade",
        "kidney:grade -> other",
    }


def test_the_paired_bootstrap_agrees_with_the_error_of_a_paired_mean(cli):
    first, second = cells = [
        made_cell(name, "d", "regression", noise, FIXED, 400) for name, noise in (("a", 1), ("b", 1.2))
    ]
    store(*cells)
    errors = [np.abs(cell.folds[0, 0].scores - cell.labels[200:]) for cell in (first, second)]
    (row,) = cli(f"{JSON} --metric mae").json()["comparisons"]
    assert row["difference"] == pytest.approx(errors[0].mean() - errors[1].mean())
    assert stats.norm.isf(row["p"] / 2) == pytest.approx(abs(stats.ttest_rel(*errors).statistic), rel=0.08)


@pytest.mark.parametrize(
    ("protocol", "test"), [(FIXED, "Paired bootstrap"), (CrossValidation(5, 2), "Corrected resampled")]
)
def test_one_dataset_says_who_beats_whom(cli, protocol, test):
    store_field("regression", ["d"], protocol=protocol, bags=120)
    sentence = next(line for line in cli("report --format markdown").out.splitlines() if line.startswith(test))
    assert sentence.endswith("good beats fair and poor; fair beats poor.")


def test_the_page_draws_what_fits_each_task(cli, every_task):
    cell = made_cell("net", "binary1")
    for fold in cell.folds.values():
        fold.curves = {"validation": [3, 1, 2]}
        fold.chosen = {"epoch": 2}
    store(cell)
    page = cli("report --format html").out
    subjects = ["ROC curves", "Confusion matrix", "Predicted against true values", "Kaplan-Meier curves"]
    assert [page.count(f'aria-label="{name}"') for name in [*subjects, "Learning curves"]] == [2, 6, 6, 6, 1]
    assert 'd="M100.0,200.0h0"' in page


def test_the_page_starts_with_the_users_model_and_the_best_few(cli):
    store_field("binary", ["d"], list("abcdefg"))
    store(made_cell("mine.py:Net", "d", noise=1e3, code="1"))
    page = cli("report --format html").out
    ticked = re.findall(" checked>([^<]*)", page)
    assert len(ticked) == 4 and {"a", "b", "Net"} < set(ticked) and page.count('class="off"') == 4


def test_the_confusion_matrix_matches_scikit_learn():
    cell = made_cell("m", "d", "multiclass", class_names=["<a>", "b", "c"])
    test, scores = cell.parts(pooled=True)[0]
    expected = confusion_matrix(cell.labels[test], scores.argmax(axis=1))
    matrix = plots.plot_svg(charts.confusion_matrix(cell))
    assert f"&lt;a&gt; called b: {expected[0, 1]}<" in matrix
    assert [int(n) for n in re.findall(r": (\d+)</title>", matrix)] == [*expected[expected > 0]]


def test_an_external_cohorts_curves_are_cut_at_the_training_median():
    cell = made_cell("m", "d", "survival", 0.1, CrossValidation(2, 1))
    for fold in cell.ordered():
        fold.training_median = float(np.sort(fold.scores)[-4])
    low, high = charts.kaplan_meier(cell).series
    assert (low.label, high.label) == (f"low risk ({len(cell.labels) - 6} bags)", "high risk (6 bags)")


def test_high_risk_falls_first():
    curves = plots.plot_svg(charts.kaplan_meier(made_cell("m", "d", "survival", 0.1)))
    low, high = re.findall(r'd="M0 0(H[^"]*V[\d.]+)"', curves)[:2]
    ends = [float(re.findall(r"H([\d.]+)", curve)[-1]) for curve in (low, high)]
    assert ends[0] > 160 and ends[1] < 50


def test_a_report_imports_neither_torch_nor_numba():
    code = (
        "import sys; from milbench.cli import invoke;"
        "assert invoke('report --reference -d musk -m MILES -m minet -o page.html'.split()) == 0;"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
