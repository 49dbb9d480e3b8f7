"""A report as Markdown, CSV or JSON."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from milbench.report.content import tables, verdicts
from milbench.report.content.report import Report, Section
from milbench.report.rendering.layout import Table
from milbench.report.selection.ablations import CAUTION
from milbench.text import printable, to_csv


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", printable(text))


def marked_rows(table: Table, escape: Callable[[str], str], best: str, second: str) -> list[list[str]]:
    """The body, escaped, with the best and second best put into these templates."""
    templates = {None: "%s", 1: best, 2: second}
    return [
        [templates[table.marks.get((row, column))] % escape(cell) for column, cell in enumerate(cells)]
        for row, cells in enumerate(table.rows)
    ]


def markdown_table(table: Table) -> str:
    alignment = [":--"] * table.labels + ["--:"] * (len(table.header) - table.labels)
    rows = [[*map(markdown_text, table.header)], alignment, *marked_rows(table, markdown_text, "**%s**", "*%s*")]
    if table.footer:
        rows.append(table.footer)
    parts = [f"### {markdown_text(table.title)}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    return "\n\n".join(filter(None, [*parts, markdown_text(table.remark)]))


def render_markdown(report: Report) -> str:
    blocks = [*map(markdown_text, [*verdicts.standings(report), *report.warnings])]
    for section in report.sections:
        blocks += map(markdown_table, tables.main_tables(section, report) + tables.pairwise_tables(section))
        blocks += map(markdown_text, verdicts.section_sentences(section, report))
    blocks += map(markdown_table, tables.published_tables(report))
    return "\n\n".join([*blocks, *map(markdown_text, verdicts.closing_sentences(report))]) + "\n"


def render_csv(report: Report) -> str:
    """The ranked metric, in the shape that `--scores` reads. Published figures follow as further columns.

    Where there are several sections, three more columns say what each row's figures are.
    """
    extra: dict[str, dict[str, float]] = {}
    for figure in report.published:
        name, place = f"{figure['model']} {figure['metric']}", f"{figure['paper']} table {figure['table']}"
        extra.setdefault(f"{name} (ours)", {})[figure["dataset"]] = figure["ours"]
        extra.setdefault(f"{name} ({place})", {})[figure["dataset"]] = figure["published"]
    models = list(dict.fromkeys(model for section in report.sections for model in section.scores[0].models))
    rows, about = [], dict[str, str]()
    for section in report.sections:
        scores = section.scores[0]
        if len(report.sections) > 1:
            cell = section.cells[0]
            about = {"task": cell.task.name, "metric": scores.metric.name, "protocol": str(cell.protocol)}
        for dataset, values in zip(scores.datasets, scores.values.tolist(), strict=True):
            known = {model: value for model, value in zip(scores.models, values, strict=True) if not np.isnan(value)}
            published = [column.get(dataset) for column in extra.values()]
            rows.append([dataset, *about.values(), *map(known.get, models), *published])
    return to_csv([["dataset", *about, *models, *extra], *rows])


def _scope(section: Section) -> dict[str, Any]:
    if not section.cells:
        return {"task": None, "protocol": None}
    return {"task": section.cells[0].task.name, "protocol": asdict(section.cells[0].protocol)}


def _ablations(section: Section) -> list[dict[str, Any]]:
    found = []
    for ablation in section.ablations:
        scores = ablation.scores
        figures = np.where(np.isnan(scores.values), np.array(None), scores.values).T.tolist()
        rows = [
            {"model": model, "settings": settings, "scores": dict(zip(scores.datasets, values, strict=True))}
            for model, settings, values in zip(scores.models, ablation.settings, figures, strict=True)
        ]
        about = {"method": ablation.method, "metric": scores.metric.name, "parameters": list(ablation.settings[0])}
        found.append(_scope(section) | about | {"rows": rows, "note": CAUTION})
    return found


def render_json(report: Report) -> str:
    sections = report.sections
    rankings = [asdict(section.ranking) | _scope(section) for section in sections if section.ranking]
    content = {
        "results": [row for section in sections for row in section.results],
        "ranking": rankings[0] if rankings else None,
        "rankings": rankings,
        "protocol": _scope((report.ranked() or sections)[0])["protocol"],
        "comparisons": [row for section in sections for row in section.comparisons],
        "ablations": [ablation for section in sections for ablation in _ablations(section)],
        "baselines": list(dict.fromkeys(model for section in sections for model in section.baselines)),
        "names": {new: model for model, new in report.request.names.chosen().items()},
        "published": report.published,
        "notes": [*report.every_note(), *(line for section in sections for line in verdicts.coverage(section))],
    }
    return json.dumps(content, indent=1, allow_nan=False) + "\n"
