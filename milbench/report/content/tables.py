"""A report as tables of plain text, which each format then escapes and lays out."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from milbench.report.content.published import CITATIONS
from milbench.report.content.report import Report, Section
from milbench.report.rendering.layout import Table, decimals_for, number, p_value
from milbench.report.selection import ablations
from milbench.report.selection.board import Board
from milbench.report.statistics.comparisons import TESTS
from milbench.report.statistics.ranking import Ranking, Scores
from milbench.tasks import METRICS, Metric

TRIVIAL = "trivial baseline"
MOST_MODELS_ACROSS = 4  # more of them run down the page, unless there are still more datasets
Row = dict[str, Any]


def with_interval(row: Row, metric: str, decimals: int = 3) -> str:
    figure = number(row.get(metric), decimals)
    if (bounds := row.get("bounds", {}).get(metric)) is None:
        return figure
    if row["interval_method"] == "bootstrap":
        return f"{figure} [{bounds[0]:.{decimals}f}, {bounds[1]:.{decimals}f}]"
    return f"{figure} ± {row['intervals'][metric]:.{decimals}f}"


def _titled(section: Section, title: str) -> str:
    return f"{section.title}: {title}" if section.title else title


def _with_direction(metric: Metric) -> str:
    return f"{metric.title}, {'higher' if metric.higher_is_better else 'lower'} is better"


def _directions(metrics: Sequence[Metric]) -> str:
    lower = [metric.heading for metric in metrics if not metric.higher_is_better]
    if len(lower) == len(metrics):
        return "lower is better"
    return f"higher is better, but lower for {' and '.join(lower)}" if lower else "higher is better"


def _trivial(section: Section, metric: str) -> dict[str, float]:
    figures = {r["dataset"]: r["baseline"][metric] for r in section.results if r.get("status") == "finished"}
    return {dataset: np.nan if figure is None else figure for dataset, figure in figures.items()}


def _marks(merits: np.ndarray, decimals: int, outside: Collection[int] = ()) -> dict[int, int]:
    """The places of the best and second best. It goes by the digits shown, so that figures which look equal tie."""
    shown = np.array([np.nan if i in outside else float(f"{merit:.{decimals}f}") for i, merit in enumerate(merits)])
    known = shown[~np.isnan(shown)]
    best = np.unique(known)[::-1][: min(2, len(known) - 1)]
    return {int(place): mark for mark, value in enumerate(best, 1) for place in np.flatnonzero(shown == value)}


def _figures(section: Section, scores: Scores, with_trivial: bool = True) -> Table:
    """One row per dataset and one column per model, with the trivial baseline last."""
    results, name = {(row["dataset"], row["model"]): row for row in section.results}, scores.metric.name
    trivial = _trivial(section, name)
    outside = [column for column, model in enumerate(scores.models) if model in section.baselines]
    header = ["dataset", *map(section.label, scores.models)]
    table = Table(_titled(section, _with_direction(scores.metric)), header, [], key=name)
    for row, (dataset, merits) in enumerate(zip(scores.datasets, scores.merits(), strict=True)):
        decimals = decimals_for([*merits, trivial.get(dataset, np.nan)])
        figures = [with_interval(results.get((dataset, model), {}), name, decimals) for model in scores.models]
        if trivial and with_trivial:
            figures.append(number(trivial.get(dataset), decimals))
        table.rows.append([dataset, *figures])
        table.marks |= {(row, column + 1): mark for column, mark in _marks(merits, decimals, outside).items()}
    if trivial and with_trivial:
        table.header.append(TRIVIAL)
    return table


def _in_order(section: Section, scores: Scores) -> Scores:
    """Baselines go last, and on a leaderboard the best model goes first."""
    models = [model for model in scores.models if model not in section.baselines]
    if board := section.board:
        places = {model: place for place, (model, _) in enumerate(_standings(section, board))}
        models.sort(key=lambda model: places.get(model, len(places)))
    return scores.only(scores.datasets, models + section.baselines)


def score_table(section: Section, scores: Scores) -> Table:
    scores = _in_order(section, scores)
    table = _figures(section, scores)
    if section.ranking and section.ranking.metric == scores.metric.name:
        ranks = [number(section.ranking.mean_ranks.get(model), 2) for model in scores.models]
        table.footer = ["mean rank", *ranks] + ["-"] * (len(table.header) - len(ranks) - 1)
    turned = table.turned("model")
    if section.board or len(scores.models) > max(MOST_MODELS_ACROSS, len(scores.datasets)):
        return turned
    return replace(table, alternative=turned)


def _metrics_table(section: Section, dataset: str, models: list[str]) -> Table:
    """One dataset: one row per model and one column per metric."""
    metrics, table = [scores.metric for scores in section.scores], Table("", [], [])
    for row, scores in enumerate(section.scores):
        figures = _figures(section, scores.only([dataset], models))
        table.header = figures.header
        table.rows.append([scores.metric.heading, *figures.rows[0][1:]])
        table.marks |= {(row, column): mark for (_, column), mark in figures.marks.items()}
    subject = f"{metrics[0].title} on {dataset}" if len(metrics) == 1 else f"Results on {dataset}"
    title = _titled(section, f"{subject}; {_directions(metrics)}")
    return replace(table.turned("model"), title=title, key="results", alternative=None)


def figure_tables(section: Section) -> list[Table]:
    """Each model's figures on each dataset. A leaderboard has them for its ranked metric only."""
    first = _in_order(section, section.scores[0])
    if section.cells and len(first.datasets) == 1:
        if section.board and section.board.models:
            return []  # the board says it all
        return [_metrics_table(section, first.datasets[0], first.models)]
    return [score_table(section, scores) for scores in (section.scores[:1] if section.board else section.scores)]


