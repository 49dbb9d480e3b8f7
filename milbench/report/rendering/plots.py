"""The small plots of the HTML report.

They are written as SVG directly: matplotlib would take half a minute over the whole catalogue.
"""

import html
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy import stats

from milbench.results.cell import Cell
from milbench.tasks.multiclass import confusion
from milbench.tasks.roc import Sweep
from milbench.text import printable

SIDE = 200
BLUE, ORANGE = "#0b6aa8", "#d55e00"
COLOURS = [BLUE, ORANGE, "#009e73", "#b0489a", "#c79200", "#56b4e9", "#7b4b2a", "#222222", "#888888", "#7a5fd0"]
DASHES = ["none", "6 3", "2 2", "8 2 2 2"]
MOST_POINTS, MOST_CURVES, MOST_CLASSES_WITH_COUNTS = 2000, 10, 8
Range = tuple[float, float]


def escaped(text: str) -> str:
    return html.escape(printable(text))


def stroke(index: int, bold: bool = False) -> str:
    dashes = DASHES[index // len(COLOURS) % len(DASHES)]
    colour, width = COLOURS[index % len(COLOURS)], 2.6 if bold else 1.4
    return f'stroke="{colour}" stroke-dasharray="{dashes}" fill="none" stroke-width="{width}"'


def span(values: np.ndarray) -> Range:
    """Round numbers on either side of the values."""
    low, high = float(values.min()), float(values.max())
    ticks = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(*((low, high) if low < high else (low - 0.5, high + 0.5)))
    return float(ticks[0]), float(ticks[-1])


def scaled(values: np.ndarray, limits: Range, length: float = SIDE) -> np.ndarray:
    return length * (values - limits[0]) / (limits[1] - limits[0])


def _points(x: np.ndarray, y: np.ndarray, across: Range, up: Range) -> list[str]:
    return [f"{a:.1f},{SIDE - b:.1f}" for a, b in zip(scaled(x, across), scaled(y, up), strict=True)]


def _svg(subject: str, body: str, x_title: str, y_title: str) -> str:
    return (
        f'<svg class="plot" viewBox="-52 -8 268 244" role="img" aria-label="{subject}">'
        f'<path class="frame" d="M0 0H200V200H0Z"/>{body}<text x="100" y="230">{x_title}</text>'
        f'<text transform="translate(-42 100) rotate(-90)">{y_title}</text></svg>'
    )


def _ticks(across: Range, up: Range) -> str:
    def text(value: float) -> str:
        return f"{value:.0f}" if 100 <= abs(value) < 1e5 else f"{value:.3g}"

    return (
        f'<text x="0" y="214">{text(across[0])}</text><text x="200" y="214">{text(across[1])}</text>'
        f'<text class="end" x="-4" y="200">{text(up[0])}</text><text class="end" x="-4" y="8">{text(up[1])}</text>'
    )


def _key(entries: Sequence[tuple[str, str]]) -> str:
    return "".join(f'<span class="key" style="color:{colour}">{words}</span>' for words, colour in entries)


def roc_curves(cells: Sequence[Cell], attributes: Sequence[str]) -> str:
    """Each repeat's pooled curve, averaged at fixed false positive rates."""
    grid, body = np.linspace(0, 1, 101), '<path class="frame" d="M0 200L200 0"/>' + _ticks((0, 1), (0, 1))
    for cell, own in zip(cells, attributes, strict=True):
        tests, scores = zip(*cell.parts(pooled=True), strict=True)
        curves = zip(*Sweep([cell.labels[test] for test in tests], scores).roc(), strict=True)
        rates = np.nan_to_num(np.mean([np.interp(grid, *curve) for curve in curves], axis=0))
        points = " ".join(_points(grid, rates, (0, 1), (0, 1)))
        body += f'<polyline points="0,200 {points}" {own}><title>{escaped(cell.model)}</title></polyline>'
    return _svg("ROC curves", body, "false positive rate", "true positive rate")


def confusion_matrix(cell: Cell) -> str:
    test, scores = cell.parts(pooled=True)[0]
    classes = scores.shape[1]
    counts, side = confusion(cell.labels[test], cell.task.predict(scores), classes), SIDE / classes
    names, body = cell.class_names or [str(label) for label in range(classes)], []
    for true, called in np.argwhere(counts):
        count, x, y = counts[true, called], called * side, true * side
        share = count / counts[true].sum()
        body.append(
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{side:.1f}" height="{side:.1f}" fill="{BLUE}" opacity="{share:.2f}">'
            f"<title>{escaped(names[true])} called {escaped(names[called])}: {count}</title></rect>"
        )
        if classes <= MOST_CLASSES_WITH_COUNTS:
            kind = ' class="light"' if share > 0.6 else ""
            body.append(f'<text{kind} x="{x + side / 2:.1f}" y="{y + side / 2 + 3:.1f}">{count}</text>')
    step = -(-classes // MOST_CLASSES_WITH_COUNTS)
    for label in range(0, classes, step):
        middle, name = (label + 0.5) * side, names[label]
        body.append(f'<text x="{middle:.1f}" y="214">{escaped(name[: int(side * step / 6)])}</text>')
        body.append(f'<text class="end" x="-4" y="{middle + 3:.1f}">{escaped(name[:6])}</text>')
    return _svg("Confusion matrix", "".join(body), "predicted class", "true class")


def predicted_against_true(cell: Cell) -> str:
    test, scores = cell.parts(pooled=True)[0]
    true, step = cell.labels[test], -(-len(test) // MOST_POINTS)
    limits = span(np.concatenate([true, scores]))
    dots = "".join(f"M{point}h0" for point in _points(true[::step], scores[::step], limits, limits))
    body = f'<path class="frame" d="M0 200L200 0"/><path class="dots" stroke="{BLUE}" d="{dots}"/>'
    return _svg("Predicted against true values", body + _ticks(limits, limits), "true value", "predicted value")


def kaplan_meier(cell: Cell) -> str:
    """Bags are split at the median risk of their own fold, since the risks of different fits cannot be compared."""
    folds = [fold for fold in cell.ordered() if fold.repeat == cell.ordered()[0].repeat]
    y = cell.labels[np.concatenate([fold.test for fold in folds])]
    high = np.concatenate([fold.scores > np.median(fold.scores) for fold in folds])
    times, body, entries = span(np.append(y["time"], 0)), "", []
    for name, members, colour in (("low risk", y[~high], BLUE), ("high risk", y[high], ORANGE)):
        if len(members):
            curve = stats.ecdf(stats.CensoredData.right_censored(members["time"], ~members["event"])).sf
            steps = zip(scaled(curve.quantiles, times), SIDE * (1 - curve.probabilities), strict=True)
            stairs = "".join(f"H{x:.1f}V{height:.1f}" for x, height in steps)
            body += f'<path class="line" stroke="{colour}" d="M0 0{stairs}"/>'
            entries.append((f"{name} ({len(members)} bags)", colour))
    return _svg("Kaplan-Meier curves", body + _ticks(times, (0, 1)), "time", "share without an event") + _key(entries)


def learning_curves(cell: Cell) -> str:
    """The first few folds' losses, with a dot at each chosen epoch. Empty if there are none."""
    folds = [fold for fold in cell.ordered() if any(fold.curves.values())][:MOST_CURVES]
    losses = np.array([loss for fold in folds for curve in fold.curves.values() for loss in curve], float)
    if not np.isfinite(losses).any():
        return ""
    epochs = 1, max(2, *(len(curve) for fold in folds for curve in fold.curves.values()))
    limits, body, entries = span(losses[np.isfinite(losses)]), "", {}
    for fold in folds:
        for name, colour in (("training", BLUE), ("validation", ORANGE)):
            curve = np.array(fold.curves.get(name, []), float)
            if len(known := np.flatnonzero(np.isfinite(curve))):
                points = dict(zip((known + 1).tolist(), _points(known + 1, curve[known], epochs, limits), strict=True))
                body += f'<path class="line faint" stroke="{colour}" d="M{"L".join(points.values())}"/>'
                entries[name] = colour
                if isinstance(epoch := fold.chosen.get("epoch"), int) and epoch in points:
                    body += f'<path class="chosen" stroke="{colour}" d="M{points[epoch]}h0"/>'
    return _svg("Learning curves", body + _ticks(epochs, limits), "epoch", "loss") + _key(list(entries.items()))


# A task that is not here has all its models' curves in one plot, or no plot.
PLOT_PER_MODEL: dict[str, tuple[str, Callable[[Cell], str]]] = {
    "multiclass": ("Confusion matrices", confusion_matrix),
    "regression": ("Predicted against true values", predicted_against_true),
    "survival": ("Kaplan-Meier curves by predicted risk", kaplan_meier),
}
SHARED_PLOT: dict[str, Callable[[Sequence[Cell], Sequence[str]], str]] = {"binary": roc_curves}
