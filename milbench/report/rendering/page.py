"""A report as one HTML page that needs no other file."""

import re
from collections.abc import Callable, Iterable
from importlib.resources import files
from string import Template

import numpy as np

from milbench.data.catalogue.entries import catalogue
from milbench.report.content import tables, verdicts
from milbench.report.content.grid import Table
from milbench.report.content.numbers import number
from milbench.report.content.sections import YOURS, Report, Section
from milbench.report.rendering import plots
from milbench.report.rendering.markdown import marked_rows
from milbench.report.rendering.pictures import picture_bytes, rank_diagram
from milbench.report.rendering.plots import escaped
from milbench.results.cell import Cell
from milbench.results.figures import bootstrap
from milbench.tasks import Metric

BEST_SHOWN, OWN_SHOWN = 3, 4
SPREAD_WIDTH = 240


def _paragraphs(sentences: Iterable[str], kind: str = "") -> str:
    return "".join(f'<p class="{kind}">{escaped(sentence)}</p>' for sentence in sentences)


def _table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        kinds = ["name"] * table.labels + ["number"] * len(cells)
        return (
            ('<tr class="own">' if cells[0].endswith(YOURS) else "<tr>")
            + "".join(f'<{tag} class="{kind}">{cell}</{tag}>' for kind, cell in zip(kinds, cells, strict=False))
            + "</tr>"
        )

    head = row([f"<button>{escaped(name)}</button>" for name in table.header], "th")
    body = "\n".join(row(cells, "td") for cells in marked_rows(table, escaped, "<b>%s</b>", "<u>%s</u>"))
    foot = f"<tfoot>{row(table.footer, 'td')}</tfoot>" if table.footer else ""
    sections = f"<thead>{head}</thead><tbody>{body}</tbody>{foot}"
    remark = _paragraphs([table.remark]) if table.remark else ""
    return f'<h2>{escaped(table.title)}</h2><div class="wide"><table>{sections}</table></div>{remark}'


def _spread(cell: Cell, metric: Metric) -> np.ndarray:
    values = bootstrap(cell)[metric.name] if cell.planned == 1 else cell.measure()[metric.name]
    return values[~np.isnan(values)]


def _chooser(
    cells: list[Cell], figures: dict[str, float], metric: Metric, shown: list[bool], strokes: list[str]
) -> str:
    """Each model's box plot, beside the tick box that shows its curves."""
    spreads, rows = [_spread(cell, metric) for cell in cells], []
    limits = plots.span(np.concatenate(spreads) if any(map(len, spreads)) else np.array([0, 1]))
    for index, (cell, values) in enumerate(zip(cells, spreads, strict=True)):
        drawing = '<path class="frame" d="M0 0V16M120 0V16M240 0V16"/>'
        if len(values):
            quartiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
            low, first, median, third, high = plots.scaled(quartiles, limits, SPREAD_WIDTH)
            whiskers = f"M{low:.1f} 8H{first:.1f}M{third:.1f} 8H{high:.1f}"
            box = f"M{first:.1f} 3H{third:.1f}V13H{first:.1f}ZM{median:.1f} 3V13"
            drawing += f'<path d="{whiskers}{box}" {strokes[index]}/>'
        tick = f'<input type="checkbox" autocomplete="off" value="{index}"{" checked" if shown[index] else ""}>'
        rows.append((f"<label>{tick}{escaped(cell.model)}</label>", drawing, number(figures[cell.model])))
    ticks = zip((0, 120, 240), np.linspace(*limits, 3), strict=True)
    rows.append(("<span></span>", "".join(f'<text x="{x}" y="12">{value:.3g}</text>' for x, value in ticks), ""))
    line = '{}<svg viewBox="-16 0 272 16">{}</svg><span>{}</span>'
    return f'<div class="spread">{"".join(line.format(*row) for row in rows)}</div>'


