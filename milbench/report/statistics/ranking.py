"""From a table of scores, which may have gaps, to a ranking and what must be said with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from milbench.errors import InputError, some, unknown_name
from milbench.report.statistics import significance as statistics
from milbench.tasks import Metric

TEST_TITLES = {"nemenyi": "Nemenyi", "bonferroni-dunn": "Bonferroni-Dunn", "wilcoxon-holm": "Wilcoxon-Holm"}
MAX_MODELS = 300
LARGEST_SMALL_FAMILY = 3


@dataclass
class Scores:
    metric: Metric
    datasets: list[str]
    families: list[str]
    models: list[str]
    values: np.ndarray  # (datasets, models), NaN where there is none

    def merits(self) -> np.ndarray:
        return self.values if self.metric.higher_is_better else -self.values

    def only(self, datasets: Sequence[str], models: Sequence[str]) -> "Scores":
        rows, columns = [*map(self.datasets.index, datasets)], [*map(self.models.index, models)]
        families = [self.families[row] for row in rows]
        return Scores(self.metric, list(datasets), families, list(models), self.values[rows][:, columns])


@dataclass(frozen=True)
class Method:
    test: str = "nemenyi"
    alpha: float = 0.05
    control: str | None = None
    by_family: bool = False
    large_families_once: bool = False

    def __post_init__(self) -> None:
        if self.test not in TEST_TITLES:
            raise unknown_name("test", self.test, TEST_TITLES)
        if not 1e-6 <= self.alpha < 1:
            raise InputError(f"--alpha must be at least 1e-6 and below 1, such as 0.05, not {self.alpha}.")
        if (self.test == "bonferroni-dunn") != (self.control is not None):
            raise InputError("--test bonferroni-dunn and --control MODEL go together. Give both, or neither.")


@dataclass
class Ranking:
    """Its fields are the keys of `ranking` in a JSON report. Models are listed best first."""

    metric: str
    datasets: list[str]
    mean_ranks: dict[str, float]
    friedman_statistic: float
    friedman_p: float
    iman_davenport_p: float
    test: str
    alpha: float
    control: str | None
    critical_difference: float | None
    groups: list[list[str]]
    pairs: list[dict[str, Any]]
    by_family: bool  # `datasets` then names families
    averaged: dict[str, list[str]] = field(default_factory=dict)  # the datasets of each family among `datasets`

    def extent(self) -> str:
        if self.averaged and not self.by_family:
            return f"{len(self.datasets)} datasets or families"
        return f"{len(self.datasets)} {'families' if self.by_family else 'datasets'}"


def counted_as(datasets: Sequence[str], families: Sequence[str], method: Method) -> list[str]:
    """For each dataset, the row of the ranking that it goes into: its own, or its family's."""
    sizes = Counter(families)
    if method.by_family:
        return list(families)
    if not method.large_families_once or len(sizes) == 1:
        return list(datasets)
    return [
        family if sizes[family] > LARGEST_SMALL_FAMILY else name
        for name, family in zip(datasets, families, strict=True)
    ]


