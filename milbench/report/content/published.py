"""The two papers' figures. They are shown beside ours and never ranked with them."""

import csv
from functools import cache
from importlib.resources import files
from typing import Any

from milbench.results.experiments import ALIASES

CITATIONS = {
    "yan2018": "Yan, Wang, Guo, Fang, Liu and Huang 2018: Deep multi-instance learning with dynamic pooling",
    "pevny2016": "Pevny and Somol 2016: Using neural network formalism to solve multiple-instance problems",
}


@cache
def _figures() -> dict[tuple[str, str], list[dict[str, Any]]]:
    found: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in csv.DictReader(
        files("milbench.report.content").joinpath("published.csv").read_text("utf-8").splitlines()
    ):
        figure = {"paper": row["paper"], "table": int(row["table"]), "method": row["method"], "metric": row["metric"]}
        numbers = {"published": float(row["value"]), "spread": float(row["spread"]) if row["spread"] else None}
        found.setdefault((row["model"], row["dataset"]), []).append(figure | numbers)
    return found


def published_figures(model: str, dataset: str) -> list[dict[str, Any]]:
    model = model.removesuffix("+tuned")
    names = [model, ALIASES.get(model, model), *(alias for alias, name in ALIASES.items() if name == model)]
    return next((figures for name in names if (figures := _figures().get((name, dataset)))), [])


def table_figures(paper: str, table: int) -> dict[tuple[str, str], float]:
    """One table's figures by (model, dataset), with no default parameter in a model's name."""
    if (paper, table) == ("pevny2016", 1):  # it repeats Table 2's figures for the network, and Table 3's for the others
        return table_figures(paper, 3) | table_figures(paper, 2)
    return {
        (ALIASES.get(model, model), dataset): figure["published"]
        for (model, dataset), figures in _figures().items()
        for figure in figures
        if (figure["paper"], figure["table"]) == (paper, table)
    }


def published_accuracy(model: str, dataset: str) -> float | None:
    return next((row["published"] for row in published_figures(model, dataset) if row["metric"] == "accuracy"), None)
