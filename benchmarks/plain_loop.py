"""The loops that a researcher would write in PyTorch, as the baseline of speed.py.

Usage: plain_loop.py MODEL DATASET FOLD [DEVICE]. Prints the fold's seconds and accuracy as JSON.
"""

import json
import sys
import time

import numpy as np
import torch
from torch import nn

import milbench
from milbench.data.catalogue.entries import catalogue
from milbench.folds import CrossValidation, make_splits
from milbench.models.numerics.scaling import Scaler
from milbench.models.specs.parsing import parse_model


def layers(*widths):
    return nn.Sequential(
        *(part for i in range(1, len(widths)) for part in (nn.Linear(widths[i - 1], widths[i]), nn.ReLU()))
    )


def one_bag_a_step(network, score, loss, train, settings):
    optimizer = torch.optim.AdamW(network.parameters(), settings.lr, weight_decay=settings.weight_decay)
    rate = torch.optim.lr_scheduler.StepLR(optimizer, settings.decay_steps, 0.96)
    bags, labels = [torch.tensor(bag) for bag in train], torch.tensor(train.labels, dtype=torch.float32)
    order = np.concatenate([np.random.permutation(len(bags)) for _ in range(settings.steps // len(bags) + 1)])
    for i in order[: settings.steps].tolist():
        optimizer.zero_grad()
        loss(score(bags[i]), labels[i]).backward()
        optimizer.step()
        rate.step()
    return lambda bags: torch.stack([score(torch.tensor(bag)) for bag in bags])


def dpminn(train, settings):
    network = layers(train.n_features, 256, 128, 64)

    def score(bag):
        h, logits = network(bag), torch.zeros(len(bag))
        for iteration in range(3):
            vector = logits.softmax(0) @ h
            squared = vector.square().sum() + 1e-12
            if iteration < 2:
                logits = logits + h @ (vector * squared.sqrt() / (1 + squared))
        return squared / (1 + squared) - 0.5

    return one_bag_a_step(network, score, lambda s, y: (0.4 - s if y else s + 0.4).relu() ** 2, train, settings)


def attention(train, settings):
    from torchmil.models import ABMIL

    network = ABMIL((train.n_features,), att_dim=64, feat_ext=layers(train.n_features, 256, 128, 64))
    loss = nn.functional.binary_cross_entropy_with_logits
    return one_bag_a_step(network, lambda bag: network(bag[None])[0], loss, train, settings)


def embedded(train, settings):
    network, output = layers(train.n_features, 20, 20), nn.Linear(20, 1)
    parameters, signs = [*network.parameters(), *output.parameters()], torch.tensor(2.0 * train.labels - 1).float()

    def tensors(bags):
        owner = torch.tensor(np.repeat(np.arange(len(bags)), bags.sizes))
        return torch.tensor(np.concatenate(list(bags))), owner[:, None].expand(-1, 20), len(bags)

    def score(instances, owner, count):
        return output(torch.zeros(count, 20).scatter_reduce(0, owner, network(instances), "amax"))[:, 0]

    optimizer, batch = torch.optim.Adam(parameters), tensors(train)
    for _ in range(settings.steps):
        optimizer.zero_grad()
        penalty = sum(p.abs().sum() for p in parameters if p.ndim == 2)
        ((1 - signs * score(*batch)).relu().mean() + 1e-8 * penalty).backward()
        optimizer.step()
    return lambda bags: score(*tensors(bags))


def main(model, dataset, fold, device="cpu"):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.set_default_device(device)
    bags, settings = milbench.load(dataset), parse_model(model).for_dataset(dataset, catalogue()[dataset].family)
    torch.optim.Adam([torch.zeros(1)]).step()  # its lazy imports belong to the start, not to the first fold
    if model == "attention":
        __import__("torchmil.models")
    split, started = make_splits(bags.labels, CrossValidation())[int(fold)], time.perf_counter()
    scaled = Scaler.fit(bags[split.train], "auto", None).transform(bags)
    score = {"dpminn": dpminn, "attention": attention, "embedded": embedded}[model](scaled[split.train], settings)
    accuracy = ((score(scaled[split.test]) > 0).cpu().numpy() == bags.labels[split.test]).mean()
    print(json.dumps({"seconds": time.perf_counter() - started, "accuracy": accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
