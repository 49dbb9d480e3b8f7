"""The experiments behind each table of the two papers."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from milbench.data.catalogue import expand_suites
from milbench.errors import InputError, unknown_name

NETWORKS = ("minet", "attention", "gated-attention", "dpminn")
ROUTINGS = ("dpminn:routing=1", "dpminn:routing=2", "dpminn", "dpminn:routing=4", "dpminn:routing=5")
LOSSES = ("dpminn", "dpminn:loss=cross-entropy")
ABLATIONS = tuple(name for name in ROUTINGS + LOSSES if name != "dpminn")

EMBEDDED = "embedded-2-max-before"
TOPOLOGIES = tuple(
    f"embedded-{layers}-{pooling}-{position}"
    for position, layers, pooling in product(("before", "after"), (2, 1), ("max", "mean"))
)
# Other names of models in the papers' tables.
ALIASES = {
    "embedded": EMBEDDED,
    "dpminn:routing=3": "dpminn",
    "dpminn:loss=margin": "dpminn",
    "minet:pooling=max": "minet",
    "mind:distance=meanmin": "mind",
}
EARLIER_METHODS = (
    *("emdd", "milboost", "citation-knn", "simplemil", "covcoef", "misvm-bag", "miles"),
    *("mind:distance=minmin", "mind", "mind:distance=meanmean", "mind:distance=hausdorff"),
)


class Figure(NamedTuple):
    """The critical-difference diagram that a paper draws from a table."""

    number: int
    test: str
    control: str | None = None


@dataclass(frozen=True)
class Experiment:
    paper: str
    table: int
    subject: str
    metric: str
    models: tuple[str, ...]
    suites: tuple[str, ...]
    figure: Figure | None = None
    against_best: bool = False  # only the first model and the best of the others are shown

    @property
    def datasets(self) -> list[str]:
        return expand_suites(self.suites)


def _yan(table: int, subject: str, models: tuple[str, ...], *suites: str) -> Experiment:
    return Experiment("yan2018", table, subject, "accuracy", models, suites)


def _pevny(table: int, subject: str, models: tuple[str, ...], figure: Figure | None) -> Experiment:
    return Experiment("pevny2016", table, subject, "eer-min", models, ("pevny2016",), figure, against_best=not figure)


_EARLIER_THAN_YAN = ("misvm", "misvm-bag", "mikernel", "emdd", "migraph", "mivlad", "mifv")
EXPERIMENTS = (
    _yan(1, "the classic five", _EARLIER_THAN_YAN + NETWORKS, "classic"),
    _yan(2, "Newsgroups", ("mikernel", "migraph", "mifv", *NETWORKS), "newsgroups"),
    _yan(3, "medical images", ("misvm-bag", "mifv", *NETWORKS), "ucsb", "messidor"),
    _yan(6, "iterations of dynamic pooling; dpminn has 3", ROUTINGS, "classic"),
    _yan(7, "the loss; dpminn has the margin loss", LOSSES, "classic"),
    _pevny(1, "the network and the best earlier method", (EMBEDDED, *EARLIER_METHODS), None),
    _pevny(2, "eight topologies", TOPOLOGIES, Figure(3, "nemenyi")),
    _pevny(3, "the earlier methods", (EMBEDDED, *EARLIER_METHODS), Figure(2, "bonferroni-dunn", EMBEDDED)),
)


def models_by_dataset(experiments: Iterable[Experiment]) -> dict[str, list[str]]:
    models: dict[str, list[str]] = {}
    for experiment in experiments:
        for dataset in experiment.datasets:
            models[dataset] = list(dict.fromkeys([*models.get(dataset, []), *experiment.models]))
    return models


def find_experiments(paper: str, tables: list[int]) -> list[Experiment]:
    """The paper's experiments for these tables or, if none is given, all."""
    found = [experiment for experiment in EXPERIMENTS if experiment.paper == paper.lower()]
    if not found:
        raise unknown_name("paper", paper, sorted({experiment.paper for experiment in EXPERIMENTS}))
    known = [experiment.table for experiment in found]
    if unknown := [table for table in tables if table not in known]:
        raise InputError(f"Table {unknown[0]} of {paper} is no experiment. Choose among {', '.join(map(str, known))}.")
    return [experiment for experiment in found if experiment.table in (tables or known)]
