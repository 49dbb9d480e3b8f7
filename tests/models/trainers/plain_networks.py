"""The papers' networks on tiny data, and the plain loop that every trainer of them is held to."""

import numpy as np
import torch

from milbench import make_model
from milbench.models.trainers.compiled.trainer import CompiledTrainer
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
    y = bags.labels if task == "binary" else TASKS[task].example(np.arange(len(bags)))[0]
    training = model._training(model._prepare(bags, y))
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
    module = load_weights(model._module(len(training.columns)), training.weights).double()
    schedule = training.schedule
    matrices = [p for p in module.parameters() if p.ndim == 2]
    groups = [{"params": matrices}, {"params": [p for p in module.parameters() if p.ndim == 1], "weight_decay": 0}]
    kind = torch.optim.Adam if schedule.l2 else torch.optim.AdamW
    optimizer = kind(groups, schedule.lr, weight_decay=schedule.l2 or schedule.decoupled)
    rate = torch.optim.lr_scheduler.StepLR(optimizer, schedule.decay_steps, 0.96)
    bags = [torch.tensor(bag[:, training.columns]).double() for bag in training.bags]
    first = None
    for step in range(schedule.steps):
        batch = range(len(bags)) if schedule.full_batch else [training.order[step]]
        loss = 0
        for bag in batch:
            real = torch.ones(len(bags[bag]), dtype=bool)
            own_loss = module.loss(bags[bag], real, torch.tensor(training.targets[bag]))
            loss = loss + training.importance[bag] * own_loss / len(batch)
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
