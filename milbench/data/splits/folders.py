"""A folder of splits: one table per fold, or one subfolder per fold with a table for each role."""

import re
from pathlib import Path

import pandas as pd

from milbench.bags import Bags
from milbench.data.options import ReadOptions
from milbench.data.splits.ids import Places, find_bags
from milbench.data.splits.layouts import EVERY_FOLD, id_columns, kind_of_id, read_split_table
from milbench.data.splits.roles import TRAIN, TRAIN_ONLY, UNUSED, is_blank, other_test_sets, role_of
from milbench.errors import InputError, some
from milbench.notes import warn
from milbench.tables.cells import are_positions
from milbench.tables.faults import blaming_file
from milbench.tables.packed import ending, unpacked, without_packed_copies


def find_folds(folder: Path) -> list[Path]:
    """The table or the folder of each fold, in natural order."""
    tables = _without_clams_extras(_tables(folder))
    folds = [path for path in tables if re.search(r"\d", _stem(path))]
    if not folds:
        folds = [path for path in folder.glob("[!.~]*") if path.is_dir() and _tables_of_roles(path)]
    if not folds and _tables_of_roles(folder):
        return [folder]
    if not folds:
        raise InputError(
            "the folder has no numbered tables such as splits_0.csv, and no train.csv and test.csv in it or in its "
            "subfolders. Give --splits the file itself."
        )
    others = sorted(path.name for path in tables if path not in folds)
    if others:
        kind = "subfolders" if folds[0].is_dir() else "numbered files"
        warn(f"{folder}: only {kind} are read as folds, and so not {some(others)}.")
    return sorted(folds, key=_with_padded_numbers)


def read_fold_folder(
    folder: Path, bags: Bags, options: ReadOptions, test_role: str | None
) -> tuple[pd.DataFrame, Places]:
    """Rows of name, repeat, fold and role, and the bags that each name stands for. A file's name gives the role."""
    tables = _tables_of_roles(folder)
    unread = [path.name for path in _tables(folder) if path not in tables]
    if unread:
        warn(f"{folder}: only tables that are named after a role are read, and so not {some(unread)}.")
    unscored = other_test_sets(folder, map(_stem, tables), test_role)
    parts = []
    places: Places = {}
    for path in tables:
        with blaming_file(path.name):
            own = _listed_bags(read_split_table(path, options), bags, options)
        role = UNUSED if _stem(path) in unscored else role_of(_stem(path))
        parts.append(pd.DataFrame({"name": list(own), "role": TRAIN if role == TRAIN_ONLY else role}))
        for name, members in own.items():
            if places.setdefault(name, members) != members:
                raise InputError(f"the id {name} means other bags in {path.name}. Name their column with --bag-column.")
    return pd.concat(parts).assign(repeat=0, fold=EVERY_FOLD), places


def _listed_bags(table: pd.DataFrame, bags: Bags, options: ReadOptions) -> Places:
    """By the column with a usual name for ids, or else by the one that names the most bags."""
    table = table.loc[:, ~table.columns.duplicated()]

    def listed(column: str) -> Places:
        names = table[column][~is_blank(table[column])].unique().tolist()
        if column and find_bags([column], None, bags)[column]:  # a bare list of ids has no header
            names.insert(0, column)
        return find_bags(names, kind_of_id(column), bags)

    def count(places: Places) -> int:
        return sum(map(bool, places.values()))

    usual = id_columns(list(table.columns), options)
    for column in usual:
        places = listed(column)
        if count(places):
            return places
    readings = {column: listed(column) for column in table if column or not are_positions(table[column].tolist())}
    best = max(readings.values(), key=count, default={})
    if not count(best):
        raise InputError(f"none of its columns names a bag. The bags' ids look like {some(bags.ids, 3)}.")
    rivals = {column: places for column, places in readings.items() if count(places) == count(best)}
    if any(sorted(places.values()) != sorted(best.values()) for places in rivals.values()):
        raise InputError(f"the columns {some(map(repr, rivals))} could each name the bags. Choose with --bag-column.")
    return best


def _tables(folder: Path) -> list[Path]:
    paths = [path for path in sorted(folder.glob("[!.~]*")) if ending(path) in (".csv", ".tsv", ".xlsx")]
    return without_packed_copies(paths)


def _tables_of_roles(folder: Path) -> list[Path]:
    return [path for path in _tables(folder) if role_of(_stem(path))]


def _without_clams_extras(tables: list[Path]) -> list[Path]:
    """CLAM writes each split twice, and a count of its classes."""
    second_forms = {f"{_stem(path)}_bool" for path in tables}
    return [path for path in tables if _stem(path) not in second_forms and "_descriptor" not in _stem(path)]


def _stem(path: Path) -> str:
    return unpacked(path).stem.lower()


def _with_padded_numbers(path: Path) -> str:
    """So that splits_10 sorts after splits_9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.lower())
