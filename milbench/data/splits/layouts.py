"""A split file in any of its layouts, as rows of name, repeat, fold and role."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from milbench.data.options import ReadOptions
from milbench.data.splits.roles import (
    BY_FOLD,
    TEST,
    TRAIN,
    TRAIN_ONLY,
    UNUSED,
    VALIDATION,
    combine_roles,
    flag_roles,
    hints_at_role,
    is_blank,
    is_flag,
    known_roles,
    other_test_sets,
    role_of,
    scored_role,
    unflagged_role,
    word_roles,
)
from milbench.errors import InputError, some
from milbench.notes import show, warn
from milbench.spelling import canonical, plain
from milbench.tables.cells import are_positions
from milbench.tables.columns import BAG_NAMES, LABEL_NAMES, PATIENT_NAMES, SLIDE_NAMES, find_column, header_row
from milbench.tables.delimited import read_small_table
from milbench.tables.numbers import is_number
from milbench.text import inert

EVERY_FOLD = -1

# Only here is slide_name taken for a slide's id: it would change the column on which sheets are joined.
_SLIDE_NAMES = (*SLIDE_NAMES, "slidename")
# In order of preference: a lab's file may name both the slide and its patient.
_ID_NAMES = (BAG_NAMES, _SLIDE_NAMES, ("id", "name", "sample", "sampleid", "imageid"), PATIENT_NAMES)
_KINDS_OF_ID = {"bags": BAG_NAMES, "slides": _SLIDE_NAMES, "patients": PATIENT_NAMES}
_FOLD_NAMES = (("fold",), ("kfold", "foldid", "foldidx", "foldindex", "foldnumber", "cvfold", "testfold", "outerfold"))
_ROLE_NAMES = ("role", "split", "set")
_SUBSET_NAMES = (*_ROLE_NAMES, "subset", "partition", "usage", "phase")


def read_split_table(path: Path, options: ReadOptions) -> pd.DataFrame:
    table = read_small_table(path, options, lambda head: _header(head, _id_names(options)) or 0, _names_splits)
    for note in table.attrs["notes"]:
        show(note, str(path))
    return table


def id_columns(columns: list[str], options: ReadOptions) -> list[str]:
    """Those with a usual name for ids, the likeliest first."""
    return [column for usual in _id_names(options) for column in columns if plain(column) in usual]


def kind_of_id(header: str) -> str | None:
    return next((kind for kind, usual in _KINDS_OF_ID.items() if plain(header) in usual), None)


def _id_names(options: ReadOptions) -> list[Collection[str]]:
    return [(plain(options.bag_column),), *_ID_NAMES] if options.bag_column else [*_ID_NAMES]


def read_rows(path: Path, dataset: str, options: ReadOptions, test_role: str | None) -> tuple[pd.DataFrame, str | None]:
    """The rows for this dataset, and whether the header says that they name bags, slides or patients.

    The index has each row's place in the file. Repeats and folds count from 0.
    """
    table = read_split_table(path, options)
    found = list(table.columns)
    table = _rows_of_dataset(table, dataset)
    repeats = _take(table, ("repeat", "repetition"))
    folds = _take(table, *_FOLD_NAMES)
    names = _take(table, *_id_names(options))
    lists = [column for column in table if role_of(column) and not is_flag(table[column])]
    if names is None and lists:
        _warn_of_other_columns(path, table.drop(columns=lists), options)
        rows = _from_lists(table[lists], folds, other_test_sets(path, lists, test_role))
    else:
        if names is None:
            names = _take_unusual_ids(table, options)
        if names is None or (folds is None and not _marks(table)):
            raise InputError(
                f"the columns are {some(name or '(unnamed)' for name in found)}. "
                "Expected bag with fold or role, or else train, val and test."
            )
        if (names == "").any():
            raise InputError(f"Row {(names == '').idxmax()} names no bag. Fill it in.")
        marks = _marks(table)
        _warn_of_other_columns(path, table.drop(columns=marks), options)
        words = pd.concat([table[marks], folds], axis=1).to_numpy().ravel()
        unscored = other_test_sets(path, [*pd.unique(words), *marks], test_role)
        if folds is not None:
            folds = folds.mask(folds.isin(unscored), UNUSED)
        scored = scored_role(test_role) if test_role else None
        rows = _from_marks(path, names, folds, _as_unused(table[marks], unscored), repeats, scored)
    kind = None if names is None else kind_of_id(str(names.name))
    repeat_numbers = 0 if repeats is None else _numbered(repeats).loc[rows.index].to_numpy()
    return rows.assign(repeat=repeat_numbers), kind


def _take_unusual_ids(table: pd.DataFrame, options: ReadOptions) -> pd.Series | None:
    """The unnamed first column. If there is none or it only counts the rows, the one column of distinct values."""
    unnamed = _take(table, ("",))
    if unnamed is not None and not are_positions(unnamed.tolist()):
        return unnamed
    not_ids = {*LABEL_NAMES, plain(options.label_column or ""), plain(options.time_column or "")}
    others = [
        name for name in table.drop(columns=_marks(table)) if table[name].is_unique and plain(name) not in not_ids
    ]
    return table.pop(others[0]) if len(others) == 1 else unnamed


def _header(head: list[list[str]], id_names: list[Collection[str]]) -> int | None:
    usual = {name for names in (*id_names, *_FOLD_NAMES) for name in names}
    row = header_row(head, usual)
    if row is not None:
        return row
    roles = {plain(cell) for cells in head for cell in cells[:50] if role_of(cell)}
    return header_row(head, {*_SUBSET_NAMES, *roles})


def _names_splits(head: list[list[str]]) -> bool:
    """Picks the sheet of a workbook."""
    return any(role_of(cell) or plain(cell).startswith(("fold", "kfold")) for row in head for cell in row[:50])


def _take(table: pd.DataFrame, *choices: Collection[str]) -> pd.Series | None:
    """Remove and return the column with a name from the first choice that has one."""
    for usual in choices:
        index = find_column(list(table.columns), None, usual, "another name")
        if index is not None:
            return table.pop(table.columns[index])
    return None


def _rows_of_dataset(table: pd.DataFrame, dataset: str) -> pd.DataFrame:
    # Only the first unnamed column is needed: it may hold the ids.
    table = table.loc[:, ~table.columns.duplicated()]
    others = table.copy()
    datasets = _take(others, ("dataset",))
    if datasets is None:
        return others
    own = datasets.isin([dataset, inert(dataset)])
    if own.any():
        return others[own].copy()
    if datasets.nunique() == 1:
        return others
    if known_roles(datasets).isna().all():
        raise InputError(f"it has no rows for the dataset {dataset}.")
    return table.copy()  # this column says train or test


def _marks(table: pd.DataFrame) -> list[str]:
    """The columns that say what bags are for, by their name or by what they hold."""

    def is_mark(name: str) -> bool:
        if role_of(name) or plain(name) in _SUBSET_NAMES:
            return True
        roles = known_roles(table[name])
        only_roles = (roles.notna() | is_blank(table[name])).all() and roles.notna().any()
        return bool(only_roles or roles.isin([TRAIN, TRAIN_ONLY, TEST]).any())

    return [name for name in table if is_mark(name)]


def _warn_of_other_columns(path: Path, table: pd.DataFrame, options: ReadOptions) -> None:
    harmless = {"", "index", *LABEL_NAMES, *(name for names in _ID_NAMES for name in names)}
    harmless |= {plain(name) for name in (options.label_column, options.group_column) if name}
    varied = [name for name in table if table[name].nunique() > 1]
    unread = [name for name in varied if plain(name) not in harmless and not plain(name).endswith("label")]
    if unread:
        warn(
            f"{path}: these columns are not read: {some(map(repr, unread))}. "
            "If one marks bags as held out, write train or test in it."
        )


def _as_unused(marks: pd.DataFrame, unscored: set[str]) -> pd.DataFrame:
    """These test sets are left out, whether a cell names them or a column of true and false."""
    marks = marks.mask(marks.isin(unscored), UNUSED)
    flags = [name for name in marks if name in unscored]
    if not flags:
        return marks
    left_out = [name for name in marks if name in flags or role_of(name) == UNUSED]
    is_left_out = pd.concat([flag_roles(marks[name]) != BY_FOLD for name in left_out], axis=1).any(axis=1)
    return marks.drop(columns=left_out).assign(**{UNUSED: is_left_out.astype(str)})


def _from_lists(table: pd.DataFrame, folds: pd.Series | None, unscored: set[str]) -> pd.DataFrame:
    """CLAM's layout: a column of ids under each role."""
    numbers = EVERY_FOLD if folds is None else _numbered(folds)
    roles = {name: UNUSED if name in unscored else role_of(name) for name in table}
    parts = [pd.DataFrame({"name": table[name], "fold": numbers, "role": role}) for name, role in roles.items()]
    rows = pd.concat(parts).replace({"role": {TRAIN_ONLY: TRAIN}})
    return rows[~is_blank(rows["name"])]


