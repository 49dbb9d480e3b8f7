"""Which task the targets of a fit have."""

import inspect
from types import FrameType

import numpy as np

from milbench.bags import Bags
from milbench.tasks import Task, task_of

_FRAMES_SEARCHED = 12


def are_own_labels(bags: Bags, y: np.ndarray) -> bool:
    """Whether what the bags say of their labels holds for `y`. Bags without labels can only be speaking of `y`."""
    if bags.labels is None:
        return True
    return bags.labels.dtype.kind == y.dtype.kind and bags.labels.tolist() == y.tolist()


def task_for(bags: object, y: np.ndarray) -> Task:
    """`y` decides. The bags' task counts only for their own labels, such as whole numbers that are amounts."""
    if isinstance(bags, Bags) and are_own_labels(bags, y):
        return task_of(y, bags.task)
    return task_of(y)


def task_being_split() -> Task | None:
    """The task of the targets for which scikit-learn is now choosing folds, if it is.

    With `cv=2`, it asks the unfitted model whether it classifies, and if so stratifies by each distinct target, which
    fails on times and amounts. Our models learn their task from `y`, and the question comes without it. To answer no
    would cost classes their stratified folds, so `y` is read from the function that asks.
    """
    frame: FrameType | None = inspect.currentframe()
    for _ in range(_FRAMES_SEARCHED):
        if frame is None:
            break
        is_splitting = frame.f_globals.get("__name__", "").startswith("sklearn.model_selection.")
        if is_splitting and frame.f_locals.get("y") is not None:
            return task_for(frame.f_locals.get("X"), np.asarray(frame.f_locals["y"]))
        frame = frame.f_back
    return None
