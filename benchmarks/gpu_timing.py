"""The second half of gpu.py: five folds under milbench, and in the two loops that a careful researcher would write.

All three take the same folds, network and number of steps, in float32, and start from files that were just written.
milbench's copy into its cache happens once for a folder, so it is timed apart. Only milbench scales the features.
"""

import logging
import time
from importlib import import_module
from typing import NamedTuple

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader, Dataset

import milbench
from milbench.folds import CrossValidation, make_splits
from milbench.models.specs.registry import registry


class Workload(NamedTuple):
    slides: int
    instances: int  # on average
    features: int
    epochs: dict[str, int]
    loader_workers: int
    sizes: dict[str, int]  # of the networks, where they are not the defaults


# 3,200 steps of abmil and 480 of transmil for each of the three. At 20 and 100 ms a step, that is under 6 minutes.
FULL = Workload(40, 10_000, 1024, {"abmil": 20, "transmil": 3}, loader_workers=4, sizes={})
QUICK = Workload(10, 20, 8, {"abmil": 1, "transmil": 1}, loader_workers=1, sizes={"hidden": 16})
FOLDS = 5


class Slides(Dataset):
    def __init__(self, files):
        self.files = files

    def __len__(self):
        return len(self.files)

    def __getitem__(self, place):
        return place, torch.from_numpy(np.load(self.files[place]))


def from_a_loader(files, device, workers):
    """A function from places to their bags, which are read and copied each time."""
    order = []
    pinned = device.startswith("cuda")
    loader = DataLoader(
        Slides(files), batch_size=None, sampler=order, num_workers=workers, pin_memory=pinned, persistent_workers=True
    )

    def bags(places):
        order[:] = places
        return ((place, bag.to(device, non_blocking=pinned)) for place, bag in loader)

    return bags


def from_the_device(files, device):
    """A function from places to their bags, which are copied once."""
    kept = [torch.from_numpy(np.load(file)).to(device) for file in files]
    return lambda places: ((place, kept[place]) for place in places)


def plain_loop(new_module, bags, labels, epochs, device):
    """The mean AUC of the folds. Reading the scores waits for the device, so its work is all in the time."""
    rng = np.random.default_rng(0)
    targets = torch.tensor(labels[:, None], dtype=torch.float32, device=device)
    aucs = []
    for split in make_splits(labels, CrossValidation(FOLDS, 1)):
        module = new_module().to(device)
        optimizer = torch.optim.AdamW(module.parameters(), 2e-4, fused=True)
        for _ in range(epochs):
            for place, bag in bags(rng.permutation(split.train).tolist()):
                optimizer.zero_grad()
                binary_cross_entropy_with_logits(module(bag)["logits"], targets[place]).backward()
                optimizer.step()
        module.eval()
        with torch.no_grad():
            scores = torch.cat([module(bag)["logits"] for _, bag in bags(split.test.tolist())])
        aucs.append(roc_auc_score(labels[split.test], scores.cpu()))
    return np.mean(aucs)


def write_slides(workload, folder):
    """The files and their labels. A tenth of a positive slide's instances are shifted."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    labels = np.arange(workload.slides) % 2
    files = [folder / f"slide{place:03}.npy" for place in range(workload.slides)]
    for file, label in zip(files, labels, strict=True):
        size = round(workload.instances * rng.uniform(0.5, 1.5))
        bag = rng.standard_normal((size, workload.features), np.float32)
        bag[: size // 10, : workload.features // 8] += label
        np.save(file, bag)
    rows = [f"{file.stem},{label}\n" for file, label in zip(files, labels, strict=True)]
    (folder / "labels.csv").write_text("slide,label\n" + "".join(rows))
    return files, labels


def timed(work):
    started = time.perf_counter()
    answer = work()
    return time.perf_counter() - started, answer


def time_models(workload, device, scratch):
    logging.getLogger("milbench").setLevel(logging.WARNING)
    files, labels = write_slides(workload, scratch / "slides")
    cache = scratch / "cache"

    def under_milbench(model, on=device):
        options = {"folds": FOLDS, "repeats": 1, "jobs": 1, "cache": cache, "results": scratch / "results"}
        (row,) = milbench.evaluate(model, files[0].parent, device=on, **options).to_dict("records")
        if row["status"] != "finished":
            raise SystemExit(f"{model} failed. {row['error']}")
        return row["auc"]

    seconds, _ = timed(lambda: under_milbench("size-only", on="cpu"))
    shape = f"{workload.slides} slides of about {workload.instances:,} x {workload.features:,}"
    print(f"{FOLDS} folds of {shape}, which milbench first cached and checked in {seconds:.1f} s:", flush=True)
    for name in workload.epochs:
        _time_model(name, workload, files, labels, device, under_milbench)


def _time_model(name, workload, files, labels, device, under_milbench):
    epochs = workload.epochs[name]
    file, class_name = registry()[name].model.module.split(".")
    module_class = getattr(import_module(f"milbench.models.modules.{file}"), class_name)

    def new_module():
        return module_class(workload.features, 1, **workload.sizes)

    # A device prepares its kernels for each new shape. Whoever ran first would pay for that alone.
    warming = new_module().to(device)
    for _, bag in from_the_device(files, device)(range(len(files))):
        warming(bag)["logits"].sum().backward()
    torch.optim.AdamW(warming.parameters(), fused=True).step()  # its first use takes seconds of imports
    warming.cpu()

    settings = {"epochs": epochs, "patience": 0, **workload.sizes}
    model = f"{name}:" + ",".join(f"{key}={value}" for key, value in settings.items())
    ours, auc = timed(lambda: under_milbench(model))
    print(f"  {name}, {epochs} epochs: milbench {ours:.1f} s (AUC {auc:.2f})", flush=True)
    sources = {
        "a DataLoader": lambda: from_a_loader(files, device, workload.loader_workers),
        "the bags on the device": lambda: from_the_device(files, device),
    }
    for words, source in sources.items():
        seconds, auc = timed(lambda source=source: plain_loop(new_module, source(), labels, epochs, device))
        ratio = seconds / ours
        print(f"    a loop with {words}: {seconds:.1f} s (AUC {auc:.2f}), {ratio:.2f} times as long", flush=True)