def _from_marks(
    path: Path,
    names: pd.Series,
    folds: pd.Series | None,
    marks: pd.DataFrame,
    repeats: pd.Series | None,
    scored: str | None,
) -> pd.DataFrame:
    """One row per bag, or per bag and fold, with its fold, its role or both. `scored` is the user's choice of role."""
    marks = marks.copy()
    per_fold = [name for name in marks if re.fullmatch(r"(fold|split|cv)\d+", plain(name))]
    if folds is None and per_fold:
        return _from_columns_per_fold(names, marks, per_fold)
    if folds is None:
        folds = _take_numbered_split(marks)
    if folds is None:
        rows = pd.DataFrame({"name": names, "fold": EVERY_FOLD, "role": _roles(names, marks)})
        return _by_role(rows)

    words = known_roles(folds)
    roles = _roles(names, marks, words.fillna(BY_FOLD))
    # As in scikit-learn's PredefinedSplit, a bag of fold -1 is never tested.
    never_tested = folds.map(canonical) == "-1"
    roles = roles.mask(never_tested & (roles == BY_FOLD), TRAIN)
    names_no_fold = words.notna() | never_tested | is_blank(folds)
    has_role_instead = names_no_fold & (roles != BY_FOLD)
    has_fold = ~has_role_instead & (roles != UNUSED)
    numbers = _numbered(folds[has_fold]).reindex(folds.index, fill_value=EVERY_FOLD)
    rows = pd.DataFrame({"name": names, "fold": numbers, "role": roles})
    placed = rows[has_fold].assign(repeat=0 if repeats is None else repeats[has_fold])
    scores_held_out = bool((roles == scored).any())
    if _lists_each_fold(path, placed, list(marks), str(folds.name), scores_held_out):
        return _by_role(rows)
    if scores_held_out:
        return _by_role(rows.assign(fold=EVERY_FOLD, role=roles.replace(BY_FOLD, TRAIN)))
    return _by_fold(path, rows)


