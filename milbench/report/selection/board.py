"""Which models and datasets make up a task's leaderboard. The choice looks at the gaps, never at the figures."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from milbench.report.selection.cells import Filter
from milbench.report.selection.naming import TUNED, Names, parts_of
from milbench.report.statistics.ranking import LARGEST_SMALL_FAMILY, Method, Scores, complete_block, counted_as
from milbench.results.cell import Cell
from milbench.results.experiments import EMBEDDED, TOPOLOGIES

# To take in one more method, a board may give up datasets, but it keeps at least this many and this share of them.
FEWEST_DATASETS, SMALLEST_SHARE = 5, 0.75


@dataclass(frozen=True)
class Entrants:
    own: Sequence[str] = ()  # the stored names of the models that the user added
    variants: bool = False
    named: bool = False  # the user chose the models
    datasets_named: bool = False

    @classmethod
    def of(cls, own: Sequence[str], wanted: Filter, variants: bool = False) -> "Entrants":
        every = "all" in [name.lower() for name in wanted.models]
        return cls(own, variants or every, bool(wanted.models) and not every, bool(wanted.datasets))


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
    variants = {cell.model for cell in own if not cell.identity["source"] and parts_of(cell.model).settings}
    tried = Counter(parts_of(model).method for model in variants)
    return {model for model in variants if tried[parts_of(model).method] > 1}


def choose_board(scores: Scores, cells: list[Cell], entrants: Entrants, names: Names, method: Method) -> Board:
    """The cells have their stored names, and the scores those that are shown."""
    done = dict(zip(map(names.stored, scores.models), ~np.isnan(scores.values.T), strict=True))
    control = [model for model in done if names.shown(model) == method.control]
    own_cells = [cell for cell in cells if cell.model in entrants.own]
    rows = list(done) if entrants.named else _one_per_method(done, own_cells, [*names.given, *control])
    code = {cell.model for cell in own_cells if cell.identity["source"]}
    rows.sort(key=lambda model: (model not in code, -done[model].sum()))
    own = [model for model in rows if model in entrants.own and done[model].any()]
    field, chosen = [model for model in rows if model not in entrants.own], entrants.datasets_named or bool(own)

    kept = np.ones(len(scores.datasets), bool)
    if not chosen and (usual := 2 * sum((done[model] for model in field), 0 * kept) > len(field)).any():
        kept = usual
    if entrants.named and np.all([done[model] for model in rows], axis=0).sum() > 1:
        required = rows
    else:
        required = control + own[:1]
    for model in required:
        if (kept & done[model]).sum() > 1:
            kept = kept & done[model]
    kept = _widest_field(kept, [done[model] for model in field], _weights(scores, kept, method))

    def covers(model: str) -> bool:
        return model in done and bool(done[model][kept].all())

    if sum(map(covers, rows)) < 2 and (block := complete_block(np.reshape([done[m] for m in rows], (-1, len(kept))).T)):
        kept = np.isin(np.arange(len(kept)), block[0])
    if entrants.variants:
        rows += [model for model in done if model not in rows]
    elif not entrants.named:
        tuned = (model + TUNED if covers(model + TUNED) and model not in control else model for model in rows)
        rows = list(dict.fromkeys(tuned))
    ranked = [names.shown(model) for model in rows if covers(model)]
    datasets = list(compress(scores.datasets, kept))
    return Board(
        ranked,
        datasets,
        _weights(scores, kept, method)[kept],
        [model for model in scores.models if names.stored(model) in rows],
        scores.datasets if chosen or not ranked else datasets,
        _by_family(scores, ~kept),
    )


def _by_family(scores: Scores, chosen: np.ndarray) -> list[str]:
    """The datasets' names, or only their number where a family has many."""
    sizes = Counter(compress(scores.families, chosen))
    names = (
        f"{sizes[family]} of {family}" if sizes[family] > LARGEST_SMALL_FAMILY else name
        for name, family in compress(zip(scores.datasets, scores.families, strict=True), chosen)
    )
    return list(dict.fromkeys(names))


def _one_per_method(done: dict[str, np.ndarray], own: list[Cell], pinned: Collection[str]) -> list[str]:
    """A method's plain form or, if the user has run only variants of their own, the one with the most datasets.

    A model that the user has given a name, and their only variant of a built-in method, have rows as well.
    """
    methods: dict[str, list[str]] = {}
    for model in done:
        method = parts_of(model).method
        methods.setdefault(EMBEDDED if method in TOPOLOGIES else method, []).append(model)
    added, code = {cell.model for cell in own}, {cell.model for cell in own if cell.identity["source"]}
    extra, rows = (added - code - swept_built_ins(own)) | set(pinned), []
    for method, models in methods.items():
        plain = [model for model in models if model.removesuffix(TUNED) == method]
        others = [model for model in models if model in extra and model not in plain]
        if not (plain or others):
            plain = [model for model in models if model in added]
        if plain:
            rows.append(max(plain, key=lambda model: (done[model].sum(), not model.endswith(TUNED))))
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
    least = min(weights.sum(), max(FEWEST_DATASETS, SMALLEST_SHARE * weights.sum())) - 1e-9
    for finished in sorted(done, key=lambda finished: -weights[finished].sum()):
        if weights[kept & finished].sum() >= least:
            kept = kept & finished
    return kept
