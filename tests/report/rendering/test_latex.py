"""The tables of a paper: names, citations, groups, signs and their fit on the page."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from scipy import stats

from milbench.data.catalogue.entries import catalogue, suites
from milbench.folds import CrossValidation
from milbench.models.methods import auto
from milbench.models.specs.registry import registry
from milbench.report.content.paper.credits import (
    bibtex,
    dataset_credit,
    for_a_reader,
    method_credits,
    references,
    with_published_names,
)
from milbench.report.content.paper.grid import BETTER, WORSE
from milbench.report.content.paper.whole import paper_of
from milbench.report.content.sections import Request
from milbench.report.content.study.reports import report_on_study
from milbench.report.rendering.latex.floats import render_latex
from milbench.report.selection.board import Entrants
from milbench.report.selection.cells import Filter
from milbench.report.selection.naming import Names
from milbench.report.selection.studies import PATHOLOGY
from milbench.results.reference import read_study_reference
from milbench.results.warnings import cell_warnings
from milbench.tasks import METRICS
from tests.conftest import require
from tests.report.cells import made_cell, store, store_field
from tests.samples import witness_bags

OURS = "mine.py:Net"
FIVE_FOLDS = CrossValidation(5, 1)
PAPER = "report --metric auc --name Ours=Net --output main.tex"


def study_report(noises, **request):
    """`noises` has each model's. The user's is called Ours."""
    cells = [
        made_cell(model, name, catalogue()[name].task, noise, FIVE_FOLDS, code="1" if model == OURS else "")
        for name in suites()["pathology"]
        for model, noise in noises.items()
    ]
    names = with_published_names(Names(given={OURS: "Ours"}), cells)
    return report_on_study(
        PATHOLOGY, [], cells, Request(names=names, entrants=Entrants.of([OURS], Filter(), False), **request), []
    )


def printed_rows(text):
    """By name, the cells of the first table."""
    body = text.partition(r"\midrule")[2].partition(r"\bottomrule")[0]
    rows = [line.removesuffix(r" \\").split(" & ") for line in body.splitlines() if " & " in line]
    return {row[0]: row[1:] for row in rows}


def test_every_model_and_dataset_has_its_credit_and_every_entry_is_used():
    assert set(registry()) <= set(method_credits())
    cited = {key for credit in method_credits().values() for key in credit.cites}
    for name in catalogue():
        credit = dataset_credit(made_cell("probe", name, bags=12))
        assert credit.cites and (credit.cohort or name not in suites()["pathology"])
        cited |= set(credit.cites)
    assert cited | {"milbench:nadeau2003"} == set(references())
    for name, entry in registry().items():
        for key in method_credits()[name].cites:
            year = re.search(r"\d{4}", key)[0]
            assert year in entry.model.paper and key.removeprefix("milbench:")[:2] == entry.model.paper[:2].lower()


def test_rows_have_published_names_in_groups_and_the_users_is_last(cli):
    store_field("binary", ["musk1", "fox"], ["clam", "misvm-bag", "dpminn", "size-only", "misvm"])
    store(*(made_cell(OURS, dataset, noise=0.1, code="1") for dataset in ("musk1", "fox")))
    cli(PAPER)
    text = Path("main.tex").read_text()
    names = ["Trivial baseline", "Bag size only", "mi-SVM", "MI-SVM", "DP-MINN", "CLAM-SB", r"\textbf{Ours}"]
    assert list(printed_rows(text)) == names and "MUSK1" in text
    assert re.findall(r"\\emph\{(\w+)", text) == ["Baselines", "Classic", "Neural", "Slide"]
    assert r"\cite" not in text and not list(Path().glob("*.bib"))


def test_a_users_model_takes_no_published_name_or_citation(cli):
    store(made_cell("abmil", "a", code="1"), made_cell("mine.py:TransMIL", "a", code="2"), made_cell("transmil", "a"))
    rows = printed_rows(cli("report --format latex --bibliography main.bib").out)
    assert set(rows) == {
        "Trivial baseline",
        r"transmil~\cite{milbench:shao2021}",
        r"\textbf{abmil (ours)}",
        r"\textbf{TransMIL (ours)}",
    }


def test_signs_are_holms_decisions_on_the_corrected_t_test(cli):
    noises = {OURS: 1.5, "probe": 0.1, "abmil": 1.6, "clam": 30}
    cells = {
        model: made_cell(model, "a", "binary", noise, FIVE_FOLDS, bags=1000, code="1" if model == OURS else "")
        for model, noise in noises.items()
    }
    store(*cells.values())
    p = {}
    for model in ("probe", "abmil", "clam"):
        gaps = cells[model].measure()["auc"] - cells[OURS].measure()["auc"]
        p[model] = 2 * stats.t.sf(abs(gaps.mean()) / (gaps.var(ddof=1) * (1 / 5 + 1 / 4)) ** 0.5, 4)
    smallest, second = sorted([p["probe"], p["clam"]])
    assert smallest < 0.05 / 3 and second < 0.05 / 2 and p["abmil"] > 0.05
    cli(PAPER)
    text = Path("main.tex").read_text()
    signs = {name: re.findall(r"smash\{\$\^\{\\(\w+)", row[0]) for name, row in printed_rows(text).items()}
    assert {name: sign for name, sign in signs.items() if sign} == {"Linear probe": ["circ"], "CLAM-SB": ["bullet"]}
    assert "worse/better than Ours ($\\alpha$=0.05; corrected resampled t-test, Holm" in text
    assert "No figure differs significantly" in cli("report --metric auc --alpha 1e-6 --format latex").out


def test_the_bibliography_has_just_what_is_cited(cli):
    store_field("binary", ["musk1", "mine"], ["clam", "clam-mb", "probe"])
    assert cli("report --output main.tex --bibliography main.bib").code == 0
    cited = ",".join(re.findall(r"\\cite\{(.*?)\}", Path("main.tex").read_text())).split(",")
    entries = re.findall(r"^@\w+\{(.*),", Path("main.bib").read_text(), re.MULTILINE)
    assert entries == sorted(set(cited)) == ["milbench:dietterich1997", "milbench:lu2021", "milbench:nadeau2003"]
    cli("report --bibliography main.bib").refused("goes with LaTeX")
    cli("report --output main.tex --bibliography refs.txt").refused("ends in .bib")
    cli("report --scores s.csv --output main.tex --bibliography main.bib").refused("Leave out --bibliography")


@pytest.mark.parametrize(
    ("name", "added", "cause"),
    [
        ("main.bib", "@book{mine, title={Mine}}\n", "edited since"),
        ("main.tex", "\\documentclass{article}\n", "a paper"),
        ("main.tex", "  \\section{Results}\n", "a paper"),
    ],
)
def test_an_authors_own_writing_is_never_replaced(cli, name, added, cause):
    store_field("binary", ["a"], ["clam", "probe"])
    command = "report --output main.tex --bibliography main.bib"
    assert cli(command).code == cli(command).code == 0
    for text in (Path(name).read_text() + added, added):
        Path(name).write_text(text)
        cli(command).refused(cause)
        assert Path(name).read_text() == text


def test_a_studys_table_has_each_task_with_its_metric_and_the_boards_tests():
    report = study_report({"probe": 0.1, OURS: 1, "abmil": 20, "size-only": 20})
    board = report.study
    main, summary = paper_of(report).tables
    headings = {(heading.above, heading.name.text): heading.below for heading in main.header}
    assert [headings[task] for task in [("CRC", "CMS"), ("LIHC", "Surv."), ("BLCA", "Purity")]] == [
        "AUC",
        "C",
        "\u03c1",
    ]
    rows = {row[0].text: row[1:] for row in main.rows()}
    assert list(rows) == ["Bag size only", "Linear probe", "ABMIL", "Ours", "Typical ±"]
    for row in board.rows:
        figures = [f"{figure.value:.3f}" for figure in row.figures]
        assert [entry.text.rstrip("!") for entry in rows[row.model][:-1]] == figures
        expected = [board.is_significant(p) for p in [*(figure.p for figure in row.figures), row.p]]
        assert [bool(entry.sign) for entry in rows[row.model]] == expected
    assert {entry.sign for entry in rows["ABMIL"]} - {""} == {WORSE}
    assert {entry.sign for entry in rows["Linear probe"]} - {""} == {BETTER}
    assert set(board.caveats) <= set(main.notes) and "Linear probe" in summary.caption


def test_a_pooled_study_says_so_and_explains_the_signs_on_its_ranks():
    main, _ = paper_of(study_report({"probe": 0.1, OURS: 20}, pooled=True)).tables
    assert any(entry.sign for entry in main.figures())
    assert "pooled over 5 folds" in main.caption and "worse/better than Ours" in main.caption
    assert "t-test" not in main.caption and "Typical" not in str(main)


def test_a_warning_about_the_authors_model_is_printed_first_and_marks_its_gains():
    report = study_report({"probe": 0.5, OURS: 1})
    for index, row in enumerate(report.sections[0].results):
        row["warnings"] = [f"doubt {index}."] if row["model"] != "Ours" else []
    next(row for row in report.sections[-1].results if row["model"] == "Ours")["warnings"] = ["a seed was picked."]
    ours = next(row for row in report.study.rows if row.own)
    ours.figures[0] = replace(ours.figures[0], warned=True)
    main, summary = paper_of(report).tables
    assert "Ours: a seed was picked." in main.notes
    assert summary.rows()[-1][1].text.endswith("!") and "Warnings (!)" in summary.notes[-1]


def test_a_reader_is_told_what_the_uncited_rows_are_and_meets_no_command_line_name():
    report = study_report({"probe": 0.5, "auto": 1, "stats-forest": 1})
    (shipped,) = {text for cell in read_study_reference() if cell.model == "auto" for text in cell_warnings(cell)}
    for section in report.sections:
        for row in section.results:
            row["warnings"] = [shipped] if row["model"] == "Auto ensemble" else []
    ensemble = next(row for row in report.study.rows if row.model == "Auto ensemble")
    ensemble.figures[0] = replace(ensemble.figures[0], warned=True)
    paper = paper_of(report)
    notes = " ".join(paper.tables[0].notes)
    assert "Auto ensemble: forests" in notes and "Extra trees: on each" in notes and "reimplementations" in notes
    assert "without its members miGraph and MInD" in notes and "migraph" not in notes
    assert sum(shipped in remark for remark in paper.remarks) == 1


@pytest.mark.filterwarnings("error")  # the fit need not go on
@pytest.mark.parametrize(
    ("limits", "members"),
    [
        (["PAIRWISE_BAGS"], "members miGraph and MInD"),
        (["FOREST_BYTES"], "member BLRT"),
        (["PAIRWISE_BAGS", "FOREST_BYTES"], "members BLRT, miGraph and MInD"),
    ],
)
def test_each_warning_that_auto_gives_is_reworded_for_a_reader(monkeypatch, limits, members):
    for limit in limits:
        monkeypatch.setattr(auto, limit, 0)
    bags = witness_bags(12)
    with pytest.raises(UserWarning) as warning:
        auto.Auto().fit(bags, bags.labels)
    assert for_a_reader(str(warning.value)) == f"without its {members}."


def test_an_author_gets_the_studys_table_with_one_command(cli, monkeypatch):
    def cells(model, **fields):
        tasks = suites()["pathology"]
        return [made_cell(model, name, catalogue()[name].task, protocol=FIVE_FOLDS, **fields) for name in tasks]

    made = {"hardware": "a chip", "machine": "x86_64"}
    shipped = cells("probe", versions=made) + cells("clam", versions=made)
    monkeypatch.setattr("milbench.report.content.drafts.read_study_reference", lambda: shipped)
    monkeypatch.setattr("milbench.report.content.drafts.read_reference", lambda: [made_cell("probe", "fox")])
    store(*cells(OURS, code="1"))
    cli("report --reference --dataset pathology --name Ours=Net --output main.tex --bibliography main.bib")
    rows = printed_rows(Path("main.tex").read_text())
    assert list(rows)[:3] == ["Linear probe", r"CLAM-SB~\cite{milbench:lu2021}", r"\textbf{Ours}"]
    assert all(f"{{milbench:{key}," in Path("main.bib").read_text() for key in ("lu2021", "chen2022", "hoadley2018"))


def test_further_metrics_of_a_study_get_a_table_of_their_own():
    report = study_report({"probe": 0.5, OURS: 1}, metrics=(METRICS["auc"], METRICS["accuracy"]))
    main, _, further = paper_of(report).tables
    assert len(main.header) == 17 and {heading.below for heading in further.header[1:]} == {"accuracy"}


@pytest.mark.parametrize(
    ("options", "spacing", "n_panels", "n_floats"),
    [("onecolumn", 1, 2, 1), ("twocolumn", 1, 1, 1), ("11pt", 1, 2, 2), ("12pt", 2, 2, 2)],
)
def test_a_whole_study_fits_the_page(options, spacing, n_panels, n_floats):
    require(shutil.which("pdflatex") and shutil.which("bibtex"), "needs pdflatex and bibtex")
    report = study_report({"probe": 0.5, OURS: 1, "size-only": 20})
    # Rows are copied, since making and testing 285 cells would take seconds.
    probe = next(row for row in report.study.rows if row.model == "Linear probe")
    slide = [name for name, credit in method_credits().items() if credit.group.startswith("Slide")]
    for model in [*slide, "stats-forest", "auto", "minet", "attention"]:
        name = method_credits()[model].name
        report.study.rows.append(replace(probe, model=name))
        report.sections[0].cells.append(made_cell(model, "unshown", bags=12).shown_as(name))
    latex = render_latex(report, "main", "main")
    assert r"\tiny" not in latex.text and "[b]" not in latex.text
    Path("main.tex").write_text(latex.text.replace(r"\toprule", r"\toprule\noalign{\write-1{panel}}"))
    Path("main.bib").write_text(bibtex(references()))
    Path("paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}\linespread{{{spacing}}}"
        r"\begin{document}\input{main}\nocite{*}\bibliographystyle{plain}\bibliography{main}\end{document}"
    )
    pdflatex = ["pdflatex", "-interaction=nonstopmode", "paper"]
    for command in (pdflatex, ["bibtex", "paper"], pdflatex, pdflatex):
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert run.returncode == 0, run.stdout[-1500:]
    log = Path("paper.log").read_text(errors="replace")
    tables = log.partition("paper.bbl")[0]
    assert "Overfull" not in tables and "too large" not in log and "undefined" not in log
    assert log.splitlines().count("panel") == n_panels + 1  # and the table of gains
    assert Path("paper.aux").read_text().count(r"\contentsline {table}") == n_floats + 1
