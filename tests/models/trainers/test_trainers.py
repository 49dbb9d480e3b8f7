"""The compiled and stacked trainers, held to torch autograd."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from milbench import make_model
from milbench.models.trainers.compiled.adam import SPENT
from milbench.models.trainers.compiled.trainer import CompiledScorer, CompiledTrainer
from milbench.models.trainers.pytorch.network_recipe import TorchScorer, TorchTrainer, train_stacked
from milbench.models.trainers.pytorch.state import load_weights
from milbench.tasks import TASKS
from tests.samples import sparse_bags, witness_bags

ONE_BAG = [
    *(f"dpminn:routing={routing}" for routing in (1, 2, 3, 5)),
    "dpminn:loss=cross-entropy",
    "dpminn:decay=l2",
    *(f"minet:pooling={pooling},sharpness=2" for pooling in ("max", "mean", "lse")),
    "attention",
    "gated-attention",
]
FULL_BATCH = [
    *(
        f"embedded-{n}-{pooling}-{place}"
        for n in (1, 2)
        for pooling in ("max", "mean")
        for place in ("before", "after")
    ),
    "embedded:pooling=pnorm",
    "embedded:pooling=mean-max",
    "embedded:pooling=mean-max,units=40",
]
# Sizes run from one instance to more than one block.
DATA = {
    "dense": lambda: witness_bags(11, 37, sizes=(1, 20)),
    "large": lambda: witness_bags(5, 3, sizes=(90, 230)),
    "sparse": lambda: sparse_bags(11),
}


def start(spec, bags, task="binary", **parameters):
    model = make_model(spec, **parameters)
    training = model._training(
        model._prepare(bags, bags.labels if task == "binary" else TASKS[task].example(np.arange(len(bags)))[0])
    )
    # Away from zero, where the biases and the p-norm's order start and a wrong sign could hide.
    rng = np.random.default_rng(1)
    for values in training.weights.values():
        if values.ndim == 1:
            values += rng.normal(0, 0.1, values.shape)
    training.importance = rng.uniform(0.5, 2, len(bags))
    return model, training


def compiled(model, training):
    return CompiledTrainer(model._architecture(len(training.columns)), training)


def plain_loop(model, training):
    """Autograd and torch's own optimizers, in float64. Returns the first gradient and the last weights."""
    module, schedule = load_weights(model._module(len(training.columns)), training.weights).double(), training.schedule
    matrices = [p for p in module.parameters() if p.ndim == 2]
    groups = [{"params": matrices}, {"params": [p for p in module.parameters() if p.ndim == 1], "weight_decay": 0}]
    kind = torch.optim.Adam if schedule.l2 else torch.optim.AdamW
    optimizer = kind(groups, schedule.lr, weight_decay=schedule.l2 or schedule.decoupled)
    rate = torch.optim.lr_scheduler.StepLR(optimizer, schedule.decay_steps, 0.96)
    bags, first = [torch.tensor(bag[:, training.columns]).double() for bag in training.bags], None
    for step in range(schedule.steps):
        batch = range(len(bags)) if schedule.full_batch else [training.order[step]]
        inputs = [(bags[i], torch.ones(len(bags[i]), dtype=bool), torch.tensor(training.targets[i])) for i in batch]
        loss = sum(training.importance[i] * module.loss(*bag) for i, bag in zip(batch, inputs, strict=True)) / len(
            batch
        )
        optimizer.zero_grad()
        (loss + schedule.l1 * sum(matrix.abs().sum() for matrix in matrices)).backward()
        first = first or {name: p.grad.numpy().copy() for name, p in module.named_parameters()}
        optimizer.step()
        rate.step()
    return first, {name: p.detach().numpy() for name, p in module.named_parameters()}


def assert_moved_alike(found, expected, initial, tolerance):
    """Adam blows up the rounding of a gradient near zero, so the whole move is compared, not each weight."""
    for name in expected:
        move = np.linalg.norm(expected[name] - initial[name])
        assert np.linalg.norm(found[name] - expected[name]) <= tolerance * move + 1e-6, name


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
        model, bags = make_model(spec, steps=22), witness_bags(40)
        training = model._training(model._prepare(bags, np.arange(40)))
    found = compiled(model, training).train_until(22)
    assert_moved_alike(found, plain_loop(model, training)[1], training.weights, 0.02)
    arguments, features = (found, training.bags, training.columns), len(training.columns)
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
    features, arguments = len(training.columns), (training.weights, training.bags, training.columns)
    expected = TorchScorer(model._module(features), *arguments).scores()
    np.testing.assert_allclose(CompiledScorer(model._architecture(features), *arguments).scores(), expected, atol=1e-5)


