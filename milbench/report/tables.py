"""A report as tables and sentences of plain text, which each format then escapes and lays out."""

from dataclasses import replace
from itertools import compress

import numpy as np

from milbench.report.content import Report
from milbench.report.layout import Table, number
from milbench.report.published import CITATIONS
from milbench.report.ranking import TEST_TITLES, Ranking, Scores
from milbench.tasks import METRICS


def p_value(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.1e}"


def score_table(scores: Scores, ranking: Ranking | None) -> Table:
    title = scores.metric.title + ("" if scores.metric.higher_is_better else ", lower is better")
    rows = [[name, *map(number, row)] for name, row in zip(scores.datasets, scores.values, strict=True)]
    table = Table(title, ["dataset", *scores.models], rows)
    for row, merits in enumerate(scores.merits()):
        # By the digits shown, so that figures which look equal are marked alike.
        shown = np.array([float(f"{merit:.3f}") for merit in merits])
        known = shown[~np.isnan(shown)]
        for mark, value in enumerate(np.unique(known)[::-1][: min(2, len(known) - 1)], 1):
            table.marks |= {(row, int(column) + 1): mark for column in np.flatnonzero(shown == value)}
    if ranking and ranking.metric == scores.metric.name:
        ranks = ranking.mean_ranks
        table.footer = ["mean rank", *(f"{ranks[model]:.2f}" if model in ranks else "-" for model in scores.models)]
    return table


def _leaderboard(report: Report, ranking: Ranking) -> Table:
    """Means over the cells that were ranked."""
    scores, metrics = report.scores[0], list(dict.fromkeys([ranking.metric, "accuracy", "eer", "auc"]))
    block = scores.values[:, [scores.models.index(model) for model in ranking.mean_ranks]]
    datasets, rows = list(compress(scores.datasets, ~np.isnan(block).any(axis=1))), []
    for model, mean_rank in ranking.mean_ranks.items():
        place = 1 + sum(other < mean_rank for other in ranking.mean_ranks.values())
        ranked = [row for row in report.results if row["model"] == model and row["dataset"] in datasets]
        means = [number(np.mean([row[metric] for row in ranked])) for metric in metrics]
        name = f"{place}. {report.label(model)}"
        rows.append([name, f"{mean_rank:.2f}", *means, f"{sum(row['seconds'] for row in ranked) / 60:.1f}"])
    title = f"Leaderboard by {scores.metric.title}: means over {len(datasets)} datasets, and the minutes of all fits"
    return Table(title, ["model", "rank", *metrics, "minutes"], rows)


def _by_model(report: Report) -> Table:
    """A field of many models runs down the page, best first."""
    scores = report.scores[0]
    ranks = report.ranking and [report.ranking.mean_ranks.get(model, np.nan) for model in scores.models]
    order = np.argsort(ranks or -scores.merits()[0], kind="stable")
    names = [report.label(scores.models[column]) for column in order]
    table = score_table(replace(scores, models=names, values=scores.values[:, order]), None)
    header, *rows = map(list, zip(["model", *table.header[1:]], *table.rows, strict=True))
    marks = {(column - 1, row + 1): mark for (row, column), mark in table.marks.items()}
    return Table(table.title, header, rows, marks=marks)


def score_tables(report: Report) -> list[Table]:
    if report.own is not None:
        leaderboard = [_leaderboard(report, report.ranking)] if report.ranking else []
        return [*leaderboard, _by_model(report)]
    return [score_table(scores, report.ranking) for scores in report.scores]


def further_tables(report: Report) -> list[Table]:
    tables = [_pair_table(report.ranking)] if report.ranking and report.own is None else []
    if report.comparisons:
        title = f"{report.scores[0].metric.title}: corrected paired t-test (Nadeau and Bengio)"
        rows = [
            [c["model"], c["against"], f"{c['difference']:+.3f}", p_value(c["p"]), p_value(c["holm_p"])]
            for c in report.comparisons
        ]
        tables.append(Table(title, ["model", "against", "difference", "p", "Holm p"], rows, labels=2))
    for paper, citation in CITATIONS.items():
        if figures := [figure for figure in report.published if figure["paper"] == paper]:
            rows = [
                [f["dataset"], f["model"], number(f["ours"]), number(f["published"]), str(f["table"])] for f in figures
            ]
            title = f"{METRICS[figures[0]['metric']].title}, beside {citation}"
            tables.append(Table(title, ["dataset", "model", "ours", "published", "table"], rows, labels=2))
    return tables


def _pair_table(ranking: Ranking) -> Table:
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


def verdict(ranking: Ranking) -> list[str]:
    test = TEST_TITLES[ranking.test] + (f" against {ranking.control}" if ranking.control else "")
    found = sum(bool(pair["significant"]) for pair in ranking.pairs)
    tested = sum(pair["significant"] is not None for pair in ranking.pairs)
    critical = "" if ranking.critical_difference is None else f"critical difference {ranking.critical_difference:.2f}; "
    name, p = "Friedman test", p_value(ranking.friedman_p)
    if len(ranking.mean_ranks) == 2:
        name, p = "Sign test" if critical else "Wilcoxon's test", p_value(ranking.pairs[0]["p"])
    elif ranking.iman_davenport_p:  # it has no value where every dataset gives the same order
        p += f" (Iman-Davenport p = {p_value(ranking.iman_davenport_p)})"
    return [
        f"{name} on {ranking.metric}, {len(ranking.mean_ranks)} models and {ranking.extent()}: p = {p}.",
        f"{test} at alpha {ranking.alpha:g}: {critical}{found} of {tested} pairs differ significantly.",
    ]


def sentences(report: Report) -> list[str]:
    return [report.protocol, *(verdict(report.ranking) if report.ranking else []), *report.notes]