def _from_columns_per_fold(names: pd.Series, marks: pd.DataFrame, per_fold: list[str]) -> pd.DataFrame:
    """Columns such as fold_0 and fold_1 each give every bag's role in one fold."""
    digits = [re.sub(r"\D", "", name) for name in per_fold]
    numbers = _numbered(pd.Series(digits, per_fold, name="fold"))
    others = marks.drop(columns=per_fold)
    parts = []
    for column in per_fold:
        roles = _roles(names, others.join(marks[column]))
        parts.append(pd.DataFrame({"name": names, "fold": numbers[column], "role": roles}))
    return pd.concat(parts).replace({"role": {TRAIN_ONLY: TRAIN, BY_FOLD: UNUSED}})


def _take_numbered_split(marks: pd.DataFrame) -> pd.Series | None:
    """A column `split` of 0 to 4 holds folds. One of 0 and 1 alone could as well be train and test."""
    for name in marks:
        if plain(name) in _SUBSET_NAMES and sum(map(is_number, marks[name].unique())) > 2:
            return marks.pop(name)
    return None


def _roles(names: pd.Series, marks: pd.DataFrame, *more: pd.Series) -> pd.Series:
    flags = [name for name in marks if role_of(name)]
    columns = [flag_roles(marks[name]) if name in flags else word_roles(marks[name]) for name in marks]
    roles = combine_roles([*columns, *more], names)
    return roles.replace(BY_FOLD, unflagged_role(flags)) if len(flags) == marks.shape[1] else roles


