"""What targets mean: one module per task."""

import numpy as np

from milbench.errors import unknown_name
from milbench.tasks.base import Metric, Task
from milbench.tasks.binary import Binary
from milbench.tasks.multiclass import Multiclass
from milbench.tasks.regression import Regression
from milbench.tasks.survival import Survival

__all__ = ["METRICS", "TASKS", "Metric", "Task", "find_metric", "task_of"]

# Of the tasks that recognise some targets, the first is taken.
TASKS: dict[str, Task] = {task.name: task for task in (Binary(), Multiclass(), Regression(), Survival())}
METRICS: dict[str, Metric] = {metric.name: metric for task in TASKS.values() for metric in task.metrics}


def task_of(y: np.ndarray, name: str | None = None) -> Task:
    """The named task if these targets could be its own, and otherwise the one that their type and values suggest."""
    if name in TASKS and TASKS[name].admits(y):
        return TASKS[name]
    return next((task for task in TASKS.values() if task.recognises(y)), TASKS["binary"])


def find_metric(name: str) -> Metric:
    if (key := name.lower().replace("_", "-")) not in METRICS:
        raise unknown_name("metric", name, METRICS)
    return METRICS[key]
