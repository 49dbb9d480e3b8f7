"""Torch modules under milbench against a plain loop: 10 folds per repeat, whole process, on two idle cores.

Two plain loops run at once, one fold each. Early stopping ends folds at different epochs, so their time per epoch is
counted for exactly as many epochs as milbench's folds took.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from measuring import at_once, milbench_run

import milbench
from milbench.results.store import read_folders

HERE = Path(__file__).parent
WORK = {"small": (f"{HERE / 'small_attention.py'}:SmallAttention", "musk1"), "abmil": ("abmil", "tcga-rcc")}


def compare(name, device, repeats, results):
    (model, dataset), cores = WORK[name], 2 if device == "cpu" else 1
    milbench.load(dataset)
    runs = at_once([(HERE / "plain_module.py", name, dataset, fold, device) for fold in range(cores)])
    folds = [json.loads(run.out) for run in runs]
    start = np.mean([run.seconds - fold["seconds"] for run, fold in zip(runs, folds, strict=True)])
    per_epoch = sum(fold["seconds"] for fold in folds) / sum(fold["epochs"] for fold in folds)
    ours = milbench_run(f"-m {model} -d {dataset} --repeats {repeats} --jobs {cores} --device {device}", results / name)
    (cell,) = read_folders([results / name])
    epochs = sum(len(fold.curves["training"]) for fold in cell.ordered())
    plain, fitting = start + epochs * per_epoch / cores, sum(fold.seconds for fold in cell.ordered()) / cores
    print(
        f"{name} on {dataset}, {epochs} epochs in all: plain loop {plain:.0f} s, milbench {ours.seconds:.1f} s, "
        f"{plain / ours.seconds:.2f} times faster; the fits alone {(plain - start) / fitting:.2f} times",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORK)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--device", default="cpu", help="With cuda or mps, both sides train there, in one process.")
    parser.add_argument("--results", type=Path, help="Keep milbench's results in this folder.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [options.only] if options.only else WORK:
            compare(name, options.device, options.repeats, options.results or Path(scratch))
