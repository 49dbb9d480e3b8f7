"""A table of scores, which may have gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from milbench.tasks import Metric


@dataclass
class Scores:
    metric: Metric
    datasets: list[str]
    families: list[str]  # one per dataset
    models: list[str]
    values: np.ndarray  # (datasets, models), NaN where there is none

    def merits(self) -> np.ndarray:
        """The values, with the sign that makes higher better."""
        return self.values if self.metric.higher_is_better else -self.values

    def only(self, datasets: Sequence[str], models: Sequence[str]) -> "Scores":
        rows = [self.datasets.index(dataset) for dataset in datasets]
        columns = [self.models.index(model) for model in models]
        families = [self.families[row] for row in rows]
        return Scores(self.metric, list(datasets), families, list(models), self.values[rows][:, columns])


def complete_block(present: np.ndarray, required: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows and columns of a large block with no gap, at least 2 by 2. It looks at the gaps, never at the scores."""
    best = None
    best_size = (0, 0)
    for chosen in _candidate_columns(present):
        rows = present[:, [*chosen, *required]].all(axis=1)
        columns = present[rows].all(axis=0)
        # Of two blocks with as many cells, the one with more models is preferred.
        size = (rows.sum() * columns.sum(), columns.sum())
        if rows.sum() > 1 and columns.sum() > 1 and size > best_size:
            best = (np.flatnonzero(rows), np.flatnonzero(columns))
            best_size = size
        if best_size[0] == present.size:
            break
    return best


def _candidate_columns(present: np.ndarray) -> Iterator[np.ndarray]:
    """Finding the very largest block is NP-hard, so only the likely sets of columns are tried."""
    n_columns = present.shape[1]
    fullest_first = np.argsort(-present.sum(axis=0), kind="stable")
    for count in range(2, n_columns + 1):
        yield fullest_first[:count]
    for row in np.unique(present, axis=0):
        yield np.flatnonzero(row)
    # If there is any block at all, one of the pairs finds it.
    for pair in combinations(range(n_columns), 2):
        yield np.array(pair)
