"""Replayed kernels against the function that they were recorded from."""

import pytest
import torch
from torch import nn

from milbench import make_model
from milbench.models.fitting import fit_folds
from milbench.models.trainers.pytorch import replay
from milbench.models.trainers.pytorch.replay import Replayed
from tests.models.trainers.pytorch.test_module_recipe import assert_same_weights, folds_of
from tests.samples import witness_bags

OUTSIDE = torch.ones(3)


def counted(function, calls):
    def wrapper(*inputs):
        calls.append(len(inputs[0]))
        return function(*inputs)

    return wrapper


def test_the_function_runs_once_for_each_shape_and_its_kernels_follow_the_lasting_tensors():
    weight = torch.ones(2, 3, requires_grad=True)
    gradient = torch.zeros(2, 3)

    def function(x):
        first, second = nn.functional.dropout(x @ weight.T).chunk(2, dim=1)
        loss = torch.cat([first, second.tanh()]).square().sum()
        gradient.copy_(torch.autograd.grad(loss, weight)[0])
        return (loss.detach(),)

    calls = []
    replayed = Replayed(counted(function, calls), [weight, gradient])
    for seed, size in enumerate([4, 4, 7, 4, 7, 7]):
        x = torch.randn(size, 3, generator=torch.Generator().manual_seed(seed))
        weight.detach().add_(x[:2])
        torch.manual_seed(seed)
        expected = (*function(x), gradient.clone())
        gradient.zero_()
        torch.manual_seed(seed)
        torch.testing.assert_close((*replayed(x), gradient), expected, rtol=0, atol=0)
    assert calls == [4, 7]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x + 1 if x.sum() > 0 else x - 1,),
        lambda x: (x * len(x[x > 0]),),
        lambda x: (x * len(x.nonzero()),),
        lambda x: (x + 1 if torch.equal(x, x.abs()) else x - 1,),
        lambda x: (x + torch.tensor(x.tolist()),),
        lambda x: (x + OUTSIDE,),
        lambda x: (torch.from_numpy(x.numpy() + 1),),
    ],
)
def test_what_the_kernels_alone_would_get_wrong_is_not_replayed(function):
    calls = []
    replayed = Replayed(counted(function, calls), [])
    for x in (torch.tensor([1.0, 2, 3]), torch.tensor([-4.0, 0, 1])):
        assert torch.equal(replayed(x)[0], function(x)[0])
    assert len(calls) == 2


def test_recordings_stop_when_they_fill_their_room(monkeypatch):
    monkeypatch.setattr(replay, "MOST_CALLS", 2)
    calls = []
    replayed = Replayed(counted(lambda x: (x + 1,), calls), [])
    for size in (1, 2, 3, 1, 2, 3):
        replayed(torch.ones(size))
    assert calls == [1, 2, 3, 3]


class Busy(nn.Module):
    """It has dropout, buffers, a write into its input, a path for small bags, and a loss of its own."""

    def __init__(self, in_features, out_features):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(in_features, 6), nn.BatchNorm1d(6), nn.ReLU(inplace=True), nn.Dropout())
        self.output = nn.Linear(6, out_features)

    def forward(self, x):
        h = self.embed(x.mul_(2))
        pooled = h.mean(dim=0) if len(x) < 3 else h.topk(2, dim=0).values.mean(dim=0)
        return {"logits": self.output(pooled), "loss": 0.1 * h.square().mean()}


@pytest.mark.parametrize(
    ("module", "settings"),
    [
        (Busy, {}),
        (Busy, {"max_instances": 3, "batch_size": 2, "clip": 0.1}),
        ("abmil", {"hidden": 8, "attention": 4}),
        ("transmil", {"hidden": 8, "heads": 2}),
    ],
)
def test_replays_change_no_bit_of_a_stacks_training(module, settings, monkeypatch):
    bags = witness_bags(18, sizes=(1, 6))
    model = make_model(module, epochs=3, lr=0.03, **settings)
    replays = []
    original = replay._Recording.replay
    monkeypatch.setattr(replay._Recording, "replay", lambda *arguments: replays.append(1) or original(*arguments))
    with_replays = fit_folds(model, bags, folds_of(bags))
    count = len(replays)
    monkeypatch.setattr(replay, "MOST_CALLS", 0)
    without = fit_folds(model, bags, folds_of(bags))
    assert len(replays) == count > 30
    for found, expected in zip(with_replays, without, strict=True):
        assert_same_weights(found, expected)
        assert found.curves_ == expected.curves_
