"""The loops that a careful researcher would write in PyTorch, as the baseline of speed.py.

Usage: plain_loop.py MODEL FOLD_FILE DEVICE. The file, which speed.py writes, holds one fold's scaled bags and the
model's settings, so nothing of milbench is imported. Prints the fold's seconds and accuracy as JSON.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

Settings = dict[str, float]
Scorer = Callable[[list[Tensor]], Tensor]  # one score per bag, positive for a positive bag


class Examples(NamedTuple):
    bags: list[Tensor]  # each (instances, features)
    labels: list[int]

    @property
    def features(self) -> int:
        return self.bags[0].shape[1]

    @property
    def device(self) -> torch.device:
        return self.bags[0].device


class ReluLayers(nn.Module):
    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(inputs, units) for inputs, units in pairwise(widths))

    def forward(self, instances: Tensor) -> Tensor:
        for layer in self.layers:
            instances = layer(instances).relu_()
        return instances


class DynamicPooling(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.embed = ReluLayers(features, 256, 128, 64)

    def forward(self, bag: Tensor) -> Tensor:
        h = self.embed(bag)  # (instances, 64)
        vector = h.mean(0)  # the logits start equal
        logits = 0
        for _ in range(2):
            squared = vector @ vector + 1e-12
            logits = logits + h @ vector * (squared.sqrt() / (1 + squared))
            vector = logits.softmax(0) @ h
        squared = vector @ vector
        return squared / (1 + squared) - 0.5


class Attention(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.embed = ReluLayers(features, 256, 128, 64)
        self.project = nn.Linear(64, 64)
        self.score = nn.Linear(64, 1, bias=False)
        self.output = nn.Linear(64, 1)

    def forward(self, bag: Tensor) -> Tensor:
        h = self.embed(bag)  # (instances, 64)
        shares = self.score(self.project(h).tanh()).softmax(0)  # (instances, 1)
        return self.output(shares.T @ h)  # (1, 1)


def one_bag_a_step(network: nn.Module, loss: Callable[[int], Tensor], bags: int, settings: Settings) -> Scorer:
    """`loss` is that of the bag at an index."""
    # milbench spares the biases their decay. Here a second group of parameters would slow every step.
    optimizer = torch.optim.AdamW(
        network.parameters(), settings["lr"], weight_decay=settings["weight_decay"], fused=True
    )
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.96)
    steps = int(settings["steps"])
    order = torch.cat([torch.randperm(bags) for _ in range(math.ceil(steps / bags))])
    for step, index in enumerate(order[:steps].tolist(), 1):
        loss(index).backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % settings["decay_steps"] == 0:
            schedule.step()
    return lambda bags: torch.stack([network(bag) for bag in bags]).flatten()


def dpminn(train: Examples, settings: Settings) -> Scorer:
    network = DynamicPooling(train.features).to(train.device)

    def margin_loss(index: int) -> Tensor:
        score = network(train.bags[index])
        shortfall = 0.4 - score if train.labels[index] else 0.4 + score
        return shortfall.relu().square()

    return one_bag_a_step(network, margin_loss, len(train.bags), settings)


def attention(train: Examples, settings: Settings) -> Scorer:
    network = Attention(train.features).to(train.device)
    targets = torch.tensor(train.labels, dtype=torch.float32, device=train.device).view(-1, 1, 1).unbind()

    def cross_entropy(index: int) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(network(train.bags[index]), targets[index])

    return one_bag_a_step(network, cross_entropy, len(train.bags), settings)


def embedded(train: Examples, settings: Settings) -> Scorer:
    embed = ReluLayers(train.features, 20, 20).to(train.device)
    output = nn.Linear(20, 1).to(train.device)
    parameters = [*embed.parameters(), *output.parameters()]
    matrices = [parameter for parameter in parameters if parameter.ndim == 2]

    def joined(bags: list[Tensor]) -> tuple[Tensor, Tensor]:
        return torch.cat(bags), torch.tensor([len(bag) for bag in bags], device=train.device)

    def score(instances: Tensor, sizes: Tensor) -> Tensor:
        pooled = torch.segment_reduce(embed(instances), "max", lengths=sizes, unsafe=True)  # (bags, 20)
        return output(pooled).flatten()

    optimizer = torch.optim.Adam(parameters, settings["lr"], fused=True)
    batch = joined(train.bags)
    signs = 2.0 * torch.tensor(train.labels, device=train.device) - 1
    for _ in range(int(settings["steps"])):
        hinge = (1 - signs * score(*batch)).relu().mean()
        hinge.backward()
        for matrix in matrices:  # the L1 penalty's gradient, which needs no graph
            matrix.grad.add_(matrix.detach().sign(), alpha=settings["l1"])
        optimizer.step()
        optimizer.zero_grad()
    return lambda bags: score(*joined(bags))


LOOPS = {"dpminn": dpminn, "attention": attention, "embedded": embedded}


def read_examples(fold: np.lib.npyio.NpzFile, side: str, device: str) -> Examples:
    instances = torch.tensor(fold[f"{side}_instances"], device=device)
    bags = instances.split(fold[f"{side}_sizes"].tolist())
    return Examples(list(bags), fold[f"{side}_labels"].tolist())


def main(model: str, fold_file: str, device: str) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Adam's moments decay into slow denormals
    torch.manual_seed(0)
    torch.optim.Adam([torch.zeros(1)]).step()  # its lazy imports belong to the start, not to the first fold
    fold = np.load(fold_file)
    train = read_examples(fold, "train", device)
    test = read_examples(fold, "test", device)

    started = time.perf_counter()
    score = LOOPS[model](train, json.loads(fold["settings"].item()))
    with torch.inference_mode():
        predictions = (score(test.bags) > 0).cpu().numpy()
    seconds = time.perf_counter() - started
    print(json.dumps({"seconds": seconds, "accuracy": np.mean(predictions == test.labels)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
