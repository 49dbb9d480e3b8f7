"""What `run` prints: a table for each dataset, and what must be said with it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from milbench.evaluation.planning import Plan
from milbench.report.content.report import interval_note, result_notes
from milbench.report.content.tables import with_interval
from milbench.report.rendering.layout import Table, decimals_for, number, paragraph, text_table
from milbench.tasks import METRICS

Row = dict[str, Any]


def run_text(plans: Sequence[Plan], rows: list[Row], pooled: bool, width: int) -> str:
    blocks = []
    for _, group in groupby(zip(plans, rows, strict=True), lambda pair: pair[0].cell.dataset):
        members = list(group)
        tables = [text_table(table, width) for table in _tables(members)]
        remarks = [paragraph(remark, width) for plan, row in members for remark in _remarks(plan, row)]
        blocks.append("\n".join([*tables, *remarks]))
    notes = [f"{interval_note(rows, pooled)} Seconds are summed over the fits.".strip(), *result_notes(rows)]
    return "\n\n".join([*blocks, "\n".join(paragraph(note, width) for note in notes)])


def _tables(members: list[tuple[Plan, Row]]) -> Iterator[Table]:
    cell, rows = members[0][0].cell, [row for _, row in members]
    first = next((row for row in rows if row["status"] == "finished"), rows[0])
    title, metrics = f"{cell.dataset}, {cell.protocol}", cell.task.headline
    baseline = first["majority"] if cell.task.has_classes else first["baseline"][cell.task.metrics[0].name]
    # Only the first metric can be in the targets' unit.
    digits = dict.fromkeys(metrics, 3) | {metrics[0]: decimals_for([baseline, *(row[metrics[0]] for row in rows)])}
    if baseline is not None:
        title += f". {cell.task.trivial_answer}: {number(baseline, digits[metrics[0]])}"
    header = ["model", *(METRICS[name].heading for name in metrics)]
    body = [
        [row["model"], *(with_interval(row, name, digits[name]) for name in metrics), f"{row['seconds']:.1f}"]
        for row in rows
    ]
    yield Table(title, [*header, "seconds"], body)
    if patients := first["per_patient"]:
        title = f"Per patient, by the mean score of each one's bags: {patients['patients']:,} patients"
        if patients["mixed"]:
            title += f", without {patients['mixed']:,} whose bags differ in their labels"
        body = [
            [r["model"], *(number(r["per_patient"][name], digits[name]) for name in metrics)]
            for r in rows
            if r["per_patient"]
        ]
        yield Table(title, header, body)


def _remarks(plan: Plan, row: Row) -> Iterator[str]:
    if plan.dataset and (preset := plan.spec.preset_among(*plan.dataset.presets)):
        values = ", ".join(f"{name}={row['parameters'][name]}" for name in plan.model.presets[preset])
        yield f"{plan.cell.model}, preset {preset}: {values}"
    if row["chosen"]:
        yield f"{plan.cell.model} chose: {_usual_choices(row['chosen'])}"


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
        else:
            parts.append(f"{name} {value} in {count} of {len(chosen)} folds" if len(chosen) > 1 else f"{name} {value}")
    return "; ".join(parts)
