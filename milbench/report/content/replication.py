"""A paper's table, with our figures beside the published ones."""

from dataclasses import dataclass, field

import numpy as np

from milbench.report.content.cautions import twin_notes
from milbench.report.content.grid import Table
from milbench.report.content.numbers import MISSING, number
from milbench.report.content.published import table_figures
from milbench.report.content.verdicts import verdict
from milbench.report.statistics.ranking import Method, Ranking, rank
from milbench.report.statistics.scores import Scores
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
    result = Replication(experiment, ours=_blank_scores(experiment), published=_blank_scores(experiment), gaps={})
    found = {(cell.model, cell.dataset): cell for cell in cells if cell.planned}
    figures = table_figures(experiment.paper, experiment.table)
    for row, dataset in enumerate(experiment.datasets):
        for column, model in enumerate(experiment.models):
            result.published.values[row, column] = figures.get((model, dataset), np.nan)
            cell = found.get((model, dataset))
            if cell is None:
                result.gaps[model, dataset] = "the data could not be had"
            elif cell.finished:
                result.ours.values[row, column] = summarise([cell])[0][experiment.metric]
            else:
                result.gaps[model, dataset] = cell.status
    result.diagrams = _diagrams(result, cells)
    return result


def _blank_scores(experiment: Experiment) -> Scores:
    datasets = experiment.datasets
    models = list(experiment.models)
    values = np.full((len(datasets), len(models)), np.nan)
    # The papers count every dataset once, so each is a family of its own.
    return Scores(METRICS[experiment.metric], datasets, families=datasets, models=models, values=values)


def _diagrams(replication: Replication, cells: list[Cell]) -> list[Diagram]:
    experiment = replication.experiment
    figure = experiment.figure
    if not figure:
        return []
    ours = replication.ours
    twins = twin_notes([cell for cell in cells if cell.model in ours.models and cell.dataset in ours.datasets])
    sources = [
        ("ours", "our figures", ours, twins),
        ("published", "the published table", replication.published, []),
    ]
    diagrams = []
    for name, source, scores, cautions in sources:
        ranking, notes = rank(scores, Method(figure.test, control=figure.control))
        if ranking:
            file = f"{experiment.paper}-figure{figure.number}-{name}"
            title = f"Figure {figure.number}, from {source}"
            diagrams.append(Diagram(file, title, ranking, verdict(ranking) + notes + cautions))
    return diagrams


def _beside(ours: float, published: float) -> str:
    return f"{GAP if np.isnan(ours) else number(ours)} ({number(published):>5})"


def paper_table(replication: Replication) -> Table:
    experiment = replication.experiment
    ours = replication.ours
    published = replication.published
    title = f"Table {experiment.table}: {experiment.subject}. {ours.metric.title}: ours (published)"
    if experiment.against_best:
        header = ["dataset", ours.models[0], "best earlier", "ours by", "published by"]
        return Table(title, header, [_against_best(ours, published, row) for row in range(len(ours.datasets))])
    table = Table(title, ["dataset", *ours.models], [])
    for row, dataset in enumerate(ours.datasets):
        table.rows.append([dataset, *map(_beside, ours.values[row], published.values[row])])
    means = ours.values.mean(axis=0)
    if not np.isnan(means).all():
        table.rows.append(["mean", *map(_beside, means, published.values.mean(axis=0))])
    return table.turned("model") if len(ours.datasets) <= MOST_DATASETS_ACROSS else table


def _against_best(ours: Scores, published: Scores, row: int) -> list[str]:
    """The first model is the paper's own, and the others are the earlier methods."""
    our_best, our_name = _best_earlier(ours, row)
    their_best, their_name = _best_earlier(published, row)
    own = _beside(ours.values[row, 0], published.values[row, 0])
    return [ours.datasets[row], own, _beside(our_best, their_best), our_name, their_name]


def _best_earlier(scores: Scores, row: int) -> tuple[float, str]:
    merits = np.nan_to_num(scores.merits()[row, 1:], nan=-np.inf)
    column = 1 + int(merits.argmax())
    value = scores.values[row, column]
    return value, MISSING if np.isnan(value) else scores.models[column].replace("distance=", "")


def table_notes(replication: Replication) -> list[str]:
    # Models that lack a dataset for one reason share a note, and so do datasets that lack the same models.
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


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def replication_json(replication: Replication) -> dict[str, object]:
    experiment = replication.experiment
    results = [
        {
            "model": model,
            "dataset": dataset,
            "ours": _known(replication.ours.values[row, column]),
            "published": _known(replication.published.values[row, column]),
            "gap": replication.gaps.get((model, dataset)),
        }
        for row, dataset in enumerate(replication.ours.datasets)
        for column, model in enumerate(replication.ours.models)
    ]
    return {
        "table": experiment.table,
        "metric": experiment.metric,
        "results": results,
        "rankings": {diagram.name: vars(diagram.ranking) for diagram in replication.diagrams},
    }
