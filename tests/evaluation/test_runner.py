"""The engine behind `run` and `evaluate`: what a model can see, and what the store may answer."""

import json
from pathlib import Path

import numpy as np
import pytest

import milbench
from milbench import Bags, InputError, evaluate
from milbench.models.methods.embedded import EmbeddedNetwork
from milbench.models.methods.instance_space import SimpleMIL
from milbench.results.store import read_folders
from tests.evaluation.spies import Broken
from tests.samples import witness_bags

QUICK = {"folds": 3, "repeats": 1, "jobs": 1}


def spy_on(**options):
    """Bags sorted by class, in groups of three, whose first feature is their own number."""
    labels = np.arange(36) >= 18
    bags = Bags.from_arrays(
        [[[number, label]] for number, label in enumerate(labels)], labels, groups=np.arange(36) // 3
    )
    Path("spy.py").write_text("from tests.evaluation.spies import Spy\n")
    rows = evaluate("spy.py:Spy:scale=none", bags, **QUICK, **options)
    return rows, list(map(json.loads, Path("seen").read_text().splitlines()))


def test_a_model_finds_no_label_and_no_test_bag():
    _, calls = spy_on()
    assert [kind for kind, _ in calls] == ["fit", "score"] * 3
    for (_, train), (_, test) in zip(calls[::2], calls[1::2], strict=True):
        assert sorted(train + test) == list(range(36))
        assert [number >= 18 for number in test] != sorted(number >= 18 for number in test)


def test_tuning_stays_in_the_training_bags_and_keeps_groups_whole():
    rows, calls = spy_on(tune=True)
    assert rows["chosen"][0] == [{"sign": 1}] * 3 and rows["model"][0].endswith("+tuned")
    for fold in np.split(np.array(calls, object), 3):
        assert len(fold) == 2 * (2 * 3 + 1)
        assert not {number for _, numbers in fold[:-1] for number in numbers} & set(fold[-1][1])
        for (_, train), (_, test) in zip(fold[::2], fold[1::2], strict=True):
            assert not {number // 3 for number in train} & {number // 3 for number in test}


def test_autos_inner_folds_get_the_groups(monkeypatch):
    from milbench.models.methods import auto

    given, real = [], auto.inner_splits
    monkeypatch.setattr(auto, "inner_splits", lambda y, groups, *more: given.append(groups) or real(y, groups, *more))
    bags = witness_bags(24)
    bags.groups = (np.arange(24) // 2).astype(str)
    evaluate("auto", bags, folds=2, repeats=1, jobs=1)
    assert [len(set(groups)) for groups in given] == [6, 6]


@pytest.fixture
def fits(monkeypatch):
    calls, real = [], SimpleMIL._fit
    monkeypatch.setattr(SimpleMIL, "_fit", lambda *arguments: calls.append(1) or real(*arguments))
    return calls


def test_only_an_unchanged_input_is_answered_from_the_store(fits, monkeypatch):
    def trained(model="simplemil", bags=None, **options):
        fits.clear()
        assert evaluate(model, {"mine": bags or witness_bags(12)}, **QUICK | options)["status"][0] == "finished"
        return bool(fits)

    assert trained() and not trained() and not trained("simplemil:C=1.0")
    nudged = witness_bags(12)
    nudged.instances[0, 0] += 1e-3
    changes = [
        {"bags": nudged},
        {"model": "simplemil:C=2"},
        {"seed": 1},
        {"folds": 2},
        {"tune": True},
        {"impute": "median"},
    ]
    assert all(trained(**change) for change in changes)
    assert trained(force=True) and not trained()
    monkeypatch.setattr(SimpleMIL, "revision", 2)
    assert trained()


def test_only_missing_folds_are_trained(fits):
    whole = evaluate("simplemil", witness_bags(12), **QUICK)
    (path,) = Path("results").glob("*/*.json")
    record = json.loads(path.read_text())
    del record["folds"][1]
    path.write_text(json.dumps(record))
    assert evaluate("simplemil", witness_bags(12), **QUICK)["auc"][0] == whole["auc"][0]
    assert len(fits) == 4 and record["versions"]["numpy"] == np.__version__


def test_a_failed_cell_does_not_stop_the_sweep(caplog):
    rows = evaluate([Broken(1), Broken(3), Broken(2), "simplemil"], ["fox", witness_bags(12)], **QUICK)
    assert rows["status"].tolist() == ["failed"] * 6 + ["finished"] * 2
    assert "could not get" in rows["error"][0] and "NaN" in rows["error"][4] and "spies.py, line" in rows["error"][5]
    assert "the scores are constant in 3 of 3 folds" in caplog.text and rows["accuracy"][:6].isna().all()


def test_a_model_too_large_for_memory_is_not_started():
    bags = Bags(np.random.default_rng(0).random((2_000_000, 1)), np.linspace(0, 2_000_000, 7), np.arange(6) % 2)
    (error,) = evaluate("misvm", bags, **QUICK)["error"]
    assert "would need about 33," in error and "dpminn fits" in error


def test_the_stacked_path_is_kept_apart_and_agrees_with_the_compiled_one():
    for device in ("cpu", "cpu:0"):
        evaluate(["dpminn:steps=10", "embedded:steps=10", "simplemil"], witness_bags(14), device=device, **QUICK)
    cells = sorted(read_folders([Path("results")]), key=lambda cell: (cell.model, cell.identity["device"]))
    assert [cell.identity["device"] for cell in cells] == ["cpu", "torch-cpu"] * 2 + ["cpu"]
    for compiled, stacked in (cells[:2], cells[2:4]):
        for place, fold in compiled.folds.items():
            np.testing.assert_allclose(stacked.folds[place].scores, fold.scores, atol=2e-3)


def test_a_missing_device():
    for device, cause in (("cuda:99", "finds no device"), ("abacus", "Unknown device")):
        with pytest.raises(InputError, match=cause):
            evaluate("dpminn", "digits", device=device)


@pytest.mark.parametrize(("model", "accuracy"), [("dpminn", 0.84), ("misvm", 0.85)])
def test_musk1_agrees_with_independent_implementations(mirror, model, accuracy):
    assert milbench.evaluate(model, "musk1", repeats=2)["accuracy"][0] == pytest.approx(accuracy, abs=0.04)


@pytest.mark.parametrize("force", [False, True])
def test_two_names_for_one_function_are_trained_once(monkeypatch, force):
    fits, fit = [], EmbeddedNetwork.fit
    monkeypatch.setattr(EmbeddedNetwork, "warm_up", lambda self: None)
    monkeypatch.setattr(EmbeddedNetwork, "fit", lambda self, *data: (fits.append(self.pooling), fit(self, *data)))
    names = [f"embedded-1-{name}:steps=20" for name in ("mean-before", "mean-after", "max-before", "max-after")]
    evaluate(names, witness_bags(12), force=force, **QUICK)
    assert sorted(fits) == ["max"] * 6 + ["mean"] * 3
    scores = {cell.model: cell.folds[0, 0].scores.tolist() for cell in read_folders([Path("results")]) if cell.finished}
    assert scores[names[0]] == scores[names[1]] and scores[names[2]] != scores[names[3]]
