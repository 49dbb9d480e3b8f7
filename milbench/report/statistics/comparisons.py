"""Which models differ on one dataset."""

from collections.abc import Collection
from itertools import combinations
from typing import Any

import numpy as np

from milbench.report.statistics import significance as statistics
from milbench.results.cell import Cell
from milbench.results.figures import bootstrap
from milbench.tasks import Metric

TESTS = {"nadeau-bengio": "corrected resampled t-test", "bootstrap": "paired bootstrap"}


def compare_on_one_dataset(
    cells: list[Cell], metric: Metric, alpha: float, own: Collection[str] = ()
) -> list[dict[str, Any]]:
    """Every pair or, if some models are the user's `own`, those against each other one. The cells share their folds."""
    if len(cells) < 2 or not (cells[0].has_fixed_test_set() or cells[0].is_cross_validation()):
        return []
    values, rows = {cell.model: cell.measure()[metric.name] for cell in cells}, list[dict[str, Any]]()
    fixed = cells[0].has_fixed_test_set()
    resampled = {cell.model: bootstrap(cell)[metric.name] for cell in cells} if fixed else values
    for first, second in combinations(sorted(values, key=lambda model: model not in own), 2):
        if first not in own and set(own) & set(values):
            break
        gaps = resampled[first] - resampled[second]
        if len(gaps := gaps[~np.isnan(gaps)]) < 2:
            continue
        if fixed:
            difference = float(np.mean(values[first] - values[second]))
            p = statistics.bootstrap_test(difference, gaps)
        else:
            difference, p = float(gaps.mean()), statistics.corrected_t_test(gaps, cells[0].test_to_train())
        rows.append({"model": first, "against": second, "difference": difference, "p": p})
    for row, p in zip(rows, statistics.holm(np.array([row["p"] for row in rows])).tolist(), strict=True):
        better = row["model"] if (row["difference"] > 0) == metric.higher_is_better else row["against"]
        row |= {"holm_p": p, "significant": p <= alpha, "winner": better if p <= alpha else None}
        row |= {"dataset": cells[0].dataset, "metric": metric.name, "test": "bootstrap" if fixed else "nadeau-bengio"}
    return rows
