"""`milbench.evaluate`."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from milbench.data.catalogue import expand_suites
from milbench.data.options import ReadOptions
from milbench.data.sources import Sources
from milbench.errors import InputError
from milbench.evaluation.runner import Settings, open_problems, run_cells
from milbench.evaluation.store import Store
from milbench.folds import Protocol
from milbench.locations import results_folder
from milbench.models.specs import choose_models
from milbench.progress import Progress


def evaluate(
    models: Any,
    datasets: Any,
    *,
    folds: int = 10,
    repeats: int = 5,
    seed: int = 0,
    jobs: int | None = None,
    results: str | Path | None = None,
    force: bool = False,
    tune: bool = False,
    pooled: bool = False,
    timeout: float | None = None,
    impute: str | None = None,
    splits: str | Path | None = None,
    device: str = "cpu",
    client: Any = None,
    cache: str | Path | None = None,
    mirror: str | Path | None = None,
) -> pd.DataFrame:
    """Cross-validate each model on each dataset as `milbench run` does, and return its rows.

    `models` are names, groups or estimators; `datasets` are names, suites, paths, DataFrames or Bags. Each may be one,
    a list, or a dict from the label that reports should show. `client` is a Dask client.
    """
    if impute not in (None, "median"):
        raise InputError(f"impute is None or 'median', not {impute!r}.")
    options, protocol = ReadOptions(allow_missing=bool(impute)), Protocol(int(folds), int(repeats), int(seed))
    settings = Settings(protocol, jobs, force, tune, timeout, device, client, Path(splits) if splits else None, options)
    choices = choose_models(_as_list(models))
    items = [
        member for item in _as_list(datasets) for member in (expand_suites([item]) if isinstance(item, str) else [item])
    ]
    problems = open_problems(items, settings, Sources(cache, mirror))
    pairs = [(choice, problem) for problem, choice in product(problems, choices)]
    cells = run_cells(pairs, settings, Store(results_folder(results)), Progress())
    return pd.DataFrame([cell.summary(pooled) for cell in cells])


def _as_list(items: Any) -> list[Any]:
    if isinstance(items, Mapping):
        return list(items.items())
    return list(items) if isinstance(items, list | tuple) else [items]
