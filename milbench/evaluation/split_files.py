"""Folds and out-of-fold scores as CSV."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from milbench.data.loading import Dataset
from milbench.data.options import ReadOptions
from milbench.errors import InputError, some
from milbench.evaluation.cell import Cell
from milbench.folds import Split
from milbench.tables.columns import BAG_NAMES, find_column, header_row, plain
from milbench.tables.delimited import is_number, read_small_table, reading
from milbench.tasks.labels import canonical
from milbench.text import MISSING, inert, to_csv

_COLUMNS = {
    "fold": ("fold",),
    "repeat": ("repeat", "repetition"),
    "role": ("role", "split", "set"),
    "dataset": ("dataset",),
}


def read_splits(path: Path, dataset: Dataset, options: ReadOptions) -> list[Split]:
    """With a role column, each fold lists its train and test bags. Otherwise a row names a bag's test fold."""
    with reading(path):
        bag_names = (*BAG_NAMES, "id", "slideid", plain(options.bag_column or "bag"))
        table = read_small_table(path, options, lambda head: header_row(head, bag_names) or 0)
        names = list(table.columns)
        found = {
            key: find_column(names, None, usual, "another name")
            for key, usual in (_COLUMNS | {"bag": bag_names}).items()
        }
        rows = table.iloc[:, [index for index in found.values() if index is not None]]
        rows = rows.set_axis([key for key, index in found.items() if index is not None], axis=1)
        if "bag" not in rows or not ("fold" in rows or "role" in rows):
            raise InputError(f"the columns are {some(names)}. Expected bag and fold, and optionally repeat and role.")
        if "dataset" in rows and rows["dataset"].nunique() > 1:
            rows = rows[rows["dataset"].isin([dataset.name, inert(dataset.name)])]
            if rows.empty:
                raise InputError(f"it has no rows for the dataset {dataset.name}.")
        if (blank := rows == "").any(axis=None):
            raise InputError(f"Row {blank.any(axis=1).idxmax()} has an empty cell. Fill it in.")
        ids = dataset.bags.ids.tolist()
        places = {inert(name): place for place, name in enumerate(ids)} | {
            name: place for place, name in enumerate(ids)
        }
        if unknown := [name for name in rows["bag"].unique() if name not in places]:
            raise InputError(f"{dataset.name} has no bag {some(unknown)}. Its ids look like {some(ids, 3)}.")
        rows = rows.assign(bag=rows["bag"].map(places), **{key: _numbered(rows, key) for key in ("repeat", "fold")})
        if "role" in rows:
            rows = rows.assign(role=rows["role"].str.lower().str.removesuffix("ing"))
            if other := set(rows["role"]) - {"train", "test"}:
                raise InputError(f"a role is train or test, not {some(sorted(other))}. Rename or remove those rows.")
        if unused := [ids[place] for place in np.setdiff1d(np.arange(len(ids)), rows["bag"])]:
            logging.getLogger(__name__).warning(
                "%s does not list the bags %s, so they are not used.", path, some(unused)
            )
        return [split for _, part in rows.groupby("repeat") for split in _repeat_splits(part, dataset)]


def _numbered(rows: Any, column: str) -> Any:
    """Any names for the folds or repeats, as 0, 1, 2 in their natural order."""
    if column not in rows:
        return 0
    names = rows[column].map(canonical)
    numeric = names.map(is_number)
    # Otherwise a slip such as NA or #REF! would become a fold of its own.
    if (odd := names.isin(MISSING) | names.str.startswith("#") | (numeric.any() & ~numeric)).any():
        row = odd.idxmax()
        raise InputError(f"Row {row}: {rows[column][row]!r} is no {column}. Give every {column} a number, or a name.")
    return names.map(
        {name: number for number, name in enumerate(sorted(set(names), key=lambda name: (len(name), name)))}
    )


def _repeat_splits(rows: Any, dataset: Dataset) -> list[Split]:
    bags, splits = dataset.bags, []
    for fold, part in rows.groupby("fold"):
        if "role" in rows:
            train, test = (np.unique(part["bag"][part["role"] == role]) for role in ("train", "test"))
        else:
            train, test = np.unique(rows["bag"][rows["fold"] != fold]), np.unique(part["bag"])
        where = f"The fold that starts at row {part.index[0]}"
        if len(both := np.intersect1d(train, test)):
            raise InputError(
                f"{where} has the bag {some(bags.ids[both])} on both sides, train and test. Keep it on one."
            )
        if bags.groups is not None and len(shared := np.intersect1d(bags.groups[train], bags.groups[test])):
            raise InputError(f"{where} has the group {some(shared)} on both sides, train and test. Keep it on one.")
        if not len(test) or len(set(bags.labels[train])) < 2:
            raise InputError(f"{where} needs test bags, and training bags of both classes.")
        splits.append(Split(int(part["repeat"].iloc[0]), int(fold), train, test))
    return splits


def splits_csv(datasets: Sequence[tuple[Dataset, list[Split]]]) -> str:
    rows = [
        (dataset.name, split.repeat, split.fold, name, role)
        for dataset, splits in datasets
        for split in splits
        for role, members in (("train", split.train), ("test", split.test))
        for name in dataset.bags.ids[members].tolist()
    ]
    return to_csv([("dataset", "repeat", "fold", "bag", "role"), *rows])


def scores_csv(cells: Sequence[Cell], datasets: dict[str, Dataset]) -> str:
    rows = [
        (
            cell.model,
            cell.dataset,
            fold.repeat,
            fold.fold,
            str(datasets[cell.dataset].bags.ids[bag]),
            cell.labels[bag],
            score,
        )
        for cell in cells
        for fold in cell.ordered()
        for bag, score in zip(fold.test, fold.scores.tolist(), strict=True)
    ]
    return to_csv([("model", "dataset", "repeat", "fold", "bag", "label", "score"), *rows])
