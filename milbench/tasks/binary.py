"""Two classes. A bag has one score, and above 0 means positive."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from milbench.tasks.base import Metric
from milbench.tasks.classes import ACCURACY, AUC, BALANCED_ACCURACY, Classification
from milbench.tasks.roc import Sweep


class Binary(Classification):
    name: ClassVar = "binary"
    metrics: ClassVar = (
        ACCURACY,
        BALANCED_ACCURACY,
        Metric("sensitivity", "Sensitivity", True),
        Metric("specificity", "Specificity", True),
        AUC,
        Metric("eer", "EER", False),
        Metric("eer-min", "EER-min (optimistic: its threshold is chosen on the test fold)", False),
    )
    headline: ClassVar = ("accuracy", "eer", "auc")
    loss_name: ClassVar = "cross-entropy"
    every_fold_needs_the_scarcest: ClassVar = False  # a fold with one class only goes without an AUC

    def admits(self, y: np.ndarray) -> bool:
        return y.dtype.names is None and len(np.unique(y)) <= 2

    def class_name(self, label: int, names: Sequence[str] | None = None) -> str:
        return "positive" if label else "negative"

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return (scores > 0).astype(int)

    def trivial_score(self, y: np.ndarray) -> float:
        return float(y.mean() - 0.5)

    def measure(self, targets: Sequence[np.ndarray], scores: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return Sweep(targets, scores).metrics()

    def measure_at_best_threshold(
        self, targets: Sequence[np.ndarray], scores: Sequence[np.ndarray]
    ) -> dict[str, np.ndarray]:
        sweep = Sweep(targets, scores)
        return {"accuracy": sweep.best_accuracy(), "balanced-accuracy": 1 - sweep.metrics()["eer-min"]}

    def auc(self, y: np.ndarray, scores: np.ndarray) -> float:
        from sklearn.metrics import roc_auc_score

        return float(roc_auc_score(y, scores))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return expit(np.stack([-logits, logits], axis=1))

    def numeric_targets(self, y: np.ndarray) -> np.ndarray:
        return y[:, None].astype(float)

    def loss(self, outputs: Any, target: Any) -> Any:
        from torch.nn.functional import softplus

        return softplus((1 - 2 * target[0]) * outputs[0])
