"""Where in its slides a bag's instances matter: maps of patches, or bars where there are no coordinates."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from milbench.bags import Bags
from milbench.report.rendering.pictures import DOTS_PER_INCH
from milbench.text import printable

COLOURS = "viridis"


class Panel(NamedTuple):
    name: str  # of the slide
    title: str
    values: np.ndarray
    coords: np.ndarray | None
    scale: Normalize  # shared by the slides of one bag


def patch_pitch(coords: np.ndarray) -> np.ndarray:
    """The step between neighbouring patches, in x and y.

    Each piece of tissue may have a grid of its own, so this is the most common step within a row, not the smallest.
    """
    points = np.unique(coords, axis=0)
    if len(points) < 2:
        return np.ones(2)
    x, y = points.T
    steps = [step for step in (_usual_step(x, y), _usual_step(y, x)) if step]
    if len(steps) == 2 and max(steps) < 2 * min(steps):
        return np.array(steps)
    if steps:
        return np.full(2, min(steps))
    distances, _ = KDTree(points).query(points, k=2, p=np.inf)
    nearest = distances[:, 1]  # the first is each point's distance to itself
    return np.full(2, np.quantile(nearest, 0.25, method="lower"))


def _usual_step(along: np.ndarray, across: np.ndarray) -> float | None:
    """None where the points are on no grid, or are a thin sample of one."""
    order = np.lexsort((along, across))
    within_a_row = np.diff(across[order]) == 0
    steps = np.diff(along[order])[within_a_row]
    if not len(steps):
        return None
    sizes, counts = np.unique(steps, return_counts=True)
    # Coordinates that were scaled and rounded step by 255 here and 256 there. The larger leaves no gaps.
    alike = np.abs(steps / sizes[counts.argmax()] - 1) < 0.02
    if alike.sum() < len(along) / 4:
        return None
    return float(np.quantile(steps[alike], 0.9, method="higher"))


def panels_by_bag(bags: Bags, values: np.ndarray, titles: Sequence[str]) -> Iterator[list[Panel]]:
    if values.shape != (bags.n_instances,):
        raise ValueError(f"There are {bags.n_instances} instances, but the values have shape {values.shape}.")
    ids = range(len(bags)) if bags.ids is None else bags.ids.tolist()
    offsets = bags.offsets
    for bag, (name, title) in enumerate(zip(map(str, ids), titles, strict=True)):
        rows = np.arange(offsets[bag], offsets[bag + 1])
        scale = _colour_scale(values[rows])
        panels = []
        for slide, members in _slides(bags, rows, name):
            heading = f"{name}\n{title}" if slide == name else f"{slide}\n{name}: {title}"
            coords = None if bags.coords is None else np.asarray(bags.coords[members, :2], float)
            panels.append(Panel(slide, heading, values[members], coords, scale))
        yield panels


def _slides(bags: Bags, rows: np.ndarray, bag_name: str) -> list[tuple[str, np.ndarray]]:
    """The name and the rows of each slide of one bag."""
    if bags.slides is None or bags.slide_names is None:
        return [(bag_name, rows)]
    slide_of_row = bags.slides[rows]
    return [(bags.slide_names[slide], rows[slide_of_row == slide]) for slide in np.unique(slide_of_row)]


def _colour_scale(values: np.ndarray) -> Normalize:
    """The whole range: clipping it would hide a lesion of a few patches among the noise."""
    values = values[np.isfinite(values)]
    if not len(values):
        return Normalize(0, 1)
    low = values.min()
    high = values.max()
    are_shares = low >= 0 and np.isclose(values.sum(), 1, atol=1e-3)
    # A softmax often gives one patch most of the weight, beside which a linear scale shows nothing else.
    if are_shares and high > 50 * np.median(values):
        return LogNorm(max(low, high / 1e4), high, clip=True)
    if low < high:
        return Normalize(low, high)
    margin = abs(low) / 10 or 0.1
    return Normalize(low - margin, high + margin)


def draw_panels(panels: list[Panel], quantity: str) -> Figure:
    columns = min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    width, height = (8, 7) if len(panels) == 1 else (5, 4.2)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        _draw_panel(axes, panel, quantity, width)
        bar = figure.colorbar(ScalarMappable(panel.scale, COLOURS), ax=axes, shrink=0.7)
        label = f"{quantity} (log scale)" if isinstance(panel.scale, LogNorm) else quantity
        bar.set_label(label, fontsize=9, parse_math=False)
        bar.ax.tick_params(labelsize=8)
    return figure


def _draw_panel(axes: Axes, panel: Panel, quantity: str, inches: int) -> None:
    lines = panel.title.split("\n")
    coords = np.full((len(panel.values), 2), np.nan) if panel.coords is None else panel.coords
    placed = np.isfinite(coords).all(axis=1)
    if placed.any():
        _draw_map(axes, coords[placed], panel.values[placed], panel.scale, inches)
        if not placed.all():
            lines.append(f"Instances without coordinates are not shown: {(~placed).sum():,}")
    else:
        _draw_bars(axes, panel.values, panel.scale)
        axes.set_ylabel(quantity, fontsize=9, parse_math=False)
    wrapped = [textwrap.fill(printable(line), 10 * inches, max_lines=3, placeholder="...") for line in lines]
    axes.set_title("\n".join(wrapped), fontsize=9, parse_math=False)
    axes.tick_params(labelsize=8)


def _draw_map(axes: Axes, coords: np.ndarray, values: np.ndarray, scale: Normalize, inches: float) -> None:
    pitch = patch_pitch(coords)
    order = np.argsort(values, kind="stable")  # where patches overlap, the highest stays in view
    # A coordinate is its patch's top left corner.
    corners = coords[order, None] + pitch * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    low = coords.min(axis=0)
    high = coords.max(axis=0) + pitch
    # Smoothed edges would show as seams. Patches of about a pixel could vanish without an outline.
    tiny = ((high - low) / pitch).max() > inches * DOTS_PER_INCH / 2
    patches = PolyCollection(
        corners,
        array=values[order],
        cmap=COLOURS,
        norm=scale,
        antialiaseds=False,
        edgecolors="face" if tiny else "none",
        linewidths=0.3 if tiny else 0,
        rasterized=True,
    )
    axes.add_collection(patches, autolim=False)
    margin = 0.02 * (high - low).max()
    axes.set_xlim(low[0] - margin, high[0] + margin)
    axes.set_ylim(high[1] + margin, low[1] - margin)  # image coordinates run downward
    axes.set_aspect("equal")
    axes.locator_params(nbins=5)


def _draw_bars(axes: Axes, values: np.ndarray, scale: Normalize) -> None:
    places = np.arange(len(values)) + 1
    colours = ScalarMappable(scale, COLOURS).to_rgba(values).tolist()
    width = np.clip(150 / len(values), 0.5, 12)
    axes.vlines(places, 0, values, colours, linewidth=width, rasterized=len(values) > 1000)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set_xlim(0.4, len(values) + 0.6)
    axes.set_xlabel("instance", fontsize=9)