def _standings(section: Section, board: Board) -> list[tuple[str, float]]:
    """The board's models, best first, each with a number of which less is better."""
    if section.ranking:
        return list(section.ranking.mean_ranks.items())
    merits = board.weights @ section.scores[0].only(board.datasets, board.models).merits()
    return sorted(zip(board.models, -merits, strict=True), key=lambda pair: pair[1])


def board_means(section: Section, board: Board, models: list[str], metric: str) -> list[float]:
    """For each model, and then for the trivial baseline."""
    results, trivial = {(r["dataset"], r["model"]): r[metric] for r in section.results}, _trivial(section, metric)
    figures = [[*(results.get((data, model)) for model in models), trivial.get(data)] for data in board.datasets]
    return np.average(np.array(figures, float), axis=0, weights=board.weights).tolist()


def board_tables(section: Section, with_baselines: bool = True, with_minutes: bool = True) -> list[Table]:
    if not ((board := section.board) and board.models):
        return []
    standings, ranked, task = _standings(section, board), section.scores[0].metric, section.cells[0].task
    models = [model for model, _ in standings] + section.baselines
    shown = [scores for scores in section.scores if scores.metric.name in (ranked.name, *task.headline)]
    if len(board.datasets) == 1:
        table, extent = _metrics_table(replace(section, scores=shown), board.datasets[0], models), board.datasets[0]
    else:
        metrics, ranks = [scores.metric for scores in shown], section.ranking.mean_ranks if section.ranking else {}
        columns = [[*map(section.label, models), TRIVIAL], [number(ranks.get(model), 2) for model in [*models, ""]]]
        columns += [[*map(number, board_means(section, board, models, metric.name))] for metric in metrics]
        header = ["model", "mean rank", *(metric.heading for metric in metrics)]
        table = Table("", header, [*map(list, zip(*columns, strict=True))])
        extent = f"means over {len(board.datasets)} datasets"
    table.title, table.key = _titled(section, f"Leaderboard by {_with_direction(ranked)}; {extent}"), "leaderboard"
    for row, (_, standing) in zip(table.rows, standings, strict=False):
        row[0] = f"{1 + sum(other < standing for _, other in standings)}. {row[0]}"
    if with_minutes:
        minutes = [_minutes(section, board, model) for model, _ in standings]
        table.header, table.marks = [*table.header, "minutes"], {}  # the places say who is best, in less room
        table.rows = [[*row, own] for row, own in zip_longest(table.rows, minutes, fillvalue="-")]
    return [table if with_baselines else replace(table, rows=table.rows[: len(standings)])]


def _minutes(section: Section, board: Board, model: str) -> str:
    seconds = sum(r["seconds"] for r in section.results if r["model"] == model and r["dataset"] in board.datasets)
    return f"{seconds / 60:.1f}"


