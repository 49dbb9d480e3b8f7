"""A paper's table, with our figures beside the published ones."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from milbench.report.content.cautions import twin_notes
from milbench.report.content.published import table_figures
from milbench.report.content.verdicts import verdict
from milbench.report.rendering.layout import Table, number
from milbench.report.statistics.ranking import Method, Ranking, Scores, rank
from milbench.results.cell import Cell
from milbench.results.experiments import Experiment
from milbench.results.figures import summarise
from milbench.tasks import METRICS

GAP = "gap"
MOST_DATASETS_ACROSS = 5  # more of them run down the page


@dataclass
class Diagram:
    name: str  # fit for a file
    title: str
    ranking: Ranking
    notes: list[str]


@dataclass
class Replication:
    experiment: Experiment
    ours: Scores
    published: Scores
    gaps: dict[tuple[str, str], str]  # why a (model, dataset) has no figure of ours
    diagrams: list[Diagram] = field(default_factory=list)


def replicate(experiment: Experiment, cells: list[Cell]) -> Replication:
    models, datasets, metric = list(experiment.models), experiment.datasets, METRICS[experiment.metric]
    ours, published = (
        Scores(metric, datasets, datasets, models, np.full((len(datasets), len(models)), np.nan)) for _ in range(2)
    )
    result = Replication(experiment, ours, published, {})
    found = {(cell.model, cell.dataset): cell for cell in cells if cell.planned}
    figures = table_figures(experiment.paper, experiment.table)
    for row, column in np.ndindex(ours.values.shape):
        place = models[column], datasets[row]
        published.values[row, column] = figures.get(place, np.nan)
        if (cell := found.get(place)) and cell.finished:
            ours.values[row, column] = summarise([cell])[0][metric.name]
        else:
            result.gaps[place] = cell.status if cell else "the data could not be had"
    if experiment.figure:
        figure, method = experiment.figure.number, Method(experiment.figure.test, control=experiment.figure.control)
        twins = twin_notes([cell for cell in cells if cell.model in models and cell.dataset in datasets])
        for name, source, scores in (("ours", "our figures", ours), ("published", "the published table", published)):
            ranking, notes = rank(scores, method)
            notes += twins if scores is ours else []
            if ranking:
                title = f"Figure {figure}, from {source}"
                file = f"{experiment.paper}-figure{figure}-{name}"
                result.diagrams.append(Diagram(file, title, ranking, verdict(ranking) + notes))
    return result


def _beside(ours: float, published: float) -> str:
    return f"{GAP if np.isnan(ours) else number(ours)} ({number(published):>5})"


def paper_table(replication: Replication) -> Table:
    experiment, ours, published = replication.experiment, replication.ours, replication.published
    title = f"Table {experiment.table}: {experiment.subject}. {ours.metric.title}: ours (published)"
    if experiment.against_best:
        header = ["dataset", ours.models[0], "best earlier", "ours by", "published by"]
        return Table(title, header, [_against_best(ours, published, row) for row in range(len(ours.datasets))])
    grid = [list(map(_beside, *rows)) for rows in zip(ours.values, published.values, strict=True)]
    names = list(ours.datasets)
    if not np.isnan(means := ours.values.mean(axis=0)).all():
        grid.append(list(map(_beside, means, published.values.mean(axis=0))))
        names.append("mean")
    if len(ours.datasets) <= MOST_DATASETS_ACROSS:
        rows = [[model, *column] for model, *column in zip(ours.models, *grid, strict=True)]
        return Table(title, ["model", *names], rows)
    return Table(title, ["dataset", *ours.models], [[name, *row] for name, row in zip(names, grid, strict=True)])


def _against_best(ours: Scores, published: Scores, row: int) -> list[str]:
    values, names = [], []
    for scores in (ours, published):
        best = 1 + int(np.nan_to_num(scores.merits()[row, 1:], nan=-np.inf).argmax())
        values.append(scores.values[row, best])
        names.append("-" if np.isnan(values[-1]) else scores.models[best].replace("distance=", ""))
    return [ours.datasets[row], _beside(ours.values[row, 0], published.values[row, 0]), _beside(*values), *names]


def table_notes(replication: Replication) -> list[str]:
    missing: dict[tuple[str, str], list[str]] = {}
    for (model, dataset), reason in replication.gaps.items():
        missing.setdefault((dataset, reason), []).append(model)
    alike: dict[tuple[str, str], list[str]] = {}
    for (dataset, reason), models in missing.items():
        which = "" if len(models) == len(replication.ours.models) else f"{', '.join(models)} on "
        alike.setdefault((which, reason), []).append(dataset)
    notes = [f"Gap: {which}{', '.join(datasets)} ({reason})." for (which, reason), datasets in alike.items()]
    if replication.experiment.against_best:
        notes.append("The best earlier method is picked by its test figure, as in the paper, passing over gaps.")
    return notes


def replication_json(replication: Replication) -> dict[str, Any]:
    experiment, ours = replication.experiment, replication.ours
    results = []
    for row, column in np.ndindex(ours.values.shape):
        model, dataset = ours.models[column], ours.datasets[row]
        values = {"ours": ours.values[row, column], "published": replication.published.values[row, column]}
        figures = {name: None if np.isnan(value) else float(value) for name, value in values.items()}
        results.append({"model": model, "dataset": dataset, **figures, "gap": replication.gaps.get((model, dataset))})
    return {
        "table": experiment.table,
        "metric": experiment.metric,
        "results": results,
        "rankings": {diagram.name: vars(diagram.ranking) for diagram in replication.diagrams},
    }
