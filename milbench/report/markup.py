"""A report as Markdown, LaTeX, CSV or JSON."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from milbench.report.content import Report
from milbench.report.layout import Table, fold_name
from milbench.report.tables import further_tables, score_tables, sentences
from milbench.text import printable, to_csv

# What fits the text block of LaTeX's article class in \small type.
LATEX_CHARACTERS, LATEX_NAME, LATEX_LINES = 69, 27, 44

_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {char: "{" + char + "}" for char in "[]*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", printable(text))


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(char, char) for char in printable(text)))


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
    return f"### {markdown_text(table.title)}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)


def render_markdown(report: Report) -> str:
    tables = map(markdown_table, score_tables(report) + further_tables(report))
    return "\n\n".join([*tables, *map(markdown_text, sentences(report))]) + "\n"


def _latex_tables(table: Table, remarks: list[str]) -> list[str]:
    """A table too wide or too long for the page continues in further floats."""

    def cell(text: str) -> str:
        if len(text) <= LATEX_NAME:
            return latex_text(text)
        return r"\shortstack[l]{" + r"\\".join(map(latex_text, fold_name(text, LATEX_NAME))) + "}"

    def width(column: int) -> float:
        return min(max(len(row[column]) for row in (table.header, *table.rows)), LATEX_NAME) + 2

    body, floats = marked_rows(table, cell, r"\textbf{%s}", r"\underline{%s}"), list[str]()
    caption = [f"{table.title}.", *remarks]
    if table.marks:
        caption.insert(1, "Best in bold, second best underlined.")
    # The caption and long names take several lines.
    heights = [max(len(fold_name(text, LATEX_NAME)) for text in row) for row in table.rows]
    pages = (np.cumsum(heights) + len(" ".join(caption)) // LATEX_CHARACTERS) // LATEX_LINES
    for run in table.column_runs(width, LATEX_CHARACTERS):
        for page in np.unique(pages):
            sections = [[[*map(cell, table.header)]], [body[row] for row in np.flatnonzero(pages == page)]]
            if table.footer and page == pages[-1]:
                sections.append([table.footer])
            rows = ["".join(" & ".join(row[column] for column in run) + " \\\\\n" for row in part) for part in sections]
            floats.append(
                "\\begin{table}[htbp]\n\\centering\\small"
                "\\setlength{\\tabcolsep}{4pt}\\setlength{\\belowcaptionskip}{5pt}\n"
                f"\\caption{{{latex_text(f'{table.title}, continued.' if floats else ' '.join(caption))}}}\n"
                f"\\begin{{tabular}}{{{'l' * table.labels}{'r' * (len(run) - table.labels)}}}\n\\toprule\n"
                + "\\midrule\n".join(rows)
                + "\\bottomrule\n\\end{tabular}\n\\end{table}\n"
            )
    return floats


def render_latex(report: Report) -> str:
    first, *others = score_tables(report) + further_tables(report)
    floats = _latex_tables(first, sentences(report)) + [text for table in others for text in _latex_tables(table, [])]
    # LaTeX holds only so many floats back.
    for index in range(11, len(floats), 12):
        floats[index] += "\\clearpage\n"
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(floats)


def render_csv(report: Report) -> str:
    """The ranked metric, in the shape that `--scores` reads. Published figures follow as further columns."""
    scores = report.scores[0]
    extra: dict[str, dict[str, float]] = {}
    for figure in report.published:
        name = f"{figure['model']} {figure['metric']}"
        extra.setdefault(f"{name} (ours)", {})[figure["dataset"]] = figure["ours"]
        extra.setdefault(f"{name} ({figure['paper']} table {figure['table']})", {})[figure["dataset"]] = figure[
            "published"
        ]
    rows = [
        [
            dataset,
            *(None if np.isnan(value) else value for value in values.tolist()),
            *(c.get(dataset) for c in extra.values()),
        ]
        for dataset, values in zip(scores.datasets, scores.values, strict=True)
    ]
    return to_csv([["dataset", *scores.models, *extra], *rows])


def render_json(report: Report) -> str:
    content = {
        "results": report.results,
        "ranking": report.ranking and asdict(report.ranking),
        "protocol": asdict(report.cells[0].protocol) if report.cells else None,
        "comparisons": report.comparisons,
        "published": report.published,
        "notes": report.notes,
    }
    return json.dumps(content, indent=1, allow_nan=False) + "\n"
