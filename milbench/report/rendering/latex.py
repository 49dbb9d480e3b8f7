"""A report as LaTeX floats that need only booktabs, and fit a page of one or two columns."""

import re
from collections import Counter
from typing import NamedTuple

from milbench.report.content import tables, verdicts
from milbench.report.content.report import Report, Section
from milbench.report.rendering.layout import Table, fold_name
from milbench.report.selection.naming import TUNED
from milbench.text import printable

# In points, from LaTeX's article class, whose page is among the smallest: the widths of its text and of one of two
# columns, and its height. The widths are 2% short, since those of the type are only estimated.
PAGE_WIDTH, COLUMN_WIDTH, PAGE_HEIGHT = 338, 224, 535
RULES = 22
CAPTION_LINE, CAPTION_CHARACTERS = 12, 44  # in a narrow column
LONGEST_NAME, LONGEST_HEADING = 27, 14  # characters on one line
FLOATS_HELD_BACK = 12

_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {char: "{" + char + "}" for char in "[]*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
_LATEX |= {"±": r"$\pm$", "→": r"$\to$", "≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$", "∞": r"$\infty$"}
# pdfLaTeX knows Greek letters only by their names.
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_LATEX |= {char: f"$\\{name}$" for char, name in zip("αβγδεζηθικλμνξπρστφχψω", _GREEK.split(), strict=True)}
_LATEX |= {char: _LATEX[char.lower()][:2] + _LATEX[char.lower()][2:].capitalize() for char in "ΓΔΘΛΞΠΣΦΨΩ"}


class Size(NamedTuple):
    """A size of type, and a smaller one for intervals. The widths are those of a digit."""

    command: str
    width: float
    interval_command: str
    interval_width: float
    line: float
    padding: float
    longest_name: int = LONGEST_NAME


SIZES = (
    Size(r"\small", 4.63, r"\scriptsize", 3.99, 11, 4),
    Size(r"\footnotesize", 4.25, r"\scriptsize", 3.99, 9.5, 3),
    Size(r"\scriptsize", 3.99, r"\tiny", 3.41, 8, 3),
    Size(r"\scriptsize", 3.99, r"\tiny", 3.41, 8, 1.5, 15),
)


class Block(NamedTuple):
    """One `tabular`: some of a table's rows and columns."""

    rows: list[int]
    columns: list[int]
    width: float
    height: float


def latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(char, char) for char in printable(text).replace(" -> ", " → "))
    return re.sub("-(?=-)", "-{}", escaped)


def _digits(text: str) -> float:
    """A text's width in digits, or a little more."""
    return sum(0.6 if c in " .,:il[]" else 1.7 if c in "mwMW%@&#=+<>±" else 1.5 if c.isupper() else 1.05 for c in text)


def _name_lines(text: str, longest: int) -> list[str]:
    return [line.strip() for line in fold_name(printable(text), longest)]


def _heading_lines(table: Table, column: int) -> list[str]:
    if table.header[column].count(" ") == 1:  # such as "mean rank", which is wider than its figures
        return [line for word in table.header[column].split(" ") for line in _name_lines(word, LONGEST_HEADING)]
    return _name_lines(table.header[column], LONGEST_NAME if column < table.labels else LONGEST_HEADING)


def _column_width(table: Table, column: int, size: Size) -> float:
    widths = [size.width * _digits(line) for line in _heading_lines(table, column)]
    for row in filter(None, (*table.rows, table.footer)):
        if column < table.labels:
            widths += [size.width * _digits(line) for line in _name_lines(row[column], size.longest_name)]
        else:
            figure, _, interval = row[column].partition(" ")
            widths.append(
                1.1 * size.width * _digits(figure) + 0.95 * size.interval_width * _digits(interval.replace("± ", "±"))
            )
    return max(widths) + 2 * size.padding


def _floats(table: Table, size: Size, room: float) -> list[list[Block]]:
    """Columns that do not fit go into a block below, and blocks that do not fit into another float."""
    widths = [_column_width(table, column, size) for column in range(len(table.header))]
    lines = [max(len(_name_lines(name, size.longest_name)) for name in row[: table.labels]) for row in table.rows]
    blocks = []
    for columns in table.column_runs(widths.__getitem__, PAGE_WIDTH + 2 * size.padding):
        width, rows = sum(widths[column] for column in columns), list[int]()
        height = bare = RULES + size.line * (1 + max(len(_heading_lines(table, column)) for column in columns))
        for row, count in enumerate(lines):
            if rows and height + size.line * count > room:
                blocks.append(Block(rows, columns, width, height))
                rows, height = [], bare
            rows.append(row)
            height += size.line * count
        blocks.append(Block(rows, columns, width, height))
    floats: list[list[Block]] = []
    for block in blocks:
        if not floats or sum(other.height for other in floats[-1]) + block.height > room:
            floats.append([])
        floats[-1].append(block)
    return floats


def _best_fit(table: Table, room: float) -> tuple[Table, Size, list[list[Block]]]:
    """The fewest floats, then the fewest blocks, then the largest type."""
    shapes = [table, table.alternative] if table.alternative else [table]
    fits = [(shape, size, _floats(shape, size, room)) for size in SIZES for shape in shapes]
    return min(fits, key=lambda fit: (len(fit[2]), sum(map(len, fit[2]))))


