"""A paper's tables of a study's board: every task with the mean rank, and then the models' gains and sizes."""

import numpy as np

from milbench.report.content.grid import BEST, WARNED
from milbench.report.content.numbers import MISSING, decimals_for, number
from milbench.report.content.paper import captions
from milbench.report.content.paper.credits import dataset_credit, keys
from milbench.report.content.paper.grid import BETTER, WORSE, Entry, Group, Heading, PaperTable
from milbench.report.content.paper.lineup import grouped, line_up
from milbench.report.content.score_tables import SWEEP_ADVICE, best_marks
from milbench.report.content.sections import Report
from milbench.report.content.study.board import Column, Gain, StudyBoard
from milbench.report.content.study.tables import gain_text, size_text
from milbench.report.statistics.ranking import count

# For a column of four characters. Any other metric has its usual heading.
_SYMBOLS = {"c-index": "C", "spearman": "\N{GREEK SMALL LETTER RHO}"}
_PER_TASK = "corrected resampled t-test, Holm-corrected per task"
_OVER_COHORTS = "sign-flip test over cohorts, Westfall-Young-corrected"

Columns = list[list[Entry]]  # each with one figure for each of the board's rows


def study_tables(board: StudyBoard, report: Report) -> list[PaperTable]:
    tables = [_main_table(board, report), _summary_table(board, report)]
    further = [column for column in board.columns if not column.ranked]
    if further:
        table = _task_table(board, report, further, with_ranks=False)
        table.title = f"Further metrics on the {board.study} benchmark, which do not enter its ranks"
        table.key = "metrics"
        _give_caption(table, board, report, further, _PER_TASK)
        tables.append(table)
    return tables


def _main_table(board: StudyBoard, report: Report) -> PaperTable:
    columns = [column for column in board.columns if column.ranked]
    table = _task_table(board, report, columns, with_ranks=True)
    table.title = f"Results on {count(len(columns), 'task')} of {count(len(board.cohorts()), 'cohort')}"
    of_ranks = f"for ranks, {_OVER_COHORTS}"
    _give_caption(table, board, report, columns, of_ranks if report.request.pooled else f"{_PER_TASK}; {of_ranks}")
    table.notes.insert(0, "Ranks are averaged within each cohort first.")
    captions.explain_methods(table, [cell for section in report.sections for cell in section.cells])
    table.notes += [caveat.removesuffix(f" {SWEEP_ADVICE}") for caveat in board.caveats]  # that is for the author
    return table


def _give_caption(table: PaperTable, board: StudyBoard, report: Report, columns: list[Column], test: str) -> None:
    metrics = dict.fromkeys(column.metric for column in columns)
    how = "pooled" if report.request.pooled else "means"
    clauses = [f"{table.title}: {how} over {captions.folds_in_words(board.protocol)}, split by patient"]
    lower = [metric.heading for metric in metrics if not metric.higher_is_better]
    if lower:
        clauses.append(f"lower is better for {' and '.join(lower)}")
    table.caption = "; ".join(clauses + captions.legend(table, None)) + "."
    tasks_are_tested = any(figure and figure.p is not None for row in board.rows for figure in row.figures)
    if tasks_are_tested or any(entry.sign for entry in table.figures()):
        table.caption += " " + captions.signs_sentence(table, board.control, test, board.alpha)
    spelt_out = [
        f"{_SYMBOLS.get(metric.name, metric.heading)}: {metric.title}"
        for metric in metrics
        if _SYMBOLS.get(metric.name, metric.heading).lower() != metric.title.lower()
    ]
    if spelt_out:
        table.notes.insert(0, "; ".join(spelt_out) + ".")


def _groups(board: StudyBoard, report: Report, columns: Columns) -> list[Group]:
    figures = {row.model: [column[index] for column in columns] for index, row in enumerate(board.rows)}
    own = [row.model for row in board.rows if row.own]
    return grouped(line_up(report.sections, list(figures), own, board.control), figures)


def _task_table(board: StudyBoard, report: Report, columns: list[Column], with_ranks: bool) -> PaperTable:
    """There is no room for an interval beside each figure, so a last row has each column's typical one."""
    cells = {cell.dataset: cell for section in report.sections for cell in section.cells}
    header = [Heading(Entry("Method"))]
    figures = []
    intervals = [Entry("Typical ±")]
    for column in columns:
        credit = dataset_credit(cells[column.dataset])
        metric = _SYMBOLS.get(column.metric.name, column.metric.heading)
        header.append(Heading(Entry(credit.name), credit.cohort, metric))
        figures.append(_task_figures(board, column))
        intervals.append(_median_interval(board, column))
    if with_ranks:
        header.append(Heading(Entry("Mean"), below="rank"))
        figures.append(_ranks(board))
        intervals.append(Entry(""))
    table = PaperTable("", header, _groups(board, report, figures), "tasks")
    has_intervals = not report.request.pooled
    if has_intervals:
        table.groups.append(Group("", [intervals]))
        table.notes.append("Typical ±: the median half-width of the methods' 95% intervals.")
    captions.credit_data(table, [cells[column.dataset] for column in columns])
    if has_intervals:
        table.sources["Variance correction"] = list(keys("nadeau2003"))
    return table


