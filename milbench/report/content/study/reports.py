"""From the cells of a study to its board."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from milbench.data.catalogue.entries import catalogue
from milbench.errors import InputError, some, unknown_name
from milbench.report.content.cautions import stale_warnings
from milbench.report.content.merged_rows import row_notes
from milbench.report.content.qualifiers import qualifier
from milbench.report.content.report import cautions_about, section_of
from milbench.report.content.score_tables import SWEEP_ADVICE, SWEEP_CAUTION
from milbench.report.content.sections import Report, Request, ResultRow, Section
from milbench.report.content.study.board import Column, Figure, Gain, Row, StudyBoard
from milbench.report.selection.studies import BoardStudy
from milbench.report.statistics import cohorts
from milbench.report.statistics.comparisons import compare_on_one_dataset
from milbench.report.statistics.ranking import Method
from milbench.results.cell import Cell
from milbench.tasks import METRICS, TASKS, Metric, Task

Results = dict[tuple[str, str], ResultRow]  # by model and dataset, of the finished cells


def report_on_study(
    study: BoardStudy, warnings: list[str], cells: list[Cell], request: Request, notes: list[str]
) -> Report:
    """The cells have their stored names."""
    if request.published or request.method.by_family:
        raise InputError(f"--published and --by-family do not apply to the board of {study.name}. Leave them out.")
    own = request.entrants.own if request.entrants else ()
    sections = _sections(cells, own, request)
    results = {
        (row["model"], row["dataset"]): row
        for section in sections
        for row in section.results
        if row["status"] == "finished"
    }
    columns = _columns(cells, request)
    rows = _rows(cells, own, request, columns, results)
    shown = [cell for section in sections for cell in section.cells]
    for row in rows:
        row.qualifier = qualifier([cell for cell in shown if cell.model == row.model and cell.finished])
    ranked = [row for row in rows if not row.baseline and not _gaps(row, columns)]
    yardstick = request.names.shown(study.yardstick)
    control = _control(ranked, request) or yardstick
    board = StudyBoard(study.name, cells[0].protocol, columns, rows, yardstick, control, request.method.alpha)
    board.caveats = [*row_notes(*sections), *study.caveats]
    if any(set(ablation.scores.models) & set(section.own) for section in sections for ablation in section.ablations):
        board.caveats.append(f"Several settings of one model are shown. {SWEEP_CAUTION} {SWEEP_ADVICE}")

    _rank(board, ranked, request.method)
    _add_gains(board, ranked, results)
    if not request.pooled:
        _test_each_column(board, ranked, shown)
    board.rows.sort(key=lambda row: (row.baseline, row.place is None, row.mean_rank or 0))

    warnings = warnings + _gap_warnings(study, board) + stale_warnings(cells, request.names)
    return Report(sections, request, notes + cautions_about(sections), warnings=warnings, study=board)


def _metrics_of(task: Task, request: Request) -> list[Metric]:
    """The first one ranks."""
    return [metric for metric in request.metrics if metric in task.metrics] or [METRICS[task.board_metric]]


def _sections(cells: list[Cell], own: Sequence[str], request: Request) -> list[Section]:
    sections = []
    for task in TASKS.values():
        members = [cell for cell in cells if cell.task is task]
        if members:
            section = section_of(members, replace(request, metrics=_metrics_of(task, request), entrants=None))
            section.own = [request.names.shown(model) for model in own]
            sections.append(section)
    return sections


def _columns(cells: list[Cell], request: Request) -> list[Column]:
    columns = []
    for dataset, task in {cell.dataset: cell.task for cell in cells}.items():
        entry = catalogue()[dataset]
        for place, metric in enumerate(_metrics_of(task, request)):
            columns.append(
                Column(dataset, entry.cohort or dataset, task.name, metric, bool(entry.made_from), place == 0)
            )
    in_order = list(dict.fromkeys(column.cohort for column in columns))
    return sorted(columns, key=lambda column: (column.synthetic, in_order.index(column.cohort)))


def _rows(
    cells: list[Cell], own: Sequence[str], request: Request, columns: list[Column], results: Results
) -> list[Row]:
    rows = []
    for stored, model_id in {cell.model: cell.model_id for cell in cells}.items():
        model = request.names.shown(stored)
        figures = [_figure(results.get((model, column.dataset)), column.metric) for column in columns]
        row = Row(model, model_id, figures, own=stored in own, baseline=model_id.baseline)
        of_model = [result for (name, _), result in results.items() if name == model]
        row.n_parameters = _median([result["n_parameters"] for result in of_model])
        row.multiplications = _median([result["multiplications"] for result in of_model])
        rows.append(row)
    return rows


def _figure(result: ResultRow | None, metric: Metric) -> Figure | None:
    if result is None or result[metric.name] is None:
        return None
    return Figure(result[metric.name], result["intervals"][metric.name], warned=bool(result["warnings"]))


def _median(sizes: list[float | None]) -> int | None:
    known = [size for size in sizes if size is not None]
    return round(float(np.median(known))) if known else None


def _gaps(row: Row, columns: list[Column]) -> list[str]:
    pairs = zip(columns, row.figures, strict=True)
    return [column.dataset for column, figure in pairs if column.ranked and figure is None]


def _gap_warnings(study: BoardStudy, board: StudyBoard) -> list[str]:
    unranked = [row for row in board.rows if _gaps(row, board.columns) and not row.baseline]
    warnings = []
    for row in unranked:
        gaps = some(_gaps(row, board.columns))
        command = study.run_command(row.model_id)
        warnings.append(f"{row.model} is not ranked: it has no finished result on {gaps}. Run `{command}`.")
    return warnings


def _control(ranked: list[Row], request: Request) -> str | None:
    """The choice never looks at the figures: of the user's models, one that they named, or else the first."""
    asked = request.method.control
    if asked is not None:
        models = [row.model for row in ranked]
        if asked not in models:
            raise unknown_name("control among the ranked models", asked, models)
        return asked
    own = [row for row in ranked if row.own]
    named = [row for row in own if row.model_id.name in request.names.given]
    return (named or own)[0].model if own else None


