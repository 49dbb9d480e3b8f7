import csv
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pytest

from milbench.results import experiments as studies

QUICK = "reproduce yan2018 --folds 2 --repeats 1 --jobs 1"


def figures(content, table):
    (found,) = [entry for entry in content["tables"] if entry["table"] == table]
    return {(row["model"], row["dataset"]): row for row in found["results"]}


@pytest.fixture
def cheap_paper(mirror, monkeypatch):
    first, third = studies.find_experiments("yan2018", [1, 3])
    first = replace(first, models=("misvm", "mikernel"), suites=("musk1",))
    third = replace(third, models=("misvm-bag", "mikernel"), suites=("musk1", "messidor"))
    monkeypatch.setattr(studies, "EXPERIMENTS", (first, third))


def test_it_counts_the_fits_resumes_and_shares_results_with_run(cli, cheap_paper):
    one = cli(f"{QUICK} --table 1 --json")
    assert "4 fits remain" in one.err and one.err.index("remain") < one.err.index("Training")
    ran = cli("run -m misvm -d musk1 --folds 2 --repeats 1 --json")
    assert "Training" not in ran.err
    row = figures(one.json(), 1)["misvm", "musk1"]
    assert (row["ours"], row["published"], row["gap"]) == (ran.json()[0]["accuracy"], 0.874, None)
    assert "2 fits remain" in cli(QUICK).err
    again = cli(QUICK)
    assert again.err.startswith("0 fits remain") and "Training" not in again.err
    assert f"{row['ours']:.3f} (0.874)" in again.out and "1 x 2 folds" in again.out


def test_a_dataset_that_cannot_be_had_is_a_marked_gap(cli, cheap_paper):
    result = cli(f"{QUICK} --table 3")
    assert result.code == 1 and "messidor.mat" in result.err
    assert "gap (0.640)" in result.out and "Gap: messidor (the data could not be had)." in result.out
    assert "mean" not in result.out


def test_too_many_folds_are_refused_before_any_training(cli, cheap_paper):
    cli("reproduce yan2018 --folds 46").refused("musk1", "45 negative")
    assert not Path("results").exists()


@pytest.mark.parametrize(("paper", "tables"), [("yan2018", [1, 2, 3, 6, 7]), ("pevny2016", [1, 2, 3])])
def test_the_reference_tables_need_no_data_and_hold_every_published_figure(cli, paper, tables):
    content = cli(f"reproduce {paper} --reference --json").json()
    assert [entry["table"] for entry in content["tables"]] == tables
    source = list(csv.DictReader(files("milbench.report.content").joinpath("published.csv").read_text().splitlines()))
    for table in {int(row["table"]) for row in source if row["paper"] == paper}:
        expected = [
            (r["dataset"], float(r["value"])) for r in source if (r["paper"], r["table"]) == (paper, str(table))
        ]
        shown = figures(content, table).values()
        assert sorted((r["dataset"], r["published"]) for r in shown if r["published"] is not None) == sorted(expected)
        assert all((row["ours"] is None) == bool(row["gap"]) for row in shown)
    text = cli(f"reproduce {paper} --reference").out
    assert all(f"Table {table}:" in text for table in tables) and max(map(len, text.splitlines())) <= 80
    assert not Path("results").exists() and not Path("cache").exists()


def test_the_reference_tables_agree_with_the_report(cli):
    table = figures(cli("reproduce yan2018 --reference --table 6 --json").json(), 6)
    (row,) = cli("report --reference -m dpminn:routing=4 -d fox --format json").json()["results"]
    assert table["dpminn:routing=4", "fox"]["ours"] == row["accuracy"]
    assert (table["dpminn:routing=4", "fox"]["published"], table["dpminn", "fox"]["published"]) == (0.659, 0.655)


def test_pevnys_first_table_is_the_one_in_the_paper(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    lines = cli("reproduce pevny2016 --reference --table 1").out.splitlines()
    rows = {line.split()[0]: line for line in lines if line}
    for dataset, network, best, method in [
        ("musk1", "(0.032)", "(0.128)", "citation-knn"),
        ("musk2", "(0.029)", "(0.118)", "mind:hausdorff"),
        ("web1", "(0.059)", "(0.209)", "miles"),
        ("corel-african", "(0.051)", "(0.112)", "mind:minmin"),
        ("messidor", "(0.101)", "(0.297)", "simplemil"),
    ]:
        words = rows[dataset].split()
        assert (words[2], words[4], words[6]) == (network, best, method)
    ours = figures(cli("reproduce pevny2016 --reference --table 1 --json").json(), 1)
    best = min(studies.EARLIER_METHODS, key=lambda model: ours[model, "fox"]["ours"])
    assert rows["fox"].split()[3:6:2] == [f"{ours[best, 'fox']['ours']:.3f}", best]


def test_both_diagrams_are_drawn_from_our_figures_and_the_published(cli):
    result = cli("reproduce pevny2016 --reference --diagrams pictures")
    assert result.out.count("Mean ranks") == 4 and "Bonferroni-Dunn against embedded-2-max-before" in result.out
    assert result.out.count("Twins") == 1
    assert sorted(path.name for path in Path("pictures").glob("*.pdf")) == [
        f"pevny2016-figure{number}-{source}.pdf" for number in (2, 3) for source in ("ours", "published")
    ]
    assert Path("pictures/pevny2016-figure2-ours.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("yan2019", "yan2018"),
        ("yan2018 --table 4", "1, 2, 3, 6, 7"),
        ("yan2018 --diagrams out", "pevny2016"),
        ("pevny2016 --diagrams bags.csv", "not a folder"),
        ("pevny2016 --diagrams bags.csv/inside", "not a folder"),
        ("pevny2016 --reference --seed 1", "5 x 10 folds, seed 0"),
    ],
)
def test_wrong_calls_are_refused(cli, table, arguments, words):
    cli(f"reproduce {arguments}").refused(words)
