"""The plots of a cell in the HTML report."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from milbench.report.rendering import svg
from milbench.report.rendering.svg import BLUE, ORANGE, SIDE, escaped
from milbench.results.cell import Cell
from milbench.tasks.multiclass import confusion
from milbench.tasks.roc import Sweep

MOST_POINTS = 2000
MOST_CURVES = 10
MOST_CLASSES_WITH_COUNTS = 8
CHARACTER_WIDTH = 6
_ZERO_TO_ONE = (0, 1)


def roc_curves(cells: Sequence[Cell], attributes: Sequence[str]) -> str:
    """Each repeat's pooled curve, averaged at fixed false positive rates."""
    false_rates = np.linspace(0, 1, 101)
    body = svg.DIAGONAL + svg.ticks(_ZERO_TO_ONE, _ZERO_TO_ONE)
    for cell, style in zip(cells, attributes, strict=True):
        tests, scores = zip(*cell.parts(pooled=True), strict=True)
        sweep = Sweep([cell.labels[test] for test in tests], scores)
        by_repeat = [np.interp(false_rates, *curve) for curve in zip(*sweep.roc(), strict=True)]
        true_rates = np.nan_to_num(np.mean(by_repeat, axis=0))
        points = " ".join(svg.points(false_rates, true_rates, _ZERO_TO_ONE, _ZERO_TO_ONE))
        body += f'<polyline points="0,200 {points}" {style}><title>{escaped(cell.model)}</title></polyline>'
    return svg.framed("ROC curves", body, "false positive rate", "true positive rate")


def confusion_matrix(cell: Cell) -> str:
    test, scores = cell.parts(pooled=True)[0]
    n_classes = scores.shape[1]
    counts = confusion(cell.labels[test], cell.task.predict(scores), n_classes)
    names = cell.class_names or [str(label) for label in range(n_classes)]
    side = SIDE / n_classes
    body = []
    for true, called in np.argwhere(counts):
        count = counts[true, called]
        share = count / counts[true].sum()
        x = called * side
        y = true * side
        body.append(
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{side:.1f}" height="{side:.1f}" fill="{BLUE}" opacity="{share:.2f}">'
            f"<title>{escaped(names[true])} called {escaped(names[called])}: {count}</title></rect>"
        )
        if n_classes <= MOST_CLASSES_WITH_COUNTS:
            kind = ' class="light"' if share > 0.6 else ""
            body.append(f'<text{kind} x="{x + side / 2:.1f}" y="{y + side / 2 + 3:.1f}">{count}</text>')
    named_every = math.ceil(n_classes / MOST_CLASSES_WITH_COUNTS)
    longest_name = int(side * named_every / CHARACTER_WIDTH)
    for label in range(0, n_classes, named_every):
        middle = (label + 0.5) * side
        body.append(f'<text x="{middle:.1f}" y="214">{escaped(names[label][:longest_name])}</text>')
        body.append(f'<text class="end" x="-4" y="{middle + 3:.1f}">{escaped(names[label][:6])}</text>')
    return svg.framed("Confusion matrix", "".join(body), "predicted class", "true class")


def predicted_against_true(cell: Cell) -> str:
    test, scores = cell.parts(pooled=True)[0]
    true = cell.labels[test]
    limits = svg.span(np.concatenate([true, scores]))
    step = math.ceil(len(test) / MOST_POINTS)
    # A line of no length is drawn as a dot, in far fewer bytes than a circle.
    dots = "".join(f"M{point}h0" for point in svg.points(true[::step], scores[::step], limits, limits))
    body = f'{svg.DIAGONAL}<path class="dots" stroke="{BLUE}" d="{dots}"/>{svg.ticks(limits, limits)}'
    return svg.framed("Predicted against true values", body, "true value", "predicted value")


def kaplan_meier(cell: Cell) -> str:
    """Bags are split at the median risk of their own fold, since the risks of different fits cannot be compared."""
    first_repeat = cell.ordered()[0].repeat
    folds = [fold for fold in cell.ordered() if fold.repeat == first_repeat]
    y = cell.labels[np.concatenate([fold.test for fold in folds])]
    is_high = np.concatenate([fold.scores > np.median(fold.scores) for fold in folds])
    times = svg.span(np.append(y["time"], 0))
    body = ""
    colours = {}
    for name, members, colour in (("low risk", y[~is_high], BLUE), ("high risk", y[is_high], ORANGE)):
        if not len(members):
            continue
        sample = stats.CensoredData.right_censored(members["time"], ~members["event"])
        curve = stats.ecdf(sample).sf
        steps = zip(svg.scaled(curve.quantiles, times), SIDE * (1 - curve.probabilities), strict=True)
        stairs = "".join(f"H{x:.1f}V{height:.1f}" for x, height in steps)
        body += f'<path class="line" stroke="{colour}" d="M0 0{stairs}"/>'
        colours[f"{name} ({len(members)} bags)"] = colour
    body += svg.ticks(times, _ZERO_TO_ONE)
    return svg.framed("Kaplan-Meier curves", body, "time", "share without an event") + svg.legend(colours)


def learning_curves(cell: Cell) -> str:
    """The first few folds' losses, with a dot at each chosen epoch. Empty if there are none."""
    folds = [fold for fold in cell.ordered() if any(fold.curves.values())][:MOST_CURVES]
    curves = [curve for fold in folds for curve in fold.curves.values()]
    all_losses = np.array([loss for curve in curves for loss in curve], float)
    if not np.isfinite(all_losses).any():
        return ""
    epoch_limits = (1, max(2, *map(len, curves)))
    loss_limits = svg.span(all_losses[np.isfinite(all_losses)])
    body = ""
    colours = {}
    for fold in folds:
        for name, colour in (("training", BLUE), ("validation", ORANGE)):
            losses = np.array(fold.curves.get(name, []), float)
            known = np.flatnonzero(np.isfinite(losses))
            if not len(known):
                continue
            epochs = known + 1
            points = svg.points(epochs, losses[known], epoch_limits, loss_limits)
            body += f'<path class="line faint" stroke="{colour}" d="M{"L".join(points)}"/>'
            colours[name] = colour
            point_at = dict(zip(epochs.tolist(), points, strict=True))
            chosen = fold.chosen.get("epoch")
            if isinstance(chosen, int) and chosen in point_at:
                body += f'<path class="chosen" stroke="{colour}" d="M{point_at[chosen]}h0"/>'
    body += svg.ticks(epoch_limits, loss_limits)
    return svg.framed("Learning curves", body, "epoch", "loss") + svg.legend(colours)


# By a task's `plot`: those drawn once for each model, with their titles, and those that all the models share.
PLOT_PER_MODEL: dict[str, tuple[str, Callable[[Cell], str]]] = {
    "confusion": ("Confusion matrices", confusion_matrix),
    "scatter": ("Predicted against true values", predicted_against_true),
    "kaplan-meier": ("Kaplan-Meier curves by predicted risk", kaplan_meier),
}
SHARED_PLOT: dict[str, Callable[[Sequence[Cell], Sequence[str]], str]] = {"roc": roc_curves}
