"""Which models and datasets make up a task's leaderboard. The choice looks at the gaps, never at the figures."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from milbench.identities import ModelId
from milbench.report.selection.cells import Filter
from milbench.report.selection.naming import Names
from milbench.report.statistics.ranking import LARGEST_SMALL_FAMILY, Method, counted_as
from milbench.report.statistics.scores import Scores, complete_block
from milbench.results.cell import Cell
from milbench.results.experiments import EMBEDDED, TOPOLOGIES

# To take in one more method, a board may give up datasets, but it keeps at least this many and this share of them.
FEWEST_DATASETS = 5
SMALLEST_SHARE = 0.75

Finished = Mapping[str, np.ndarray]  # by a model's stored name, whether it has finished each dataset


@dataclass(frozen=True)
class Entrants:
    own: Sequence[str] = ()  # the stored names of the models that the user added
    variants: bool = False
    named: bool = False  # the user chose the models
    datasets_named: bool = False

    @classmethod
    def of(cls, own: Sequence[str], wanted: Filter, variants: bool = False) -> "Entrants":
        every = "all" in [name.lower() for name in wanted.models]
        named = bool(wanted.models) and not every
        return cls(own, variants=variants or every, named=named, datasets_named=bool(wanted.datasets))


@dataclass
class Board:
    """Names are as shown. Every one of `models` has finished every one of `datasets`."""

    models: list[str]
    datasets: list[str]
    weights: np.ndarray  # of the datasets
    listed_models: list[str]  # these have a row in the table of figures, even if they are not ranked
    listed_datasets: list[str]
    other_datasets: list[str]


def swept_built_ins(own: list[Cell]) -> set[str]:
    """Where the user has tried several settings of a built-in method, they are an ablation and not new models."""
    variants: dict[str, set[str]] = {}
    for cell in own:
        if cell.model_id.named_settings and not cell.is_users_code:
            variants.setdefault(cell.model_id.plain.name, set()).add(cell.model)
    return {model for models in variants.values() if len(models) > 1 for model in models}


def choose_board(scores: Scores, cells: list[Cell], entrants: Entrants, names: Names, method: Method) -> Board:
    """The cells have their stored names, and the scores those that are shown."""
    ids = {cell.model: cell.model_id for cell in cells}
    finished = dict(zip(map(names.stored, scores.models), ~np.isnan(scores.values.T), strict=True))
    control = [model for model in finished if names.shown(model) == method.control]
    own_cells = [cell for cell in cells if cell.model in entrants.own]
    if entrants.named:
        rows = list(finished)
    else:
        rows = _one_per_method(finished, ids, own_cells, pinned=[*names.given, *control])
    users_code = {cell.model for cell in own_cells if cell.is_users_code}
    rows.sort(key=lambda model: (model not in users_code, -finished[model].sum()))

    own = [model for model in rows if model in entrants.own and finished[model].any()]
    reference = [finished[model] for model in rows if model not in entrants.own]
    datasets_were_chosen = entrants.datasets_named or bool(own)
    kept = np.ones(len(scores.datasets), bool)
    if not datasets_were_chosen:
        # By default, rank on the datasets that most reference models have finished.
        common = np.sum(reference, axis=0) > len(reference) / 2
        if common.any():
            kept = common
    finished_by_all = np.all([finished[model] for model in rows], axis=0)
    required = rows if entrants.named and finished_by_all.sum() > 1 else control + own[:1]
    for model in required:
        if (kept & finished[model]).sum() > 1:
            kept = kept & finished[model]
    kept = _widest_field(kept, reference, _weights(scores, kept, method))
    kept = _with_two_models(kept, [finished[model] for model in rows])

    complete = {model for model in finished if finished[model][kept].all()}
    if entrants.variants:
        rows += [model for model in finished if model not in rows]
    elif not entrants.named:
        rows = _tuned_where_complete([ids[model] for model in rows], complete, control)
    ranked = [names.shown(model) for model in rows if model in complete]
    datasets = list(compress(scores.datasets, kept))
    return Board(
        models=ranked,
        datasets=datasets,
        weights=_weights(scores, kept, method)[kept],
        listed_models=[model for model in scores.models if names.stored(model) in rows],
        listed_datasets=scores.datasets if datasets_were_chosen or not ranked else datasets,
        other_datasets=_by_family(scores, ~kept),
    )


def _with_two_models(kept: np.ndarray, finished: list[np.ndarray]) -> np.ndarray:
    """If these datasets leave nothing to rank, those of the largest block without gaps."""
    if sum(datasets[kept].all() for datasets in finished) >= 2:
        return kept
    block = complete_block(np.reshape(finished, (-1, len(kept))).T)
    return np.isin(np.arange(len(kept)), block[0]) if block else kept


def _tuned_where_complete(models: list[ModelId], complete: Collection[str], control: Collection[str]) -> list[str]:
    rows = []
    for model in models:
        tuned = replace(model, tuned=True).name
        rows.append(tuned if tuned in complete and model.name not in control else model.name)
    return list(dict.fromkeys(rows))


def _by_family(scores: Scores, chosen: np.ndarray) -> list[str]:
    """The datasets' names, or only their number where a family has many."""
    families = list(compress(scores.families, chosen))
    sizes = Counter(families)
    names = []
    for name, family in zip(compress(scores.datasets, chosen), families, strict=True):
        names.append(f"{sizes[family]} of {family}" if sizes[family] > LARGEST_SMALL_FAMILY else name)
    return list(dict.fromkeys(names))


def _one_per_method(
    finished: Finished, ids: Mapping[str, ModelId], own: list[Cell], pinned: Collection[str]
) -> list[str]:
    """A method's plain form or, if the user has run only variants of their own, the one with the most datasets.

    A model that the user has given a name, and their only variant of a built-in method, have rows as well.
    """
    methods: dict[str, list[str]] = {}
    for model in finished:
        method = ids[model].plain.name
        methods.setdefault(EMBEDDED if method in TOPOLOGIES else method, []).append(model)
    added = {cell.model for cell in own}
    users_code = {cell.model for cell in own if cell.is_users_code}
    with_own_row = (added - users_code - swept_built_ins(own)) | set(pinned)
    rows = []
    for method, models in methods.items():
        candidates = [model for model in models if ids[model].untuned.name == method]
        others = [model for model in models if model in with_own_row and model not in candidates]
        if not (candidates or others):
            candidates = [model for model in models if model in added]
        if candidates:
            rows.append(max(candidates, key=lambda model: (finished[model].sum(), not ids[model].tuned)))
        rows += others
    return rows


def _weights(scores: Scores, kept: np.ndarray, method: Method) -> np.ndarray:
    """The datasets that share a row of the ranking share a weight of 1."""
    units = counted_as([*compress(scores.datasets, kept)], [*compress(scores.families, kept)], method)
    weights = np.zeros(len(kept))
    weights[kept] = [1 / units.count(unit) for unit in units]
    return weights


def _widest_field(kept: np.ndarray, done: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """The datasets that remain when methods join, fullest first, unless they would cost too many."""
    total = weights.sum()
    least = min(total, max(FEWEST_DATASETS, SMALLEST_SHARE * total)) - 1e-9  # sums of fractions are inexact
    for finished in sorted(done, key=lambda finished: -weights[finished].sum()):
        if weights[kept & finished].sum() >= least:
            kept = kept & finished
    return kept
