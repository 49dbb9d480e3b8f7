"""`report --reference`."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from milbench.data.catalogue.entries import suites
from milbench.identities import read_model_name
from milbench.results.figures import summarise
from milbench.results.reference import FOLDER, read_reference
from milbench.results.store import Store

JSON = "report --reference --format json"


@pytest.fixture
def few_datasets(tmp_path, monkeypatch):
    """The shipped results of these alone. A report on all takes seconds."""
    folder = tmp_path / "shipped"
    folder.mkdir()
    for dataset in [*suites()["classic"], "ucsb", "mutagenesis-hard", "alt.atheism"]:
        shutil.copy(FOLDER / f"{dataset}.npz", folder)
    monkeypatch.setattr("milbench.report.content.drafts.read_reference", lambda: read_reference(folder))
    monkeypatch.setattr("milbench.report.content.drafts.read_study_reference", list)
    return folder


@pytest.fixture
def store_copy(few_datasets):
    """Store a shipped cell as the user's own, with changes."""
    shipped = {(cell.model, cell.dataset): cell for cell in read_reference(few_datasets)}

    def store(original, dataset, identity=None, model=None, **changes):
        cell = shipped[original, dataset]
        changes["model_id"] = read_model_name(model or original)
        identity = cell.identity | (identity or {})
        changes |= {"identity": identity, "parameters": cell.parameters | identity["parameters"], "versions": {}}
        Store(Path("results")).save(replace(cell, **changes))
        return cell

    return store


def test_a_fresh_install_prints_the_leaderboard(cli):
    report = cli(JSON).json()
    assert {row["model"] for row in report["results"]} >= {"miles", "embedded-1-max-after"}
    ranks, datasets = report["ranking"]["mean_ranks"], report["ranking"]["datasets"]
    assert len(ranks) > 20 and "dpminn:routing=1" not in ranks and "sci.med" not in datasets
    best = next(iter(ranks))
    assert {"embedded-1-max-after", "mind:distance=minmin", "size-only"}.isdisjoint(ranks)
    accuracy = {row["dataset"]: row["accuracy"] for row in report["results"] if row["model"] == best}
    accuracies = [np.mean([accuracy[d] for d in report["ranking"]["averaged"].get(name, [name])]) for name in datasets]
    text = cli("report --reference").out
    line = next(line for line in text.splitlines() if line.startswith("1. "))
    assert line.split()[1:4] == [best, f"{ranks[best]:.2f}", f"{sum(accuracies) / len(datasets):.3f}"]
    assert "yours" not in text and "Reference results were made on" in " ".join(report["notes"])
    assert not Path("results").exists() and not Path("cache").exists()


@pytest.mark.parametrize("options", ["--format markdown", "--format latex", "--format html", "--by-family --pooled"])
def test_the_leaderboard_comes_in_other_forms(cli, few_datasets, options):
    result = cli(f"report --reference -d classic -m embedded-all {options}")
    assert result.code == 0 and "means over 5 datasets" in result.out


def test_a_users_model_is_ranked_against_the_field_on_its_datasets(cli, few_datasets, mirror):
    ran = cli("run -m mikernel:C=0.5 -d musk1 -d mutagenesis-hard --jobs 1 --json").json()
    report = cli(JSON).json()
    assert report["ranking"]["datasets"] == ["musk1", "mutagenesis-hard"]
    assert set(report["ranking"]["mean_ranks"]) >= {"mikernel:C=0.5", "mikernel+tuned", "miles", "dpminn"}
    assert [row for row in report["results"] if row["model"] == "mikernel:C=0.5"] == ran
    text = cli("report --reference").out
    assert text.startswith("mikernel:C=0.5 is in place") and "mikernel:C=0.5 (yours)" in text
    comparisons = cli(f"{JSON} -d musk1").json()["comparisons"]
    assert {row["model"] for row in comparisons} == {"mikernel:C=0.5"} and len(comparisons) > 20


def test_rerunning_a_shipped_cell_does_not_narrow_the_leaderboard(cli, store_copy):
    before = cli(JSON).json()["ranking"]
    store_copy("dpminn", "musk1")
    store_copy("embedded-2-max-before", "fox", model="embedded")
    report = cli(JSON).json()
    assert report["ranking"] == before and "yours" not in cli("report --reference").out
    assert "the shipped ones for dpminn on musk1, embedded-2-max-before on fox" in report["notes"][0]


def test_naming_models_keeps_the_datasets_and_takes_their_other_names(cli):
    report = cli(f"{JSON} -m dpminn:routing=3 -m minet -m embedded").json()
    assert set(report["ranking"]["mean_ranks"]) == {"dpminn", "minet", "embedded-2-max-before"}
    assert set(report["ranking"]["datasets"]) >= set(suites()["pevny2016"]) - {"messidor", "alt.atheism"}
    assert "There are no results on messidor." in cli(f"{JSON} -m minet -d pevny2016").json()["notes"]


def test_a_dataset_on_which_the_users_model_failed_is_named(cli, store_copy):
    for dataset in ("musk1", "fox"):
        store_copy("miles", dataset, model="mine")
    store_copy("miles", "tiger", model="mine", folds={}, failure="failed")
    report = cli(JSON).json()
    assert report["ranking"]["datasets"] == ["musk1", "fox"] and "mine on tiger (failed)" in " ".join(report["notes"])


