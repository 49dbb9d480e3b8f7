"""What the names and cells in a table of scores mean, whatever its form."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from milbench.data.options import ReadOptions
from milbench.errors import InputError
from milbench.spelling import plain
from milbench.tables.columns import SUMMARY_NAMES
from milbench.tables.numbers import is_number, to_numbers
from milbench.tasks import METRICS, Metric
from milbench.text import MISSING

ERROR = Metric("error", "Error", False)
_OTHER_NAMES = {"acc": "accuracy", "bacc": "balanced-accuracy", "auroc": "auc", "rocauc": "auc", "aucroc": "auc"}


def _metric_spellings() -> dict[str, Metric]:
    metrics = METRICS | {"error": ERROR}
    metrics |= {other: METRICS[name] for other, name in _OTHER_NAMES.items()}
    spellings = {}
    for name, metric in metrics.items():
        for pattern in ("{}", "{}mean", "mean{}", "test{}"):
            spellings[pattern.format(plain(name))] = metric
    return spellings


def _named(*stems: str) -> set[str]:
    return {stem + ending for stem in stems for ending in ("", "s", "name", "id")}


# These are compared with a name's plain spelling.
METRIC_COLUMNS = _metric_spellings()
MODEL_COLUMNS = _named("model", "method", "classifier", "regressor", "algorithm", "estimator", "learner", "approach")
DATASET_COLUMNS = _named("dataset", "data", "problem", "benchmark", "cohort")
VALUE_COLUMNS = _named("score", "value", "result", "performance")
MEANS = {"mean", "average", "avg"}
RUN_COLUMNS = _named("fold", "repeat", "seed", "run", "resample", "split", "iteration")
SPREADS = ("std", "stdev", "stddev", "sd", "sem", "stderr", "ci", "ci95")
SUMMARIES = {
    *SUMMARY_NAMES,
    *SPREADS,
    "rank",
    "meanrank",
    "averagerank",
    "avgrank",
    "wins",
    "ties",
    "losses",
    "pvalue",
}
POOLINGS = {"mean", "median", "sum"}  # as a column's name, these may well be models


def columns_named(table: pd.DataFrame, names: Collection[str]) -> list[str]:
    return [name for name in table.columns if plain(name) in names]


def holds_names(table: pd.DataFrame, column: str) -> bool:
    """Whether most of its filled cells have a letter, and are no numbers."""
    is_missing = table[column].str.lower().isin(MISSING)
    cells = table[column][~is_missing]
    has_letter = cells.str.contains(r"[^\W\d]")
    is_numeric = cells.map(is_number).astype(bool)
    return bool((has_letter & ~is_numeric).mean() > 0.5)


def known_metric(name: str) -> Metric:
    if plain(name) not in METRIC_COLUMNS:
        raise InputError(
            f"it is not known whether more {name!r} is better. Name its metric with --metric, such as auc or error."
        )
    return METRIC_COLUMNS[plain(name)]


def score_values(cells: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    # A paper's table has a spread after each figure, and a dash where there is no figure.
    cells = cells.replace(r"\s*(±|\+/?-)\s*([\d.,]+|N/A)\s*%?$", "", regex=True)
    cells = cells.replace(r"^[-\u2013\u2014]+$", "", regex=True)
    in_percent = cells.map(lambda cell: cell.endswith("%")).to_numpy(bool)
    cells = cells.replace(r"\s*%$", "", regex=True)
    numbers = to_numbers(cells, options, "Correct it, or leave it empty.")
    values = numbers.to_numpy(float)
    if in_percent.any() and (~in_percent & ~np.isnan(values)).any():
        raise InputError("some scores have a % sign and others have none. Write them all one way.")
    if np.isinf(values).any() or np.isnan(values).all():
        raise InputError("the scores must be finite numbers, and there must be some.")
    return numbers.astype(float) / (100 if in_percent.any() else 1)
