"""Modules that a fast trainer could get wrong. All but those in `RANDOM` are deterministic once they are built."""

import enum
import itertools
import logging
import os
import random
import types
from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

LATE = 9  # a step in the second epoch, and after any trial
SHARED = {"steps": 0}
global_steps = 0


class Plain(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.first = nn.Linear(in_features, 4)
        self.second = nn.Linear(4, 4)
        self.head = nn.Linear(4, out_features)
        self.prepare()

    def prepare(self):
        pass

    def middle(self, h):
        return self.second(h)

    def forward(self, x):
        return self.head(self.middle(self.first(x).tanh()).tanh().mean(dim=0))


class Normalised(Plain):
    def prepare(self):
        self.second = nn.Sequential(nn.BatchNorm1d(4, eps=0.1, affine=False), self.second, nn.LayerNorm(4))


class Shape(NamedTuple):
    width: int


@dataclass
class Options:
    shape: Shape


class Configured(Plain):
    def prepare(self):
        self.options = Options(Shape(4))
        self.settings = types.SimpleNamespace(gains=[0.5, np.float32(2)], activation=torch.nn.functional.gelu)
        self.ramp = torch.arange(4.0)

    def middle(self, h):
        return self.settings.activation(self.second(h)) * self.settings.gains[0] + self.ramp / np.sqrt(8)


class Tied(Plain):
    def prepare(self):
        self.third = nn.Linear(4, 4)
        self.third.weight = self.second.weight

    def middle(self, h):
        return self.third(self.second(h))


class Frozen(Plain):
    def prepare(self):
        self.second.requires_grad_(False)


class Parametrised(Plain):
    def prepare(self):
        parametrizations.weight_norm(self.second)


class BufferCounter(Plain):
    def prepare(self):
        self.register_buffer("steps", torch.zeros(()))

    def middle(self, h):
        self.steps += self.training
        return self.second(h) * self.steps / 10


class ForwardHook(Plain):
    def prepare(self):
        self.second.register_forward_hook(lambda layer, inputs, output: 2 * output)


class WarmingUp(Plain):
    """Its subclasses keep a count of the training steps in one place or another."""

    def middle(self, h):
        return self.second(h) * (1 + 2 * (self.count() > LATE))


class DictCounter(WarmingUp):
    def prepare(self):
        self.state = {"deep": [{"steps": 0}]}

    def count(self):
        self.state["deep"][0]["steps"] += self.training
        return self.state["deep"][0]["steps"]


class NamespaceCounter(WarmingUp):
    def prepare(self):
        self.state = types.SimpleNamespace(steps=0)

    def count(self):
        self.state.steps += self.training
        return self.state.steps


class ArrayCounter(WarmingUp):
    def prepare(self):
        self.steps = np.zeros(1)

    def count(self):
        self.steps[0] += self.training
        return int(self.steps[0])


class ClosureCounter(WarmingUp):
    def prepare(self):
        steps = 0

        def advance(by):
            nonlocal steps
            steps += by
            return steps

        self.advance = advance

    def count(self):
        return self.advance(self.training)


class ClassCounter(WarmingUp):
    def prepare(self):
        ClassCounter.steps = 0

    def count(self):
        ClassCounter.steps += self.training
        return self.steps


class GlobalCounter(WarmingUp):
    def prepare(self):
        global global_steps
        global_steps = 0

    def count(self):
        global global_steps
        global_steps += self.training
        return global_steps


def tally(by):
    tally.steps += by
    return tally.steps


class FunctionCounter(WarmingUp):
    def prepare(self):
        tally.steps = 0

    def count(self):
        return tally(self.training)


class IteratorCounter(WarmingUp):
    def prepare(self):
        self.steps = itertools.count()

    def count(self):
        return next(self.steps) if self.training else 99


class EpochCounter(WarmingUp):
    epochs = 0

    def train(self, mode=True):
        self.epochs += mode
        return super().train(mode)

    def count(self):
        return LATE * self.epochs


class ValidationCounter(WarmingUp):
    """Only a real bag in evaluation mode moves it, so no trial shows that."""

    calls = 0

    def middle(self, h):
        if not self.training and len(h) < 8:
            self.calls += 1
        return self.second(h) * (1 + self.calls)


class RareCounter(Plain):
    """Only a bag of a size that is never tried moves it."""

    seen = 0

    def middle(self, h):
        if self.training and len(h) in (3, 4):
            self.seen += 1
        return self.second(h) * (1 + self.seen / 4)


class RareReplacement(BufferCounter):
    def middle(self, h):
        if self.training and len(h) in (3, 4):
            self.steps = self.steps + 1
        return self.second(h) * (1 + self.steps / 4)


class RareBranch(Plain):
    def middle(self, h):
        return h if len(h) in (3, 4) else self.second(h)


class Unused(Plain):
    def middle(self, h):
        return h


class Thawing(DictCounter):
    def prepare(self):
        super().prepare()
        self.second.requires_grad_(False)

    def middle(self, h):
        self.second.requires_grad_(self.count() > LATE)
        return self.second(h)


class OwnConstant(Plain):
    """Each fold draws its own, which matters in training only."""

    def prepare(self):
        self.gain = 1 + 3 * float(torch.rand(()))

    def middle(self, h):
        return self.second(h) * (self.gain if self.training else 1)


class OwnProjection(Plain):
    def prepare(self):
        self.projection = torch.randn(4, 4)

    def middle(self, h):
        return self.second(h) @ self.projection


class OwnGenerator(Plain):
    def prepare(self):
        self.generator = torch.Generator().manual_seed(1)

    def middle(self, h):
        return self.second(h) + self.training * torch.randn(4, generator=self.generator) if self.training else h


class SelfInClosure(Plain):
    def prepare(self):
        self.middle = lambda h: self.second(h)


class ListedWeight(Plain):
    def prepare(self):
        self.weights = [self.second.weight]

    def middle(self, h):
        return self.second(h) @ self.weights[0]


class SharedMemory(Tied):
    def prepare(self):
        self.third = nn.Linear(4, 4)
        self.third.weight = nn.Parameter(self.second.weight.data)


class Clamping(Plain):
    def middle(self, h):
        if self.training:
            with torch.no_grad():
                self.second.weight.mul_(0.95)
        return self.second(h)


class GradientHook(Plain):
    def prepare(self):
        self.second.weight.register_hook(torch.neg)


class AccumulationHook(Plain):
    def prepare(self):
        def reverse(parameter):
            parameter.grad.neg_()

        self.second.weight.register_post_accumulate_grad_hook(reverse)


class BackwardHook(Plain):
    def prepare(self):
        self.second.register_full_backward_hook(lambda layer, inputs, outputs: (-inputs[0],))


class ActivationHook(Plain):
    def middle(self, h):
        if h.requires_grad:
            h.register_hook(torch.neg)
        return self.second(h)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, h):
        return h.clone()

    @staticmethod
    def backward(context, gradient):
        return -gradient


