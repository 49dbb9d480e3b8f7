"""Saving pictures, and the critical-difference diagram."""

import io
import textwrap
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from milbench.files import replacing
from milbench.report.statistics.ranking import TEST_TITLES, Ranking
from milbench.text import printable

INK, ACCENT = "#222222", "#0b6aa8"
DOTS_PER_INCH = 160
# Real text in SVG, and fonts that publishers accept in PDF.
FONTS: Any = {"svg.fonttype": "none", "pdf.fonttype": 42}


def picture_bytes(figure: Figure, kind: str, metadata: dict[str, str] | None = None) -> bytes:
    buffer = io.BytesIO()
    with rc_context(FONTS), warnings.catch_warnings(action="ignore"):
        figure.savefig(buffer, format=kind, bbox_inches="tight", dpi=DOTS_PER_INCH, metadata=metadata)
    return buffer.getvalue()


def save_picture(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(picture_bytes(figure, path.suffix[1:].lower()))


def rank_diagram(ranking: Ranking, title: str = "", own: Collection[str] | None = None) -> Figure:
    """Demsar's diagram. A dot marks each member of a group, since a Wilcoxon group may pass over a model."""
    ranks, count = ranking.mean_ranks, len(ranking.mean_ranks)
    groups = [[ranks[name] for name in group] for group in ranking.groups if len(group) > 1 or ranking.control]
    labels = [textwrap.fill(f"{printable(name)} ({rank:.2f})", 44) for name, rank in ranks.items()]
    # Vertical positions are in inches, downward from the axis.
    pitch = 0.07 + 0.15 * max(label.count("\n") + 1 for label in labels)
    top, half = 0.3 + 0.11 * len(groups), (count + 1) // 2
    bottom = top + pitch * (half - 1) + 0.15
    figure = Figure(figsize=(min(3.2 + 0.14 * count, 7), bottom + 0.75))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(1, count), ylim=(bottom, -0.75))
    axes.axis("off")

    def line(x: list[float], y: list[float], colour: str = INK, width: float = 0.8, marker: str = "") -> None:
        axes.plot(x, y, color=colour, linewidth=width, marker=marker, markersize=4.5, clip_on=False)

    def text(x: float, y: float, words: str, align: str = "center", weight: str = "normal") -> None:
        axes.text(x, y, words, ha=align, va="center", fontsize=9, weight=weight, color=INK, parse_math=False)

    line([1, count], [0, 0])
    for tick in range(1, count + 1):
        line([tick, tick], [0, -0.06])
        if count <= 16 or tick == 1 or tick % (5 * (1 + count // 60)) == 0:
            text(tick, -0.17, str(tick))
    margin = 0.04 * (count - 1)
    for place, (label, (name, rank)) in enumerate(zip(labels, ranks.items(), strict=True)):
        left = place < half
        y, edge = top + pitch * (place if left else count - 1 - place), 1 - margin if left else count + margin
        line([rank, rank, edge], [0, y, y], "#777777")
        weight = "bold" if name in (own or ()) else "normal"
        text(edge + (-0.3 if left else 0.3) * margin, y, label, "right" if left else "left", weight)
    critical = ranking.critical_difference
    for row, members in enumerate(groups):
        y = 0.15 + 0.11 * row
        if ranking.control and critical:
            line(
                [max(ranks[ranking.control] - critical, 1), min(ranks[ranking.control] + critical, count)],
                [y, y],
                ACCENT,
                2.2,
            )
        line(members, [y] * len(members), ACCENT, 2.2, "o")
    caption = TEST_TITLES[ranking.test] + (f" against {printable(ranking.control)}" if ranking.control else "")
    metric = "optimistic eer-min" if ranking.metric == "eer-min" else ranking.metric
    caption += f", alpha {ranking.alpha:g}, {metric} on {ranking.extent()}"
    if critical is not None:
        line([1, min(1 + critical, count)], [-0.4, -0.4], width=1.2, marker="|")
        remark = ", longer than the axis" if critical > count - 1 else ""
        caption = f"CD = {critical:.2f}{remark} ({caption})"
    text(1, -0.56 if critical else -0.42, caption, "left")
    if title:
        text(1, -0.76, title, "left")
    return figure
