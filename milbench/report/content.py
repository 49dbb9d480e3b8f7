"""What a report says, in no particular format."""

import hashlib
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from milbench.errors import some
from milbench.evaluation.cell import Cell
from milbench.evaluation.figures import summarise
from milbench.report import statistics
from milbench.report.published import published_figures
from milbench.report.ranking import Method, Ranking, Scores, rank
from milbench.tasks import METRICS, Metric


@dataclass
class Report:
    scores: list[Scores]  # the first is the one ranked
    results: list[dict[str, Any]]
    ranking: Ranking | None
    notes: list[str]
    protocol: str
    cells: list[Cell] = field(default_factory=list)
    comparisons: list[dict[str, Any]] = field(default_factory=list)
    published: list[dict[str, Any]] = field(default_factory=list)
    own: list[str] | None = None  # in a leaderboard, the models that the user added

    def label(self, model: str) -> str:
        return f"{model} (yours)" if model in (self.own or ()) else model


def report_on_scores(scores: Scores, method: Method, notes: list[str]) -> Report:
    results = [
        {"model": scores.models[column], "dataset": scores.datasets[row], scores.metric.name: float(value)}
        for (row, column), value in np.ndenumerate(scores.values)
        if not np.isnan(value)
    ]
    ranking, more = rank(scores, method)
    return Report([scores], results, ranking, notes + more, "Scores as given, with no run by milbench.")


def report_on_cells(
    cells: list[Cell],
    metric: Metric | None,
    method: Method,
    notes: list[str],
    pooled: bool,
    published: bool,
    own: list[str] | None = None,
) -> Report:
    """With no metric named, it shows accuracy and EER, and ranks by the first."""
    results = summarise(cells, pooled)
    families = {cell.dataset: cell.family for cell in cells}
    datasets, models = list(families), list(dict.fromkeys(cell.model for cell in cells))
    tables = []
    for shown in [metric] if metric else [METRICS["accuracy"], METRICS["eer"]]:
        values = np.full((len(datasets), len(models)), np.nan)
        for row in results:
            values[datasets.index(row["dataset"]), models.index(row["model"])] = row[shown.name]
        tables.append(Scores(shown, datasets, list(families.values()), models, values))
    ranking, more = rank(tables[0], method, own or ())
    how = "pooled over each repeat" if pooled else "computed for each fold and averaged"
    protocol = f"Cross-validation over bags, {cells[0].protocol}; metrics {how}."
    if cells[0].planned == 1:
        protocol = f"Training once, and scoring {cells[0].protocol}."
    notes = [*notes, *result_notes(results), *twin_notes(cells), *_mixture_notes(cells), *more]
    report = Report(tables, results, ranking, notes, protocol, cells, own=own)
    if len(datasets) == 1 and not pooled:
        report.comparisons = _compare(
            [cell for cell in cells if cell.finished and cell.is_cross_validation()], tables[0].metric, own
        )
    if published:
        report.published = [
            {"model": row["model"], "dataset": row["dataset"], "ours": row[figure["metric"]], **figure}
            for cell, row in zip(cells, results, strict=True)
            for figure in published_figures(cell.model, cell.source)
            if not cell.identity["source"]  # the user's own code, whatever its label
        ]
        report.notes.append(
            "Published figures are on each paper's own folds and metric, and are not ranked."
            if report.published
            else "Neither paper has a figure for these models on these datasets."
        )
    return report


def interval_note(results: list[dict[str, Any]], pooled: bool) -> str:
    methods = {row["interval_method"] for row in results if row["status"] == "finished"}
    sentences = ["Metrics are pooled over each repeat."] if pooled else []
    if "nadeau-bengio" in methods:
        sentences.append("± is a 95% interval (Nadeau-Bengio).")
    if "bootstrap" in methods:
        sentences.append(
            "Brackets hold a 95% interval, from resampling the test set's patients (or bags, without any)."
        )
    if None in methods and not pooled:
        sentences.append("There is no interval where the test sets overlap or leave bags out.")
    return " ".join(sentences)


def result_notes(results: list[dict[str, Any]]) -> list[str]:
    notes = []
    if open_cells := [f"{r['model']} on {r['dataset']} ({r['status']})" for r in results if r["status"] != "finished"]:
        notes.append(f"Without figures, and never ranked: {some(open_cells, 10)}.")
    if lopsided := list(dict.fromkeys(row["dataset"] for row in results if row["one_class_folds"])):
        notes.append(
            f"Some folds of {some(lopsided)} have one class, and so no AUC or EER; those figures are over the other "
            "folds. Try --pooled."
        )
    return notes


def twin_notes(cells: list[Cell]) -> list[str]:
    """Models whose scores have the same order and signs on every dataset that they share."""
    prints: dict[str, dict[str, bytes]] = {}
    for cell in filter(lambda cell: cell.finished, cells):
        prints.setdefault(cell.model, {})[cell.dataset] = hashlib.sha1(cell.signed_ranks().data).digest()
    twins = [
        f"{first} and {second}"
        for first, second in combinations(prints, 2)
        if (shared := prints[first].keys() & prints[second].keys())
        and all(prints[first][dataset] == prints[second][dataset] for dataset in shared)
    ]
    if not twins:
        return []
    return [f"Twins, which score the bags alike and so count as one function twice: {'; '.join(twins)}."]


def _mixture_notes(cells: list[Cell]) -> list[str]:
    """Settings chosen for each dataset, by a preset or under one label, are an advantage that the reader should see."""
    first: dict[str, Cell] = {}
    varied: dict[str, set[str]] = {}
    for cell in filter(lambda cell: cell.finished, cells):
        if differing := cell.differences(first.setdefault(cell.model, cell)):
            varied.setdefault(cell.model, set()).update(differing)
    names = some(sorted(set().union(*varied.values())))
    return [f"The settings of {some(varied, 10)} differ between datasets: {names}."] if varied else []


def _compare(cells: list[Cell], metric: Metric, own: list[str] | None) -> list[dict[str, Any]]:
    """Every pair or, where the user's models join the reference, those models against each other one."""
    values, rows = {cell.model: cell.measure()[metric.name] for cell in cells}, []
    for first, second in combinations(sorted(cells, key=lambda cell: cell.model not in (own or ())), 2):
        if own and first.model not in own:
            break
        gaps = values[first.model] - values[second.model]
        if len(gaps := gaps[~np.isnan(gaps)]) > 1:
            p = statistics.corrected_t_test(gaps, first.test_to_train())
            rows.append({"model": first.model, "against": second.model, "difference": float(gaps.mean()), "p": p})
    adjusted = statistics.holm(np.array([row["p"] for row in rows]))
    return [row | {"holm_p": float(p)} for row, p in zip(rows, adjusted, strict=True)]
