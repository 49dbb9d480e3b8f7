"""`milbench.evaluate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from milbench.data.catalogue.sources import Sources
from milbench.data.options import ReadOptions
from milbench.errors import InputError
from milbench.evaluation.planning import plan_cells
from milbench.evaluation.runner import run_cells
from milbench.evaluation.settings import Settings
from milbench.folds import CrossValidation
from milbench.locations import results_folder
from milbench.models.specs.parsing import choose_models
from milbench.progress import Progress
from milbench.results.figures import summarise
from milbench.results.store import Store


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
    test: Any = None,
    device: str = "cpu",
    client: Any = None,
    cache: str | Path | None = None,
    mirror: str | Path | None = None,
) -> pd.DataFrame:
    """Cross-validate each model on each dataset as `milbench run` does, and return its rows.

    `models` are names, groups or estimators; `datasets` are names, suites, paths, DataFrames or Bags. Each may be one,
    a list, or a dict from the label that reports should show. `test` is an external cohort, which is scored in
    place of cross-validation. `client` is a Dask client.
    """
    if impute not in (None, "median"):
        raise InputError(f"impute is None or 'median', not {impute!r}.")
    settings = Settings(
        protocol=CrossValidation(int(folds), int(repeats), int(seed)),
        jobs=jobs,
        force=force,
        tune=tune,
        timeout=timeout,
        device=device,
        scheduler=client,
        splits=Path(splits) if splits else None,
        test=test,
        options=ReadOptions(allow_missing=bool(impute)),
    )
    plans = plan_cells(choose_models(_as_list(models)), _as_list(datasets), settings, Sources(cache, mirror))
    return pd.DataFrame(summarise(run_cells(plans, settings, Store(results_folder(results)), Progress()), pooled))


def _as_list(items: Any) -> list[Any]:
    if isinstance(items, Mapping):
        return list(items.items())
    return list(items) if isinstance(items, list | tuple) else [items]
