"""The loop that a careful researcher would write for a torch module, as the baseline of modules.py.

The bags are scaled once and stay on the device, the optimiser is fused, and nothing waits for the device in an epoch.

Usage: plain_module.py MODULE FOLD_FILE [DEVICE]. Prints the fold's seconds, epochs and accuracy as JSON.
"""

import json
import math
import sys
import time

import numpy as np
import torch
from small_attention import SmallAttention
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from milbench.models.modules.abmil import ABMIL  # this imports nothing but torch

MODULES = {"small": SmallAttention, "abmil": ABMIL}


def logits_of(module, bag):
    answer = module(bag)
    return answer["logits"] if isinstance(answer, dict) else answer


def train(module, loss_of, training, validation, epochs=50, patience=10):
    optimizer = torch.optim.AdamW(module.parameters(), 2e-4, fused=True)
    best_loss = math.inf
    for epoch in range(1, epochs + 1):
        module.train()
        for place in torch.randperm(len(training)).tolist():
            bag, target = training[place]
            optimizer.zero_grad()
            loss_of(logits_of(module, bag), target).backward()
            optimizer.step()
        module.eval()
        with torch.inference_mode():
            logits = torch.stack([logits_of(module, bag) for bag, _ in validation])
            loss = float(loss_of(logits, torch.stack([target for _, target in validation])))
        if loss < best_loss:
            best_loss = loss
            best_epoch = epoch
            best_state = {name: values.clone() for name, values in module.state_dict().items()}
        if epoch - best_epoch >= patience:
            break
    module.load_state_dict(best_state)
    return epoch


def scaled_bags(fold, device):
    """By the means and deviations of all but the test bags."""
    instances = fold["instances"]
    is_known = ~np.isin(np.arange(len(fold["sizes"])), fold["test"])
    known = instances[np.repeat(is_known, fold["sizes"])]
    scaled = (instances - known.mean(axis=0)) / (known.std(axis=0) + 1e-8)
    return torch.from_numpy(scaled).to(device).split(fold["sizes"].tolist())


def main(name, fold_file, device="cpu"):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    # The optimiser's lazy imports, and waking the device, belong to the start and not to the fold.
    torch.optim.AdamW([torch.zeros(1, device=device)]).step()
    fold = dict(np.load(fold_file))

    started = time.perf_counter()
    bags = scaled_bags(fold, device)
    labels = torch.from_numpy(fold["labels"]).long().to(device)
    classes = int(labels.max()) + 1
    is_binary = classes == 2
    targets = labels.float()[:, None] if is_binary else labels
    training = [(bags[place], targets[place]) for place in fold["training"]]
    validation = [(bags[place], targets[place]) for place in fold["validation"]]
    module = MODULES[name](bags[0].shape[1], 1 if is_binary else classes).to(device)
    epochs = train(module, binary_cross_entropy_with_logits if is_binary else cross_entropy, training, validation)

    with torch.inference_mode():
        logits = torch.stack([logits_of(module, bags[place]) for place in fold["test"]])
    predicted = logits[:, 0] > 0 if is_binary else logits.argmax(dim=1)
    accuracy = (predicted.cpu().numpy() == fold["labels"][fold["test"]]).mean()
    print(json.dumps({"seconds": time.perf_counter() - started, "epochs": epochs, "accuracy": accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
