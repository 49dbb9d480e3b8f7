"""Where in its slides a bag's instances matter: maps of patches, or bars where there are no coordinates."""

import logging
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from milbench.bags import Bags
from milbench.files import replacing
from milbench.progress import Progress
from milbench.report.rendering.pictures import DOTS_PER_INCH, FONTS, picture_bytes, save_picture
from milbench.text import printable

MOST_PANELS = 12
COLOURS = "viridis"
_SIGNATURE = "milbench heatmap"
_DEVICE_NAMES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # Windows reserves them
log = logging.getLogger(__name__)


class Panel(NamedTuple):
    name: str  # of the slide
    title: str
    values: np.ndarray
    coords: np.ndarray | None
    scale: Normalize  # shared by the slides of one bag


def save_heatmaps(
    bags: Bags, values: np.ndarray, titles: Sequence[str], quantity: str, target: Path, progress: Progress | None = None
) -> list[Path]:
    """Draw `values`, one per instance, and return the files written. `titles` has one text per bag.

    A folder gets one PNG per slide, and a PDF one page per slide. A PNG or SVG file shows the first few bags.
    """
    by_bag = list(_panels(bags, np.asarray(values, float), titles))
    panels, kind = [panel for own in by_bag for panel in own], target.suffix.lower()
    if target.is_dir() or not kind:
        return _save_each(_counted(panels, progress or Progress()), quantity, target)
    if kind == ".pdf":
        _save_pages(_counted(panels, progress or Progress()), quantity, target)
        return [target]
    count = max(int(np.searchsorted(np.cumsum([len(own) for own in by_bag]), MOST_PANELS, side="right")), 1)
    figure = _figure([panel for own in by_bag[:count] for panel in own], quantity)
    if count < len(bags):
        note = f"the first {count} of {len(bags):,} bags. A folder or a .pdf file gets them all."
        figure.suptitle(f"This shows {note}", fontsize=11)
        log.info("%s shows %s", target, note)
    save_picture(figure, target)
    return [target]


def patch_pitch(coords: np.ndarray) -> np.ndarray:
    """The step between neighbouring patches, in x and y.

    Each piece of tissue may have a grid of its own, so this is the most common step within a row, not the smallest.
    """
    points = np.unique(coords, axis=0)
    if len(points) < 2:
        return np.ones(2)
    steps = [step for axis in (0, 1) if (step := _usual_step(points[:, axis], points[:, 1 - axis]))]
    if len(steps) == 2 and max(steps) < 2 * min(steps):
        return np.array(steps)
    if steps:
        return np.full(2, min(steps))
    nearest = KDTree(points).query(points, k=2, p=np.inf)[0][:, 1]
    return np.full(2, np.quantile(nearest, 0.25, method="lower"))


def _usual_step(along: np.ndarray, across: np.ndarray) -> float | None:
    """None where the points are on no grid, or are a thin sample of one."""
    order = np.lexsort((along, across))
    steps = np.diff(along[order])[np.diff(across[order]) == 0]
    if not len(steps):
        return None
    sizes, counts = np.unique(steps, return_counts=True)
    # Coordinates that were scaled and rounded step by 255 here and 256 there. The larger leaves no gaps.
    alike = np.abs(steps / sizes[counts.argmax()] - 1) < 0.02
    return float(np.quantile(steps[alike], 0.9, method="higher")) if 4 * alike.sum() >= len(along) else None


def _panels(bags: Bags, values: np.ndarray, titles: Sequence[str]) -> Iterator[list[Panel]]:
    if values.shape != (bags.n_instances,):
        raise ValueError(f"There are {bags.n_instances} instances, but the values have shape {values.shape}.")
    ids, offsets = range(len(bags)) if bags.ids is None else bags.ids.tolist(), bags.offsets
    for bag, (name, title) in enumerate(zip(map(str, ids), titles, strict=True)):
        rows = np.arange(offsets[bag], offsets[bag + 1])
        scale, slides = _colour_scale(values[rows]), [(name, rows)]
        if bags.slides is not None and bags.slide_names is not None:
            own = bags.slides[rows]
            slides = [(bags.slide_names[slide], rows[own == slide]) for slide in np.unique(own)]
        yield [
            Panel(
                slide,
                f"{name}\n{title}" if slide == name else f"{slide}\n{name}: {title}",
                values[members],
                None if bags.coords is None else np.asarray(bags.coords[members, :2], float),
                scale,
            )
            for slide, members in slides
        ]


