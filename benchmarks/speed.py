"""The compiled networks against a plain PyTorch loop: 5 x 10 folds, whole process, compilation cached.

Each side gets the same cores. A plain loop runs one fold in full on each core, and that time is counted for all 50.
Keep the machine idle.
"""

import argparse
import json
import timeit
from pathlib import Path

import numpy as np
import torch
from measuring import at_once, milbench_run
from threadpoolctl import threadpool_limits

import milbench
from milbench.bags import is_sparse

# Each model and dataset, with the numbers of cores to try.
WORK = {
    ("dpminn", "musk1"): (1, 2),
    ("dpminn", "fox"): (1, 2),
    ("dpminn", "alt.atheism"): (1,),
    ("dpminn", "musk2"): (1,),
    ("embedded", "musk1"): (2,),
    ("attention", "musk1"): (2,),
}


def multiply_rate():
    """Multiply-adds per second on one core, by the faster of numpy and torch."""
    torch.set_num_threads(1)
    square = np.ones((1024, 1024), np.float32)
    with threadpool_limits(1):
        times = [min(timeit.repeat(lambda a=a: a @ a, number=1, repeat=9)) for a in (square, torch.tensor(square))]
    return 1024**3 / min(times)


def forward_multiply_adds(bags, steps):
    """The dense layers' work in DP-MINN's forward passes, without which no step knows whether it has a gradient."""
    if is_sparse(bags):
        inputs = bags.instances.nnz / bags.n_instances
    else:
        inputs = np.count_nonzero(np.ptp(bags.instances, axis=0))
    return 50 * steps * bags.sizes.mean() * (inputs * 256 + 256 * 128 + 128 * 64)


def plain_seconds(model, dataset, cores, device):
    """For one fold, and for the whole protocol."""
    runs = at_once([(Path(__file__).with_name("plain_loop.py"), model, dataset, fold, device) for fold in range(cores)])
    fold = np.mean([json.loads(run.out)["seconds"] for run in runs])
    return fold, np.mean([run.seconds for run in runs]) + (50 / cores - 1) * fold


def compare(model, dataset, counts, device, rate):
    bags, times = milbench.load(dataset), []
    for cores in counts if device == "cpu" else (1,):
        fold, plain = plain_seconds(model, dataset, cores, device)
        ours = milbench_run(f"-m {model} -d {dataset} --jobs {cores} --device {device}")
        (row,) = json.loads(ours.out)
        times.append(np.array([ours.seconds, row["seconds"], fold]))
        line = (
            f"{model} on {dataset}, {cores} cores: plain loop {plain:.0f} s, milbench {ours.seconds:.1f} s, "
            f"{plain / ours.seconds:.0f} times faster; outside the fits {ours.seconds - row['seconds'] / cores:.1f} s"
        )
        if model == "dpminn":
            floor = forward_multiply_adds(bags, row["parameters"]["steps"]) / rate / cores
            line += f"; dense forward passes alone {floor:.1f} s"
        print(line, flush=True)
    if len(times) == 2:
        whole, fits, plain = times[0] / times[1]
        print(f"  two cores over one: whole process {whole:.2f}, fits {2 * fits:.2f}, plain loops {2 * plain:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="With cuda or mps, both sides train there.")
    parser.add_argument("--only", default="", help="Such as dpminn/musk1.")
    options, rate = parser.parse_args(), multiply_rate()
    milbench_run("-m dpminn:steps=1 -m embedded:steps=1 -d digits --repeats 1")
    print(f"Matrix multiplication: {2 * rate / 1e9:.0f} GFLOP/s on one core")
    for pair, counts in WORK.items():
        if options.only in "/".join(pair):
            compare(*pair, counts, options.device, rate)
