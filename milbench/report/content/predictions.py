"""A saved model's answers as rows of a table."""

import numpy as np

from milbench.bags import Bags
from milbench.report.content.numbers import decimals_for, number
from milbench.tasks import Task


def bag_rows(bags: Bags, columns: dict[str, np.ndarray]) -> list[tuple[object, ...]]:
    values = [column.tolist() for column in columns.values()]
    return [("bag", *columns), *zip(bags.ids.tolist(), *values, strict=True)]


def instance_rows(bags: Bags, values: np.ndarray) -> list[tuple[object, ...]]:
    """Instances count from 1 within their bag, in the file's order."""
    first_of_bag = np.repeat(bags.offsets[:-1], bags.sizes)
    columns = {
        "bag": np.repeat(bags.ids, bags.sizes).tolist(),
        "instance": (np.arange(bags.n_instances) - first_of_bag + 1).tolist(),
        "score": values.tolist(),
    }
    if bags.coords is not None:
        for axis, places in zip("xy", bags.coords.T.tolist(), strict=False):
            columns[axis] = ["" if np.isnan(place) else f"{place:.15g}" for place in places]
    if bags.slides is not None and bags.slide_names is not None:
        columns["slide"] = [bags.slide_names[slide] for slide in bags.slides]
    return [tuple(columns), *zip(*columns.values(), strict=True)]


def metrics_line(task: Task, y: np.ndarray, scores: np.ndarray) -> str:
    values = {name: folds[0] for name, folds in task.measure([y], [scores]).items()}
    values.pop("eer-min", None)  # it chooses its threshold on these very labels
    figures = ", ".join(f"{name} {number(value, decimals_for([value]))}" for name, value in values.items())
    remark = " These labels leave some metrics undefined." if np.isnan(list(values.values())).any() else ""
    return f"Against the labels of these {len(y):,} bags: {figures}.{remark}"