def _dataset_plots(section: Section, cells: list[Cell]) -> str:
    """Every model's plots, of which the user's and the best few are visible at first."""
    scores = section.scores[0].only([cells[0].dataset], [cell.model for cell in cells])
    merits = dict(zip(scores.models, np.nan_to_num(scores.merits()[0], nan=-np.inf), strict=True))
    cells = sorted(cells, key=lambda cell: (cell.model in section.baselines, -merits[cell.model]))
    own = [cell.model for cell in cells if cell.model in section.own][:OWN_SHOWN]
    best = [cell.model for cell in cells if cell.model not in section.own][:BEST_SHOWN]
    shown = [cell.model in own + best for cell in cells]
    own_first = sorted((cell.model for cell in cells), key=lambda model: model not in section.own)
    strokes = [plots.stroke(own_first.index(cell.model), bold=cell.model in section.own) for cell in cells]
    marks = [f'data-model="{index}"' + ("" if visible else ' class="off"') for index, visible in enumerate(shown)]

    def panels(title: str, draw: Callable[[Cell], str]) -> str:
        figures = [
            f"<figure {mark}><figcaption>{escaped(cell.model)}</figcaption>{drawing}</figure>"
            for cell, mark in zip(cells, marks, strict=True)
            if (drawing := draw(cell))
        ]
        return f'<h4>{title}</h4><div class="plots">{"".join(figures)}</div>' if figures else ""

    top = _chooser(cells, dict(zip(scores.models, scores.values[0], strict=True)), scores.metric, shown, strokes)
    task, below = cells[0].task.name, ""
    if task in plots.SHARED_PLOT:
        top = plots.SHARED_PLOT[task](cells, [*map(" ".join, zip(marks, strokes, strict=True))]) + top
    if task in plots.PLOT_PER_MODEL:
        title, draw = plots.PLOT_PER_MODEL[task]
        below = panels(f"{title}, in the first repeat" if cells[0].protocol.repeats > 1 else title, draw)
    below += panels("Learning curves of the first folds; a dot marks the chosen epoch", plots.learning_curves)
    return f'<section><h3>{escaped(cells[0].dataset)}</h3><div class="plots">{top}</div>{below}</section>'


def _drawn(section: Section) -> list[Cell]:
    scores = section.scores[0]
    return [cell for cell in section.cells if cell.model in scores.models and cell.dataset in scores.datasets]


def _section(section: Section, report: Report) -> list[str]:
    parts = [*map(_table, tables.main_tables(section, report))]
    parts.insert(1, _paragraphs(verdicts.section_sentences(section, report)))
    if section.ranking:
        diagram = picture_bytes(rank_diagram(section.ranking, own=section.own), "svg").decode()
        # Without the XML preamble and metadata, the page names no outside address but SVG's own namespaces.
        diagram = re.sub(r"<metadata>.*?</metadata>", "", diagram[diagram.index("<svg") :], count=1, flags=re.DOTALL)
        parts.append(f'<h2>Mean ranks</h2><div class="wide">{diagram}</div>')
    parts += map(_table, tables.pairwise_tables(section))
    scores = section.scores[0]
    if cells := [cell for cell in _drawn(section) if cell.finished]:
        over = "resamples of the test set" if cells[0].planned == 1 else "folds"
        parts.append(
            f"<h2>Each dataset</h2><p>Each box plot shows a model's {escaped(scores.metric.heading)} over the {over}, "
            "with its figure from the tables beside it. Tick a model to draw its plots.</p>"
        )
    for dataset in dict.fromkeys(cell.dataset for cell in cells):
        parts.append(_dataset_plots(section, [cell for cell in cells if cell.dataset == dataset]))
    return parts


def _citations(report: Report) -> list[str]:
    from milbench.models.specs.registry import registry

    cells = [cell for section in report.sections for cell in _drawn(section)]
    papers = {entry.model.__qualname__: entry.model.paper for entry in registry().values()}
    credits: dict[str, dict[str, None]] = {}
    for cell in cells:
        if not cell.identity["source"] and (paper := papers.get(cell.identity["method"])):
            credits.setdefault(paper, {})[cell.model] = None
    for cell in cells:
        if entry := catalogue().get(cell.source):
            credits.setdefault(entry.citation, {})[cell.dataset] = None
    tests = "Tests across datasets: Demsar 2006, Statistical comparisons of classifiers over multiple data sets."
    return [*(f"{', '.join(names)}: {credit}." for credit, names in credits.items()), tests]


def render_html(report: Report) -> str:
    parts = [_paragraphs(verdicts.standings(report), "lead"), _paragraphs(report.warnings, "warning")]
    for section in report.sections:
        parts += _section(section, report)
    parts += map(_table, tables.published_tables(report))
    parts.append("<h2>Protocol and notes</h2>" + _paragraphs(verdicts.closing_sentences(report)))
    citations = "".join(f"<li>{escaped(line)}</li>" for line in _citations(report))
    parts.append(f"<h2>Citations</h2><ul>{citations}</ul>")
    return Template(files("milbench.report.rendering").joinpath("page.html").read_text("utf-8")).substitute(
        body="\n".join(parts)
    )
