"""The papers' networks under torch, alone and stacked, held to a plain loop and to the compiled trainers."""

from dataclasses import replace

import pytest

from milbench.models.trainers.pytorch.network_recipe import TorchTrainer, train_stacked
from tests.models.trainers.plain_networks import (
    FULL_BATCH,
    ONE_BAG,
    assert_moved_alike,
    compiled,
    plain_loop,
    start,
)
from tests.samples import witness_bags


@pytest.mark.parametrize("spec", ["dpminn:decay=l2", "gated-attention:weight_decay=5", "embedded:l1=0.01"])
def test_torch_trainer_matches_the_plain_loop(spec):
    model, training = start(spec, witness_bags(9), steps=8)
    found = TorchTrainer(model._module(5), training).train_until(8)
    assert_moved_alike(found, plain_loop(model, training)[1], training.weights, 0.02)


@pytest.mark.parametrize("spec", [*ONE_BAG[2:], *FULL_BATCH[4:10], "dsmil"])
def test_stacked_folds_match_fold_by_fold_training(spec):
    started = [start(spec, witness_bags(7 + 2 * fold, 5 - fold, seed=fold), random_state=fold) for fold in range(3)]
    model = started[0][0]
    schedule = replace(started[0][1].schedule, steps=10)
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
