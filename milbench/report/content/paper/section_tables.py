"""A paper's tables of one task under one protocol."""

from collections.abc import Sequence
from dataclasses import replace

from milbench.report.content import score_tables, verdicts
from milbench.report.content.explanation_results import LEGEND
from milbench.report.content.grid import Table
from milbench.report.content.merged_rows import row_notes, seed_tables
from milbench.report.content.numbers import MISSING, number
from milbench.report.content.paper import captions
from milbench.report.content.paper.credits import dataset_credit, keys
from milbench.report.content.paper.grid import (
    BETTER,
    WORSE,
    Entry,
    Group,
    Heading,
    PaperTable,
    as_it_stands,
    entries_of,
)
from milbench.report.content.paper.lineup import grouped, line_up
from milbench.report.content.patients import patient_tables
from milbench.report.content.sections import Report, Section
from milbench.report.selection.board import Board
from milbench.report.statistics.comparisons import TESTS, compare_on_one_dataset
from milbench.report.statistics.scores import Scores
from milbench.tasks import Metric

METHOD = Heading(Entry("Method"))
MEAN_RANK = Heading(Entry("Mean rank"))


def section_tables(section: Section, report: Report) -> list[PaperTable]:
    """With the table that a paper would cite first. Only that one's caption says who beats whom."""
    finding = verdicts.finding(section, report.request.method.alpha)
    ablations = score_tables.ablation_tables(section, report)
    models = set(section.scores[0].models)
    if any(set(ablation.scores.models) == models for ablation in section.ablations):
        tables = [_plain(table, section, []) for table in ablations]
        if len(section.scores) > 1:  # with one metric, the table of figures would only repeat the ablation
            tables += _figure_tables(section, report, [])
    else:
        tables = _figure_tables(section, report, finding) + [_plain(table, section, []) for table in ablations]
    return tables + [_plain(table, section, []) for table in patient_tables(section) + seed_tables(section)]


def _plain(table: Table, section: Section, finding: list[str]) -> PaperTable:
    plain = as_it_stands(table)
    _give_caption(plain, section, [table.caution, *finding])
    return plain


def _give_caption(table: PaperTable, section: Section, sentences: Sequence[str]) -> None:
    protocol = section.cells[0].protocol if section.cells else None
    description = "; ".join([table.title, *captions.legend(table, protocol)]) + "."
    table.caption = " ".join(filter(None, [description, *sentences]))


def _figure_tables(section: Section, report: Report, finding: list[str]) -> list[PaperTable]:
    if not section.cells:  # a file of scores, whose one table has the names that it gave
        return [_plain(table, section, finding) for table in score_tables.figure_tables(section)]
    datasets = section.scores[0].datasets
    control = _control(section, report)
    if len(datasets) == 1:
        # The signs say who differs from the control. The finding, which corrects for other pairs, could disagree.
        return [_on_one_dataset(section, report, control, [] if control else finding)]
    board = section.board
    shown = section.scores[:1] if board and not report.request.metrics else section.scores
    tables: list[PaperTable] = []
    for scores in shown:
        tables.append(_on_each_dataset(section, report, scores, control, [] if tables else finding))
    if board and board.models:
        tables.append(_leaderboard(section, board, control))
    return tables


def _own(section: Section) -> list[str]:
    return [model for model in section.contenders().models if model in section.own]


def _control(section: Section, report: Report) -> str:
    """The model that the others are tested against, if any. Its figures have no say in the choice."""
    if report.request.method.control in section.scores[0].models:
        return report.request.method.control or ""
    own = _own(section)
    named = [model for model in own if model in report.request.names.given.values()]
    return (named or own or [""])[0]


def _by_model(table: Table, models: list[str]) -> tuple[dict[str, list[Entry]], list[Entry] | None]:
    """The figures of a table that has a row for each of the models, and then those of the trivial baseline."""
    rows = [row[1:] for row in entries_of(table)]
    trivial = rows[len(models)] if len(rows) > len(models) else None
    return dict(zip(models, rows, strict=False)), trivial