def complete_block(present: np.ndarray, required: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows and columns of a large block with no gap, at least 2 by 2. It looks at the gaps, never at the scores."""
    fullest_first = np.argsort(-present.sum(axis=0), kind="stable")
    column_sets = [fullest_first[:count] for count in range(2, present.shape[1] + 1)]
    column_sets += [np.flatnonzero(row) for row in np.unique(present, axis=0)]
    column_sets += [np.array(pair) for pair in combinations(range(present.shape[1]), 2)]
    best, most = None, (0, 0)
    for chosen in column_sets:
        rows = present[:, [*chosen, *required]].all(axis=1)
        columns = present[rows].all(axis=0)
        if rows.sum() > 1 and columns.sum() > 1 and (size := (rows.sum() * columns.sum(), columns.sum())) > most:
            best, most = (np.flatnonzero(rows), np.flatnonzero(columns)), size
        if most[0] == present.size:
            break
    return best


def rank(scores: Scores, method: Method, preferred: Sequence[str] = ()) -> tuple[Ranking | None, list[str]]:
    """The `preferred` models are ranked even where a larger block lacks them; if not all can be, the fullest are."""
    if len(scores.models) > MAX_MODELS:
        raise InputError(f"{len(scores.models)} models is past the limit of {MAX_MODELS}. Choose some with --model.")
    if method.control is not None and method.control not in scores.models:
        raise unknown_name("control model", method.control, scores.models)
    present, required = ~np.isnan(scores.values), [scores.models.index(method.control)] if method.control else []
    for column in sorted(map(scores.models.index, preferred), key=lambda column: -present[:, column].sum()):
        if present[:, [*required, column]].all(axis=1).sum() > 1:
            required.append(column)
    if (block := complete_block(present, required)) is None:
        have = f"{count(len(scores.models), 'model')} and {count(len(scores.datasets), 'dataset')}"
        return None, [f"No ranking: it needs two models that are both finished on two datasets. Here: {have}."]
    (rows, columns), notes = block, []
    for kind, names, kept in (("models", scores.models, columns), ("datasets", scores.datasets, rows)):
        if left_out := [name for index, name in enumerate(names) if index not in kept]:
            notes.append(f"Left out of the ranking for missing cells, {kind}: {some(left_out, 40)}.")
    merits, datasets = scores.merits()[np.ix_(rows, columns)], [scores.datasets[row] for row in rows]
    families = [scores.families[row] for row in rows]
    units, members = counted_as(datasets, families, method), dict[str, list[str]]()
    for unit, dataset in zip(units, datasets, strict=True):
        members.setdefault(unit, []).append(dataset)
    if units != datasets:
        merits = np.array([merits[np.array(units) == unit].mean(axis=0) for unit in members])
    family, size = Counter(families).most_common(1)[0]
    if method.by_family:
        notes.append(f"Each family was averaged before ranking: {some(members, 40)}.")
        if len(members) < 2:
            return None, [*notes, "No ranking: it needs two families. Leave out --by-family."]
    elif units == datasets and size > LARGEST_SMALL_FAMILY and 2 * size >= len(rows):
        notes.append(
            f"The {family} family dominates the ranking, with {size} of its {len(rows)} datasets, which are not "
            "independent. --by-family averages each family first."
        )
    ranking = _test(merits, [scores.models[column] for column in columns], list(members), scores.metric, method)
    ranking.averaged = {unit: names for unit, names in members.items() if names != [unit]}
    if not _could_differ(ranking):
        notes.append(f"{ranking.extent()} are too few for any difference to be significant in this test.")
    return ranking, notes


def _test(merits: np.ndarray, models: list[str], datasets: list[str], metric: Metric, method: Method) -> Ranking:
    order = np.argsort(statistics.ranks(merits).mean(axis=0), kind="stable")
    merits, models = merits[:, order], [models[index] for index in order]
    mean_ranks, overall = statistics.ranks(merits).mean(axis=0), statistics.friedman(merits)
    critical, p_values = None, None
    if method.test == "wilcoxon-holm":
        p_values = statistics.wilcoxon_holm(merits)
        differ = p_values <= method.alpha
    else:
        formula = statistics.nemenyi_difference if method.test == "nemenyi" else statistics.bonferroni_dunn_difference
        critical = formula(len(models), len(datasets), method.alpha)
        differ = np.abs(mean_ranks[:, None] - mean_ranks) >= critical
        if method.control is not None:
            p_values = statistics.bonferroni_dunn_p(mean_ranks[:, None] - mean_ranks, len(models), len(datasets))
        if len(models) == 2:
            # The critical difference is then an approximate sign test, which calls even 4 wins in 4 significant.
            p_values = np.full((2, 2), statistics.sign_test(merits))
            differ &= p_values <= method.alpha
    # Pairs are compared only once Friedman's test has found a difference; with two models the pair is the question.
    differ &= overall.p <= method.alpha or len(models) == 2
    groups = (
        statistics.cliques(~differ)
        if method.control is None
        else [np.flatnonzero(~differ[models.index(method.control)]).tolist()]
    )
    pairs = []
    for first, second in combinations(range(len(models)), 2):
        tested = method.control in (None, models[first], models[second])
        pair: dict[str, Any] = {"model": models[first], "against": models[second]}
        pair |= zip(("wins", "ties", "losses"), statistics.wins_ties_losses(merits, first, second), strict=True)
        pair["p"] = float(p_values[first, second]) if tested and p_values is not None else None
        pair |= {"significant": bool(differ[first, second]) if tested else None, "winner": None}
        if pair["significant"]:
            # Wilcoxon's test weighs the gaps, so it may favour the model with the worse mean rank.
            upset = (
                critical is None and statistics.signed_ranks(statistics.differences(merits, first, second)).sum() < 0
            )
            pair["winner"] = models[second if upset else first]
        pairs.append(pair)
    by_name, named_groups = (
        dict(zip(models, mean_ranks.tolist(), strict=True)),
        [[models[i] for i in group] for group in groups],
    )
    return Ranking(
        metric.name,
        datasets,
        by_name,
        *overall,
        method.test,
        method.alpha,
        method.control,
        critical,
        named_groups,
        pairs,
        method.by_family,
    )


def _could_differ(ranking: Ranking) -> bool:
    """Whether even the same order on every dataset would be significant."""
    models, datasets = len(ranking.mean_ranks), len(ranking.datasets)
    if models > 2 and stats.chi2.sf(datasets * (models - 1), models - 1) > ranking.alpha:
        return False
    if ranking.critical_difference is None or models == 2:
        return 2.0 ** (1 - datasets) * len(ranking.pairs) <= ranking.alpha
    return ranking.critical_difference <= models - 1


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
