"""The loop that a researcher would write for a torch module, as the baseline of modules.py.

Usage: plain_module.py MODULE DATASET FOLD [DEVICE]. Prints the fold's seconds, epochs and accuracy as JSON.
"""

import copy
import json
import sys
import time

import numpy as np
import torch
from small_attention import SmallAttention
from torch import nn

import milbench
from milbench.folds import CrossValidation, make_splits, validation_bags
from milbench.models.modules.abmil import ABMIL
from milbench.models.numerics.scaling import Scaler
from milbench.tasks import task_of


def logits_of(module, bag):
    answer = module(bag)
    return answer["logits"] if isinstance(answer, dict) else answer


def loss_of(module, bag, label):
    logits = logits_of(module, bag)
    if len(logits) == 1:
        return nn.functional.binary_cross_entropy_with_logits(logits[0], label.float())
    return nn.functional.cross_entropy(logits, label)


def train(module, training, validation, epochs=50, patience=10):
    optimizer, best = torch.optim.AdamW(module.parameters(), 2e-4), (np.inf, 0, None)
    for epoch in range(1, epochs + 1):
        module.train()
        for place in np.random.permutation(len(training)).tolist():
            optimizer.zero_grad()
            loss_of(module, *training[place]).backward()
            optimizer.step()
        module.eval()
        with torch.no_grad():
            loss = float(sum(loss_of(module, *example) for example in validation))
        if loss < best[0]:
            best = loss, epoch, copy.deepcopy(module.state_dict())
        if epoch - best[1] >= patience:
            break
    module.load_state_dict(best[2])
    return epoch


def main(name, dataset, fold, device="cpu"):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.set_default_device(device)
    torch.optim.AdamW([torch.zeros(1)]).step()  # its lazy imports belong to the start, not to the fold
    bags = milbench.load(dataset)
    task = task_of(bags.labels, bags.task)
    split = make_splits(bags.labels, CrossValidation(), bags.groups, task)[int(fold)]
    started = time.perf_counter()
    scaled, own = Scaler.fit(bags[split.train], "auto", None).transform(bags), bags[split.train]
    examples = [(torch.tensor(bag), torch.tensor(label)) for bag, label in zip(scaled, bags.labels, strict=True)]
    held = validation_bags(own.labels, own.groups, 0, task, 0.15)
    module = {"small": SmallAttention, "abmil": ABMIL}[name](bags.n_features, task.outputs(bags.labels))
    epochs = train(module, *([examples[place] for place in split.train[part]] for part in (~held, held)))
    with torch.no_grad():
        logits = torch.stack([logits_of(module, examples[place][0]) for place in split.test]).cpu().numpy()
    accuracy = (task.predict(task.network_scores(logits, None)) == bags.labels[split.test]).mean()
    print(json.dumps({"seconds": time.perf_counter() - started, "epochs": epochs, "accuracy": accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