def _lists_each_fold(
    path: Path, placed: pd.DataFrame, marks: list[str], fold_column: str, scores_held_out: bool
) -> bool:
    """Whether a row gives a bag's role in its fold, and not the fold in which the bag is tested."""
    if placed.empty:
        return True
    if (placed["role"] == BY_FOLD).all():
        return False
    held_out = placed["role"].isin([TEST, VALIDATION])
    in_several = placed.drop_duplicates(["repeat", "fold", "name"]).duplicated(["repeat", "name"]).any()
    if in_several or held_out.all() or (placed.groupby("repeat")["fold"].nunique() == 1).all():
        return True
    if not held_out.any():
        return False
    tested = (placed["role"] == TEST).groupby([placed["repeat"], placed["fold"]]).any()
    if tested.all() and len(marks) == 1 and plain(marks[0]) in _ROLE_NAMES:
        warn(f"{path} lists each bag in one fold only, so each fold is trained on its own rows alone.")
        return True
    if scores_held_out:
        return False
    role = TEST if tested.any() else "val"
    raise InputError(
        f"the column {some(map(repr, marks))} holds out {held_out.sum():,} of {len(placed):,} bags, but "
        f"{fold_column!r} puts them in the cross-validation. To test on them, use --test-role {role}. To "
        "cross-validate without them, give a split file in which they have no fold."
    )


def _by_role(rows: pd.DataFrame) -> pd.DataFrame:
    unmarked = rows["role"] == BY_FOLD
    if unmarked.any():
        raise InputError(f"Row {unmarked.idxmax()} gives its bag no role. Use train, validation, test or unused.")
    return rows.replace({"role": {TRAIN_ONLY: TRAIN}})


def _by_fold(path: Path, rows: pd.DataFrame) -> pd.DataFrame:
    has_fold = rows["fold"] != EVERY_FOLD
    roles = rows["role"]
    if not (roles[has_fold] == BY_FOLD).any():  # "train" is then what is cross-validated, as against a held-out set
        roles = roles.mask(has_fold & (roles == TRAIN), BY_FOLD)
    held_out = roles == TEST
    if held_out.any():
        names = rows["name"][held_out].unique()
        outcome = "so they are neither trained on nor tested"
        remedy = "To train on all the folds and score these, use --test-role test."
        warn(f"{path} holds {len(names)} bags out of its folds, {outcome}: {some(names)}. {remedy}")
    roles = roles.replace({TRAIN_ONLY: TRAIN, TEST: UNUSED})
    return rows.assign(role=roles, fold=rows["fold"].where(roles == BY_FOLD, EVERY_FOLD))


def _numbered(cells: pd.Series) -> pd.Series:
    """Any names for the folds or repeats, as 0, 1, 2 in their natural order."""
    names = cells.map(canonical).astype(str)
    numeric = names.map(is_number).astype(bool)
    # Otherwise a slip such as NA or #REF!, or a mark such as test_b, would become a fold of its own.
    odd = is_blank(names) | names.str.startswith("#") | (numeric.any() & ~numeric)
    hinting = names.map(hints_at_role).astype(bool)
    differ_in_words = names.str.replace(r"\d", "", regex=True).nunique() > 1
    if differ_in_words or not hinting.all():  # test_1, test_2 and so on are names of folds
        odd |= hinting
    if odd.any():
        row = odd.idxmax()
        what = "repeat" if plain(str(cells.name)).startswith("rep") else "fold"
        raise InputError(f"Row {row}: {cells[row]!r} is no {what}. Give every {what} a number, or every one a name.")
    ordered = sorted(set(names), key=lambda name: (len(name), name))
    return names.map({name: number for number, name in enumerate(ordered)}).astype(int)
