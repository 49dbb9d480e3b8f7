"""Folds and out-of-fold scores as CSV."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from milbench.bags import Bags
from milbench.data.loading import Dataset
from milbench.data.options import ReadOptions
from milbench.data.splits.checks import check_split, warn_of_shared_patients, warn_of_uneven_tests
from milbench.data.splits.ids import find_bags
from milbench.data.splits.layouts import EVERY_FOLD, read_rows
from milbench.data.splits.roles import BY_FOLD, TEST, TRAIN, UNUSED, VALIDATION
from milbench.errors import InputError, some
from milbench.folds import Split
from milbench.tables.delimited import blaming_file
from milbench.text import to_csv

log = logging.getLogger(__name__)


def read_splits(path: Path, dataset: Dataset, options: ReadOptions) -> list[Split]:
    """The splits in a file, or in a folder that has one file per fold."""
    bags, splits, titles = dataset.bags, list[Split](), []
    listed: dict[str, list[int]] = {}
    with blaming_file(path):
        files = _fold_files(path) if path.is_dir() else [path]
    for file in files:
        with blaming_file(file):
            if file.stem.lower().endswith("_descriptor"):
                raise InputError(
                    "this file of CLAM's only counts slides. Give the split file beside it, or the folder."
                )
            rows, kind = read_rows(file, dataset.name, options)
            places = find_bags(rows["name"].unique().tolist(), kind, bags)
            if not any(places.values()):
                raise InputError(f"{dataset.name} has no bag {some(places, 3)}. Its ids look like {some(bags.ids, 3)}.")
            own = list(_splits_of(rows, places, bags))
            if file == path:
                splits, titles = own, [_title(split, own) for split in own]
            elif len(own) == 1:
                splits.append(own[0]._replace(repeat=0, fold=len(splits)))
                titles.append(file.name)
            else:
                raise InputError(
                    f"it has {len(own)} splits, but each file of a folder is one. Give --splits this file."
                )
        listed |= places
    _note_coverage(path, dataset, listed, splits)
    warn_of_shared_patients(path, splits, titles, bags)
    warn_of_uneven_tests(path, splits, len(bags))
    return splits


def _fold_files(folder: Path) -> list[Path]:
    """The numbered tables in natural order. CLAM writes each split twice, and a count of its classes."""
    tables = [path for path in folder.glob("[!.~]*") if path.suffix.lower() in (".csv", ".tsv", ".xlsx")]
    stems = {path.stem.lower() for path in tables}
    twins = {f"{stem}_bool" for stem in stems}
    tables = [path for path in tables if path.stem.lower() not in twins and "_descriptor" not in path.stem.lower()]
    files = [path for path in tables if re.search(r"\d", path.stem)]
    if not files:
        raise InputError("the folder has no numbered tables such as splits_0.csv. Give --splits the file itself.")
    if others := sorted(path.name for path in tables if path not in files):
        log.warning("%s: only numbered files are read as folds, and so not %s.", folder, some(others))
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.lower()))


def _splits_of(rows: pd.DataFrame, places: dict[str, list[int]], bags: Bags) -> Iterator[Split]:
    rows = rows.assign(bag=[places[name] for name in rows["name"]])
    for repeat, part in rows.groupby("repeat"):
        found = part.explode("bag")
        found = found[found["bag"].notna().to_numpy()]
        members, folds = found["bag"].to_numpy(np.int64), found["fold"].to_numpy()
        has = {role: (found["role"] == role).to_numpy() for role in (TRAIN, VALIDATION, TEST, UNUSED, BY_FOLD)}
        for fold in sorted(set(part["fold"]) - {EVERY_FOLD}) or [0]:
            own = (folds == fold) | (folds == EVERY_FOLD)
            train = np.unique(members[(own & has[TRAIN]) | (~own & has[BY_FOLD])])
            test = np.unique(members[own & (has[TEST] | has[BY_FOLD])])
            split = Split(int(repeat), int(fold), train, test, np.unique(members[own & has[VALIDATION]]))
            starts = part.index[part["fold"] == fold]
            where = f"The fold that starts at row {starts.min()}" if len(starts) else "The split"
            check_split(split, members[own & has[UNUSED]], bags, where)
            yield split


def _title(split: Split, splits: list[Split]) -> str:
    if len(splits) == 1:
        return "its one split"
    return f"repeat {split.repeat} fold {split.fold}" if splits[-1].repeat else f"fold {split.fold}"


def _note_coverage(path: Path, dataset: Dataset, listed: dict[str, list[int]], splits: list[Split]) -> None:
    if unknown := [name for name, places in listed.items() if not places]:
        log.warning(
            "%s lists %d ids that %s lacks, which are left out: %s.", path, len(unknown), dataset.name, some(unknown, 3)
        )
    unlisted = np.setdiff1d(np.arange(len(dataset.bags)), [place for places in listed.values() for place in places])
    if len(unlisted):
        log.warning("%s does not list the bags %s, so they are not used.", path, some(dataset.bags.ids[unlisted]))
    first = splits[0]
    if len(splits) == 1 or len(first.validation):
        sizes = f"{len(first.train):,} training and {len(first.test):,} test bags"
        if len(first.validation):
            sizes += f", and {len(first.validation):,} validation bags, which are neither trained on nor tested"
        log.info(
            "%s: %s has %s.", path, "the split" if len(splits) == 1 else f"the first of {len(splits)} splits", sizes
        )


def splits_csv(datasets: Sequence[tuple[Dataset, list[Split]]]) -> str:
    rows = [
        (dataset.name, split.repeat, split.fold, name, role)
        for dataset, splits in datasets
        for split in splits
        for role, members in ((TRAIN, split.train), (VALIDATION, split.validation), (TEST, split.test))
        for name in dataset.bags.ids[members].tolist()
    ]
    return to_csv([("dataset", "repeat", "fold", "bag", "role"), *rows])
