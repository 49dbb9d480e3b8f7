from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import Design, simulate
from milbench.folds import CrossValidation, Split, make_splits
from milbench.identities import DatasetId, ModelId
from milbench.report.content.cautions import interval_note
from milbench.report.content.score_tables import with_interval
from milbench.report.statistics.comparisons import compare_on_one_dataset
from milbench.results.cell import Cell, FoldResult
from milbench.results.evidence import evidence_of
from milbench.results.figures import summarise
from milbench.results.intervals import resampled_bags, score_bounds
from milbench.tasks import METRICS, TASKS
from milbench.tasks.survival import outcomes

Y = np.arange(120) % 2
SCORES = Y - 0.5 + np.random.default_rng(0).normal(size=120)


def cell_of(splits, scores=SCORES, y=Y, task="binary", name="a", **fields):
    identity = {"data": "data", "splits": "splits"}
    cell = Cell(ModelId(name), DatasetId("d"), CrossValidation(), identity, y, len(splits), TASKS[task], **fields)
    for split in splits:
        cell.folds[split.repeat, split.fold] = FoldResult.of(split, len(y), scores[split.test], 0, {})
    return cell


def row_of(*arguments, **fields):
    return summarise([cell_of(*arguments, **fields)])[0]


def splits_of(tests):
    return [Split(0, fold, np.setdiff1d(np.arange(120), test), np.sort(test)) for fold, test in enumerate(tests)]


def nadeau_bengio(values, ratio):
    return stats.t.ppf(0.975, len(values) - 1) * np.sqrt((1 / len(values) + ratio) * values.var(ddof=1))


@pytest.mark.parametrize("hits", [0, 1, 17, 30])
def test_the_score_interval_is_scipys(hits):
    assert score_bounds(hits / 30, 30) == pytest.approx(stats.binomtest(hits, 30).proportion_ci(method="wilson"))


def test_resamples_are_those_of_a_plain_loop():
    patients = np.array([7, 2, 7, 5, 2, 7])
    members = [np.flatnonzero(patients == patient) for patient in (2, 5, 7)]
    draws = np.random.RandomState(0).randint(3, size=(50, 3))
    plain = [np.concatenate([members[patient] for patient in draw]).tolist() for draw in draws]
    assert [sample.tolist() for sample in next(resampled_bags(patients))] == plain


