"""What `models`, `check` and `datasets` print, from the rows that they give as JSON."""

from typing import Any, TypeAlias

from milbench.report.content.grid import Table
from milbench.report.rendering.layout import paragraph, paragraphs, text_table

Row: TypeAlias = dict[str, Any]

NARROWEST_SUMMARY = 20


def model_list(rows: list[Row], groups: list[str], width: int) -> str:
    indent = max(len(row["name"]) for row in rows) + 2
    lines = []
    for row in rows:
        summary = f"{row['summary']} [{_tasks(row)}]"
        wrapped = paragraph(summary, max(width, indent + NARROWEST_SUMMARY), " " * indent)
        lines.append(row["name"].ljust(indent) + wrapped.lstrip())
    footer = paragraph(f"Groups: {', '.join(groups)}. `milbench models NAME` says more.", width)
    return "\n".join([*lines, "", footer])


def model_details(row: Row, width: int) -> str:
    grid = [f"{name} in {', '.join(map(str, values))}" for name, values in row["grid"].items()]
    facts = {
        row["name"]: row["summary"],
        "Tasks": _tasks(row),
        "Paper": row["paper"],
        "Departures": row["departures"],
        "Grid for --tune": "; ".join(grid),
        "Presets": ", ".join(row["presets"]),
    }
    lines = [paragraph(f"{title}: {text}", width) for title, text in facts.items() if text]

    body = []
    for name, default in row["parameters"].items():
        shown = "none" if default is None else str(default)
        body.append([name, shown, row["allowed"].get(name, "")])
    table = Table("", ["parameter", "default", "allowed"], body, labels=3)
    return "\n".join([*lines, "", text_table(table, width)])


def model_diagnosis(row: Row, width: int) -> str:
    lines = [f"{row['model']}, on the task {row['task']}", *row["notes"]]
    if row["n_parameters"] is not None:
        lines.append(f"It has {row['n_parameters']:,} parameters.")
    lines += [f"Warning: {warning}" for warning in row["warnings"]]
    lines += [f"Failure: {failure}" for failure in row["failures"]]
    if row["works"]:
        lines.append("It works.")
    return paragraphs(lines, width)


def _tasks(row: Row) -> str:
    listed = ", ".join(row["tasks"])
    # The words apply to the last task listed, which is that of several classes only if there are no others.
    if row["one_against_rest"] and len(row["tasks"]) == 2:
        return f"{listed} by one against the rest"
    return listed