class OwnGradient(Plain):
    def middle(self, h):
        return self.second(Reversal.apply(h))


class Transposed(Plain):
    def prepare(self):
        self.second.weight = nn.Parameter(torch.randn(4, 4).T)


class Gapped(Plain):
    def prepare(self):
        self.second.weight = nn.Parameter(torch.randn(4, 8)[:, ::2])


class ChannelsLast(Plain):
    def prepare(self):
        self.second = nn.Conv2d(4, 4, 3, padding=1).to(memory_format=torch.channels_last)

    def middle(self, h):
        return self.second(h.T[None, :, :, None])[0, :, :, 0].T


class Reentrant(Plain):
    def middle(self, h):
        return checkpoint(self.second, h, use_reentrant=self.training)


class Recomputing(Plain):
    def middle(self, h):
        return checkpoint(self.second, h, use_reentrant=False)


class Pooling(enum.StrEnum):
    MEAN = "mean"


@dataclass(slots=True)
class Slotted:
    steps: int = 0


class Researched(Plain):
    """It has what research code has: a log, a configuration, and methods that training never calls."""

    def prepare(self):
        self.log = logging.getLogger("researched")
        self.options = Slotted(1)
        self.pooling = Pooling.MEAN

    def middle(self, h):
        self.log.debug("%s of %s", self.pooling, h.shape)
        return self.second(h) + float(self.options.steps)

    @property
    def n_trainable(self):
        return sum(weights.numel() for weights in self.parameters() if weights.requires_grad)

    def save(self, folder):
        torch.save(self.state_dict(), os.path.join(folder, "weights.pt"))


class SlotCounter(WarmingUp):
    def prepare(self):
        self.state = Slotted()

    def count(self):
        self.state.steps += self.training
        return self.state.steps


class TableCounter(SlotCounter):
    def prepare(self):
        self.state = OrderedDict()
        self.state.steps = 0


class EnumCounter(SlotCounter):
    def prepare(self):
        self.state = enum.Enum("Phase", ["FIRST"]).FIRST
        self.state.steps = 0


class UnnamedMethod(Plain):
    """No code names the method that reads a parameter's flag."""

    kind = "flag"

    def middle(self, h):
        return getattr(self, f"by_{self.kind}")(h)

    def by_flag(self, h):
        return self.second(h) * (1 + self.second.weight.requires_grad)


class Noisy(nn.Module):
    """It starts from fixed weights, so only its draws set two fits apart."""

    def __init__(self, in_features, out_features):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(in_features))

    def forward(self, x):
        return (self.noise(x).mean(dim=0) @ self.weight)[None]


class TorchNoise(Noisy):
    def noise(self, x):
        return torch.nn.functional.dropout(x, 0.5, self.training)


class PythonNoise(Noisy):
    def noise(self, x):
        return x + self.training * random.gauss(0, 2)


class NumpyNoise(Noisy):
    def noise(self, x):
        return x + self.training * np.random.normal(0, 2)


class Leaking(WarmingUp):
    """Nothing resets its count, so one fold goes on from where the last one left it."""

    def count(self):
        SHARED["steps"] += self.training
        return SHARED["steps"]


STACKED = [Plain, Normalised, Configured, Tied, BufferCounter, ForwardHook, Researched, Frozen]
# These pass every trial, and are caught in the real training.
CAUGHT_LATE = [ValidationCounter, RareCounter, RareReplacement, RareBranch]
OTHERS = [
    *(DictCounter, NamespaceCounter, ArrayCounter, ClosureCounter, ClassCounter, GlobalCounter),
    *(FunctionCounter, IteratorCounter, EpochCounter, Unused, Thawing, OwnConstant, OwnProjection, OwnGenerator),
    *(SelfInClosure, ListedWeight, SharedMemory, Clamping, GradientHook, AccumulationHook, BackwardHook),
    *(ActivationHook, OwnGradient, Transposed, Gapped, ChannelsLast, Reentrant, Recomputing, Parametrised),
    *(SlotCounter, TableCounter, EnumCounter, UnnamedMethod),
]
DETERMINISTIC = STACKED + CAUGHT_LATE + OTHERS
RANDOM = [TorchNoise, PythonNoise, NumpyNoise]