def _colour_scale(values: np.ndarray) -> Normalize:
    """The whole range: clipping it would hide a lesion of a few patches among the noise."""
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    # A softmax often gives one patch most of the weight, beside which a linear scale shows nothing else.
    if low >= 0 and np.isclose(values.sum(), 1, atol=1e-3) and high > 50 * np.median(values):
        return LogNorm(max(low, high / 1e4), high, clip=True)
    margin = 0.0 if low < high else abs(low) / 10 or 0.1
    return Normalize(low - margin, high + margin)


def _figure(panels: list[Panel], quantity: str) -> Figure:
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    width, height = (8, 7) if len(panels) == 1 else (5, 4.2)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        lines = panel.title.split("\n")
        placed = np.zeros(len(panel.values), bool) if panel.coords is None else np.isfinite(panel.coords).all(axis=1)
        if panel.coords is not None and placed.any():
            _draw_map(axes, panel.coords[placed], panel.values[placed], panel.scale, width)
            if not placed.all():
                lines.append(f"Instances without coordinates are not shown: {(~placed).sum():,}")
        else:
            _draw_bars(axes, panel.values, panel.scale)
            axes.set_ylabel(quantity, fontsize=9, parse_math=False)
        title = "\n".join(textwrap.fill(printable(line), 10 * width, max_lines=3, placeholder="...") for line in lines)
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.tick_params(labelsize=8)
        bar = figure.colorbar(ScalarMappable(panel.scale, COLOURS), ax=axes, shrink=0.7)
        bar.set_label(
            f"{quantity} (log scale)" if isinstance(panel.scale, LogNorm) else quantity, fontsize=9, parse_math=False
        )
        bar.ax.tick_params(labelsize=8)
    return figure


def _draw_map(axes: Axes, coords: np.ndarray, values: np.ndarray, scale: Normalize, inches: float) -> None:
    pitch = patch_pitch(coords)
    order = np.argsort(values, kind="stable")  # where patches overlap, the highest stays in view
    # A coordinate is its patch's top left corner.
    corners = coords[order, None] + pitch * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    low, high = coords.min(axis=0), coords.max(axis=0) + pitch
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


def _counted(panels: list[Panel], progress: Progress) -> Iterator[Panel]:
    with progress.during("Drawing", len(panels), "heatmaps"):
        for panel in panels:
            yield panel
            progress.advance()


def _save_pages(panels: Iterator[Panel], quantity: str, path: Path) -> None:
    with (
        replacing(path) as scratch,
        rc_context(FONTS),
        warnings.catch_warnings(action="ignore"),
        PdfPages(scratch) as pdf,
    ):
        for panel in panels:
            pdf.savefig(_figure([panel], quantity), dpi=DOTS_PER_INCH)


def _save_each(panels: Iterator[Panel], quantity: str, folder: Path) -> list[Path]:
    paths, taken = [], set[str]()
    for panel in panels:
        paths.append(_free_path(folder, panel.name, taken))
        taken.add(paths[-1].name.casefold())
        content = picture_bytes(_figure([panel], quantity), "png", {"Software": _SIGNATURE})
        with replacing(paths[-1]) as scratch:
            scratch.write_bytes(content)
    return paths


def _free_path(folder: Path, name: str, taken: set[str]) -> Path:
    """A name within the folder that is unique in any letter case, and is not that of a user's own picture."""
    stem = re.sub(r"[^\w.=-]+", "_", name).encode()[:200].decode(errors="ignore").strip("._-") or "unnamed"
    if _DEVICE_NAMES.match(stem):
        stem = f"_{stem}"
    path, number = folder / f"{stem}.png", 1
    while path.name.casefold() in taken or (path.exists() and not _is_heatmap(path)):
        number += 1
        path = folder / f"{stem}-{number}.png"
    return path


def _is_heatmap(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE.encode() in file.read(256)
