"""Figures per patient, where patients have several bags. They are shown, and never ranked."""

from collections.abc import Mapping, Sequence

from milbench.report.content.grid import WARNED, Table
from milbench.report.content.numbers import decimals_for
from milbench.report.content.score_tables import with_interval
from milbench.report.content.sections import ResultRow, Section
from milbench.tasks import METRICS


def patient_table(
    rows: Sequence[ResultRow], decimals: Mapping[str, int], about: str = "", marked: bool = False
) -> Table:
    """One dataset's. `decimals` has the metrics to show. Rows with warnings are `marked` on request."""
    rows = [row for row in rows if row["per_patient"]]
    counts = rows[0]["per_patient"]
    title = f"Per patient{about}, by the mean score of each one's bags: {counts['patients']:,} patients"
    if counts["mixed"]:
        title += f", without {counts['mixed']:,} whose bags differ in their labels"
    table = Table(title, ["model", *(METRICS[metric].heading for metric in decimals)], [], key="per-patient")
    for row in rows:
        mark = WARNED if marked and row["warnings"] else ""
        figures = [with_interval(row["per_patient"], metric, digits) + mark for metric, digits in decimals.items()]
        table.rows.append([row["model"], *figures])
    return table


def patient_rows(section: Section) -> dict[str, list[ResultRow]]:
    """By dataset. A leaderboard has enough rows without them."""
    by_dataset: dict[str, list[ResultRow]] = {}
    if not section.board:
        for row in section.results:
            if row.get("per_patient"):
                by_dataset.setdefault(row["dataset"], []).append(row)
    return by_dataset


def patient_tables(section: Section) -> list[Table]:
    metrics = [scores.metric.name for scores in section.scores]
    tables = []
    for dataset, rows in patient_rows(section).items():
        decimals = {metric: decimals_for([row["per_patient"][metric] for row in rows]) for metric in metrics}
        table = patient_table(rows, decimals, f" of {dataset}", marked=True)
        table.title = section.titled(table.title)
        tables.append(table)
    return tables
