"""The trainer of torch modules, against a plain loop, and the modules that users bring to it."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.checkpoint import checkpoint

from milbench import InputError, check_model, load, load_model, make_model
from milbench.evaluation.execution.jobs import fold_of
from milbench.folds import CrossValidation, make_splits, validation_bags
from milbench.models.fitting import fit_folds, library_seed
from milbench.models.trainers.pytorch.module_recipe import fitting as module_fitting
from milbench.notes import holding_back
from milbench.results.store import read_folders
from milbench.tasks import TASKS
from tests.models import sample_modules as modules
from tests.samples import witness_bags, write_folder

OWN = "tests.models.sample_modules"
QUICK = "-d bags.csv --folds 3 --repeats 1 --jobs 1 --json"


def folds_of(bags):
    return [fold_of(split, 0, bags.labels, None) for split in make_splits(bags.labels, CrossValidation(3, 1))]


def assert_same_weights(first, second, tolerance=0):
    for name, values in first.weights_.items():
        np.testing.assert_allclose(values, second.weights_[name], rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("task", TASKS)
def test_it_is_a_plain_loop_of_adamw(task):
    bags = witness_bags(10)
    y, _ = TASKS[task].example(np.arange(10) % 6)
    model = make_model(f"{OWN}:Small:epochs=3,patience=0,lr=0.01,weight_decay=0.1,class_weight=balanced,scale=none")
    model.fit(bags, y)
    plain = model._new_module()
    rng = np.random.default_rng(library_seed(model))
    optimiser = torch.optim.AdamW(plain.parameters(), 0.01, weight_decay=0.1)
    weights = TASKS[task].weights(y, "balanced")
    targets = torch.tensor(TASKS[task].network_targets(y, TASKS[task].anchors(y))).float()
    for bag in np.concatenate([rng.permutation(10) for _ in range(3)]):
        optimiser.zero_grad()
        (weights[bag] * TASKS[task].loss(plain(torch.tensor(bags[bag]))[0][0], targets[bag])).backward()
        optimiser.step()
    for name, values in plain.state_dict().items():
        np.testing.assert_allclose(model.weights_[name], values, atol=1e-4)


class Transposed(modules.Small):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.embed[0].weight = torch.nn.Parameter(torch.randn(in_features, 8).T)


class Recomputing(modules.Small):
    def forward(self, x):
        h = self.embed(x).mean(dim=0, keepdim=True)
        return checkpoint(self.head, h, use_reentrant=self.training), None


@pytest.mark.parametrize("module", [Transposed, Recomputing])
def test_strided_weights_and_reentrant_checkpoints_train_as_in_a_plain_loop(module):
    bags = witness_bags(10)
    model = make_model(module, epochs=1, patience=0, lr=0.01, scale="none").fit(bags, bags.labels)
    plain = model._new_module()
    optimiser = torch.optim.AdamW(plain.parameters(), 0.01)
    for bag in np.random.default_rng(library_seed(model)).permutation(10):
        optimiser.zero_grad()
        logit = plain(torch.tensor(bags[bag]))[0][0, 0]
        torch.nn.functional.softplus((1 - 2 * int(bags.labels[bag])) * logit).backward()
        optimiser.step()
    for name, values in plain.state_dict().items():
        np.testing.assert_allclose(model.weights_[name], values, atol=1e-4)


def test_the_best_epoch_is_kept_and_validation_bags_are_never_trained_on():
    bags = witness_bags(16, shift=1)
    held = witness_bags(12, seed=1, shift=1)
    model = make_model(f"{OWN}:Small:lr=0.03,patience=3").fit(bags, bags.labels, validation=(held, held.labels))
    losses = model.learning_curves()["validation"]
    assert model.epoch_ == np.argmin(losses) + 1 == len(losses) - 3
    margins = (1 - 2 * held.labels) * model.decision_function(held)
    assert np.logaddexp(0, margins).mean() == pytest.approx(min(losses), rel=1e-3)
    flipped = make_model(f"{OWN}:Small:lr=0.03,patience=3").fit(bags, bags.labels, validation=(held, 1 - held.labels))
    assert flipped.learning_curves()["training"][:3] == model.learning_curves()["training"][:3]


@given(st.sampled_from(list(TASKS)), st.integers(0, 999))
def test_no_patient_is_on_both_sides_of_the_validation_split(task, seed):
    patients = np.r_[0:40, np.random.default_rng(seed).integers(0, 40, 30)]
    held = validation_bags(TASKS[task].example(patients % 6)[0], patients, seed, TASKS[task], 0.15)
    assert len(set(patients[held])) == 6 and not set(patients[held]) & set(patients[~held])


@pytest.fixture
def notes():
    with holding_back() as held_back:
        yield held_back


def test_a_stack_agrees_with_one_fold_at_a_time(recwarn, notes):
    bags = witness_bags(24, sizes=(1, 6))
    model = make_model(f"{OWN}:Small:epochs=12,lr=0.03,patience=2")
    stacked = fit_folds(model, bags, folds_of(bags))
    assert not recwarn and not notes
    assert len({own.epoch_ for own in stacked}) > 1
    for fold, together in zip(folds_of(bags), stacked, strict=True):
        assert_same_weights(together, fit_folds(model, bags, [fold])[0], 2e-3)


@pytest.mark.parametrize("name", ["Normalised", "Branching"])
@pytest.mark.parametrize("change", ["features", "label", "NaN"])
def test_a_test_bag_changes_no_bit_of_its_folds_weights(name, change, monkeypatch, notes):
    bags = witness_bags(18, sizes=(1, 6))
    model = make_model(f"{OWN}:{name}:epochs=4,lr=0.03,patience=1,scale=none")
    splits = make_splits(bags.labels, CrossValidation(3, 1))
    bag = splits[1].test[0]
    before = fit_folds(model, bags, folds_of(bags))
    assert bool(notes) == (name == "Branching")
    if change == "label":
        bags.labels[bag] ^= 1
    else:
        bags[bag][:] = np.nan if change == "NaN" else 9
        # The other folds would refuse the bag, or stop at its loss. Here they train on it.
        monkeypatch.setattr("milbench.models.numerics.scaling.Scaler._fill", lambda self, matrix: matrix)
        monkeypatch.setattr(module_fitting, "_refuse_divergence", lambda learners: None)
    after = fit_folds(model, bags, [fold_of(split, 0, bags.labels, None) for split in splits])
    assert_same_weights(before[1], after[1])
    assert any(old.curves_ != new.curves_ for old, new in zip(before, after, strict=True))


def test_folds_share_each_read_of_a_streamed_bag_and_end_as_they_would_alone(monkeypatch):
    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", 100)
    monkeypatch.setattr("milbench.models.trainers.module_model.SMALL_STEP", 0)
    bags = load(write_folder(witness_bags(24), Path("slides")))
    reads = []
    real = module_fitting.Feed._read
    monkeypatch.setattr(module_fitting.Feed, "_read", lambda feed, place: reads.append(place) or real(feed, place))
    model = make_model(f"{OWN}:Normalised:epochs=8,lr=0.05,patience=2")
    together = fit_folds(model, bags, folds_of(bags))
    assert np.bincount(reads).max() <= max(len(own.curves_["training"]) for own in together) + 1
    for fold, own in zip(folds_of(bags), together, strict=True):
        (alone,) = fit_folds(model, bags, [fold])
        assert_same_weights(own, alone)
        assert own.curves_ == alone.curves_


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("Branching", "branches on its data"),
        ("Pruning", "branches on its data"),
        ("Remembering", "keeps something"),
        ("Counting", "replaces a buffer"),
        ("Hooked", "hook on a parameter"),
    ],
)
def test_what_cannot_be_stacked_falls_back_and_says_why(name, reason):
    bags = witness_bags(12, sizes=(30, 50))
    with holding_back() as notes:
        assert len(fit_folds(make_model(f"{OWN}:{name}:epochs=1"), bags, folds_of(bags))) == 3
    assert reason in " ".join(notes)


def test_coordinates_other_names_lazy_layers_and_an_extra_loss():
    bags = witness_bags(20, shift=0)
    model = make_model(f"{OWN}:Placed:lr=0.1,epochs=5")
    with pytest.raises(InputError, match="no coordinates"):
        model.fit(bags, bags.labels)
    bags.coords = np.repeat(2.0 * bags.labels - 1, bags.sizes)[:, None] * np.ones(2)
    assert model.fit(bags, bags.labels).score(bags, bags.labels) == 1


def test_no_fold_sees_what_another_wrote_into_the_coordinates(recwarn):
    bags = witness_bags(12)
    model = make_model(f"{OWN}:Rescaling:epochs=2,lr=0.1")
    bags.coords = np.random.default_rng(0).random((bags.n_instances, 2))
    assert_same_weights(fit_folds(model, bags, folds_of(bags))[2], fit_folds(model, bags, folds_of(bags)[2:])[0])


def test_bags_so_small_that_the_answers_shape_is_ambiguous():
    bags = witness_bags(9, sizes=(1, 2))
    y = np.arange(9) % 3
    lone = [bag[:1] for bag in bags]
    assert make_model(modules.Squeezed, epochs=1).fit(lone, y).instance_scores(lone).tolist() == [1] * 9
    model = make_model(modules.RowPerClass, epochs=1).fit(bags, y)
    assert model.instance_scores([np.ones((3, bags.n_features))]).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "words"), [("WithProbability", "added to the loss"), ("Misnamed", "'aux_loss' is not")]
)
def test_an_answer_that_may_be_misread_gets_a_warning(cli, table, name, words):
    assert words in cli(f"run -m {OWN}:{name}:epochs=1 {QUICK}").err


def test_a_width_is_not_taken_for_the_number_of_outputs():
    bags = witness_bags(8)
    assert make_model(modules.Sized, hidden=5, epochs=1).fit(bags, bags.labels).weights_["head.weight"].shape == (1, 5)
    with pytest.raises(InputError, match="'hidden'"):
        make_model(modules.Sized)


@pytest.mark.parametrize(("name", "warned"), [("Forgetful", True), ("Counting", False), ("Normalised", False)])
def test_saving_warns_of_what_it_cannot_save(cli, table, name, warned):
    assert ("register_buffer" in cli(f"train -m {OWN}:{name}:epochs=1 -d bags.csv -o m.npz").err) == warned


@pytest.mark.workers
def test_a_worker_names_the_line_in_a_users_file(cli, table):
    Path("own.py").write_text(Path(modules.__file__).read_text())
    rows = json.loads(cli(f"run -m own.py:Raising -m own.py:PerInstance {QUICK}").out)
    assert ["own.py, line" in row["error"] for row in rows] == [True, True]


def test_the_contract_offers_coordinates():
    check_model(f"{OWN}:NeedsCoordinates:lr=0.02,epochs=4")


def test_large_bags_are_sampled_in_training_only():
    bags = witness_bags(8)
    model = make_model(f"{OWN}:Sampled:max_instances=2,epochs=1").fit(bags, bags.labels)
    assert model.decision_function(bags).tolist() == bags.sizes.tolist()


@pytest.mark.parametrize("task", TASKS)
def test_the_contract(task):
    check_model(f"{OWN}:Small:lr=0.02,epochs=8,dropout=0.1", task=task)


def test_mistakes_name_the_module_and_the_line_while_the_other_cells_go_on(cli, table):
    causes = {
        "PerInstance": "Expected logits of shape (1,)",
        "Empty": "no parameters",
        "NotANumber": "NaN",
        "Raising": "shapes",
    }
    models = " ".join(f"-m {OWN}:{name}:epochs=2" for name in [*causes, "Small"])
    *failed, good = json.loads(cli(f"run {models} {QUICK}").out)
    for row, (name, cause) in zip(failed, causes.items(), strict=True):
        assert cause in row["error"] and (name == "Empty" or "modules.py, line" in row["error"]), row["error"]
    assert good["status"] == "finished" and good["parameters"].items() >= {"hidden": 8, "lr": 2e-4}.items()
    (cell,) = [cell for cell in read_folders([Path("results")]) if cell.finished]
    assert all(len(fold.curves["validation"]) == 2 >= fold.chosen["epoch"] for fold in cell.folds.values())
    cli(f"run -m {OWN}:Small:width=3 {QUICK}").refused("'width'")
    with pytest.raises(InputError, match="Pass the class"):
        check_model(modules.Small(6, 1))


def test_audit_and_tuning(cli, table):
    flags = f"-m {OWN}:Small:epochs=4,dropout=0.2 {QUICK}"
    (audited,) = cli(f"audit {flags}").json()
    assert audited["honest"] == cli(f"run {flags} --jobs 2").json()[0]["accuracy"] <= audited["test_checkpoint"]
    bags = load(table)
    tuned = fit_folds(make_model(f"{OWN}:Small:epochs=4"), bags, folds_of(bags), grid={"lr": [1e-9, 0.03]})
    assert 0.03 in [model.lr for model in tuned]


def test_a_saved_module_holds_arrays_and_its_class_is_named_again(cli, table):
    assert cli(f"train -m {OWN}:Small:hidden=5,epochs=2 -d bags.csv -o m.npz --device cpu:0").code == 0
    assert OWN.encode() not in Path("m.npz").read_bytes()
    cli("predict m.npz bags.csv").refused("--model file.py:Small")
    cli(f"predict m.npz bags.csv --model {OWN}:Branching").refused("Small")
    cli(f"predict m.npz bags.csv --model {OWN}:Small:hidden=6").refused("hidden=5")
    result = cli(f"predict m.npz bags.csv --model {OWN}:Small --plot maps.png --device cpu:0")
    bags = load(table)
    scores = [float(line.split(",")[1]) for line in result.out.splitlines()[1:]]
    assert load_model("m.npz", modules.Small).decision_function(bags).tolist() == scores and Path("maps.png").exists()