def _add_signs(
    figures: dict[str, list[Entry]], columns: list[tuple[str, Metric]], section: Section, report: Report, control: str
) -> str:
    """Test each column's figures against the control's. Returns the name of the test, if there was any."""
    test = ""
    if report.request.pooled:
        return test
    for column, (dataset, metric) in enumerate(columns):
        cells = [cell for cell in section.cells if cell.finished and cell.dataset == dataset and cell.model in figures]
        cells = [cell for cell in cells if cell.model not in section.baselines]
        if control not in [cell.model for cell in cells]:
            continue
        for pair in compare_on_one_dataset(cells, metric, report.request.method.alpha, own=[control]):
            test = pair["test"]
            if pair["significant"]:
                row = figures[pair["against"]]
                row[column] = row[column]._replace(sign=WORSE if pair["winner"] == control else BETTER)
    return test


def _finish(table: PaperTable, section: Section, report: Report, control: str, test: str, finding: list[str]) -> None:
    sentences = []
    if test:
        named = f"{TESTS[test]}, Holm-corrected over the methods for each dataset and metric"
        sentences.append(captions.signs_sentence(table, control, named, report.request.method.alpha))
    if test and section.ranking:  # two tests, which need not agree
        finding = [f"On the mean ranks, {sentence}" for sentence in finding]
    _give_caption(table, section, sentences + finding)
    table.notes += row_notes(section)
    if section.of_explanations:
        table.notes.append(LEGEND)
    shown = [cell for cell in section.cells if section.shows(cell)]
    captions.explain_methods(table, shown)
    captions.credit_data(table, shown)
    if any(row["interval_method"] == "nadeau-bengio" for row in section.results):
        table.sources["Variance correction"] = list(keys("nadeau2003"))


def _groups(
    section: Section, figures: dict[str, list[Entry]], trivial: list[Entry] | None, control: str
) -> list[Group]:
    return grouped(line_up([section], list(figures), _own(section), control), figures, trivial)


def _on_one_dataset(section: Section, report: Report, control: str, finding: list[str]) -> PaperTable:
    (dataset,) = section.scores[0].datasets
    models = section.scores[0].models
    source = score_tables.metrics_table(section, dataset, models)
    figures, trivial = _by_model(source, models)
    test = _add_signs(figures, [(dataset, scores.metric) for scores in section.scores], section, report, control)
    header = [METHOD, *(Heading(Entry(scores.metric.title)) for scores in section.scores)]
    table = PaperTable(source.title, header, _groups(section, figures, trivial, control), source.key)
    _finish(table, section, report, control, test, finding)
    return table


def _on_each_dataset(section: Section, report: Report, scores: Scores, control: str, finding: list[str]) -> PaperTable:
    credits = {cell.dataset: dataset_credit(cell) for cell in section.cells}
    # Datasets of one cohort stand together.
    cohorts = [credits[dataset].cohort or dataset for dataset in scores.datasets]
    datasets = sorted(scores.datasets, key=lambda dataset: cohorts.index(credits[dataset].cohort or dataset))
    source = score_tables.figures_table(section, scores.only(datasets, scores.models)).turned("")
    figures, trivial = _by_model(source, scores.models)
    test = _add_signs(figures, [(dataset, scores.metric) for dataset in datasets], section, report, control)
    header = [METHOD, *(Heading(Entry(credits[dataset].name), credits[dataset].cohort) for dataset in datasets)]
    if section.ranking and section.ranking.metric == scores.metric.name:
        header.append(MEAN_RANK)
        for model, row in figures.items():
            row.append(Entry(number(section.ranking.mean_ranks.get(model), 2)))
        if trivial:
            trivial.append(Entry(MISSING))
    table = PaperTable(source.title, header, _groups(section, figures, trivial, control), source.key, can_turn=True)
    # The notes on seeds are to speak of this table's metric.
    _finish(table, replace(section, scores=[scores]), report, control, test, finding)
    return table


def _leaderboard(section: Section, board: Board, control: str) -> PaperTable:
    (source,) = score_tables.board_tables(section, with_minutes=False)
    standings = score_tables.board_standings(section, board)
    figures, trivial = _by_model(replace(source, marks={}), [*standings, *section.baselines])
    for model, row in figures.items():
        place = 1 + sum(other < standings[model] for other in standings.values()) if model in standings else None
        row.insert(0, Entry(number(place, 0)))
    if trivial:
        trivial.insert(0, Entry(MISSING))
    header = [METHOD, *(Heading(Entry(text[0].upper() + text[1:])) for text in ["place", *source.header[1:]])]
    table = PaperTable(source.title, header, _groups(section, figures, trivial, control), source.key)
    _give_caption(table, section, [])
    return table
