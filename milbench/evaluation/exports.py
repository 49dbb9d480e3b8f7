"""Out-of-fold scores as CSV."""

from collections.abc import Sequence

from milbench.evaluation.planning import Plan
from milbench.text import to_csv


def scores_csv(plans: Sequence[Plan]) -> str:
    rows: list[dict[str, object]] = []
    for plan in plans:
        cell = plan.cell
        for fold in cell.ordered():
            place = {"model": cell.model, "dataset": cell.dataset, "repeat": fold.repeat, "fold": fold.fold}
            columns = {
                "bag": plan.data.bags.ids[fold.test],
                **cell.task.target_columns(cell.labels[fold.test], cell.class_names),
                **cell.task.score_columns(fold.scores, cell.class_names),
            }
            lists = [values.tolist() for values in columns.values()]
            for line in zip(*lists, strict=True):
                rows.append(place | dict(zip(columns, line, strict=True)))
    # Each task has columns of its own.
    header = list(dict.fromkeys(name for row in rows for name in row))
    header = header or ["model", "dataset", "repeat", "fold", "bag", "label", "score"]
    lines = [[row.get(name) for name in header] for row in rows]
    return to_csv([header, *lines])