@pytest.mark.parametrize("groups", [None, np.arange(120) // 24])
def test_copies_of_a_repeat_narrow_nothing(groups):
    once = make_splits(Y, CrossValidation(5, 1), groups)
    copies = [split._replace(repeat=repeat) for repeat in range(5) for split in once]
    found = []
    for splits in (once, copies):
        cells = [cell_of(splits, groups=groups), cell_of(splits, np.roll(SCORES, 2), name="b", groups=groups)]
        (comparison,) = compare_on_one_dataset(cells, METRICS["auc"], 0.05)
        found.append([summarise(cells)[0]["intervals"]["auc"], comparison["p"]])
    assert found[0] == pytest.approx(found[1])
    assert found[0][0] == pytest.approx(nadeau_bengio(cell_of(once).measure()["auc"], 1 / 4))


def test_only_shuffled_repeats_count():
    assert evidence_of(cell_of(make_splits(Y, CrossValidation(10, 5)))).splits == 15
    hospitals = np.arange(120) // 6
    assert evidence_of(cell_of(make_splits(Y, CrossValidation(10, 5), hospitals), groups=hospitals)).splits == 10
    nearly_copies = [
        split._replace(repeat=repeat)
        for repeat in range(3)
        for split in splits_of(np.split(np.roll(np.arange(120), repeat), 4))
    ]
    assert evidence_of(cell_of(nearly_copies)).splits == 4


def test_drawn_splits_get_nadeau_and_bengios_interval_and_test():
    rng = np.random.default_rng(1)
    splits = splits_of([rng.permutation(120)[:24] for _ in range(10)])
    cells = [cell_of(splits), cell_of(splits, np.roll(SCORES, 2), name="b")]
    assert summarise(cells)[0]["intervals"]["auc"] == pytest.approx(nadeau_bengio(cells[0].measure()["auc"], 1 / 4))
    assert [row["test"] for row in compare_on_one_dataset(cells, METRICS["auc"], 0.05)] == ["nadeau-bengio"]


def test_test_sets_that_are_nearly_one_get_a_reason_instead():
    splits = splits_of([np.arange(start, start + 30) for start in range(5)])
    cells = [cell_of(splits), cell_of(splits, -SCORES, name="b")]
    rows = summarise(cells)
    assert rows[0]["bounds"]["auc"] is None and "overlap" in rows[0]["no_interval"]["auc"]
    assert "no interval where the test sets overlap" in interval_note(rows, pooled=False)
    assert compare_on_one_dataset(cells, METRICS["auc"], 0.05) == []


def test_two_folds_of_hospitals_get_a_reason_instead():
    hospitals = np.arange(120) // 30
    row = row_of(make_splits(Y, CrossValidation(2, 1), hospitals), groups=hospitals)
    assert row["bounds"]["auc"] is None and "two distinct test sets" in row["no_interval"]["auc"]
    assert row_of(make_splits(Y, CrossValidation(2, 1)))["bounds"]["auc"]


def test_a_perfect_score_rests_on_its_patients_not_on_their_bags_or_hospital():
    y = np.arange(120) // 2 % 2
    row = row_of(splits_of([np.arange(60)]), y - 0.5, y, patients=np.arange(120) // 2, groups=np.arange(120) // 60)
    wilson = stats.binomtest(30, 30).proportion_ci(method="wilson")
    assert row["bounds"]["accuracy"] == pytest.approx(wilson)
    assert row["per_patient"]["bounds"]["accuracy"] == pytest.approx(wilson)
    assert row["bounds"]["sensitivity"] == pytest.approx(stats.binomtest(15, 15).proportion_ci(method="wilson"))


PERFECT = {
    "binary": (Y, Y - 0.5),
    "multiclass": (np.arange(120) % 3, np.eye(3)[np.arange(120) % 3]),
    "regression": (np.arange(120.0), np.arange(120.0)),
    "survival": (outcomes(Y, np.arange(120.0)), -np.arange(120.0)),
}


@pytest.mark.parametrize("task", PERFECT)
@pytest.mark.parametrize("tests", [[np.arange(30)], [np.arange(60)], np.split(np.arange(120), 4)])
def test_no_metric_is_ever_certain(task, tests):
    y, scores = PERFECT[task]
    row = row_of(splits_of(tests), scores, y, task)
    cause = "fewer than 60 patients" if [len(test) for test in tests] == [30] else "does not vary"
    for metric in TASKS[task].metrics:
        if task == "regression":
            assert row["bounds"][metric.name] is None and cause in row["no_interval"][metric.name]
        else:
            low, high = row["bounds"][metric.name]
            assert 0 <= low < high - 0.01 and high <= 1


def test_rounding_shows_no_certainty():
    row = {"r2": 0.99991, "intervals": {"r2": 1e-5}, "bounds": {"r2": [0.9999, 0.99992]}}
    assert with_interval(row | {"interval_method": "nadeau-bengio"}, "r2") == "1.000 ± 0.001"
    assert with_interval(row | {"interval_method": "bootstrap"}, "r2") == "1.000 [0.999, 1.000]"


def test_figures_per_patient_are_those_of_one_bag_each():
    splits = make_splits(Y, CrossValidation(5, 1))
    doubled = [
        split._replace(train=np.r_[split.train, split.train + 120], test=np.r_[split.test, split.test + 120])
        for split in splits
    ]
    cell = cell_of(doubled, np.r_[SCORES - 1, SCORES + 1], np.tile(Y, 2), patients=np.tile(np.arange(120), 2))
    per_patient = summarise([cell])[0]["per_patient"]
    assert per_patient["intervals"]["auc"] == pytest.approx(row_of(splits)["intervals"]["auc"])
    assert summarise([replace(cell, groups=cell.patients, patients=None)])[0]["per_patient"] is None


def test_intervals_and_tests_keep_their_promise_on_twenty_hospitals():
    found = simulate(Design("folds", 100, 2, hospitals=20, folds=10, repeats=5), cohorts=120, seed=0)
    for kind in ("interval", "test"):
        failed = found[kind, "accuracy", 0.0] + found[kind, "auc", 0.0]
        assert len(failed) >= 240
        assert 0 < np.mean(failed) <= 0.08


def test_stratified_folds_do_not_hide_how_an_error_varies_between_cohorts():
    """The folds are near copies in their targets, so a model that answers 0 has much the same error in each."""
    y = np.random.default_rng(0).normal(size=200)
    splits = make_splits(y, CrossValidation(5, 3), task=TASKS["regression"])
    row = summarise([cell_of(splits, np.zeros(200), y, "regression")])[0]
    low, high = stats.t.interval(0.95, 199, scale=stats.sem(np.abs(y), ddof=0))
    assert row["intervals"]["mae"] == pytest.approx((high - low) / 2)
    resampled = stats.bootstrap([y], lambda sample, axis: np.sqrt(np.square(sample).mean(axis)), random_state=0)
    assert row["intervals"]["rmse"] == pytest.approx(1.97 * resampled.standard_error, rel=0.05)
