"""Finding the models that are one method with different values of some parameters."""

from dataclasses import dataclass

import numpy as np

from milbench.report.selection.naming import Names, is_baseline, parts_of
from milbench.report.statistics.ranking import Scores
from milbench.results.cell import Cell

CAUTION = "The best row was chosen on test folds, so its figure is optimistic. For a fair one, use run --tune."


@dataclass
class Ablation:
    method: str
    settings: list[dict[str, str]]  # for each of the models of `scores`, the parameters that vary
    scores: Scores


def find_ablations(cells: list[Cell], scores: Scores, names: Names) -> list[Ablation]:
    """The cells have their stored names, and the scores those that are shown."""
    methods: dict[str, dict[str, list[Cell]]] = {}
    for cell in cells:
        if cell.finished and not (parts := parts_of(cell.model)).tuned and not is_baseline(cell.model):
            methods.setdefault(parts.method, {}).setdefault(cell.model, []).append(cell)
    found = (_ablation(variants, scores, names) for variants in methods.values() if len(variants) > 1)
    return [ablation for ablation in found if ablation]


def _ablation(variants: dict[str, list[Cell]], scores: Scores, names: Names) -> Ablation | None:
    known = ~np.isnan(scores.only(scores.datasets, [*map(names.shown, variants)]).values)
    datasets = [dataset for dataset, row in zip(scores.datasets, known, strict=True) if row.sum() > 1]
    typed = {model: parts_of(model).settings for model in variants}
    parameters = list(dict.fromkeys(name for settings in typed.values() for name in settings))
    values = {
        model: {name: typed[model].get(name) or _default(name, cells, datasets) for name in parameters}
        for model, cells in variants.items()
    }
    varied = [name for name in parameters if len({settings[name] for settings in values.values()}) > 1]
    if not (datasets and varied):
        return None
    models = sorted(variants, key=lambda model: [_order(values[model][name]) for name in varied])
    # The method is called what its variants are, without their settings.
    renamed = names.short | names.inherited
    short = next((renamed[model] for model in models if model in renamed), models[0])
    method = parts_of(short).method
    if parts_of(short).location.endswith(".py"):
        method = method.rpartition(":")[2]
    settings = [{name: values[model][name] for name in varied} for model in models]
    return Ablation(method, settings, scores.only(datasets, [*map(names.shown, models)]))


def _default(name: str, cells: list[Cell], datasets: list[str]) -> str:
    """The value of a parameter that a model's name leaves out. A preset may make it differ between datasets."""
    values = {str(cell.parameters.get(name, "default")) for cell in cells if cell.dataset in datasets}
    return values.pop() if len(values) == 1 else "default"


def _order(value: str) -> tuple[float, str]:
    try:
        return float(value), ""
    except ValueError:
        return np.inf, value
