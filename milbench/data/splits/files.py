"""Reading a user's splits from a file or a folder of files, and writing ours as CSV."""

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
from milbench.data.splits.ids import Places, find_bags
from milbench.data.splits.layouts import EVERY_FOLD, read_rows
from milbench.data.splits.roles import BY_FOLD, TEST, TRAIN, UNUSED, VALIDATION
from milbench.errors import InputError, some
from milbench.folds import Split
from milbench.notes import warn
from milbench.tables.faults import blaming_file
from milbench.text import to_csv

log = logging.getLogger(__name__)


def read_splits(path: Path, dataset: Dataset, options: ReadOptions) -> list[Split]:
    """The splits in a file, or in a folder that has one file per fold."""
    splits: list[Split] = []
    titles: list[str] = []
    listed: Places = {}
    with blaming_file(path):
        files = _fold_files(path) if path.is_dir() else [path]
    for file in files:
        with blaming_file(file):
            own, places = _read_file(file, dataset, options)
            if file == path:
                splits = own
                titles = [_title(split, own) for split in own]
            elif len(own) == 1:
                splits.append(own[0]._replace(repeat=0, fold=len(splits)))
                titles.append(file.name)
            else:
                raise InputError(
                    f"it has {len(own)} splits, but each file of a folder is one. Give --splits this file."
                )
        listed |= places
    _note_coverage(path, dataset, listed, splits)
    warn_of_shared_patients(path, splits, titles, dataset.bags)
    warn_of_uneven_tests(path, splits, len(dataset.bags))
    return splits


def _read_file(file: Path, dataset: Dataset, options: ReadOptions) -> tuple[list[Split], Places]:
    """One file's splits, and the bags that each of its ids stands for."""
    if file.stem.lower().endswith("_descriptor"):
        raise InputError("this file of CLAM's only counts slides. Give the split file beside it, or the folder.")
    rows, kind = read_rows(file, dataset.name, options)
    places = find_bags(rows["name"].unique().tolist(), kind, dataset.bags)
    if not any(places.values()):
        examples = some(dataset.bags.ids, 3)
        raise InputError(f"{dataset.name} has no bag {some(places, 3)}. Its ids look like {examples}.")
    return list(_splits_of(rows, places, dataset.bags)), places


def _fold_files(folder: Path) -> list[Path]:
    """The numbered tables in natural order. CLAM writes each split twice, and a count of its classes."""
    tables = [path for path in folder.glob("[!.~]*") if path.suffix.lower() in (".csv", ".tsv", ".xlsx")]
    stems = {path.stem.lower() for path in tables}
    second_forms = {f"{stem}_bool" for stem in stems}
    tables = [
        path for path in tables if path.stem.lower() not in second_forms and "_descriptor" not in path.stem.lower()
    ]
    files = [path for path in tables if re.search(r"\d", path.stem)]
    if not files:
        raise InputError("the folder has no numbered tables such as splits_0.csv. Give --splits the file itself.")
    others = sorted(path.name for path in tables if path not in files)
    if others:
        warn(f"{folder}: only numbered files are read as folds, and so not {some(others)}.")
    return sorted(files, key=_with_padded_numbers)


def _with_padded_numbers(path: Path) -> str:
    """So that splits_10 sorts after splits_9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.lower())


def _splits_of(rows: pd.DataFrame, places: Places, bags: Bags) -> Iterator[Split]:
    rows = rows.assign(bag=[places[name] for name in rows["name"]])
    for repeat, part in rows.groupby("repeat"):
        found = part.explode("bag")
        found = found[found["bag"].notna().to_numpy()]
        members = found["bag"].to_numpy(np.int64)
        folds = found["fold"].to_numpy()
        has = {role: (found["role"] == role).to_numpy() for role in (TRAIN, VALIDATION, TEST, UNUSED, BY_FOLD)}
        for fold in sorted(set(part["fold"]) - {EVERY_FOLD}) or [0]:
            own = (folds == fold) | (folds == EVERY_FOLD)
            train = np.unique(members[(own & has[TRAIN]) | (~own & has[BY_FOLD])])
            test = np.unique(members[own & (has[TEST] | has[BY_FOLD])])
            validation = np.unique(members[own & has[VALIDATION]])
            split = Split(int(repeat), int(fold), train, test, validation)
            starts = part.index[part["fold"] == fold]
            where = f"The fold that starts at row {starts.min()}" if len(starts) else "The split"
            check_split(split, members[own & has[UNUSED]], bags, where)
            yield split


def _title(split: Split, splits: list[Split]) -> str:
    if len(splits) == 1:
        return "its one split"
    return f"repeat {split.repeat} fold {split.fold}" if splits[-1].repeat else f"fold {split.fold}"


def _note_coverage(path: Path, dataset: Dataset, listed: Places, splits: list[Split]) -> None:
    unknown = [name for name, places in listed.items() if not places]
    if unknown:
        warn(f"{path} lists {len(unknown)} ids that {dataset.name} lacks, which are left out: {some(unknown, 3)}.")
    unlisted = np.setdiff1d(np.arange(len(dataset.bags)), [place for places in listed.values() for place in places])
    if len(unlisted):
        warn(f"{path} does not list the bags {some(dataset.bags.ids[unlisted])}, so they are not used.")
    first = splits[0]
    if len(splits) == 1 or len(first.validation):
        sizes = f"{len(first.train):,} training and {len(first.test):,} test bags"
        if len(first.validation):
            sizes += f", and {len(first.validation):,} validation bags, which are neither trained on nor tested"
        subject = "the split" if len(splits) == 1 else f"the first of {len(splits)} splits"
        log.info("%s: %s has %s.", path, subject, sizes)


def splits_csv(datasets: Sequence[tuple[Dataset, list[Split]]]) -> str:
    rows: list[tuple[object, ...]] = [("dataset", "repeat", "fold", "bag", "role")]
    for dataset, splits in datasets:
        for split in splits:
            for role, members in ((TRAIN, split.train), (VALIDATION, split.validation), (TEST, split.test)):
                names = dataset.bags.ids[members].tolist()
                rows += [(dataset.name, split.repeat, split.fold, name, role) for name in names]
    return to_csv(rows)
