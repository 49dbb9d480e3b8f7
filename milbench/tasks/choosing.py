"""Which task a file's labels stand for, when nobody has said."""

import re

import numpy as np

from milbench.errors import TargetOptionError, some
from milbench.spelling import canonical
from milbench.tasks import TASKS, Task
from milbench.tasks.labels import natural_order
from milbench.tasks.target_rows import TargetRows

_WHOLE = re.compile(r"-?\d+")
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?")
_AMOUNT = re.compile(r"[<>≤≥~]?=? ?[+-]?\d+([.,]\d+)? ?[%a-zμ/]{0,6}")  # >10, 3.5 nM, 12.5%


def task_with_classes(count: int) -> Task:
    return TASKS["binary" if count == 2 else "multiclass"]


def suggested_task(rows: TargetRows) -> Task:
    if rows.positives or rows.known_classes:
        return TASKS["binary"]
    column = rows.columns["label"]
    labels = set(map(canonical, column.texts))
    numbers = [label for label in labels if _NUMBER.fullmatch(label)]
    # A stray word among numbers, such as >100, must not turn each number into a class.
    mostly_numbers = 2 * len(numbers) > len(labels)
    if mostly_numbers and not all(map(_WHOLE.fullmatch, numbers)):
        fractions, _ = np.modf(column.numbers())  # 1e3 is whole too
        if fractions.any():
            return TASKS["regression"]
    amounts = [label for label in labels if _AMOUNT.fullmatch(label)]
    mostly_amounts = len(labels) > 2 and 2 * len(amounts) > len(labels)
    if mostly_amounts and any(re.search(r"\d[.,]\d", label) for label in amounts):
        return TASKS["regression"]  # which names the first that is no plain number
    if len(labels) <= 2:
        return TASKS["binary"]
    if not mostly_numbers:
        return TASKS["multiclass"]
    raise TargetOptionError(
        f"The labels are {some(sorted(labels, key=natural_order))}, which could be classes or amounts. Use --task "
        "multiclass or --task regression, or --positive CLASS for one class against the rest."
    )