@pytest.mark.parametrize("identity", [{"source": "my code"}, {"method": "Other"}, {"parameters": {"lr": 1}}])
def test_another_model_under_a_shipped_name_gets_its_own_row(cli, store_copy, identity):
    before = cli(f"{JSON} -d animal -m minet").json()["results"]
    store_copy("minet", "fox", identity)
    results = cli(f"{JSON} -d animal").json()["results"]
    assert [row for row in results if row["model"] == "minet"] == before
    assert [row["dataset"] for row in results if row["model"] == "minet#2"] == ["fox"]


def test_the_users_code_gets_no_published_figure_by_its_label(cli, store_copy):
    store_copy("minet", "fox", {"source": "my code"})
    store_copy("dpminn", "fox")
    assert [row["model"] for row in cli("report --published --format json").json()["published"]] == ["dpminn"]


def test_of_two_models_that_share_one_dataset_the_fuller_is_ranked(cli, store_copy):
    for model, datasets in (("few", ["musk1", "musk2"]), ("many", ["musk1", "fox", "tiger"])):
        for dataset in datasets:
            store_copy("miles", dataset, model=model)
    ranking = cli(JSON).json()["ranking"]
    assert ranking["datasets"] == ["musk1", "fox", "tiger"] and "many" in ranking["mean_ranks"]


def test_one_label_with_other_settings_on_each_dataset_is_pointed_out(cli, store_copy):
    for dataset, penalty in (("fox", 1), ("tiger", 2)):
        store_copy("miles", dataset, {"parameters": {"C": penalty, "width": 1}}, model="mine")
    assert "The settings of mine differ between datasets: C." in cli("report --format json").json()["notes"]


def test_one_dataset_lists_the_best_model_first(cli, few_datasets):
    results = cli(f"{JSON} -d fox --metric eer -m miles -m mind -m minet").json()["results"]
    lines = cli("report --reference -d fox --metric eer -m miles -m mind -m minet").out.splitlines()
    assert lines[3].split()[1] == min(results, key=lambda row: row["eer"])["model"]


def test_five_wins_in_five_are_not_significant(cli, few_datasets):
    report = cli(f"{JSON} -m minet -m dpminn -d classic").json()
    (pair,) = report["ranking"]["pairs"]
    assert (pair["wins"], pair["p"], pair["significant"]) == (5, pytest.approx(2 / 2**5), False)
    assert any("too few" in note for note in report["notes"])
    assert "Sign test on accuracy" in cli("report --reference -m minet -m dpminn -d classic --format markdown").out
    (pair,) = cli(f"{JSON} -m minet -m dpminn -d classic -d ucsb").json()["ranking"]["pairs"]
    assert (pair["wins"], pair["p"], pair["significant"]) == (6, pytest.approx(2 / 2**6), True)


def test_a_users_model_is_not_dropped_for_a_larger_block(cli, store_copy):
    for dataset in ("fox", "tiger"):
        store_copy("miles", dataset, model="mine")
    ranking = cli(f"{JSON} -d classic").json()["ranking"]
    assert ranking["datasets"] == ["fox", "tiger"] and ranking["mean_ranks"]["mine"] == ranking["mean_ranks"]["miles"]


@pytest.mark.parametrize("changed", ["data", "splits"])
def test_results_on_other_data_or_folds_are_named_and_left_out(cli, store_copy, changed):
    store_copy("miles", "fox", {changed: "other"}, model="mine")
    report = cli(JSON).json()
    assert "mine" not in {row["model"] for row in report["results"]} and "fox" in report["ranking"]["datasets"]
    assert "not the shipped ones: mine on fox" in report["notes"][0]
    cli("report --reference -m mine -m miles").refused("mine on fox", "5 x 10 folds, seed 0")


def test_a_finished_cell_replaces_the_shipped_one_but_a_partial_or_outdated_one_does_not(cli, store_copy):
    before = cli(f"{JSON} -d animal -m miles -m emdd").json()["results"]
    cell = store_copy("miles", "fox", {"revision": 0})
    store_copy("miles", "tiger", folds={})
    assert cli(f"{JSON} -d animal -m miles -m emdd").json()["results"] == before
    flipped = {place: replace(fold, scores=-fold.scores) for place, fold in cell.folds.items()}
    store_copy("miles", "fox", folds=flipped)
    (row,) = cli(f"{JSON} -m miles -d fox").json()["results"]
    assert row["auc"] == pytest.approx(1 - summarise([cell])[0]["auc"])


def test_wrong_calls_are_refused(cli, table):
    cli("report --reference --results nowhere").refused("no results in nowhere")
    cli("report --reference --seed 3").refused("5 x 10 folds, seed 0")
    cli("report --reference -d web2").refused("no results on web2")
    cli("report --reference -o table.xlsx").refused("text", ".csv")
    cli("report --reference -m dpmin").refused("dpminn")
    cli("report --reference --scores bags.csv").refused("--scores")


def test_one_dataset_says_who_beats_the_shortcut(cli, few_datasets):
    assert "0 of the 2 models beat the baseline norm-only." in shortcut_note(cli, "alt.atheism")
    assert "2 of the 2 models beat the baseline size-only." in shortcut_note(cli, "elephant")


def shortcut_note(cli, dataset):
    notes = cli(f"{JSON} -d {dataset} -m dpminn -m auto -m norm-only -m size-only").json()["notes"]
    return " ".join(notes)


def test_a_caption_speaks_of_the_users_model(cli, store_copy):
    for dataset in ("musk1", "fox", "tiger"):
        store_copy("minet", dataset, model="Ours")
    assert "no model differs significantly from Ours.}" in cli("report --reference --format latex").out