def _stacked(lines: list[str], align: str) -> str:
    if len(lines) == 1:
        return latex_text(lines[0])
    body = r"\\".join(map(latex_text, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}{align}@{{}}}}{body}\end{{tabular}}"


def _figure(text: str, mark: int | None, size: Size) -> str:
    if text == "-":
        return "--"
    figure, _, interval = (latex_text(part).replace("-", "$-$") for part in text.partition(" "))
    figure = {None: "%s", 1: r"\textbf{%s}", 2: r"\underline{%s}"}[mark] % figure
    interval = interval.replace(r"$\pm$ ", r"$\pm$").replace(" ", r"\,")
    return rf"{figure}\,{{{size.interval_command}{interval}}}" if interval else figure


def _tabular(table: Table, block: Block, size: Size) -> str:
    aligns = ["l" if column < table.labels else "c" for column in block.columns]

    def line(cells: list[str], row: int | None) -> str:
        texts = [
            _stacked(_name_lines(cells[column], size.longest_name), "l")
            if column < table.labels
            else _figure(cells[column], None if row is None else table.marks.get((row, column)), size)
            for column in block.columns
        ]
        return " & ".join(texts) + " \\\\\n"

    headings = (_stacked(_heading_lines(table, c), align) for c, align in zip(block.columns, aligns, strict=True))
    parts = [" & ".join(headings) + " \\\\\n", "".join(line(table.rows[row], row) for row in block.rows)]
    if table.footer and block.rows[-1] == len(table.rows) - 1:
        parts.append(line(table.footer, None))
    body = "\\midrule\n".join(parts)
    return f"\\begin{{tabular}}{{@{{}}{''.join(aligns)}@{{}}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}\n"


def _latex_floats(table: Table, caption: str, label: str) -> list[str]:
    table, size, floats = _best_fit(table, PAGE_HEIGHT - CAPTION_LINE * (1 + len(caption) // CAPTION_CHARACTERS))
    texts: list[str] = []
    for blocks in floats:
        # With one column, table* is the same as table.
        kind = "table" if max(block.width for block in blocks) <= COLUMN_WIDTH else "table*"
        words, name = (f"{table.title}, continued.", f"{label}:{len(texts) + 1}") if texts else (caption, label)
        texts.append(
            f"\\begin{{{kind}}}[tbp]\n\\centering\\setlength{{\\belowcaptionskip}}{{5pt}}\n"
            f"\\caption{{{latex_text(words)}}}\n\\label{{{name}}}\n"
            f"{size.command}\\setlength{{\\tabcolsep}}{{{size.padding}pt}}\n"
            + "\\par\\medskip\n".join(_tabular(table, block, size) for block in blocks)
            + f"\\end{{{kind}}}\n"
        )
    return texts


def _caption(table: Table, section: Section, finding: list[str]) -> str:
    """What the figures are, and then what they show."""
    clauses, figures = [table.title], "".join(text for row in table.rows for text in row[table.labels :])
    if "±" in figures:
        protocol = section.cells[0].protocol
        repeats = "" if protocol.repeats == 1 else f"{protocol.repeats} repeats of "
        clauses.append(f"mean ± 95% interval over {repeats}{protocol.folds} folds")
    elif "[" in figures:
        clauses.append("95% bootstrap intervals on the test set in brackets")
    if table.marks:
        clauses.append("best in bold, second best underlined" if 2 in table.marks.values() else "best in bold")
    if any(name.endswith(TUNED) for name in (*table.header, *(row[0] for row in table.rows))):
        clauses.append(f"{TUNED}: tuned on inner folds")
    if table.remark:
        finding = [table.remark.partition(". ")[0] + "."]  # the rest is advice to the author
    return " ".join(["; ".join(clauses) + ".", *finding])


def render_latex(report: Report, name: str = "results") -> str:
    """The first table is labelled `tab:name`. What a paper would not print is written as comments."""
    captioned, remarks = [], [*report.warnings, *verdicts.standings(report)]
    for section in report.sections:
        finding = verdicts.finding(section, report.request.method.alpha)
        for table in tables.paper_tables(section, report):
            captioned.append((table, _caption(table, section, finding), f"{section.title}-{table.key}"))
            finding = []
            remarks.append(table.remark)
        remarks += verdicts.section_sentences(section, report)
        for table in tables.pairwise_tables(section):
            remarks += [table.title, *("; ".join(row) for row in (table.header, *table.rows))]
    captioned += [(table, f"{table.title}.", table.key) for table in tables.published_tables(report)]
    floats, used = list[str](), Counter[str]()
    for table, caption, key in captioned:
        label = "tab:" + re.sub("[^a-zA-Z0-9]+", "-", f"{name}-{key}" if floats else name).strip("-").lower()
        used[label] += 1
        floats += _latex_floats(table, caption, label if used[label] == 1 else f"{label}-{used[label]}")
    for index in range(FLOATS_HELD_BACK - 1, len(floats), FLOATS_HELD_BACK):
        floats[index] += "\\clearpage\n"
    comments = "".join(f"% {printable(line)}\n" for line in remarks + verdicts.closing_sentences(report) if line)
    return "% Needs \\usepackage{booktabs}\n" + "\n".join([*floats, comments])