@pytest.mark.parametrize("spec", ["dpminn", "attention", "gated-attention"])
def test_instance_weights_match_the_module(spec):
    bags = witness_bags(10)
    model = make_model(spec, steps=50).fit(bags, bags.labels)
    module, expected = load_weights(model._module(5), model.weights_), []
    for bag in model._scaled(bags):
        h = torch.tensor(bag)
        for layer in module.layers:
            h = layer(h).relu()
        expected.append(module.pooling.weights(h, torch.ones(len(h), dtype=bool)).detach())
    np.testing.assert_allclose(model.instance_scores(bags), torch.cat(expected), atol=1e-5)


def test_steps_without_a_gradient_match_autograd():
    model, training = start("dpminn", witness_bags(6, shift=8), steps=500, weight_decay=0.5, decay_steps=20)
    # A run of steps on a bag that counts for nothing, long enough for the momentum to be spent.
    training.importance[0], training.order[100:450] = 0, 0
    trainer, coasted = compiled(model, training), []
    for step in range(1, 501):
        found = trainer.train_until(step)
        coasted.append(step - trainer.optimizer.stored_at[0])
    assert 0.9 ** max(coasted) < SPENT and coasted.count(1) > 3
    assert_moved_alike(found, plain_loop(model, training)[1], training.weights, 0.01)


@pytest.mark.parametrize("data", ["dense", "sparse"])
@pytest.mark.parametrize("spec", [spec for spec in FULL_BATCH if "pnorm" not in spec])
def test_passing_over_safe_bags_changes_no_bit(spec, data):
    model, training = start(spec, DATA[data](), steps=4000)
    skipping, plain = compiled(model, training), compiled(model, training)
    plain.slack = plain.slack._replace(enabled=False)
    found, expected = skipping.train_until(4000), plain.train_until(4000)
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


@pytest.mark.parametrize("spec", ["dpminn:decay=l2", "gated-attention:weight_decay=5", "embedded:l1=0.01"])
def test_torch_trainer_matches_the_plain_loop(spec):
    model, training = start(spec, witness_bags(9), steps=8)
    found = TorchTrainer(model._module(5), training).train_until(8)
    assert_moved_alike(found, plain_loop(model, training)[1], training.weights, 0.02)


@pytest.mark.parametrize("spec", [*ONE_BAG[2:], *FULL_BATCH[4:10], "dsmil"])
def test_stacked_folds_match_fold_by_fold_training(spec):
    started = [start(spec, witness_bags(7 + 2 * fold, 5 - fold, seed=fold), random_state=fold) for fold in range(3)]
    model, schedule = started[0][0], replace(started[0][1].schedule, steps=10)
    trainings = [replace(training, schedule=schedule, order=training.order[:10]) for _, training in started]
    for found, training in zip(train_stacked(model._module(5), trainings, "cpu"), trainings, strict=True):
        alone = TorchTrainer(model._module(len(training.columns)), training)
        assert_moved_alike(found, alone.train_until(10), training.weights, 0.02)


@pytest.mark.parametrize(
    "spec",
    [
        "dpminn:decay=l2,weight_decay=0.5,decay_steps=1",
        "gated-attention:weight_decay=50,decay_steps=2",
        "embedded:l1=0.05",
    ],
)
def test_a_stack_follows_the_rates_decay_and_the_penalties_as_the_compiled_trainer_does(spec):
    started = [
        start(spec, witness_bags(7 + fold, 5 - fold, seed=fold), random_state=fold, steps=10) for fold in range(2)
    ]
    stacked = train_stacked(started[0][0]._module(5), [training for _, training in started], "cpu")
    for found, (model, training) in zip(stacked, started, strict=True):
        assert_moved_alike(found, compiled(model, training).train_until(10), training.weights, 0.02)
