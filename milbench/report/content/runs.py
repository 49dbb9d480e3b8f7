"""What `run` prints: a table for each dataset, and what must be said with it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from milbench.report.content.cautions import interval_note, result_notes
from milbench.report.content.grid import Passage, Table
from milbench.report.content.numbers import USUAL_DECIMALS, decimals_for, number
from milbench.report.content.patients import patient_table
from milbench.report.content.score_tables import with_interval
from milbench.report.content.sections import ResultRow
from milbench.results.cell import Cell
from milbench.tasks import METRICS


class Outcome(NamedTuple):
    """One cell of a run."""

    cell: Cell
    row: ResultRow
    preset: str | None = None  # the model's preset that applied to the dataset
    preset_parameters: Sequence[str] = ()  # the names of those that it sets


def run_passages(outcomes: Sequence[Outcome], pooled: bool) -> list[Passage]:
    passages = []
    for _, group in groupby(outcomes, lambda outcome: outcome.cell.dataset):
        members = list(group)
        tables = _tables(members[0].cell, [outcome.row for outcome in members])
        remarks = [remark for outcome in members for remark in _remarks(outcome)]
        passages.append(Passage(tables, remarks))
    rows = [outcome.row for outcome in outcomes]
    legend = f"{interval_note(rows, pooled)} Seconds are summed over the fits.".strip()
    return [*passages, Passage([], [legend, *result_notes(rows)])]


def _tables(cell: Cell, rows: list[ResultRow]) -> list[Table]:
    """`cell` stands for the dataset, which all the rows share."""
    finished = [row for row in rows if row["status"] == "finished"]
    first = (finished or rows)[0]
    baseline = first["majority"] if cell.task.has_classes else first["baseline"][cell.task.metrics[0].name]
    # Only the first metric can be in the targets' unit.
    main_metric = cell.task.headline[0]
    decimals = dict.fromkeys(cell.task.headline, USUAL_DECIMALS)
    decimals[main_metric] = decimals_for([baseline, *(row[main_metric] for row in rows)])

    title = f"{cell.dataset}, {cell.protocol}"
    if baseline is not None:
        title += f". {cell.task.trivial_answer}: {number(baseline, decimals[main_metric])}"
    header = ["model", *(METRICS[metric].heading for metric in decimals)]
    table = Table(title, [*header, "seconds"], [])
    for row in rows:
        figures = [with_interval(row, metric, digits) for metric, digits in decimals.items()]
        table.rows.append([row["model"], *figures, f"{row['seconds']:.1f}"])
    if not first["per_patient"]:
        return [table]
    return [table, patient_table(rows, decimals)]


def _remarks(outcome: Outcome) -> Iterator[str]:
    model = outcome.cell.model
    if outcome.preset:
        values = ", ".join(f"{name}={outcome.row['parameters'][name]}" for name in outcome.preset_parameters)
        yield f"{model}, preset {outcome.preset}: {values}"
    if outcome.row["chosen"]:
        yield f"{model} chose: {_usual_choices(outcome.row['chosen'])}"


def _usual_choices(chosen: list[dict[str, Any]]) -> str:
    """An ensemble's mean weights, the range of epochs, and the value that tuning picked most often."""
    parts = []
    for name in chosen[0]:
        values = [fold[name] for fold in chosen if name in fold]
        value, count = Counter(map(str, values)).most_common(1)[0]
        if name.startswith("weight of "):
            parts.append(f"{name} {sum(values) / len(values):.2f}")
        elif name == "epoch" and count < len(values):
            parts.append(f"epochs {min(values)} to {max(values)}")
        elif len(chosen) > 1:
            parts.append(f"{name} {value} in {count} of {len(chosen)} folds")
        else:
            parts.append(f"{name} {value}")
    return "; ".join(parts)
