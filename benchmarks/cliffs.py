"""Work that once grew faster than its input, each beside a plain way to do it. Name the parts to run, or none for all.

`streaming` fills all but 3 GB of the memory, so that its folder cannot stay in the page cache.
"""

import sys
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import wilcoxon
from measuring import milbench_run, python
from threadpoolctl import threadpool_limits

import milbench
from milbench.models.methods import svm
from milbench.results.store import Store, read_folders


def timed(function, *arguments, **keywords):
    started = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - started


def storing(folder):
    milbench.evaluate("size-only", "digits", results=folder / "one", jobs=1)
    (cell,) = read_folders([folder / "one"])

    def store_each(folds, store):
        store.save(replace(cell, folds={}))
        for fold in folds:
            store.append(cell, [fold])
        store.save(replace(cell, folds={(fold.repeat, fold.fold): fold for fold in folds}))

    for count in (50, 200, 800, 8000):
        folds = [replace(cell.folds[0, index % 10], repeat=index // 10) for index in range(count)]
        seconds = timed(store_each, folds, Store(folder / str(count)))[1]
        print(f"Storing {count:,} folds: {seconds:.2f} s, {1e3 * seconds / count:.2f} ms per fold")


def witness_bags(instances, features):
    bags, y = np.random.default_rng(0).normal(size=(instances // 10, 10, features)), np.arange(instances // 10) % 2
    bags[y == 1, 0, :2] += 2
    return list(bags), y


def misvm(folder):
    usual = svm.FEW_INSTANCES
    milbench.make_model("misvm:max_iter=1").fit(*witness_bags(2 * usual, 20))
    for instances in (1000, 3000, 10_000):
        fits, (bags, y) = [], witness_bags(instances, 20)
        for svm.FEW_INSTANCES in (10**9, usual):
            fits.append(timed(milbench.make_model("misvm").fit, bags, y))
        (plain, plain_seconds), (ours, seconds) = fits
        agreement = np.corrcoef(plain.decision_function(bags), ours.decision_function(bags))[0, 1]
        print(
            f"misvm on {instances:,} by 20: {seconds:.1f} s; with libsvm at every iteration {plain_seconds:.1f} s, "
            f"{plain_seconds / seconds:.1f} times; the scores' correlation is {agreement:.4f}"
        )
    for instances in (10_000, 100_000):
        bags, y = witness_bags(instances, 4)
        tracemalloc.start()
        seconds = timed(milbench.make_model("misvm:kernel=linear").fit, bags, y)[1]
        print(f"misvm:kernel=linear on {instances:,} by 4: {seconds:.1f} s, {tracemalloc.get_traced_memory()[1]:,} B")
        tracemalloc.stop()


def gaps(folder):
    rng, seconds = np.random.default_rng(0), []
    table = pd.DataFrame(rng.normal(size=(10_000, 100)).round(6)).add_prefix("f")
    for share in (0, 0.01):
        rows = table.mask(rng.random(table.shape) < share).to_csv(index=False, header=False).splitlines()
        with (path := folder / f"{share}.csv").open("w") as file:
            print("bag,label", *table.columns, sep=",", file=file)
            file.writelines(f"b{row // 50},{row // 50 % 2},{rows[row % len(rows)]}\n" for row in range(200_000))
        seconds.append(min(timed(milbench.load, path, allow_missing=True)[1] for _ in range(2)))
    print(
        f"200,000 by 100: {seconds[0]:.1f} s; with 1% missing {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.2f} times"
    )


def ranking(folder):
    plain, ours = wilcoxon.compare()
    print(f"Wilcoxon-Holm on 100 models: {ours:.2f} s; pair by pair {plain:.1f} s, {plain / ours:.0f} times")


def streaming(folder):
    rng, count, epochs, data = np.random.default_rng(0), 100, 3, folder / "slides"
    pool = rng.standard_normal((11_000, 1024), np.float32)
    data.mkdir()
    for index in range(count):
        np.save(data / f"s{index}.npy", pool[10 * index :][:10_000])
    (data / "labels.csv").write_text("bag,label\n" + "".join(f"s{index},{index % 2}\n" for index in range(count)))
    python("-m", "milbench", "datasets", data, "--cache", folder / "cache")
    size, ballast = sum(path.stat().st_size for path in data.iterdir()), []
    while psutil.virtual_memory().available > 3e9:
        ballast.append(np.ones(2**24))
    model = f"{Path(__file__).with_name('small_attention.py')}:SmallAttention:epochs={epochs},max_instances=1000"
    before = psutil.disk_io_counters().read_bytes
    run = milbench_run(f"-m {model} -d {data} --repeats 1 --jobs 1 --cache {folder / 'cache'}")
    passes = (psutil.disk_io_counters().read_bytes - before) / size
    print(f"10 folds, {epochs} epochs, {size / 1e9:.1f} GB of slides: read {passes:.1f} times, {run.seconds:.0f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (storing, misvm, gaps, ranking, streaming)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
            parts[name](Path(scratch))
        sys.stdout.flush()
