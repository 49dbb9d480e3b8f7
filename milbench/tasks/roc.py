"""The metrics of two classes, from out-of-fold scores.

A report needs a ROC curve for each of 50,000 folds, which scikit-learn would take half a minute over. So all the folds
of a cell are swept at once here, and the tests hold the result to scikit-learn's.
"""

from collections.abc import Sequence

import numpy as np


class Sweep:
    """The true and false positives of each fold (a row) as the threshold falls. Tied scores pass together."""

    def __init__(self, labels: Sequence[np.ndarray], scores: Sequence[np.ndarray]) -> None:
        sizes = np.array([len(fold) for fold in scores])
        real = np.arange(sizes.max()) < sizes[:, None]
        padded, positive = np.full(real.shape, -np.inf), np.zeros(real.shape, bool)
        padded[real], positive[real] = np.concatenate(scores), np.concatenate(labels)
        self.hits = (positive & (padded > 0)).sum(axis=1)
        self.rejections = (real & ~positive & (padded <= 0)).sum(axis=1)
        order = np.argsort(-padded, axis=1)
        padded, positive = np.take_along_axis(padded, order, 1), np.take_along_axis(positive, order, 1)
        last_of_tie = np.ones(real.shape, bool)
        last_of_tie[:, :-1] = padded[:, :-1] != padded[:, 1:]
        self.true, self.false = np.zeros((2, len(sizes), sizes.max() + 1))
        for counts, members in ((self.true, positive), (self.false, real & ~positive)):
            counts[:, 1:] = np.maximum.accumulate(members.cumsum(axis=1) * last_of_tie, axis=1)
        self.positives, self.negatives, self.sizes = self.true[:, -1], self.false[:, -1], sizes

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates; NaN for a fold with one class."""
        with np.errstate(invalid="ignore"):
            return self.false / self.negatives[:, None], self.true / self.positives[:, None]

    def best_accuracy(self) -> np.ndarray:
        """With the threshold chosen on the fold itself. For the audit only."""
        return ((self.true - self.false).max(axis=1) + self.negatives) / self.sizes

    def metrics(self) -> dict[str, np.ndarray]:
        """Each metric's value for each fold."""
        (fpr, tpr), rows = self.roc(), np.arange(len(self.sizes))
        gap = fpr + tpr - 1  # rises from -1 to 1, and is 0 where the two error rates are equal
        after = (gap >= 0).argmax(axis=1)
        with np.errstate(invalid="ignore"):
            sensitivity, specificity = self.hits / self.positives, self.rejections / self.negatives
            part = gap[rows, after] / (gap[rows, after] - gap[rows, after - 1])
        return {
            "accuracy": (self.hits + self.rejections) / self.sizes,
            "balanced-accuracy": (sensitivity + specificity) / 2,
            "sensitivity": sensitivity,
            "specificity": specificity,
            "auc": np.trapezoid(tpr, fpr, axis=1),
            "eer": fpr[rows, after] * (1 - part) + fpr[rows, after - 1] * part,
            "eer-min": (fpr + 1 - tpr).min(axis=1) / 2,
        }
