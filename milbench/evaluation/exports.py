"""Out-of-fold scores as CSV."""

from collections.abc import Sequence
from typing import Any

from milbench.evaluation.planning import Plan
from milbench.text import to_csv


def scores_csv(plans: Sequence[Plan]) -> str:
    rows: list[dict[str, Any]] = []
    for plan in plans:
        cell = plan.cell
        for fold in cell.ordered():
            place = {"model": cell.model, "dataset": cell.dataset, "repeat": fold.repeat, "fold": fold.fold}
            columns = {
                "bag": plan.data.bags.ids[fold.test],
                **cell.task.target_columns(cell.labels[fold.test], cell.class_names),
                **cell.task.score_columns(fold.scores, cell.class_names),
            }
            lines = zip(*(values.tolist() for values in columns.values()), strict=True)
            rows += [place | dict(zip(columns, line, strict=True)) for line in lines]
    header = list(dict.fromkeys(name for row in rows for name in row))
    header = header or ["model", "dataset", "repeat", "fold", "bag", "label", "score"]
    return to_csv([header, *([row.get(name) for name in header] for row in rows)])
