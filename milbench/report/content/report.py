"""What a report says, in no particular format."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from milbench.errors import InputError, some, unknown_name
from milbench.folds import CrossValidation
from milbench.report.content.cautions import mixture_notes, stale_warnings, twin_notes
from milbench.report.content.published import published_figures
from milbench.report.selection.ablations import Ablation, find_ablations
from milbench.report.selection.board import Board, Entrants, choose_board
from milbench.report.selection.naming import TUNED, Names, is_baseline
from milbench.report.statistics.comparisons import compare_on_one_dataset
from milbench.report.statistics.ranking import LARGEST_SMALL_FAMILY, Method, Ranking, Scores, rank
from milbench.results.cell import Cell
from milbench.results.figures import summarise
from milbench.results.reference import NOT_RUN
from milbench.tasks import METRICS, TASKS, Metric

MOST_METRICS = 4  # a task with more shows its headline ones
YOURS = " (yours)"


@dataclass(frozen=True)
class Request:
    metric: Metric | None = None
    method: Method = field(default_factory=Method)
    names: Names = field(default_factory=Names)
    pooled: bool = False
    published: bool = False
    entrants: Entrants | None = None  # given for a leaderboard

    def under(self, shown: Names, known: Names) -> "Request":
        """With these names shown. The control may have been given by any of its `known` names."""
        control = self.method.control and shown.shown(known.stored(self.method.control))
        return replace(self, names=shown, method=replace(self.method, control=control))


@dataclass
class Section:
    """The results of one task under one protocol, which are all that can be ranked together. Names are as shown."""

    scores: list[Scores]  # the first is the one ranked
    results: list[dict[str, Any]]
    baselines: list[str]
    design: str  # how the figures were obtained
    title: str = ""  # given where a report has several sections
    cells: list[Cell] = field(default_factory=list)
    own: list[str] = field(default_factory=list)  # the user's models
    board: Board | None = None
    ranking: Ranking | None = None
    comparisons: list[dict[str, Any]] = field(default_factory=list)
    ablations: list[Ablation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def label(self, model: str) -> str:
        if model in self.baselines:
            return f"{model} (baseline)"
        return model + YOURS if self.board and model in self.own else model

    def contenders(self) -> Scores:
        scores = self.scores[0]
        return scores.only(scores.datasets, [model for model in scores.models if model not in self.baselines])


@dataclass
class Report:
    sections: list[Section]
    request: Request
    notes: list[str]
    warnings: list[str] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)  # how a leaderboard weighs its datasets and chooses its rows
    published: list[dict[str, Any]] = field(default_factory=list)

    def ranked(self) -> list[Section]:
        return [section for section in self.sections if section.ranking]

    def every_note(self) -> list[str]:
        notes = [f"{s.title}: {note}" if s.title else note for s in self.sections for note in s.notes]
        return [*self.warnings, *self.notes, *notes, *self.rules]


def report_on_scores(scores: Scores, request: Request, notes: list[str]) -> Report:
    baselines = [request.names.shown(model) for model in scores.models if is_baseline(model)]
    scores = replace(scores, models=[request.names.shown(model) for model in scores.models])
    results = [
        {"model": scores.models[column], "dataset": scores.datasets[row], scores.metric.name: float(value)}
        for (row, column), value in np.ndenumerate(scores.values)
        if not np.isnan(value)
    ]
    section = Section([scores], results, baselines, "Scores as given, with no run by milbench.")
    _check_control(request.method, [section])
    section.ranking, section.notes = rank(section.contenders(), request.method)
    return Report([section], request, notes)


def report_on_cells(cells: list[Cell], request: Request, notes: list[str]) -> Report:
    parts: dict[tuple[str, CrossValidation], list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: (list(TASKS).index(cell.task.name), cell.planned == 1)):
        parts.setdefault((cell.task.name, cell.protocol), []).append(cell)
    sections = [_section(members, request) for members in parts.values()]
    _check_control(request.method, sections)
    for (task, protocol), section in zip(parts, sections, strict=True):
        if len(sections) > 1:
            section.title = f"{task.capitalize()}, fixed test set" if protocol.folds == 1 else task.capitalize()
        _compare(section, request, alone=len(sections) == 1)
    report = Report(sections, request, [*notes, *_cautions(sections)], stale_warnings(cells, request.names))
    if request.entrants:
        report.rules = _leaderboard_rules(sections, request.method)
    if request.published:
        report.published = [figure for section in sections for figure in _published(section, request.names)]
        report.notes.append(
            "Published figures are on each paper's own folds and metric, and are not ranked."
            if report.published
            else "Neither paper has a figure for these models on these datasets."
        )
    return report


def _section(stored: list[Cell], request: Request) -> Section:
    names, entrants, task = request.names, request.entrants, stored[0].task
    cells = [replace(cell, model=names.shown(cell.model)) for cell in stored]
    results = summarise(cells, request.pooled)
    usual = task.metrics if len(task.metrics) <= MOST_METRICS else [METRICS[name] for name in task.headline]
    tables = [_scores(cells, results, metric) for metric in ([request.metric] if request.metric else usual)]
    models = list(dict.fromkeys(cell.model for cell in stored))
    baselines = [names.shown(model) for model in models if is_baseline(model)]
    own = entrants.own if entrants else {cell.model for cell in stored if cell.identity["source"]}
    section = Section(tables, results, baselines, _design(cells[0], request.pooled), cells=cells)
    section.own = [names.shown(model) for model in models if model in own]
    section.ablations = find_ablations(stored, tables[0], names)
    if entrants:
        section.board = board = choose_board(section.contenders(), stored, entrants, names, request.method)
        tried = {cell.model for cell in cells if cell.dataset in board.listed_datasets and cell.status != NOT_RUN}
        rows = [model for model in board.listed_models if model in tried or not tried] + baselines
        section.scores = [table.only(board.listed_datasets, rows) for table in tables]
        if not (entrants.variants or entrants.named):
            section.ablations = [each for each in section.ablations if set(each.scores.models) & set(section.own)]
    return section


def _scores(cells: list[Cell], results: list[dict[str, Any]], metric: Metric) -> Scores:
    families = {cell.dataset: cell.family for cell in cells}
    datasets, models = list(families), list(dict.fromkeys(cell.model for cell in cells))
    values = np.full((len(datasets), len(models)), np.nan)
    for row in results:
        values[datasets.index(row["dataset"]), models.index(row["model"])] = row[metric.name]
    return Scores(metric, datasets, list(families.values()), models, values)


def _design(cell: Cell, pooled: bool) -> str:
    if cell.planned == 1:
        return f"Training once, and scoring {cell.protocol}."
    how = "pooled over each repeat" if pooled else "computed for each fold and averaged"
    return f"Cross-validation in {cell.protocol}; metrics are {how}."


def _check_control(method: Method, sections: Sequence[Section]) -> None:
    if any(method.control in section.baselines for section in sections):
        raise InputError(f"{method.control} is a baseline, and so outside the ranking. Choose another --control.")
    models = dict.fromkeys(model for section in sections for model in section.scores[0].models)
    if method.control is not None and method.control not in models:
        raise unknown_name("control model", method.control, models)


def _compare(section: Section, request: Request, alone: bool) -> None:
    """Rank the section's models across its datasets or, if it has only one, test their differences on that.

    A section that is not `alone` in its report says less.
    """
    scores, method, board = section.contenders(), request.method, section.board
    if board:
        scores = scores.only(board.datasets, board.models)
    if len(scores.datasets) == 1 and not request.pooled:
        cells = [c for c in section.cells if c.finished and c.model in scores.models and c.dataset in scores.datasets]
        own = section.own if board else []
        section.comparisons = compare_on_one_dataset(cells, scores.metric, method.alpha, own)
    if method.control is not None and method.control not in scores.models:
        section.notes.append(f"No ranking: the control, {method.control}, has too few results here.")
    elif not (board and board.models and len(board.datasets) == 1):
        section.ranking, section.notes = rank(scores, method)
    if section.comparisons and alone:
        section.notes += _against_baseline(section, cells, scores.metric, method.alpha)


def _against_baseline(section: Section, cells: list[Cell], metric: Metric, alpha: float) -> list[str]:
    """Which of the models are significantly ahead of the better shortcut, on their one dataset."""
    baselines = [
        c for c in section.cells if c.finished and c.model in section.baselines and c.dataset == cells[0].dataset
    ]
    if not baselines:
        return []
    merits = section.scores[0].only([cells[0].dataset], [cell.model for cell in baselines]).merits()[0]
    best = baselines[int(np.nan_to_num(merits, nan=-np.inf).argmax())]
    pairs = compare_on_one_dataset([best, *cells], metric, alpha, [best.model])
    winners = [pair["winner"] for pair in pairs if pair["winner"] not in (None, best.model)]
    named = f": {some(winners, 8)}" if 0 < len(winners) < len(cells) else ""
    return [f"By the same test, {len(winners)} of the {len(cells)} models beat the baseline {best.model}{named}."]


def _cautions(sections: list[Section]) -> list[str]:
    """They concern only the cells that the tables show."""
    cells, results = [], []
    for section in sections:
        for cell, row in zip(section.cells, section.results, strict=True):
            shown = cell.model in section.scores[0].models and cell.dataset in section.scores[0].datasets
            if shown and cell.status != NOT_RUN:  # the board names those
                cells.append(cell)
                results.append(row)
    contenders = [cell for cell in cells if not any(cell.model in section.baselines for section in sections)]
    grouped = dict.fromkeys(cell.dataset for cell in cells if cell.planned > 1 and _shares_groups(cell))
    patients = [f"On {some(grouped)}, the folds keep the bags of a patient or group together."] if grouped else []
    return [*result_notes(results), *patients, *twin_notes(contenders), *mixture_notes(cells)]


def _shares_groups(cell: Cell) -> bool:
    return cell.groups is not None and len(set(cell.groups.tolist())) < len(cell.groups)


def _leaderboard_rules(sections: list[Section], method: Method) -> list[str]:
    notes = []
    if not method.by_family and len({family for section in sections for family in section.scores[0].families}) > 1:
        notes.append(
            f"Each dataset counts once, but a family of more than {LARGEST_SMALL_FAMILY} is averaged and counts as one."
        )
    if any(model.endswith(TUNED) for section in sections if section.board for model in section.board.models):
        notes.append(f"{TUNED}: tuned by inner folds. It is a method's row only if it has all the board's datasets.")
    notes.append("Minutes are summed over the fits, on whichever machine ran them.")
    return notes


def _published(section: Section, names: Names) -> list[dict[str, Any]]:
    return [
        {"model": row["model"], "dataset": row["dataset"], "ours": row[figure["metric"]], **figure}
        for cell, row in zip(section.cells, section.results, strict=True)
        for figure in published_figures(names.stored(cell.model), cell.source)
        if not cell.identity["source"]  # the user's own code, whatever its label
    ]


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
