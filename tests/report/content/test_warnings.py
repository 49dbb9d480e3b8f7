import csv
import io
from pathlib import Path

import pytest

from tests.report.cells import made_cell, store

OF_DATA = "<b> & 100% of x_1 leak."


@pytest.fixture(autouse=True)
def results(isolated):
    cells = [made_cell(model, "a", data_warnings=[OF_DATA]) for model in ("m", "n")]
    cells += [made_cell(model, "b") for model in ("m", "n")]
    cells[-1].folds[0, 0].warnings = ["it wobbled."]
    store(*cells)


@pytest.mark.parametrize(
    ("kind", "escaped"),
    [
        ("text", OF_DATA),
        ("markdown", r"\<b\> \& 100% of x\_1 leak."),
        ("html", "&lt;b&gt; &amp; 100% of x_1 leak."),
        ("latex", r"\textless{}b\textgreater{} \& 100\% of x\_1 leak."),
        ("csv", OF_DATA),
    ],
)
def test_each_format_gives_each_warning_once(cli, kind, escaped):
    lines = cli(f"report --format {kind}").out.splitlines()
    visible = "\n".join(line for line in lines if not line.startswith("%"))
    assert visible.count(f"a: {escaped}") == 1 and visible.count("n on b: it wobbled.") == 1


def test_only_the_figures_with_a_warning_are_marked(cli):
    lines = cli("report --metric auc --format markdown").out.splitlines()
    rows = [line.split("|")[2:-1] for line in lines if line.startswith(("| a ", "| b "))]
    assert [["!" in figure for figure in row] for row in rows] == [[True, True, False], [False, True, False]]


def test_json_has_them_by_row_and_grouped(cli):
    report = cli("report --format json").json()
    assert [row["warnings"] for row in report["results"]] == [[OF_DATA], [OF_DATA], [], ["it wobbled."]]
    assert report["warnings"] == [f"a: {OF_DATA}", "n on b: it wobbled."]


def test_a_csv_with_warnings_is_read_back_with_them(cli):
    text = cli("report --format csv").out
    assert next(csv.reader(io.StringIO(text))) == ["dataset", "m", "n", "warnings"]
    Path("scores.csv").write_text(text)
    report = cli("report --scores scores.csv --format json").json()
    assert len(report["results"]) == 4 and "Warning: n on b: it wobbled." in report["notes"]
