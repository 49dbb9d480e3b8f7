"""From the models and datasets that were asked for to the cells that they make, before anything is trained."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from milbench.bags import coordinates_hash, notes_of
from milbench.data.catalogue.entries import expand_suites, suites
from milbench.data.catalogue.sources import Sources
from milbench.data.loading import Dataset, check_name, open_dataset
from milbench.data.options import ReadOptions
from milbench.errors import InputError, WorkError, some
from milbench.evaluation.settings import Settings
from milbench.folds import CrossValidation, Split, make_splits, splits_digest
from milbench.models.contract import UsesDevice, offers
from milbench.models.parameters import as_json
from milbench.models.specs.spec import Spec, changed_parameters, resolved_parameters
from milbench.results.cell import Cell
from milbench.tasks import task_of

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Plan:
    """A cell, with what it takes to train it. Without a dataset, the cell has failed already and says why."""

    cell: Cell
    spec: Spec
    model: Any = None
    dataset: Dataset | None = None
    splits: list[Split] = field(default_factory=list)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    device: str | None = None

    def __str__(self) -> str:
        return f"{self.cell.model} on {self.cell.dataset}"

    @property
    def data(self) -> Dataset:
        assert self.dataset is not None
        return self.dataset


def plan_cells(specs: Sequence[Spec], items: Sequence[Any], settings: Settings, sources: Sources) -> list[Plan]:
    """Dataset by dataset. An item is a suite, anything that `load` takes, or a (name, that) pair.

    A dataset that cannot be had, or split, stops no other.
    """
    plans, refusals, options = list[Plan](), [], options_for(specs, settings)
    suited = {name for item in items if isinstance(item, str) for name in suites().get(item.lower(), ())}
    items = _without_suites(items)
    for name, dataset in _open_datasets(items, options, sources):
        if isinstance(dataset, WorkError):
            plans += [_failed(spec, name, dataset, settings) for spec in specs]
            continue
        dataset, protocol, splits = _given_splits(dataset, options, settings, sources)
        bags = dataset.bags
        try:
            task = task_of(bags.labels, bags.task)
            splits = splits or make_splits(bags.labels, protocol, bags.groups, task, bags.class_names)
        except InputError as error:
            refusals.append(InputError(f"{name}: {error}"))
            plans += [_failed(spec, name, refusals[-1], settings) for spec in specs]
            continue
        takers = takers_of(specs, task.name, dataset.name, dataset.source in suited)
        plans += plan_dataset(takers, dataset, protocol, splits, settings)
    if not plans:
        raise InputError("None of these models takes the task of these datasets. `milbench models` lists their tasks.")
    if len(plans) == len(refusals) * len(specs) and not any(plan.dataset for plan in plans):
        raise refusals[0]
    return plans


def _without_suites(items: Sequence[Any]) -> list[Any]:
    expanded: list[Any] = []
    for item in items:
        names = expand_suites([item]) if isinstance(item, str) else None
        expanded += [item] if names is None else [name for name in names if name not in filter(_is_text, expanded)]
    return expanded


def _is_text(item: Any) -> bool:
    return isinstance(item, str)


def takers_of(specs: Sequence[Spec], task: str, dataset: str, from_suite: bool = False) -> list[Spec]:
    """A pair that does not apply is skipped if a group or suite made it, and refused if it was named outright."""
    others = [spec for spec in specs if task not in spec.model.supported_tasks()]
    if named := [spec for spec in others if not (spec.from_group or from_suite)]:
        raise InputError(
            f"{named[0].name} does not take {task}, the task of {dataset}; it takes "
            f"{some(named[0].model.supported_tasks())}. `milbench models` lists each model's tasks."
        )
    if others:
        log.info("%s: skipping the models that do not take %s: %s.", dataset, task, some([s.name for s in others], 30))
    return [spec for spec in specs if task in spec.model.supported_tasks()]


def options_for(specs: Sequence[Spec], settings: Settings) -> ReadOptions:
    """Missing values are let through if any of the models fills them."""
    allowed = settings.options.allow_missing or any(spec.model.impute for spec in specs)
    return replace(settings.options, allow_missing=allowed)


def _open_datasets(
    items: Sequence[Any], options: ReadOptions, sources: Sources
) -> Iterator[tuple[str, Dataset | WorkError]]:
    named = [item if isinstance(item, tuple) and isinstance(item[0], str) else (None, item) for item in items]
    for _, data in named:
        check_name(data)
    opened: list[Dataset] = []
    for name, data in named:
        try:
            dataset = open_dataset(data, options, sources)
        except WorkError as error:
            yield name or str(data), error
            continue
        if name:
            dataset.name = dataset.family = name
        elif any(other.source == dataset.source for other in opened):
            continue
        if any(other.name == dataset.name for other in opened):
            dataset.name = str(data) if isinstance(data, str | Path) else f"{dataset.name}#{len(opened) + 1}"
        opened.append(dataset)
        yield dataset.name, dataset


def log_notes(dataset: Dataset) -> None:
    for note in notes_of(dataset.bags):
        log.log(note.log_level, "%s: %s", dataset.name, note.text)


def announce(dataset: Dataset) -> None:
    """Say how a user's data was read, and what could mislead in it."""
    if not dataset.in_catalogue:
        log_notes(dataset)
        for warning in dataset.warnings:
            log.warning("%s: %s", dataset.name, warning)


