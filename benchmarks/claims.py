"""Print the figures of docs/results.md from the shipped results, and draw its diagram."""

from pathlib import Path

import numpy as np

from milbench.evaluation.reference import read_reference
from milbench.evaluation.studies import EARLIER_METHODS, EMBEDDED, LOSSES, NETWORKS, ROUTINGS
from milbench.report.board import Entrants
from milbench.report.content import Request, report_on_cells
from milbench.report.layout import p_value
from milbench.report.leaderboard import select_with_reference
from milbench.report.pictures import rank_diagram, save_picture
from milbench.report.published import published_accuracy
from milbench.report.ranking import Method
from milbench.report.selection import Filter
from milbench.report.statistics import holm
from milbench.report.tables import board_means, board_tables
from milbench.report.verdicts import coverage, significance, verdict
from milbench.tasks import METRICS, TASKS

CELLS = read_reference()


def report(models=(), datasets=(), metric="accuracy", pooled=False, task="binary", **method):
    """One task's leaderboard."""
    wanted = Filter(models, datasets, tasks=[task])
    cells, own, notes = select_with_reference([], CELLS, wanted)
    method = Method(**method, large_families_once=True)
    request = Request(METRICS[metric], method, pooled=pooled, entrants=Entrants.of(own, wanted))
    content = report_on_cells(cells, request, notes)
    (section,) = content.sections
    section.notes = coverage(section) + content.every_note()
    return section


def mean(content, model, metric=None):
    """Over the datasets that were ranked, with their weights."""
    return board_means(content, content.board, [model], metric or content.scores[0].metric.name)[0]


def print_table(header, rows):
    print("", *(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), "", sep="\n")


def leaderboard():
    content, classic = report(), report(datasets=["classic"])
    by_auc = report(list(content.ranking.mean_ranks), content.board.datasets, "auc").ranking
    rows = []
    for model, rank in content.ranking.mean_ranks.items():
        means = [f"{mean(content, model, metric):.3f}" for metric in ("accuracy", "auc", "eer")]
        published = [published_accuracy(model, dataset) for dataset in classic.ranking.datasets]
        beside = f"{mean(classic, model):.3f}" + ("" if None in published else f" ({np.mean(published):.3f})")
        rows.append([f"`{model}`", f"{rank:.1f}", means[0], f"{by_auc.mean_ranks[model]:.1f}", *means[1:], beside])
    print_table(["model", "mean rank", "accuracy", "rank by AUC", "AUC", "EER", "classic five (published)"], rows)
    print(*verdict(content.ranking), *verdict(by_auc), *content.notes, content.ranking.groups[0], sep="\n")
    save_picture(rank_diagram(content.ranking), Path(__file__).parents[1] / "docs/leaderboard.png")


def other_leaderboards():
    for task in TASKS.values():
        if task.name != "binary" and any(cell.task is task for cell in CELLS):
            content = report(metric=task.metrics[0].name, task=task.name)
            (table,) = board_tables(content)
            print(table.title)
            print_table(table.header, table.rows)
            print(*significance(content, 0.05), *content.notes, sep="\n")


def duels(pairs, datasets, metric):
    """Each pair on the datasets that both have. Holm's correction covers the rows of one table."""
    rows, p_values = [], []
    for first, second in pairs:
        content = report([first, second], datasets, metric, test="wilcoxon-holm")
        if content.ranking is None:
            return
        (pair,) = content.ranking.pairs
        record = [str(pair[key]) for key in ("wins", "ties", "losses")][:: 1 if pair["model"] == first else -1]
        means = f"{mean(content, first):.3f} against {mean(content, second):.3f}"
        rows.append([f"`{first}`", f"`{second}`", means, "/".join(record), p_value(pair["p"])])
        p_values.append(pair["p"])
    rows = [[*row, p_value(p)] for row, p in zip(rows, holm(np.array(p_values)), strict=True)]
    print_table(["model", "against", f"mean {metric}", "wins/ties/losses", "p", "Holm p"], rows)


def ranks(content):
    rows = [[f"`{m}`", f"{rank:.2f}", f"{mean(content, m):.3f}"] for m, rank in content.ranking.mean_ranks.items()]
    print_table(["model", "mean rank", content.ranking.metric], rows)
    print(*verdict(content.ranking), *content.notes, sep="\n")


if __name__ == "__main__":
    leaderboard()
    other_leaderboards()
    for suites in (["classic", "ucsb"], ["newsgroups"]):
        duels([("dpminn", other) for other in NETWORKS if other != "dpminn"], suites, "accuracy")
    ranks(report(ROUTINGS, ["classic"]))
    duels([LOSSES], ["classic"], "accuracy")
    contrasts = ("max-before", "max-after"), ("mean-before", "max-before")
    duels([(f"embedded-{n}-{a}", f"embedded-{n}-{b}") for a, b in contrasts for n in (2, 1)], ["pevny2016"], "eer-min")
    for pooled in (False, True):
        earlier = [EMBEDDED, *EARLIER_METHODS]
        ranks(report(earlier, ["pevny2016"], "eer-min", pooled, test="bonferroni-dunn", control=EMBEDDED))
