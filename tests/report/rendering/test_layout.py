import pytest
from rich.cells import cell_len

from milbench.report.content.grid import Table
from milbench.report.rendering.layout import text_table


def test_a_small_table():
    rows = [["first", "0.900", "12.0"], ["second", "0.800", "3.5"]]
    table = Table("Scores", ["model", "auc", "time"], rows, footer=["mean", "0.850", "7.8"], marks={(0, 1): 1})
    assert text_table(table, 80).splitlines() == [
        "Scores (* best)",
        "model      auc   time",
        "---------------------",
        "first   0.900*  12.0",
        "second  0.800    3.5",
        "---------------------",
        "mean    0.850    7.8",
    ]


@pytest.mark.parametrize("width", [50, 63, 80, 200])
def test_a_wide_table_continues_below_and_cuts_no_figure(width):
    figures = [[f"{row}.{column:03} ± 0.{column:03}" for column in range(9)] for row in range(3)]
    names = ["short", "細胞" * 30, "a-long-name:" * 9]
    header = ["model", *("heading-" * column for column in range(9))]
    text = text_table(Table("", header, [[name, *row] for name, row in zip(names, figures, strict=True)]), width)
    assert max(map(cell_len, text.splitlines())) <= width and "…" not in text
    assert all(text.count(figure) == 1 for row in figures for figure in row)
    assert text.count("short") == text.count("\n\n") + 1 > 1


def test_a_figure_wider_than_the_line_stays_whole():
    assert "1" * 70 in text_table(Table("", ["model", "count"], [["name", "1" * 70]]), 50)


def test_names_are_not_markup(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    name = "[bold]a[/b] :smile:"
    text = text_table(Table(name, [name, name], [[name, "\x1b[31m"]], footer=[name, "1"]), 80)
    assert text.count(name) == 5 and "\x1b" not in text


def test_a_name_is_never_folded_within_a_number():
    table = Table("", ["model", "a", "b"], [["mine.py:Net:dim=16,lr=0.0002", "0.863 ± 0.090", "0.944 ± 0.070"]])
    assert text_table(table, 56).splitlines()[-1] == "lr=0.0002"
