"""Reading a user's splits from a file or a folder of files, and writing ours as CSV."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from milbench.bags import Bags
from milbench.data.loading import Dataset
from milbench.data.options import ReadOptions
from milbench.data.splits.checks import checked_split, warn_of_shared_patients, warn_of_uneven_tests
from milbench.data.splits.folders import find_folds, read_fold_folder
from milbench.data.splits.ids import Places, find_bags
from milbench.data.splits.layouts import EVERY_FOLD, read_rows
from milbench.data.splits.roles import BY_FOLD, TEST, TRAIN, UNUSED, VALIDATION, scored_role
from milbench.errors import InputError, some
from milbench.folds import Split
from milbench.notes import warn
from milbench.tables.faults import blaming_file
from milbench.tables.packed import unpacked
from milbench.text import to_csv

log = logging.getLogger(__name__)


def read_splits(path: Path, dataset: Dataset, options: ReadOptions, test_role: str | None = None) -> list[Split]:
    """The splits in a file, or in a folder that has one file or one subfolder per fold."""
    scored = scored_role(test_role)
    splits: list[Split] = []
    titles: list[str] = []
    listed: Places = {}
    has_test_bags = False
    with blaming_file(path):
        sources = find_folds(path) if path.is_dir() else [path]
    for source in sources:
        with blaming_file(source):
            rows, places = _read_source(source, dataset, options, test_role)
            own = list(_splits_of(rows, places, dataset.bags, scored))
            if source == path:
                splits = own
                titles = [_title(split, own) for split in own]
            elif len(own) == 1:
                splits.append(own[0]._replace(repeat=0, fold=len(splits)))
                titles.append(source.name)
            else:
                raise InputError(
                    f"it has {len(own)} splits, but each file of a folder is one. Give --splits this file."
                )
        listed |= places
        has_test_bags |= bool((rows["role"] == TEST).any())
    if scored == VALIDATION:
        log.info("%s: the validation bags are scored, so no epoch or parameter is chosen on them.", path)
        if has_test_bags:
            log.info("%s: a split's test bags are neither trained on nor scored.", path)
    _note_coverage(path, dataset, listed, splits)
    warn_of_shared_patients(path, splits, titles, dataset.bags)
    warn_of_uneven_tests(path, splits, len(dataset.bags))
    return splits


def _read_source(
    source: Path, dataset: Dataset, options: ReadOptions, test_role: str | None
) -> tuple[pd.DataFrame, Places]:
    """The rows of one file or of one fold's folder, and the bags that each of its ids stands for."""
    if source.is_dir():
        return read_fold_folder(source, dataset.bags, options, test_role)
    if unpacked(source).stem.lower().endswith("_descriptor"):
        raise InputError("this file of CLAM's only counts slides. Give the split file beside it, or the folder.")
    rows, kind = read_rows(source, dataset.name, options, test_role)
    places = find_bags(rows["name"].unique().tolist(), kind, dataset.bags)
    if not any(places.values()):
        examples = some(dataset.bags.ids, 3)
        raise InputError(f"{dataset.name} has no bag {some(places, 3)}. Its ids look like {examples}.")
    return rows, places


def _splits_of(rows: pd.DataFrame, places: Places, bags: Bags, scored: str) -> Iterator[Split]:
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
            yield checked_split(split, members[own & has[UNUSED]], bags, where, scored)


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
