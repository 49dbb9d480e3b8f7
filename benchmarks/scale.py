"""Start-up, memory and large inputs. Name the parts to run, or none for all. `slides` needs 17 GB of scratch space."""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import milbench_run, python

import milbench
from milbench.identities import ModelId
from milbench.results.store import Store, read_folders


def start(folder):
    empty, helped = (
        min(python(*command).seconds for _ in range(5)) for command in (["-c", ""], ["-m", "milbench", "--help"])
    )
    print(f"--help: {helped:.2f} s; an empty Python: {empty:.2f} s")
    for name, models in (
        ("dpminn", "-m dpminn:steps=1"),
        ("all", "-m dpminn:steps=1 -m embedded:steps=1 -m bag-forest:trees=1"),
    ):
        command, cache = f"{models} -d digits --folds 2 --repeats 1 --jobs 1", str(folder / name)
        cold, warm = (milbench_run(command, NUMBA_CACHE_DIR=cache).seconds for _ in range(2))
        print(f"Compiling for {name}: {cold - warm:.1f} s")


def memory(folder):
    run = milbench_run("-m dpminn -m embedded -m misvm -d musk2 --folds 10 --repeats 1 --jobs 2", watch=True)
    print(f"dpminn, embedded and misvm on musk2: at most {run.largest_process / 1e9:.2f} GB in any process")


def report(folder):
    milbench.evaluate("simplemil", "fox", results=folder / "one", jobs=1)
    (cell,), rng, store = read_folders([folder / "one"]), np.random.default_rng(0), Store(folder / "many")
    for index in range(1000):
        folds = {place: replace(fold, scores=rng.normal(size=20)) for place, fold in cell.folds.items()}
        model_id = ModelId(f"model{index % 25}")
        dataset_id = replace(cell.dataset_id, label=f"data{index // 25}")
        store.save(replace(cell, model_id=model_id, dataset_id=dataset_id, folds=folds))
    run = python("-m", "milbench", "report", "--results", store.folder)
    print(f"report on 1,000 cells of 50 folds: {run.seconds:.1f} s")


def tables(folder):
    rng, path = np.random.default_rng(0), folder / "table.csv"
    block = (
        pd.DataFrame(rng.normal(size=(10_000, 100))).to_csv(index=False, header=False, float_format="%.6f").splitlines()
    )
    for rows in (100_000, 1_000_000):
        with path.open("w") as file:
            print("bag,label", *(f"f{index}" for index in range(100)), sep=",", file=file)
            file.writelines(f"b{row // 50},{row // 50 % 2},{block[row % len(block)]}\n" for row in range(rows))
        timed = "import time, pandas, milbench.data.readers.choosing; t = time.time(); {}({!r}); print(time.time() - t)"
        plain, ours = (
            python("-c", timed.format(call, str(path)), watch=True) for call in ("pandas.read_csv", "milbench.load")
        )
        print(
            f"{rows:,} rows by 100: {float(ours.out):.1f} s, {float(ours.out) / float(plain.out):.2f} times read_csv; "
            f"{ours.private / 1e9:.2f} GB against {plain.private / 1e9:.2f} GB"
        )


def slides(folder):
    rng = np.random.default_rng(0)
    pool = rng.standard_normal((20_000, 1024), np.float32)
    for count, size, model in ((1000, 2000, "stats-forest:trees=20"), (200, 10_000, "attention:steps=60")):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            data = Path(scratch) / "slides"
            data.mkdir()
            for index in range(count):
                bag = pool[rng.permutation(len(pool))[:size]]
                bag[: size // 5, :50] += 2 * (index % 2)
                np.save(data / f"s{index}.npy", bag)
            rows = "".join(f"s{index},{index % 2}\n" for index in range(count))
            (data / "labels.csv").write_text("bag,label\n" + rows)
            cache = Path(scratch) / "cache"
            run = milbench_run(f"-m {model} -d {data} --folds 2 --repeats 1 --jobs 2 --cache {cache}", watch=True)
            again = python("-m", "milbench", "datasets", data, "--cache", cache)
        print(
            f"{model} on {count:,} slides of {size:,} by 1,024: {run.seconds:.0f} s, {run.private / 1e9:.2f} GB "
            f"private, AUC {json.loads(run.out)[0]['auc']:.2f}; opening and checking them again: {again.seconds:.1f} s",
            flush=True,
        )


def steps(folder):
    rng = np.random.default_rng(0)

    def seconds(bags, count):
        started = time.perf_counter()
        milbench.make_model("attention", steps=count, lr=1e-9).fit(bags, [0, 1])
        return time.perf_counter() - started

    for size in (1250, 2500, 5000, 10_000, 20_000):
        bags = list(rng.standard_normal((2, size, 1024), np.float32))
        few = min(seconds(bags, 1) for _ in range(2))
        step = (seconds(bags, 21) - few) / 20
        print(f"{size:,} instances by 1,024: {1e3 * step:.0f} ms per step, {1e6 * step / size:.1f} us per instance")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, memory, report, tables, slides, steps)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
        sys.stdout.flush()