def _merits(board: StudyBoard, column: Column) -> np.ndarray:
    figures = [row.figures[board.columns.index(column)] for row in board.rows]
    values = np.array([figure.value if figure else np.nan for figure in figures])
    return values if column.metric.higher_is_better else -values


def _sign(board: StudyBoard, p: float | None, merits: np.ndarray, index: int, against: str) -> str:
    if not board.is_significant(p):
        return ""
    models = [row.model for row in board.rows]
    return WORSE if merits[index] < merits[models.index(against)] else BETTER


def _task_figures(board: StudyBoard, column: Column) -> list[Entry]:
    merits = _merits(board, column)
    decimals = decimals_for(merits.tolist())
    marks = best_marks(merits, decimals, outside=[index for index, row in enumerate(board.rows) if row.baseline])
    entries = []
    for index, row in enumerate(board.rows):
        figure = row.figures[board.columns.index(column)]
        if figure is None:
            entries.append(Entry(MISSING))
            continue
        text = number(figure.value, decimals) + (WARNED if figure.warned else "")
        entries.append(Entry(text, mark=marks.get(index), sign=_sign(board, figure.p, merits, index, board.control)))
    return entries


def _median_interval(board: StudyBoard, column: Column) -> Entry:
    figures = [row.figures[board.columns.index(column)] for row in board.rows if not row.baseline]
    halves = [figure.half for figure in figures if figure and figure.half is not None]
    if not halves:
        return Entry(MISSING)
    decimals = decimals_for(_merits(board, column).tolist())
    # Rounding must not make a figure look certain.
    return Entry(number(max(float(np.median(halves)), 10.0**-decimals), decimals))


def _ranks(board: StudyBoard) -> list[Entry]:
    merits = -np.array([row.mean_rank for row in board.rows], float)
    marks = best_marks(merits, 2)
    return [
        Entry(number(row.mean_rank, 2), mark=marks.get(index), sign=_sign(board, row.p, merits, index, board.control))
        for index, row in enumerate(board.rows)
    ]


def _gains(board: StudyBoard, gains: list[Gain | None]) -> list[Entry]:
    entries = []
    for gain in gains:
        if gain is None:
            entries.append(Entry(MISSING))
        elif board.is_significant(gain.p):
            entries.append(Entry(gain_text(gain), sign="*"))
        else:
            entries.append(Entry(gain_text(gain)))
    return entries


def _summary_table(board: StudyBoard, report: Report) -> PaperTable:
    rows = board.rows
    ranks = []
    for row, rank in zip(rows, _ranks(board), strict=True):
        ranks.append(
            Entry(rank.text + (WARNED if row.rank_is_warned else ""), mark=BEST if rank.mark == BEST else None)
        )
    columns = {
        Heading(Entry("Mean"), below="rank"): ranks,
        Heading(Entry("Parameters")): [Entry(size_text(row.n_parameters)) for row in rows],
        Heading(Entry("Mult."), below="per bag"): [Entry(size_text(row.multiplications)) for row in rows],
        Heading(Entry("Gain"), below="all cohorts"): _gains(board, [row.gain for row in rows]),
    }
    if any(column.synthetic for column in board.columns):
        columns[Heading(Entry("Gain"), below="real cohorts")] = _gains(board, [row.real_gain for row in rows])
    title = f"Size, and gain over {board.yardstick}"
    table = PaperTable(
        title, [Heading(Entry("Method")), *columns], _groups(board, report, [*columns.values()]), "gains"
    )
    test = captions.in_brackets(board.alpha, _OVER_COHORTS)
    has_signs = any(entry.sign for entry in table.figures())
    table.caption = (
        f"{title}: the mean over cohorts, ± its 95% interval, of the difference in AUC, in C-index or in half of "
        "Spearman's correlation. The best rank is in bold. "
        + (f"*: significantly different from 0 {test}." if has_signs else f"No gain is significant {test}.")
    )
    table.notes = ["Parameters and multiplications (Mult.) are medians over the tasks."]
    return table
