"""Every trainer, on modules that invite it to go wrong, against a loop of `torch.optim.AdamW` and `loss.backward()`."""

import copy
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from torch.nn.functional import softplus

from milbench import PoolingNetwork, load, make_model
from milbench.evaluation.execution.jobs import fold_of
from milbench.folds import CrossValidation, make_splits, validation_bags
from milbench.models.fitting import fit_folds, library_seed
from milbench.models.trainers.pytorch.module_recipe.fitting import why_not_stacked
from milbench.models.trainers.pytorch.state import load_weights
from milbench.notes import holding_back
from milbench.tasks import TASKS
from tests.models.trainers.pytorch import awkward_modules as awkward
from tests.samples import witness_bags, write_folder

EPOCHS = 3
SETTINGS = {"epochs": EPOCHS, "patience": EPOCHS, "lr": 0.02, "weight_decay": 0.5, "scale": "none"}
BAGS = witness_bags(16, sizes=(2, 6))
FOLDS = [fold_of(split, 0, BAGS.labels, None) for split in make_splits(BAGS.labels, CrossValidation(2, 1))]


def loss_on(module, place):
    return softplus((1 - 2 * int(BAGS.labels[place])) * module(torch.tensor(BAGS[place]))[0])


def plain_loop(module_class, seed, places, orders, validated=True):
    """The weights of the best epoch, and each epoch's mean training loss."""
    held_out = []
    if validated:
        held_out = places[validation_bags(BAGS.labels[places], None, seed, TASKS["binary"], 0.15)]
    torch.manual_seed(seed)
    module = module_class(BAGS.n_features, 1)
    optimiser = torch.optim.AdamW(module.parameters(), SETTINGS["lr"], weight_decay=SETTINGS["weight_decay"])
    epochs = []
    curve = []
    for order in orders:
        module.train()
        losses = []
        for place in order[np.isin(order, places) & ~np.isin(order, held_out)]:
            optimiser.zero_grad()
            loss = loss_on(module, place)
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        curve.append(np.mean(losses))
        module.eval()
        with torch.no_grad():
            validation_loss = sum(loss_on(module, place).item() for place in held_out)
        epochs.append((validation_loss, copy.deepcopy(module.state_dict())))
    _, weights = min(epochs, key=lambda epoch: epoch[0]) if validated else epochs[-1]
    return weights, curve


def orders_from(seed):
    rng = np.random.default_rng(seed)
    return [rng.permutation(len(BAGS)) for _ in range(EPOCHS)]


def assert_as_in_a_plain_loop(model, module_class, places, order_seed):
    weights, curve = plain_loop(module_class, library_seed(model), places, orders_from(order_seed))
    np.testing.assert_allclose(model.learning_curves()["training"], curve, rtol=1e-3)
    assert model.weights_.keys() == weights.keys()
    for name, values in weights.items():
        np.testing.assert_allclose(model.weights_[name], values, atol=2e-4, err_msg=name)


def fit_and_notes(model, bags=BAGS, folds=FOLDS, **options):
    with warnings.catch_warnings(record=True) as caught, holding_back() as notes:
        warnings.simplefilter("always")
        fitted = fit_folds(model, bags, folds, **options)
    return fitted, " ".join([*notes, *(str(warning.message) for warning in caught)])


@pytest.mark.parametrize("module_class", awkward.DETERMINISTIC)
def test_every_trainer_of_modules_is_the_plain_loop(module_class, monkeypatch):
    alone = make_model(module_class, **SETTINGS).fit(BAGS, BAGS.labels)
    assert_as_in_a_plain_loop(alone, module_class, np.arange(len(BAGS)), library_seed(alone))

    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", 100)
    streamed = load(write_folder(BAGS, Path("slides")))
    for bags, stack in ((BAGS, True), (BAGS, False), (streamed, True), (streamed, False)):
        fitted, notes = fit_and_notes(make_model(module_class, stack=stack, **SETTINGS), bags)
        for model, fold in zip(fitted, FOLDS, strict=True):
            assert_as_in_a_plain_loop(model, module_class, fold.train, fold.shared_seed)
        if stack:
            assert ("one at a time" not in notes) == (module_class in awkward.STACKED), notes


