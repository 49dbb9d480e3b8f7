"""The words and flags with which split files say what a bag is for."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from milbench.errors import InputError, some
from milbench.notes import warn
from milbench.spelling import canonical, plain
from milbench.text import MISSING

TRAIN, VALIDATION, TEST, UNUSED = "train", "validation", "test", "unused"
# Beside a fold's number, "train" may mean "part of the cross-validation". This never does.
TRAIN_ONLY = "train only"
# Tested in its own fold and trained on in the others.
BY_FOLD = ""

_WORDS = {
    TRAIN_ONLY: "train(ing)?only|(only|always)train(ing)?",
    TRAIN: "train(ing)?|trn|trainval|discovery|derivation",
    VALIDATION: "val(id(ate|ation)?)?|dev|tun(e|ing)",
    TEST: "test(ing)?|tst|h[oe]ldout(test)?|external|eval(uation)?",
    UNUSED: "excluded?|unused|ignored?|skip(ped)?|drop(ped)?",
    BY_FOLD: "cv|crossval(idation)?",
}
_BEFORE = "is|in|(use)?for|internal|external|final|independent"
_AFTER = "only|set|split|data|cohort|ids?|slides?|bags?|cases?|patients?|flag|mask|indicator"
_PATTERNS = {role: re.compile(f"({_BEFORE})?({words})({_AFTER})?") for role, words in _WORDS.items()}
_HINT = re.compile("train|(?<!la)test|h[oe]ldout|valid|external")
_YES = {"1", "true", "t", "yes", "y", "x"}
_NO = {"0", "false", "f", "no", "n", *MISSING}


def role_of(text: str) -> str | None:
    """The role that a cell or a column's name stands for, if any."""
    return next((role for role, pattern in _PATTERNS.items() if pattern.fullmatch(plain(text))), None)


def hints_at_role(text: str) -> bool:
    """For text such as `test_b`, which is no known word but would be unsafe to pass over."""
    return _HINT.search(plain(text)) is not None


def other_test_sets(path: Path, words: Iterable[str], test_role: str | None) -> set[str]:
    """Among a file's words, those for test sets that `test_role` does not name, which are then left out."""
    tests = [word for word in words if role_of(word) == TEST]
    names = {plain(word): word for word in tests}
    if test_role and role_of(test_role) == VALIDATION:
        return set()  # no test set is scored
    if test_role and plain(test_role) in names:
        return {word for word in tests if plain(word) != plain(test_role)}
    choices = " or ".join(f"--test-role {name}" for name in names)
    if test_role and names and (len(names) > 1 or plain(test_role) != TEST):
        raise InputError(f"it has no set called {test_role!r}. Use {choices}.")
    if len(names) < 2:
        return set()
    evaluation = [word for name, word in names.items() if "eval" in name]
    if evaluation and len(evaluation) < len(names):
        raise InputError(
            f"beside a test set, {evaluation[0]!r} could be a second one or the validation set. "
            f"Say which set to score, with {choices}."
        )
    warn(f"{path}: {some(map(repr, names.values()))} are scored as one test set. To score one alone, use {choices}.")
    return set()


def scored_role(test_role: str | None) -> str:
    """The role whose bags are scored."""
    role = role_of(test_role or TEST)
    if role not in (TEST, VALIDATION):
        raise InputError(f"--test-role is val, test or a test set's name, such as external, and not {test_role!r}.")
    return role


def is_blank(cells: pd.Series) -> pd.Series:
    return cells.str.casefold().isin(MISSING)


def is_flag(cells: pd.Series) -> bool:
    return {canonical(cell) for cell in cells.unique()} <= _YES | _NO


def known_roles(cells: pd.Series) -> pd.Series:
    """Each cell's role, and NaN where it names none."""
    roles = {cell: role_of(cell) for cell in cells.unique()}
    known = {cell: role for cell, role in roles.items() if role is not None}
    return cells.map(known).astype(object)


def word_roles(cells: pd.Series) -> pd.Series:
    """The roles in a column that must hold nothing else."""
    roles = known_roles(cells)
    unknown = roles.isna() & ~is_blank(cells)
    if unknown.any():
        row = unknown.idxmax()
        raise InputError(
            f"Row {row}, column {cells.name!r}: {cells[row]!r} is not a known role. "
            "Use train, validation, test or unused."
        )
    return roles.fillna(BY_FOLD)


def flag_roles(cells: pd.Series) -> pd.Series:
    """The roles in a column such as `is_test`."""
    if not is_flag(cells):
        raise InputError(f"the column {cells.name!r} names a role, so it must hold true or false, or 1 or 0.")
    role = role_of(str(cells.name))
    return cells.map({cell: role if canonical(cell) in _YES else BY_FOLD for cell in cells.unique()})


def unflagged_role(flags: list[str]) -> str:
    """What it means for a bag that all these columns are false."""
    roles = {role_of(name) for name in flags}
    if TRAIN in roles:
        return UNUSED if TEST in roles else TEST
    return TRAIN if roles & {TEST, VALIDATION} else BY_FOLD


def combine_roles(columns: list[pd.Series], names: pd.Series) -> pd.Series:
    """One role per row. Leaving a bag out overrules any other mark; other marks must agree."""
    roles = pd.Series(BY_FOLD, names.index, dtype=object)
    for marks in columns:
        roles = roles.mask(marks == UNUSED, UNUSED)
    for marks in columns:
        both_train = roles.isin([TRAIN, TRAIN_ONLY]) & marks.isin([TRAIN, TRAIN_ONLY])
        both_marked = ~roles.isin([BY_FOLD, UNUSED]) & (marks != BY_FOLD)
        clash = both_marked & (marks != roles) & ~both_train
        if clash.any():
            row = clash.idxmax()
            raise InputError(
                f"Row {row} has the bag {names[row]} on both sides, {roles[row]} and {marks[row]} "
                f"(column {marks.name!r}). Keep it on one."
            )
        roles = roles.mask((roles == BY_FOLD) | (both_train & (marks == TRAIN_ONLY)), marks)
    return roles