def _given_splits(
    dataset: Dataset, options: ReadOptions, settings: Settings, sources: Sources
) -> tuple[Dataset, CrossValidation, list[Split]]:
    """The splits of an external cohort or a split file, or none where milbench is to make them."""
    if settings.test is not None:
        from milbench.data.cohorts.external import join_external

        joined, other = join_external(dataset, settings.test, settings.test_labels or None, options, sources)
        for cohort in (dataset, other):
            if not cohort.in_catalogue:
                log_notes(cohort)
        announce(joined)
        split = Split(0, 0, *np.split(np.arange(len(joined.bags)), [len(dataset.bags)]))
        return joined, CrossValidation(1, 1, settings.protocol.seed), [split]
    announce(dataset)
    if not settings.splits:
        return dataset, settings.protocol, []
    from milbench.data.splits.files import read_splits

    splits = read_splits(settings.splits, dataset, settings.options)
    folds, repeats = (1 + max(getattr(split, name) for split in splits) for name in ("fold", "repeat"))
    return dataset, CrossValidation(folds, repeats, settings.protocol.seed), splits


def _name(spec: Spec, settings: Settings) -> str:
    return f"{spec.name}+tuned" if settings.tune and spec.grid() else spec.name


def _failed(spec: Spec, dataset: str, error: Exception, settings: Settings) -> Plan:
    cell = Cell(_name(spec, settings), dataset, settings.protocol, {}, "", "", np.array([]), 0)
    cell.failure, cell.error = "failed", str(error)
    return Plan(cell, spec)


def plan_dataset(
    specs: Sequence[Spec], dataset: Dataset, protocol: CrossValidation, splits: list[Split], settings: Settings
) -> list[Plan]:
    bags, plans = dataset.bags, []
    task = task_of(bags.labels, bags.task)
    groups = None if bags.groups is None else np.unique(bags.groups, return_inverse=True)[1]
    inputs = {
        "data": dataset.digest,
        "coordinates": coordinates_hash(bags),
        "splits": splits_digest(splits, bags.groups),
        "seed": protocol.seed,
    }
    for spec in specs:
        model = spec.for_dataset(*dataset.presets, impute=settings.impute).canonical()
        grid = spec.grid() if settings.tune else {}
        device = settings.torch_device if offers(model, UsesDevice) else None
        identity = {
            "method": spec.own_class.__qualname__,
            "revision": model.revision,
            "source": spec.source,
            "parameters": changed_parameters(model),
            "grid": {name: as_json(values) for name, values in grid.items()},
            "device": "torch-" + device.partition(":")[0] if device else "cpu",
            **inputs,
        }
        cell = Cell(
            model=_name(spec, settings),
            dataset=dataset.name,
            protocol=protocol,
            identity=identity,
            source=dataset.source,
            family=dataset.family,
            labels=bags.labels,
            planned=len(splits),
            task=task,
            parameters=resolved_parameters(model),
            groups=groups,
            class_names=bags.class_names,
        )
        plans.append(Plan(cell, spec, model, dataset, splits, grid, device))
    return plans
