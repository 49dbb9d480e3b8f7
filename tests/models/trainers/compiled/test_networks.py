"""The compiled trainers, held to torch autograd."""

import numpy as np
import pytest
import torch

from milbench import make_model
from milbench.models.trainers.compiled.adam import SPENT
from milbench.models.trainers.compiled.trainer import CompiledScorer
from milbench.models.trainers.pytorch.network_recipe import TorchScorer
from milbench.models.trainers.pytorch.state import load_weights
from tests.models.trainers.plain_networks import (
    DATA,
    FULL_BATCH,
    ONE_BAG,
    assert_moved_alike,
    compiled,
    plain_loop,
    start,
)
from tests.samples import witness_bags


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("spec", ONE_BAG + FULL_BATCH)
def test_gradient_and_first_steps_match_autograd(spec, data):
    extra = {"decay_steps": 3, "weight_decay": 0.0 if "l2" not in spec else 0.5} if spec in ONE_BAG else {"l1": 1e-3}
    model, training = start(spec, DATA[data](), steps=8, **extra)
    gradient, weights = plain_loop(model, training)
    trainer = compiled(model, training)
    trainer.train_until(1)
    # After one step, Adam's first moment is a tenth of the gradient.
    for name, moment in trainer.layout.unpack(trainer.optimizer.first_moment).items():
        expected = gradient[name] + training.schedule.l2 * training.weights[name] * (moment.ndim == 2)
        np.testing.assert_allclose(10 * moment, expected, atol=2e-5 * np.abs(expected).max() + 1e-8, err_msg=name)
    assert any(np.abs(values).max() > 1e-4 for values in gradient.values())
    assert_moved_alike(trainer.train_until(8), weights, training.weights, 0.02)


@pytest.mark.parametrize("task", ["multiclass", "regression", "survival"])
@pytest.mark.parametrize("spec", ["minet", "gated-attention"])
def test_the_other_tasks_match_autograd(spec, task):
    model, training = start(spec, DATA["dense"](), task, steps=22)
    if task == "multiclass":  # more classes than a row of biases holds
        model = make_model(spec, steps=22)
        bags = witness_bags(40)
        training = model._training(model._prepare(bags, np.arange(40)))
    found = compiled(model, training).train_until(22)
    assert_moved_alike(found, plain_loop(model, training)[1], training.weights, 0.02)
    arguments = (found, training.bags, training.columns)
    features = len(training.columns)
    expected = TorchScorer(model._module(features), *arguments).scores()
    np.testing.assert_allclose(CompiledScorer(model._architecture(features), *arguments).scores(), expected, atol=1e-4)


@pytest.mark.parametrize("data", DATA)
def test_dsmils_gradient_and_first_steps_match_autograd(data):
    model, training = start("dsmil", DATA[data](), epochs=2)
    gradient, weights = plain_loop(model, training)
    trainer = model._cpu_trainer(training)
    trainer.train_until(1)
    for name, found in trainer.unpack(trainer.optimizer.gradient).items():
        np.testing.assert_allclose(found, gradient[name], atol=1e-4 * np.abs(gradient[name]).max(), err_msg=name)
    assert_moved_alike(trainer.train_until(training.schedule.steps), weights, training.weights, 0.02)


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("spec", ONE_BAG + FULL_BATCH)
def test_scores_match_the_module(spec, data):
    model, training = start(spec, DATA[data]())
    features = len(training.columns)
    arguments = (training.weights, training.bags, training.columns)
    expected = TorchScorer(model._module(features), *arguments).scores()
    np.testing.assert_allclose(CompiledScorer(model._architecture(features), *arguments).scores(), expected, atol=1e-5)


@pytest.mark.parametrize("spec", ["dpminn", "attention", "gated-attention"])
def test_instance_weights_match_the_module(spec):
    bags = witness_bags(10)
    model = make_model(spec, steps=50).fit(bags, bags.labels)
    module = load_weights(model._module(5), model.weights_)
    expected = []
    for bag in model._scaled(bags):
        h = torch.tensor(bag)
        for layer in module.layers:
            h = layer(h).relu()
        expected.append(module.pooling.weights(h, torch.ones(len(h), dtype=bool)).detach())
    np.testing.assert_allclose(model.instance_scores(bags), torch.cat(expected), atol=1e-5)


def test_steps_without_a_gradient_match_autograd():
    model, training = start("dpminn", witness_bags(6, shift=8), steps=500, weight_decay=0.5, decay_steps=20)
    # A run of steps on a bag that counts for nothing, long enough for the momentum to be spent.
    training.importance[0] = 0
    training.order[100:450] = 0
    trainer = compiled(model, training)
    coasted = []
    for step in range(1, 501):
        found = trainer.train_until(step)
        coasted.append(step - trainer.optimizer.stored_at[0])
    assert 0.9 ** max(coasted) < SPENT and coasted.count(1) > 3
    assert_moved_alike(found, plain_loop(model, training)[1], training.weights, 0.01)


@pytest.mark.parametrize("data", ["dense", "sparse"])
@pytest.mark.parametrize("spec", [spec for spec in FULL_BATCH if "pnorm" not in spec])
def test_passing_over_safe_bags_changes_no_bit(spec, data):
    model, training = start(spec, DATA[data](), steps=4000)
    skipping = compiled(model, training)
    plain = compiled(model, training)
    plain.slack = plain.slack._replace(enabled=False)
    found = skipping.train_until(4000)
    expected = plain.train_until(4000)
    assert (skipping.slack.safe_until > skipping.slack.drift[0]).any()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name])


@pytest.mark.parametrize("spec", ["dpminn", "embedded"])
def test_pausing_changes_no_bit(spec):
    model, training = start(spec, witness_bags(10), steps=700)
    paused = compiled(model, training)
    for step in range(0, 700, 7):
        paused.train_until(step)
    for name, expected in compiled(model, training).train_until(700).items():
        np.testing.assert_array_equal(paused.train_until(700)[name], expected)
