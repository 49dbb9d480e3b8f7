"""The two papers' figures. They are shown beside ours and never ranked with them."""

import csv
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import TypedDict

from milbench.identities import ModelId
from milbench.results.experiments import ALIASES

CITATIONS = {
    "yan2018": "Yan, Wang, Guo, Fang, Liu and Huang 2018: Deep multi-instance learning with dynamic pooling",
    "pevny2016": "Pevny and Somol 2016: Using neural network formalism to solve multiple-instance problems",
}


class PublishedFigure(TypedDict):
    paper: str
    table: int
    method: str  # the paper's name for the model
    metric: str
    published: float
    spread: float | None


class ComparedFigure(PublishedFigure):
    """A row of `published` in a JSON report."""

    model: str
    dataset: str
    ours: float | None


@cache
def _figures() -> dict[tuple[str, str], list[PublishedFigure]]:
    """By (model, dataset)."""
    text = files("milbench.report.content").joinpath("published.csv").read_text("utf-8")
    found: dict[tuple[str, str], list[PublishedFigure]] = {}
    for row in csv.DictReader(text.splitlines()):
        figure = PublishedFigure(
            paper=row["paper"],
            table=int(row["table"]),
            method=row["method"],
            metric=row["metric"],
            published=float(row["value"]),
            spread=float(row["spread"]) if row["spread"] else None,
        )
        found.setdefault((row["model"], row["dataset"]), []).append(figure)
    return found


def published_figures(model_id: ModelId, dataset: str) -> list[PublishedFigure]:
    """A model has the same ones whether or not it was tuned, and whatever a report calls it."""
    model = replace(model_id, tuned=False, shown="").name
    aliases = [alias for alias, name in ALIASES.items() if name == model]
    for name in (model, ALIASES.get(model, model), *aliases):
        if (name, dataset) in _figures():
            return _figures()[name, dataset]
    return []


def table_figures(paper: str, table: int) -> dict[tuple[str, str], float]:
    """One table's figures by (model, dataset), with no default parameter in a model's name."""
    if (paper, table) == ("pevny2016", 1):  # it repeats Table 2's figures for the network, and Table 3's for the others
        return table_figures(paper, 3) | table_figures(paper, 2)
    found = {}
    for (model, dataset), figures in _figures().items():
        for figure in figures:
            if figure["paper"] == paper and figure["table"] == table:
                found[ALIASES.get(model, model), dataset] = figure["published"]
    return found
