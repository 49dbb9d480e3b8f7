"""What a plot shows, apart from how it is drawn. The HTML page and the PDF files draw the same records."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy import stats

from milbench.results.cell import Cell
from milbench.tasks.multiclass import confusion
from milbench.tasks.roc import Sweep

MOST_POINTS = 2000
MOST_CURVES = 10
MOST_CLASSES_WITH_COUNTS = 8
BLUE = "#0b6aa8"
ORANGE = "#d55e00"
COLOURS = [BLUE, ORANGE, "#009e73", "#b0489a", "#c79200", "#56b4e9", "#7b4b2a", "#222222", "#888888", "#7a5fd0"]
DASHES = [(), (6, 3), (2, 2), (8, 2, 2, 2)]
ZERO_TO_ONE = (0, 1)
Range = tuple[float, float]


class Pen(NamedTuple):
    colour: str
    dashes: tuple[int, ...] = ()
    width: float = 1.4

    @classmethod
    def numbered(cls, index: int, bold: bool = False) -> "Pen":
        """Once the colours are used up, they return with other dashes."""
        dashes = DASHES[index // len(COLOURS) % len(DASHES)]
        return cls(COLOURS[index % len(COLOURS)], dashes, 2.6 if bold else 1.4)


class Series(NamedTuple):
    kind: Literal["line", "faint", "steps", "dots", "chosen"]
    x: np.ndarray
    y: np.ndarray
    pen: Pen
    label: str = ""


@dataclass
class Chart:
    subject: str
    x_title: str
    y_title: str
    series: list[Series]
    x_limits: Range = ZERO_TO_ONE
    y_limits: Range = ZERO_TO_ONE
    has_diagonal: bool = False


@dataclass
class Confusion:
    counts: np.ndarray  # (true class, predicted class)
    names: list[str]
    subject: str = "Confusion matrix"


Plot = Chart | Confusion


def span(values: np.ndarray) -> Range:
    """Round numbers on either side of the values."""
    low = float(values.min())
    high = float(values.max())
    if low == high:
        low -= 0.5
        high += 0.5
    round_numbers = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high)
    return float(round_numbers[0]), float(round_numbers[-1])


def roc_curves(cells: Sequence[Cell], pens: Sequence[Pen], labels: Sequence[str]) -> Chart:
    """The pooled curve of each repeat and seed, averaged at fixed false positive rates."""
    false_rates = np.linspace(0, 1, 101)
    series = []
    for cell, pen, label in zip(cells, pens, labels, strict=True):
        parts = [part for run in cell.without_thresholds().runs() for part in run.parts(pooled=True)]
        tests, scores = zip(*parts, strict=True)
        sweep = Sweep([cell.labels[test] for test in tests], scores)
        curves = [np.interp(false_rates, *curve) for curve in zip(*sweep.roc(), strict=True)]
        true_rates = np.nan_to_num(np.mean(curves, axis=0))
        series.append(Series("line", np.append(0, false_rates), np.append(0, true_rates), pen, label))
    return Chart("ROC curves", "false positive rate", "true positive rate", series, has_diagonal=True)


def confusion_matrix(cell: Cell) -> Confusion:
    test, scores = cell.parts(pooled=True)[0]
    n_classes = scores.shape[1]
    counts = confusion(cell.labels[test], cell.task.predict(scores), n_classes)
    return Confusion(counts, cell.class_names or [str(label) for label in range(n_classes)])


def predicted_against_true(cell: Cell) -> Chart:
    test, scores = cell.parts(pooled=True)[0]
    true = cell.labels[test]
    limits = span(np.concatenate([true, scores]))
    step = math.ceil(len(test) / MOST_POINTS)
    dots = Series("dots", true[::step], scores[::step], Pen(BLUE))
    subject = "Predicted against true values"
    return Chart(subject, "true value", "predicted value", [dots], limits, limits, has_diagonal=True)


def kaplan_meier(cell: Cell) -> Chart:
    """Bags are split at the median risk of their own fold, since the risks of different fits cannot be compared."""
    first_repeat = cell.ordered()[0].repeat
    folds = [fold for fold in cell.ordered() if fold.repeat == first_repeat]
    y = cell.labels[np.concatenate([fold.test for fold in folds])]
    is_high = np.concatenate([fold.scores > fold.median_risk() for fold in folds])
    series = []
    for name, members, colour in (("low risk", y[~is_high], BLUE), ("high risk", y[is_high], ORANGE)):
        if not len(members):
            continue
        sample = stats.CensoredData.right_censored(members["time"], ~members["event"])
        curve = stats.ecdf(sample).sf
        times = np.append(0, curve.quantiles)
        shares = np.append(1, curve.probabilities)
        series.append(Series("steps", times, shares, Pen(colour), f"{name} ({len(members)} bags)"))
    return Chart("Kaplan-Meier curves", "time", "share without an event", series, span(np.append(y["time"], 0)))


def learning_curves(cell: Cell) -> Chart | None:
    """The first few folds' losses, with a dot at each chosen epoch. None if the model recorded none."""
    folds = [fold for fold in cell.ordered() if any(fold.curves.values())][:MOST_CURVES]
    series = []
    for fold in folds:
        for name, colour in (("training", BLUE), ("validation", ORANGE)):
            losses = np.array(fold.curves.get(name, []), float)
            known = np.flatnonzero(np.isfinite(losses))
            if not len(known):
                continue
            epochs = known + 1
            series.append(Series("faint", epochs, losses[known], Pen(colour), name))
            chosen = fold.chosen.get("epoch")
            if isinstance(chosen, int) and chosen in epochs:
                series.append(Series("chosen", np.array([chosen]), losses[[chosen - 1]], Pen(colour)))
    if not series:
        return None
    last_epoch = max(2, *(len(curve) for fold in folds for curve in fold.curves.values()))
    loss_limits = span(np.concatenate([each.y for each in series]))
    return Chart("Learning curves", "epoch", "loss", series, (1, last_epoch), loss_limits)


# By a task's `plot`: those drawn once for each model, with their titles, and those that all the models share.
PLOT_PER_MODEL: dict[str, tuple[str, Callable[[Cell], Plot]]] = {
    "confusion": ("Confusion matrix", confusion_matrix),
    "scatter": ("Predicted against true values", predicted_against_true),
    "kaplan-meier": ("Kaplan-Meier curves by predicted risk", kaplan_meier),
}
SHARED_PLOT: dict[str, Callable[[Sequence[Cell], Sequence[Pen], Sequence[str]], Chart]] = {"roc": roc_curves}
