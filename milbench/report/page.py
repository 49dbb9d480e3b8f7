"""A report as one HTML page that needs no other file."""

import html
import re
from importlib.resources import files
from string import Template

import numpy as np

from milbench.data.catalogue import catalogue
from milbench.evaluation.cell import Cell
from milbench.report.content import Report
from milbench.report.layout import Table, number
from milbench.report.markup import marked_rows
from milbench.report.pictures import picture_bytes, rank_diagram
from milbench.report.tables import further_tables, score_tables, sentences
from milbench.tasks import Metric
from milbench.tasks.roc import Sweep
from milbench.text import printable

# The small plots are written as SVG directly: matplotlib would take half a minute over the whole catalogue.
_COLOURS = [
    "#0b6aa8",
    "#d55e00",
    "#009e73",
    "#b0489a",
    "#c79200",
    "#56b4e9",
    "#7b4b2a",
    "#222222",
    "#888888",
    "#7a5fd0",
]
_DASHES = ["none", "6 3", "2 2", "8 2 2 2"]


def _text(text: str) -> str:
    return html.escape(printable(text))


def _table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        kinds = ["name"] * table.labels + ["number"] * len(cells)
        return (
            "<tr>"
            + "".join(f'<{tag} class="{kind}">{cell}</{tag}>' for kind, cell in zip(kinds, cells, strict=False))
            + "</tr>"
        )

    head = row([f"<button>{_text(name)}</button>" for name in table.header], "th")
    body = "\n".join(row(cells, "td") for cells in marked_rows(table, _text, "<b>%s</b>", "<u>%s</u>"))
    foot = f"<tfoot>{row(table.footer, 'td')}</tfoot>" if table.footer else ""
    sections = f"<thead>{head}</thead><tbody>{body}</tbody>{foot}"
    return f'<h2>{_text(table.title)}</h2><div class="wide"><table>{sections}</table></div>'


def _stroke(index: int) -> str:
    dashes = _DASHES[index // len(_COLOURS) % len(_DASHES)]
    return f'stroke="{_COLOURS[index % len(_COLOURS)]}" stroke-dasharray="{dashes}" fill="none" stroke-width="1.6"'


def _sweep(cell: Cell) -> Sweep:
    tests, scores = zip(*cell.parts(pooled=True), strict=True)
    return Sweep([cell.labels[test] for test in tests], scores)


def _roc_plot(cells: list[Cell], models: list[str]) -> str:
    """Each repeat's pooled curve, averaged at fixed false positive rates."""
    grid, curves = np.linspace(0, 1, 101), []
    for cell in cells:
        rates = np.mean([np.interp(grid, *curve) for curve in zip(*_sweep(cell).roc(), strict=True)], axis=0)
        points = " ".join(f"{200 * x:.0f},{200 - 200 * y:.1f}" for x, y in zip(grid, np.nan_to_num(rates), strict=True))
        stroke = _stroke(models.index(cell.model))
        curves.append(f'<polyline points="0,200 {points}" {stroke}><title>{_text(cell.model)}</title></polyline>')
    return (
        '<svg class="roc" viewBox="-30 -8 240 244" role="img" aria-label="ROC curves">'
        f'<path class="frame" d="M0 0H200V200H0ZM0 200L200 0"/>{"".join(curves)}'
        '<text x="0" y="214">0</text><text x="200" y="214">1</text><text x="-10" y="5">1</text>'
        '<text x="100" y="226">false positive rate</text>'
        '<text transform="translate(-14 100) rotate(-90)">true positive rate</text></svg>'
    )


def _spread_plot(cells: list[Cell], models: list[str], metric: Metric) -> str:
    rows = []
    for cell in cells:
        values, stroke = cell.measure()[metric.name], _stroke(models.index(cell.model))
        if not len(values := values[~np.isnan(values)]):
            continue
        low, first, median, third, high = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]) * 240
        whiskers = f"M{low:.1f} 8H{first:.1f}M{third:.1f} 8H{high:.1f}"
        box = f"M{first:.1f} 3H{third:.1f}V13H{first:.1f}ZM{median:.1f} 3V13"
        drawing = f'<path class="frame" d="M0 0V16M120 0V16M240 0V16"/><path d="{whiskers}{box}" {stroke}/>'
        rows.append((_text(cell.model), drawing, number(values.mean())))
    rows.append(("", "".join(f'<text x="{240 * x}" y="12">{x:g}</text>' for x in (0, 0.5, 1)), "mean"))
    line = '<span>{}</span><svg viewBox="-6 0 252 16">{}</svg><span>{}</span>'
    return f'<div class="spread">{"".join(line.format(*row) for row in rows)}</div>'


def _citations(report: Report) -> list[str]:
    from milbench.models.registry import registry

    papers = {entry.model.__qualname__: entry.model.paper for entry in registry().values()}
    credits: dict[str, dict[str, None]] = {}
    for cell in report.cells:
        if not cell.identity["source"] and (paper := papers.get(cell.identity["method"])):
            credits.setdefault(paper, {})[cell.model] = None
    for cell in report.cells:
        if entry := catalogue().get(cell.source):
            credits.setdefault(entry.citation, {})[cell.dataset] = None
    tests = "Tests across datasets: Demsar 2006, Statistical comparisons of classifiers over multiple data sets."
    return [*(f"{', '.join(names)}: {credit}." for credit, names in credits.items()), tests]


def render_html(report: Report) -> str:
    parts = [f"<p>{_text(sentence)}</p>" for sentence in sentences(report)]
    parts += map(_table, score_tables(report))
    if report.ranking:
        diagram = picture_bytes(rank_diagram(report.ranking, own=report.own), "svg").decode()
        # Without the XML preamble and metadata, the page names no outside address but SVG's own namespaces.
        diagram = re.sub(r"<metadata>.*?</metadata>", "", diagram[diagram.index("<svg") :], count=1, flags=re.DOTALL)
        parts.append(f'<h2>Mean ranks</h2><div class="wide">{diagram}</div>')
    parts += map(_table, further_tables(report))
    scores = report.scores[0]
    if report.cells:
        parts.append("<h2>ROC curves, and the spread over folds</h2>")
        parts.append(f"<p>{_text(scores.metric.title)}: range, quartiles and median.</p>")
    for dataset in scores.datasets:
        if cells := [cell for cell in report.cells if cell.dataset == dataset and cell.finished]:
            plots = _roc_plot(cells, scores.models) + _spread_plot(cells, scores.models, scores.metric)
            parts.append(f'<h3>{_text(dataset)}</h3><div class="plots">{plots}</div>')
    parts.append("<h2>Citations</h2><ul>" + "".join(f"<li>{_text(line)}</li>" for line in _citations(report)) + "</ul>")
    return Template(files("milbench.report").joinpath("page.html").read_text("utf-8")).substitute(body="\n".join(parts))
