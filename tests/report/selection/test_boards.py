"""Which rows and datasets a leaderboard has, on reference results that the tests make."""

from dataclasses import replace

import pytest

from milbench.folds import CrossValidation
from tests.report.cells import made_cell, store

JSON = "report --reference --format json"
DATASETS = [f"set{index}" for index in range(8)]
MADE = {"hardware": "two cores of an AMD EPYC (Zen 3, AVX2)", "machine": "x86_64"} | dict.fromkeys(
    ("milbench", "python", "numpy", "scipy", "scikit-learn", "numba", "torch"), "2.13.0"
)


def cells(models, datasets=DATASETS, task="binary", **options):
    return [
        made_cell(model, dataset, task, 0.5 + place / 4, CrossValidation(2, 2), 30, **options)
        for dataset in datasets
        for place, model in enumerate(models)
    ]


@pytest.fixture
def shipped(monkeypatch):
    found = []
    monkeypatch.setattr("milbench.report.content.drafts.read_reference", lambda: found)
    return found


def board(cli, options=""):
    ranking = cli(f"{JSON} {options}").json()["ranking"]
    return set(ranking["mean_ranks"]), ranking["datasets"]


def test_variants_are_ranked_on_request(cli, shipped):
    variants = {"mind:distance=minmin", "embedded-1-max-after"}
    shipped += cells(["mind", "embedded-2-max-before", "size-only", *variants])
    assert board(cli) == ({"mind", "embedded-2-max-before"}, DATASETS)
    assert board(cli, "--variants")[0] == {"mind", "embedded-2-max-before", *variants}
    assert board(cli, "-m mind -m mind:distance=minmin")[0] == {"mind", "mind:distance=minmin"}
    assert "size-only (baseline)" in cli("report --reference").out
    cli("report --variants").refused("--reference")


def test_a_tuned_row_needs_every_dataset_whatever_its_figures(cli, shipped):
    shipped += cells(["a", "b", "c", "a+tuned"]) + cells(["b+tuned"], DATASETS[1:])
    assert board(cli) == ({"a+tuned", "b", "c"}, DATASETS)


def test_a_gap_costs_a_dataset_but_a_sparse_method_is_listed_as_missing(cli, shipped):
    shipped += cells(["a", "b", "c"]) + cells(["slow"], DATASETS[1:]) + cells(["sparse"], DATASETS[4:])
    assert board(cli) == ({"a", "b", "c", "slow"}, DATASETS[1:])
    assert "left out: set0. Not ranked, for missing results: sparse." in cli(JSON).json()["notes"][-1]


def test_a_large_family_counts_once(cli, shipped):
    news = [f"news{index}" for index in range(20)]
    shipped += cells(["a", "b"], news, family="news") + cells(["b", "a"], ["m1", "m2"], family="musk")
    report = cli(JSON).json()
    assert report["ranking"]["datasets"] == ["m1", "m2", "news"] and len(report["ranking"]["averaged"]["news"]) == 20
    figures = [row["accuracy"] for row in report["results"] if row["model"] == "a"]
    text = " ".join(cli("report --reference").out.split())
    assert f" {(sum(figures[:2]) + sum(figures[2:]) / 20) / 3:.3f} " in text and "news (20 averaged)" in text


def test_a_users_ablation_does_not_shrink_the_board(cli, shipped):
    shipped += cells(["a", "b"])
    store(*cells(["a:C=1", "a:C=2"], DATASETS[:2]))
    assert board(cli) == ({"a", "b"}, DATASETS) and "Ablation of a" in cli("report --reference").out
    store(
        *cells(["m.py:Net"], DATASETS[:6], code="1"), *cells(["m.py:Net:dim=8", "m.py:Other"], DATASETS[:2], code="1")
    )
    assert board(cli) == ({"a", "b", "m.py:Net"}, DATASETS[:6])
    first, *others = cli("report --reference").out.split("\n\n")
    assert first.startswith("Net is in place") and "Other is in place" in first and "Ablation of Net" in "".join(others)


def test_the_named_variant_of_a_sweep_is_its_row(cli, shipped):
    shipped += cells(["a", "b"])
    store(*cells(["m.py:Net:dim=4", "m.py:Net:dim=8"], code="1"))
    assert board(cli, "--name Ours=m.py:Net:dim=8")[0] == {"a", "b", "Ours"}


def test_four_boards_fit_in_120_lines(cli, shipped, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    methods = [f"long-method-name-{index}" for index in range(28)]
    datasets = {"binary": [f"mutagenesis-{index}" for index in range(12)], "regression": ["digits-count"]}
    datasets |= {"multiclass": ["corel10", "corel20", "tcga-rcc"], "survival": ["tcga-rcc-survival", "tcga-survival"]}
    for task, names in datasets.items():
        models = methods if task == "binary" else methods[:15]
        shipped += cells([*models, methods[0] + "+tuned", "size-only", "norm-only"], names, task, versions=MADE)
        shipped += [replace(cell, folds={}, failure="over 15 minutes") for cell in cells(["x", "y"], names, task)]
    text = cli("report --reference").out
    lines = text.splitlines()
    assert len(lines) <= 120 and max(map(len, lines)) <= 100, text
    assert text.count("Leaderboard by") == 4 and text.count("long-method-name-14 ") >= 4
    assert "counts as one" in " ".join(text.split())


def test_a_baseline_ahead_of_most_methods_is_pointed_out(cli, shipped):
    shipped += cells(["a", "norm-only", "b", "c", "size-only"])  # each is noisier than the last
    text = " ".join(cli("report --reference").out.split())
    assert "norm-only sees only one number per bag, yet it is ahead of 2 of the 3 ranked models." in text
    assert "size-only sees" not in text


def test_a_papers_tables_have_no_times_and_no_row_without_figures(cli, shipped):
    shipped += cells(["a", "b"]) + [replace(cell, folds={}, failure="not run") for cell in cells(["slow"])]
    text = cli("report --reference --metric auc --format latex").out
    printed = [line for line in text.splitlines() if not line.startswith("%")]
    assert not [line for line in printed if "slow" in line or "minutes" in line or "EER" in line]
    assert text.index("set0") < text.index("Leaderboard") and text.count("slow") == 1