def _values(rows: list[Row], places: list[int]) -> np.ndarray:
    """As (columns, models)."""
    figures = [[row.figures[place] for row in rows] for place in places]
    return np.array([[figure.value if figure else np.nan for figure in column] for column in figures])


def _rank(board: StudyBoard, ranked: list[Row], method: Method) -> None:
    if len(ranked) < 2:
        raise InputError("A board needs two models that have finished all its tasks. Choose more with --model.")
    places = [place for place, column in enumerate(board.columns) if column.ranked]
    columns = [board.columns[place] for place in places]
    directions = np.array([[1 if column.metric.higher_is_better else -1] for column in columns])
    ranks = cohorts.cohort_ranks(directions * _values(ranked, places), [column.cohort for column in columns])
    mean_ranks = ranks.mean(axis=0).round(12)  # equal means of thirds must tie
    for row, mean_rank in zip(ranked, mean_ranks, strict=True):
        row.mean_rank = float(mean_rank)
        row.place = 1 + int((mean_ranks < mean_rank).sum())
    if len(ranks) < 2:
        return

    models = [row.model for row in ranked]
    metrics = ", ".join(dict.fromkeys(column.metric.name for column in columns))
    board.ranking = cohorts.rank_cohorts(ranks, models, board.cohorts(), metrics, method)
    for column in columns:
        board.ranking.averaged.setdefault(column.cohort, []).append(column.dataset)
    if board.control in models:
        control = models.index(board.control)
        gaps = np.delete(ranks - ranks[:, [control]], control, axis=1)
        others = [row for row in ranked if row.model != board.control]
        for row, p in zip(others, cohorts.sign_flip_p(gaps), strict=True):
            row.p = float(p)


def _add_gains(board: StudyBoard, ranked: list[Row], results: Results) -> None:
    if board.yardstick not in [row.model for row in ranked]:
        return
    tested = [row for row in ranked if row.model != board.yardstick]
    baselines = [row for row in board.rows if row.baseline and not _gaps(row, board.columns)]

    def gap(row: Row, column: Column) -> float:
        """In units of the metric's range. A correlation spans 2, where AUC and the C-index span 1."""
        metric = METRICS[TASKS[column.task].board_metric]
        ours = results[row.model, column.dataset][metric.name]
        theirs = results[board.yardstick, column.dataset][metric.name]
        if ours is None or theirs is None:
            return np.nan
        return float((ours - theirs) / (metric.highest - metric.lowest))

    columns = [column for column in board.columns if column.ranked]
    real = [column for column in columns if not column.synthetic]
    gains = _gains(tested, baselines, columns, gap)
    real_gains = _gains(tested, baselines, real, gap)
    for row in board.rows:
        row.gain = gains.get(row.model)
        row.real_gain = real_gains.get(row.model)


def _gains(
    tested: list[Row], baselines: list[Row], columns: list[Column], gap: Callable[[Row, Column], float]
) -> dict[str, Gain]:
    names = [column.cohort for column in columns]
    if len(set(names)) < 2:
        return {}
    gaps = {}
    for row in tested + baselines:
        of_tasks = np.array([gap(row, column) for column in columns])
        if not np.isnan(of_tasks).any():
            gaps[row.model] = cohorts.by_cohort(of_tasks, names)
    family = [row.model for row in tested if row.model in gaps]
    p_values = {}
    if family:
        corrected = cohorts.sign_flip_p(np.column_stack([gaps[model] for model in family]))
        p_values = dict(zip(family, corrected.tolist(), strict=True))
    return {
        model: Gain(float(values.mean()), *cohorts.mean_interval(values), p_values.get(model))
        for model, values in gaps.items()
    }


def _test_each_column(board: StudyBoard, ranked: list[Row], cells: list[Cell]) -> None:
    rows = {row.model: row for row in ranked}
    if board.control not in rows:
        return
    for place, column in enumerate(board.columns):
        members = [cell for cell in cells if cell.dataset == column.dataset and cell.model in rows]
        for pair in compare_on_one_dataset(members, column.metric, board.alpha, own=[board.control]):
            figures = rows[pair["against"]].figures
            figure = figures[place]
            if figure:
                figures[place] = replace(figure, p=pair["holm_p"])