@pytest.mark.parametrize("module_class", awkward.CAUGHT_LATE)
def test_training_that_starts_again_shows_each_epoch_once(module_class):
    model = make_model(module_class, **SETTINGS)
    assert why_not_stacked(model, BAGS, BAGS.labels) is None
    shown = []
    fit_and_notes(model, at_checkpoint=lambda place, fitted: shown.append(place))
    assert sorted(shown) == [0] * EPOCHS + [1] * EPOCHS


def test_it_says_why_a_module_is_not_stacked():
    def reason(module_class, **settings):
        return why_not_stacked(make_model(module_class, **settings), BAGS, BAGS.labels)

    assert reason(awkward.Plain) is None
    assert reason(awkward.Plain, stack=False) == "stack=false"
    assert "keeps something" in reason(awkward.DictCounter)
    assert "own train()" in reason(awkward.EpochCounter)
    with torch.nn.modules.module.register_module_forward_hook(lambda layer, inputs, output: None):
        assert "all modules" in reason(awkward.Plain)


def test_a_trial_leaves_no_trace_in_a_global_variable_and_sharing_it_gets_a_warning(monkeypatch):
    monkeypatch.setitem(awkward.SHARED, "steps", 0)
    fitted, notes = fit_and_notes(make_model(awkward.Leaking, **SETTINGS))
    assert "one fold may affect the next" in notes
    awkward.SHARED["steps"] = 0
    for model, fold in zip(fitted, FOLDS, strict=True):
        assert_as_in_a_plain_loop(model, awkward.Leaking, fold.train, fold.shared_seed)


@pytest.mark.parametrize("module_class", awkward.RANDOM)
def test_each_fold_draws_its_own_numbers_from_the_plain_loops_distribution(module_class):
    fold = FOLDS[0]
    replicas = [fold._replace(seed=seed) for seed in range(25)]
    fitted, notes = fit_and_notes(make_model(module_class, **SETTINGS | {"patience": 0}), folds=replicas)
    assert ("one at a time" not in notes) == (module_class is awkward.TorchNoise)
    found = np.array([model.weights_["weight"] for model in fitted])
    random.seed(0)
    np.random.seed(0)
    orders = orders_from(fold.shared_seed)
    expected = np.array([plain_loop(module_class, seed, fold.train, orders, False)[0]["weight"] for seed in range(25)])
    assert len(np.unique(found[:, 0])) == 25
    assert ks_2samp(found, expected).pvalue.min() > 1e-3


@pytest.mark.parametrize("module_class", awkward.DETERMINISTIC)
def test_a_pooling_is_trained_and_scored_as_in_the_plain_loop(module_class):
    class Pooled(PoolingNetwork):
        widths = (5,)

        def make_pooling(self, units):
            return module_class(units, units)

    model = Pooled(random_state=0, steps=14, lr=0.02, weight_decay=0.5, scale="none").fit(BAGS, BAGS.labels)
    scores = model.decision_function(BAGS)

    training = model._training(model._prepare(BAGS, BAGS.labels))
    network = load_weights(model._module(BAGS.n_features), training.weights)
    matrices = [values for values in network.parameters() if values.ndim > 1]
    vectors = [values for values in network.parameters() if values.ndim <= 1]
    optimiser = torch.optim.AdamW(
        [{"params": matrices}, {"params": vectors, "weight_decay": 0}], 0.02, weight_decay=0.5
    )
    inputs = [(torch.tensor(bag), torch.ones(len(bag), dtype=torch.bool)) for bag in BAGS]
    torch.manual_seed(library_seed(model))  # for the layers' dropout
    for place in training.order:
        optimiser.zero_grad()
        network.loss(*inputs[place], torch.tensor(training.targets[place]).float()).backward()
        optimiser.step()
    for name, values in network.state_dict().items():
        np.testing.assert_allclose(model.weights_[name], values, atol=2e-4, err_msg=name)
    network.eval()
    with torch.no_grad():
        np.testing.assert_allclose(scores, [network(*own).item() for own in inputs], atol=2e-3)