def ablation_tables(section: Section, report: Report) -> list[Table]:
    """One column per varied parameter. A name that the user gave to one variant gets a column too."""
    tables, named = [], report.request.names.given.values()
    for ablation in section.ablations:
        scores, labels = ablation.scores, [dict(settings) for settings in ablation.settings]
        if set(scores.models) & set(named):
            for label, model in zip(labels, scores.models, strict=True):
                label["called"] = model if model in named else ""
        table = _figures(section, scores, with_trivial=False).turned("")
        table.header = [*labels[0], *table.header[1:]]
        table.rows = [[*label.values(), *row[1:]] for label, row in zip(labels, table.rows, strict=True)]
        table.labels = len(labels[0])
        table.marks = {(row, column + table.labels - 1): mark for (row, column), mark in table.marks.items()}
        if len(scores.datasets) > 1:
            means = scores.values.mean(axis=0)
            for row, mean in zip(table.rows, means, strict=True):
                row.append(number(mean, decimals_for(means)))
            marks = _marks(scores.merits().mean(axis=0), decimals_for(means))
            table.marks |= {(row, len(table.header)): mark for row, mark in marks.items()}
            table.header.append("mean")
        title = _titled(section, f"Ablation of {ablation.method}: {_with_direction(scores.metric)}")
        tables.append(replace(table, title=title, remark=ablations.CAUTION, key="ablation", alternative=None))
    return tables


def pairwise_tables(section: Section) -> list[Table]:
    tables, ranking = [], section.ranking
    if ranking and not section.board:
        tables.append(_wins_table(ranking))
    if ranking and ranking.control:
        tables.append(_control_table(ranking, ranking.control))
    if pairs := section.comparisons:
        decimals = decimals_for(section.scores[0].values.ravel().tolist())
        rows = [
            [c["model"], c["against"], f"{c['difference']:+.{decimals}f}", p_value(c["p"]), p_value(c["holm_p"])]
            for c in pairs
        ]
        title = f"{section.scores[0].metric.title}: {TESTS[pairs[0]['test']]}"
        tables.append(Table(title, ["model", "against", "difference", "p", "Holm p"], rows, labels=2))
    return tables


def _wins_table(ranking: Ranking) -> Table:
    models, records = list(ranking.mean_ranks), {}
    for pair in ranking.pairs:
        star, counts = "*" if pair["significant"] else "", [str(pair[key]) for key in ("wins", "ties", "losses")]
        records[pair["model"], pair["against"]] = "/".join(counts) + star
        records[pair["against"], pair["model"]] = "/".join(counts[::-1]) + star
    rows = [
        [f"{place}. {model}", *(records.get((model, other), "") for other in models)]
        for place, model in enumerate(models, 1)
    ]
    title = "Wins/ties/losses of each row against each column (* significant)"
    return Table(title, ["model", *(str(place + 1) for place in range(len(models)))], rows)


def _control_table(ranking: Ranking, control: str) -> Table:
    rows, ranks = [], ranking.mean_ranks
    for pair in ranking.pairs:
        if pair["p"] is not None:
            other = pair["against"] if pair["model"] == control else pair["model"]
            rows.append([other, f"{ranks[other] - ranks[control]:+.2f}", p_value(pair["p"])])
    title = f"Bonferroni-Dunn against {control}; p is corrected for the number of comparisons"
    return Table(title, ["model", "difference in mean rank", "p"], rows)


def published_tables(report: Report) -> list[Table]:
    tables = []
    for paper, citation in CITATIONS.items():
        if figures := [figure for figure in report.published if figure["paper"] == paper]:
            rows = [
                [f["dataset"], f["model"], number(f["ours"]), number(f["published"]), str(f["table"])] for f in figures
            ]
            title = f"{METRICS[figures[0]['metric']].title}, beside {citation}"
            tables.append(Table(title, ["dataset", "model", "ours", "published", "table"], rows, labels=2, key=paper))
    return tables


def main_tables(section: Section, report: Report) -> list[Table]:
    return [*board_tables(section), *figure_tables(section), *ablation_tables(section, report)]


def paper_tables(section: Section, report: Report) -> list[Table]:
    """What a paper would print, with the table that it would cite first."""
    section, swept = replace(section, own=[]), ablation_tables(section, report)
    if any(set(ablation.scores.models) == set(section.scores[0].models) for ablation in section.ablations):
        return [*swept, *(figure_tables(section) if len(section.scores) > 1 else [])]
    return [*figure_tables(section), *board_tables(section, with_minutes=False), *swept]
