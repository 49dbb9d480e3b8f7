"""The two papers' studies, which `papers/` holds, as the experiments behind each of their tables."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from milbench.data.catalogue.entries import expand_suites
from milbench.errors import InputError, unknown_name

PAPERS = Path(__file__).with_name("papers")
NETWORKS = ("minet", "attention", "gated-attention", "dpminn")
EMBEDDED = "embedded-2-max-before"
# Other names of models in the papers' tables.
ALIASES = {
    "embedded": EMBEDDED,
    "dpminn:routing=3": "dpminn",
    "dpminn:loss=margin": "dpminn",
    "minet:pooling=max": "minet",
    "mind:distance=meanmin": "mind",
}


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


def _experiments_of(paper: str) -> list[Experiment]:
    experiments = []
    study = tomllib.loads((PAPERS / f"{paper}.toml").read_text(encoding="utf-8"))
    for entry in study["experiments"]:
        experiment = Experiment(
            paper=paper,
            models=tuple(entry["models"]),
            suites=tuple(entry["datasets"]),
            figure=Figure(**entry["figure"]) if "figure" in entry else None,
            **entry["paper"],
        )
        experiments.append(experiment)
    return experiments


EXPERIMENTS = (*_experiments_of("yan2018"), *_experiments_of("pevny2016"))
_MODELS = {(experiment.paper, experiment.table): experiment.models for experiment in EXPERIMENTS}
ROUTINGS = _MODELS["yan2018", 6]
LOSSES = _MODELS["yan2018", 7]
TOPOLOGIES = _MODELS["pevny2016", 2]
ABLATIONS = tuple(name for name in ROUTINGS + LOSSES if name != "dpminn")
EARLIER_METHODS = tuple(name for name in _MODELS["pevny2016", 3] if name != EMBEDDED)


def models_by_dataset(experiments: Iterable[Experiment]) -> dict[str, list[str]]:
    models: dict[str, list[str]] = {}
    for experiment in experiments:
        for dataset in experiment.datasets:
            listed = models.setdefault(dataset, [])
            listed += [model for model in experiment.models if model not in listed]
    return models


def find_experiments(paper: str, tables: list[int]) -> list[Experiment]:
    """The paper's experiments for these tables or, if none is given, all."""
    found = [experiment for experiment in EXPERIMENTS if experiment.paper == paper.lower()]
    if not found:
        raise unknown_name("paper", paper, sorted({experiment.paper for experiment in EXPERIMENTS}))
    known = [experiment.table for experiment in found]
    for table in tables:
        if table not in known:
            raise InputError(f"Table {table} of {paper} is no experiment. Choose among {', '.join(map(str, known))}.")
    return [experiment for experiment in found if experiment.table in (tables or known)]
