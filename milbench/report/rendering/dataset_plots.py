"""One dataset's part of the HTML report: each model's plots, and the tick boxes that show them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from milbench.report.content.numbers import number
from milbench.report.content.sections import Section
from milbench.report.rendering import plots, svg
from milbench.report.rendering.svg import escaped
from milbench.results.cell import Cell
from milbench.results.evidence import bootstrap
from milbench.tasks import Metric

# How many models' plots are visible at first.
BEST_SHOWN = 3
OWN_SHOWN = 4
BOX_PLOT_WIDTH = 240


class _Entry(NamedTuple):
    cell: Cell
    figure: float  # of the ranked metric
    place: int  # by which the page's script finds its plots
    is_visible: bool
    stroke: str

    @property
    def attributes(self) -> str:
        hidden = "" if self.is_visible else ' class="off"'
        return f'data-model="{self.place}"{hidden}'


def dataset_plots(section: Section, cells: list[Cell]) -> str:
    """The cells are finished, and of one dataset."""
    entries = _entries(section, cells)
    top = _chooser(entries, section.scores[0].metric)
    below = ""
    kind = cells[0].task.plot
    if kind in plots.SHARED_PLOT:
        attributes = [f"{entry.attributes} {entry.stroke}" for entry in entries]
        top = plots.SHARED_PLOT[kind]([entry.cell for entry in entries], attributes) + top
    else:
        title, draw = plots.PLOT_PER_MODEL[kind]
        if cells[0].protocol.repeats > 1:
            title += ", in the first repeat"
        below = _panels(title, entries, draw)
    below += _panels("Learning curves of the first folds; a dot marks the chosen epoch", entries, plots.learning_curves)
    return f'<section><h3>{escaped(cells[0].dataset)}</h3><div class="plots">{top}</div>{below}</section>'


def _entries(section: Section, cells: list[Cell]) -> list[_Entry]:
    """Best first, and baselines last. The user's models and the best few others are visible."""
    scores = section.scores[0].only([cells[0].dataset], [cell.model for cell in cells])
    figures = dict(zip(scores.models, scores.values[0], strict=True))
    merits = dict(zip(scores.models, np.nan_to_num(scores.merits()[0], nan=-np.inf), strict=True))
    cells = sorted(cells, key=lambda cell: (cell.model in section.baselines, -merits[cell.model]))
    own = [cell.model for cell in cells if cell.model in section.own]
    others = [cell.model for cell in cells if cell.model not in section.own]
    visible = own[:OWN_SHOWN] + others[:BEST_SHOWN]
    # The first colours are the clearest, so the user's models get them.
    colour_order = own + others
    entries = []
    for place, cell in enumerate(cells):
        stroke = svg.stroke(colour_order.index(cell.model), bold=cell.model in own)
        entries.append(_Entry(cell, figures[cell.model], place, cell.model in visible, stroke))
    return entries


def _panels(title: str, entries: list[_Entry], draw: Callable[[Cell], str]) -> str:
    figures = []
    for entry in entries:
        drawing = draw(entry.cell)
        if drawing:
            caption = f"<figcaption>{escaped(entry.cell.model)}</figcaption>"
            figures.append(f"<figure {entry.attributes}>{caption}{drawing}</figure>")
    if not figures:
        return ""
    return f'<h4>{title}</h4><div class="plots">{"".join(figures)}</div>'


def _chooser(entries: list[_Entry], metric: Metric) -> str:
    """Each model's box plot, beside the tick box that shows its curves."""
    spreads = [_spread(entry.cell, metric) for entry in entries]
    all_values = np.concatenate(spreads)
    limits = svg.span(all_values if len(all_values) else np.array([0, 1]))
    rows = []
    for entry, values in zip(entries, spreads, strict=True):
        checked = " checked" if entry.is_visible else ""
        tick_box = f'<input type="checkbox" autocomplete="off" value="{entry.place}"{checked}>'
        label = f"<label>{tick_box}{escaped(entry.cell.model)}</label>"
        rows.append(_chooser_row(label, _box_plot(values, limits, entry.stroke), number(entry.figure)))
    ticks = zip((0, BOX_PLOT_WIDTH // 2, BOX_PLOT_WIDTH), np.linspace(*limits, 3), strict=True)
    axis = "".join(f'<text x="{x}" y="12">{value:.3g}</text>' for x, value in ticks)
    rows.append(_chooser_row("<span></span>", axis, ""))
    return f'<div class="spread">{"".join(rows)}</div>'


def _chooser_row(label: str, drawing: str, figure: str) -> str:
    return f'{label}<svg viewBox="-16 0 272 16">{drawing}</svg><span>{figure}</span>'


def _spread(cell: Cell, metric: Metric) -> np.ndarray:
    """The metric on each fold or, for a single fit, on each resample of the test set."""
    by_metric = bootstrap(cell) if cell.planned == 1 else cell.measure()
    values = by_metric[metric.name]
    return values[~np.isnan(values)]


def _box_plot(values: np.ndarray, limits: svg.Range, stroke: str) -> str:
    frame = '<path class="frame" d="M0 0V16M120 0V16M240 0V16"/>'
    if not len(values):
        return frame
    quartiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
    low, first, median, third, high = svg.scaled(quartiles, limits, BOX_PLOT_WIDTH)
    whiskers = f"M{low:.1f} 8H{first:.1f}M{third:.1f} 8H{high:.1f}"
    box = f"M{first:.1f} 3H{third:.1f}V13H{first:.1f}ZM{median:.1f} 3V13"
    return f'{frame}<path d="{whiskers}{box}" {stroke}/>'
