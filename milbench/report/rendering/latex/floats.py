"""A report as LaTeX floats that need only booktabs, and fit a page of one or two columns."""

import re
from collections import Counter
from typing import NamedTuple

from milbench.report.content.paper.grid import PaperTable
from milbench.report.content.paper.whole import paper_of
from milbench.report.content.sections import Report
from milbench.report.rendering.latex.fit import (
    COLUMN_WIDTH,
    GAP,
    PAGE_WIDTH,
    SIZES,
    SMALLEST,
    WIDE_PAGE_WIDTH,
    Block,
    Fit,
    Size,
    best_fit,
    fit_in_style,
    height_in_lines,
)
from milbench.report.rendering.latex.panels import cite, column_types, panel_rows
from milbench.report.rendering.latex.text import latex_text
from milbench.text import printable

# LaTeX stops with an error when too many floats wait for a place, so the page is cleared after this many.
FLOATS_HELD_BACK = 12
# A narrower table keeps its own width, and a wider one is spread over the line.
SPREAD_FROM = 280
# As estimated. A two-column paper in Times has room for this much, which only LaTeX can tell.
WIDEST_TO_TRY = 540


class Latex(NamedTuple):
    text: str
    cited: list[str]


def render_latex(report: Report, name: str = "results", bibliography: str | None = None) -> Latex:
    """The first table is labelled `tab:name`. What a paper would not print is written as comments.

    Nothing is cited without the name of a `bibliography`, since the citations would be undefined.
    """
    paper = paper_of(report)
    cites = bibliography is not None
    floats: list[str] = []
    for table, label in zip(paper.tables, _labels(paper.tables, name), strict=True):
        floats += _floats(table, label, cites)
    for index in range(FLOATS_HELD_BACK - 1, len(floats), FLOATS_HELD_BACK):
        floats[index] += "\\clearpage\n"
    needs = r"Needs \usepackage{booktabs}" + (rf", and {bibliography} in \bibliography{{...}}" if cites else "")
    text = comments([needs]) + "\n".join([*floats, comments(paper.remarks)])
    return Latex(text, [key for table in paper.tables for key in table.cited()] if cites else [])


def render_table(table: PaperTable) -> str:
    """One table by itself, labelled with its key."""
    return comments([r"Needs \usepackage{booktabs}"]) + "\n".join(_floats(table, f"tab:{table.key}", cites=False))


def comments(lines: list[str]) -> str:
    return "".join(f"% {printable(line)}\n" for line in lines if line)


def _labels(tables: list[PaperTable], name: str) -> list[str]:
    labels: list[str] = []
    times_used: Counter[str] = Counter()
    for table in tables:
        words = f"{name}-{table.key}" if labels else name
        label = "tab:" + re.sub("[^a-zA-Z0-9]+", "-", words).strip("-").lower()
        times_used[label] += 1
        labels.append(label if times_used[label] == 1 else f"{label}-{times_used[label]}")
    return labels


def _floats(table: PaperTable, label: str, cites: bool) -> list[str]:
    fit = best_fit(table, PAGE_WIDTH, cites)
    in_column = _in_one_column(fit, cites)
    # With one column, table* is the same as table.
    kind = "table" if in_column else "table*"
    fit = in_column or fit
    bodies = [_panels(fit, blocks, cites) for blocks in fit.floats]
    whole = _in_one_panel(table, cites) if fit.n_blocks > 1 else None
    if whole:
        bodies[0] = _whole_or_else(whole, bodies[0], cites)
    floats = [_float(kind, table.caption, label, bodies[0] + _notes(table, cites))]
    for part, body in enumerate(bodies[1:], start=2):
        continued = _float(kind, _continued(table), f"{label}:{part}", body)
        floats.append(f"\\ifdim\\milbenchwidth>\\textwidth\n{continued}\\fi\n" if whole else continued)
    return floats


def _in_one_column(fit: Fit, cites: bool) -> Fit | None:
    """The same fit for one of two columns, if that takes no more than type of the second size."""
    for size in SIZES[:2]:
        narrow = fit_in_style(fit.table, fit.style._replace(size=size), COLUMN_WIDTH, cites)
        if narrow.n_blocks == 1 and narrow.width <= COLUMN_WIDTH:
            return narrow
    return None


def _in_one_panel(table: PaperTable, cites: bool) -> Fit | None:
    """A fit for both columns of a page, if the table can be whole there."""
    fits = (best_fit(table, width, cites) for width in (WIDE_PAGE_WIDTH, WIDEST_TO_TRY))
    return next((fit for fit in fits if fit.n_blocks == 1), None)


