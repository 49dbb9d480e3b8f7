"""Writing heatmaps into a picture, a PDF or a folder."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages

from milbench.bags import Bags
from milbench.files import replacing
from milbench.progress import Progress
from milbench.report.rendering.heatmap_panels import Panel, draw_panels, panels_by_bag
from milbench.report.rendering.pictures import DOTS_PER_INCH, FONTS, picture_bytes, save_picture

MOST_PANELS = 12
_SIGNATURE = "milbench heatmap"  # in a PNG's metadata: only such a file is ever replaced
_DEVICE_NAMES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # Windows reserves them
log = logging.getLogger(__name__)


def save_heatmaps(
    bags: Bags, values: np.ndarray, titles: Sequence[str], quantity: str, target: Path, progress: Progress | None = None
) -> list[Path]:
    """Draw `values`, one per instance, and return the files written. `titles` has one text per bag.

    A folder gets one PNG per slide, and a PDF one page per slide. A PNG or SVG file shows the first few bags.
    """
    by_bag = list(panels_by_bag(bags, np.asarray(values, float), titles))
    panels = list(chain.from_iterable(by_bag))
    progress = progress or Progress()
    if target.is_dir() or not target.suffix:
        return _save_each(_counted(panels, progress), quantity, target)
    if target.suffix.lower() == ".pdf":
        _save_pages(_counted(panels, progress), quantity, target)
    else:
        _save_first_bags(by_bag, quantity, target)
    return [target]


def _save_first_bags(by_bag: list[list[Panel]], quantity: str, path: Path) -> None:
    """As many whole bags as fit, and at least one."""
    panels_so_far = np.cumsum([len(panels) for panels in by_bag])
    count = max(int((panels_so_far <= MOST_PANELS).sum()), 1)
    figure = draw_panels(list(chain.from_iterable(by_bag[:count])), quantity)
    if count < len(by_bag):
        note = f"the first {count} of {len(by_bag):,} bags. A folder or a .pdf file gets them all."
        figure.suptitle(f"This shows {note}", fontsize=11)
        log.info("%s shows %s", path, note)
    save_picture(figure, path)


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
            pdf.savefig(draw_panels([panel], quantity), dpi=DOTS_PER_INCH)


def _save_each(panels: Iterator[Panel], quantity: str, folder: Path) -> list[Path]:
    paths = []
    taken: set[str] = set()
    for panel in panels:
        path = _free_path(folder, panel.name, taken)
        paths.append(path)
        taken.add(path.name.casefold())
        content = picture_bytes(draw_panels([panel], quantity), "png", {"Software": _SIGNATURE})
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    return paths


def _free_path(folder: Path, name: str, taken: set[str]) -> Path:
    """A name within the folder that is unique in any letter case, and is not that of a user's own picture."""
    stem = re.sub(r"[^\w.=-]+", "_", name)
    stem = stem.encode()[:200].decode(errors="ignore")  # file systems limit a name's bytes, not its characters
    stem = stem.strip("._-") or "unnamed"
    if _DEVICE_NAMES.match(stem):
        stem = f"_{stem}"
    path = folder / f"{stem}.png"
    number = 1
    while path.name.casefold() in taken or (path.exists() and not _is_heatmap(path)):
        number += 1
        path = folder / f"{stem}-{number}.png"
    return path


def _is_heatmap(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE.encode() in file.read(256)
