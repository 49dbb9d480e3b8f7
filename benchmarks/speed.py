"""milbench against a plain PyTorch loop: 5 x 10 folds, one core each, whole process, compilation cached.

The plain loop runs --plain-folds of the 50 folds in full; its time for the rest is that mean. Keep the machine idle.
"""

import argparse
import json
import timeit
from pathlib import Path

import numpy as np
import torch
from measuring import milbench_run, python
from threadpoolctl import threadpool_limits

import milbench
from milbench.bags import is_sparse

WORK = [("dpminn", name) for name in ("musk1", "fox", "alt.atheism", "musk2")]
WORK += [("embedded", name) for name in ("musk1", "fox", "web1")] + [("attention", "musk1")]


def multiply_rate():
    """Multiply-adds a second on one core, by the faster of numpy and torch."""
    torch.set_num_threads(1)
    square = np.ones((1024, 1024), np.float32)
    with threadpool_limits(1):
        times = [min(timeit.repeat(lambda a=a: a @ a, number=1, repeat=9)) for a in (square, torch.tensor(square))]
    return 1024**3 / min(times)


def multiply_adds(model, bags, steps):
    """The dense layers' work in 50 fits with no shortcut: forward, weight gradients and input gradients."""
    inputs = (
        bags.instances.nnz / bags.n_instances if is_sparse(bags) else np.count_nonzero(np.ptp(bags.instances, axis=0))
    )
    if model == "embedded":
        return 50 * steps * 0.9 * bags.n_instances * (2 * inputs * 20 + 3 * 20 * 20)
    return (
        50
        * steps
        * bags.sizes.mean()
        * (2 * inputs * 256 + 3 * (256 * 128 + 128 * 64 + 64 * 64 * (model == "attention")))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plain-folds", type=int, default=1)
    parser.add_argument("--device", default="cpu", help="With cuda or mps, both sides train there.")
    parser.add_argument("--only", default="", help="Such as dpminn/musk1, or workers.")
    options, rate = parser.parse_args(), multiply_rate()
    milbench_run("-m dpminn:steps=1 -m embedded:steps=1 -d digits --repeats 1")
    print(f"Matrix multiplication: {2 * rate / 1e9:.0f} GFLOP/s on one core\n")
    print("| model | dataset | plain loop, s | milbench, s | ratio | arithmetic at that rate, s | milbench over that |")
    for model, dataset in [pair for pair in WORK if options.only in "/".join(pair)]:
        bags = milbench.load(dataset)
        plain = python(Path(__file__).with_name("plain_loop.py"), model, dataset, options.plain_folds, options.device)
        folds = [fold["seconds"] for fold in json.loads(plain.out)]
        baseline = plain.seconds + (50 - len(folds)) * np.mean(folds)
        ours = milbench_run(f"-m {model} -d {dataset} --jobs 1 --device {options.device}")
        limit = multiply_adds(model, bags, json.loads(ours.out)[0]["parameters"]["steps"]) / rate
        times = f"{baseline:.0f} | {ours.seconds:.1f} | {baseline / ours.seconds:.0f}"
        print(f"| `{model}` | {dataset} | {times} | {limit:.1f} | {ours.seconds / limit:.2f} |", flush=True)
    for datasets in ("musk1", "animal") if options.only in "workers" else ():
        one, two = (milbench_run(f"-m dpminn -d {datasets} --jobs {jobs}").seconds for jobs in (1, 2))
        print(
            f"dpminn on {datasets}: {one:.1f} s with one worker, {two:.1f} s with two: {one / two:.2f} times",
            flush=True,
        )


if __name__ == "__main__":
    main()