def _continued(table: PaperTable) -> str:
    return f"{table.title}, continued."


def _float(kind: str, caption: str, label: str, body: str) -> str:
    return f"{_float_opening(kind, caption)}\\label{{{label}}}\n{body}\\end{{{kind}}}\n"


def _float_opening(kind: str, caption: str) -> str:
    return (
        f"\\begin{{{kind}}}[tbp]\n\\centering\n"
        "\\linespread{1}\n"  # a manuscript for review may be double-spaced
        f"\\setlength{{\\abovecaptionskip}}{{0pt}}\\setlength{{\\belowcaptionskip}}{{{GAP}pt}}\n"
        "\\setlength{\\aboverulesep}{1pt}\\setlength{\\belowrulesep}{2pt}\n"
        f"\\caption{{{latex_text(caption)}}}\n"
    )


def _notes(table: PaperTable, cites: bool) -> str:
    sentences = [latex_text(note) for note in table.notes]
    if cites:
        sentences += [f"{subject}:{cite(keys)}." for subject, keys in table.sources.items()]
    if not sentences:
        return ""
    text = "\n".join(sentences)
    return f"\\par\\smallskip\n\\parbox{{\\linewidth}}{{{SMALLEST.command}\n{text}}}\n"


def _type(size: Size) -> str:
    stretch = "" if size.stretch == 1 else rf"\renewcommand{{\arraystretch}}{{{size.stretch}}}"
    return rf"{size.command}\setlength{{\tabcolsep}}{{{size.padding}pt}}{stretch}"


def _tabular(columns: str, rows: str, spread: bool) -> str:
    if spread:
        return f"\\begin{{tabular*}}{{\\linewidth}}{{@{{\\extracolsep{{\\fill}}}}{columns}}}\n{rows}\\end{{tabular*}}\n"
    return f"\\begin{{tabular}}{{@{{}}{columns}}}\n{rows}\\end{{tabular}}\n"


def _panels(fit: Fit, blocks: list[Block], cites: bool) -> str:
    spread = fit.width >= SPREAD_FROM or fit.n_blocks > 1
    tabulars = [
        _tabular(column_types(fit.table, block), panel_rows(fit.table, block, fit.style, cites), spread)
        for block in blocks
    ]
    return _type_by_width(fit, cites) + "\n" + _between_panels(fit, blocks, cites).join(tabulars)


def _between_panels(fit: Fit, blocks: list[Block], cites: bool) -> str:
    """A gap or, where the paper's type makes the panels too tall for a page, a new float. Panels span both columns."""
    return (
        "% The next panel gets a float of its own if the page is too short for all.\n"
        f"\\ifdim{height_in_lines(fit, blocks, cites):.1f}\\baselineskip>\\textheight\n"
        f"\\end{{table*}}{_float_opening('table*', _continued(fit.table))}{_type(fit.style.size)}\n"
        f"\\else\\par\\vspace{{{GAP}pt}}\\fi\n"
    )


def _type_by_width(fit: Fit, cites: bool) -> str:
    """Larger type on a wider page, where that has the room."""
    size = fit.style.size
    if fit.n_blocks == 1 and fit.width > COLUMN_WIDTH:
        for larger in SIZES[: SIZES.index(size)]:
            wide = fit_in_style(fit.table, fit.style._replace(size=larger), WIDE_PAGE_WIDTH, cites)
            if wide.n_blocks == 1 and wide.width <= WIDE_PAGE_WIDTH:
                return rf"\ifdim\textwidth<{WIDE_PAGE_WIDTH}pt {_type(size)}\else{_type(larger)}\fi"
    return _type(size)


def _whole_or_else(whole: Fit, panels: str, cites: bool) -> str:
    """LaTeX measures the table in the paper's own font and style of citation, and takes the panels if it must."""
    ((block,),) = whole.floats
    columns = column_types(whole.table, block)
    rows = "\\milbenchrows\n"
    return (
        "% The table is whole where the page is wide enough, and else in panels. Its figures are here twice.\n"
        f"\\def\\milbenchrows{{%\n{panel_rows(whole.table, block, whole.style, cites)}}}\n"
        f"\\sbox0{{{_type(whole.style.size)}%\n{_tabular(columns, rows, spread=False).rstrip()}}}\n"
        "\\xdef\\milbenchwidth{\\the\\wd0}\n"
        f"\\ifdim\\milbenchwidth>\\textwidth\n{panels}"
        f"\\else\n{_type(whole.style.size)}\n{_tabular(columns, rows, spread=True)}\\fi\n"
    )
