"""Sheets that list more of the same: they are stacked, and the rows that speak of one slide or patient become one."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from milbench.data.cohorts.sheets.files import Sheet
from milbench.data.cohorts.sheets.shared_ids import how_to_choose_rows
from milbench.data.cohorts.slide_files import SlideFiles
from milbench.data.options import ReadOptions
from milbench.data.splits.roles import is_blank, is_flag, role_of
from milbench.errors import InputError, some
from milbench.notes import Note
from milbench.spelling import canonical, plain


def stack_sheets(sheets: list[Sheet], options: ReadOptions) -> list[Sheet]:
    """One sheet for each set of columns."""
    by_columns: dict[frozenset[str], list[Sheet]] = {}
    for sheet in sheets:
        long = _with_roles_stacked(sheet, options)
        by_columns.setdefault(frozenset(map(plain, long.table.columns)), []).append(long)
    return [alike[0] if len(alike) == 1 else _stacked(alike) for alike in by_columns.values()]


def _stacked(sheets: list[Sheet]) -> Sheet:
    first_columns = set(sheets[0].table.columns)
    spelling = {plain(name): name for name in first_columns}
    tables = []
    for sheet in sheets:
        respelt = {name: spelling[plain(name)] for name in sheet.table.columns if name not in first_columns}
        rows = [f"{row} of {sheet.name}" for row in sheet.table.index]
        tables.append(sheet.table.rename(columns=respelt).set_axis(rows))
    name = " and ".join(sheet.name for sheet in sheets)
    notes = [note for sheet in sheets for note in sheet.notes]
    notes.append(Note(f"{name} have the same columns, and are stacked."))
    return replace(sheets[0], name=name, table=pd.concat(tables).fillna(""), notes=notes)


def _with_roles_stacked(sheet: Sheet, options: ReadOptions) -> Sheet:
    """A split file of `train, train_label, test, test_label` is a sheet of `bag, label` for each role."""
    table = sheet.table
    roles = [name for name in table.columns if role_of(name) and not is_flag(table[name])]
    if len(roles) < 2 or options.bag_column:
        return sheet
    owners = {name: role for role in sorted(roles, key=len) for name in table if plain(name).startswith(plain(role))}
    if len(owners) < table.shape[1]:
        return sheet

    def subject(name: str) -> str:
        return plain(name).removeprefix(plain(owners[name])) or "bag"

    # An option may name any one role's column, which then stands for those of all the roles.
    given = {plain(value) for value in options.given().values() if isinstance(value, str)}
    spelling = {subject(name): name for name in table.columns if plain(name) in given}
    parts = []
    for role in roles:
        own = {name: spelling.get(subject(name), subject(name)) for name in table.columns if owners[name] == role}
        part = table.loc[~is_blank(table[role]), list(own)].rename(columns=own)
        parts.append(part.set_axis([f"{row} under {role}" for row in part.index]))
    note = Note(f"{sheet.name} lists bags under {some(map(repr, roles))}, each with the columns beside it.")
    return replace(sheet, table=pd.concat(parts).fillna(""), notes=[*sheet.notes, note])


def one_row_per_slide(sheet: Sheet, column: str, files: SlideFiles) -> Sheet:
    """Rows whose ids in this column stand for one file become one, however they spell it."""
    ids = sheet.table[column]
    candidates = files.candidates(ids)
    times_named = Counter(path for paths in candidates for path in paths)
    keys = [""] * len(ids)
    for row, (name, paths) in enumerate(zip(ids, candidates, strict=True)):
        if any(times_named[path] > 1 for path in paths):
            with suppress(InputError):  # an id of two files is refused later, if its row is kept
                keys[row] = files.shown(files.choose(name, paths).features)
    table, faults = one_row_per_key(sheet.table, pd.Series(keys), sheet.name)
    if len(table) == len(ids):
        return sheet
    faults.pop(plain(column), None)
    note = Note(f"Rows that name one file are read as one: {len(ids):,} rows give {len(table):,}.")
    return replace(sheet, table=table, faults=sheet.faults | faults, notes=[*sheet.notes, note])


def one_row_per_key(table: pd.DataFrame, keys: pd.Series, sheet_name: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """Each key's first row, with its blanks filled from the others. Rows without a key stay as they are.

    The second result has, by plain name, the columns in which one key's rows differ.
    """
    is_repeated = (keys.duplicated(keep=False) & (keys != "")).to_numpy()
    if not is_repeated.any():
        return table, {}
    merged = table.copy()
    repeated_keys = keys.to_numpy()[is_repeated]
    others = table[is_repeated].set_axis(repeated_keys)
    faults = {}
    for position, name in enumerate(table.columns):
        cells = table.iloc[is_repeated, position]
        values = cells.mask(is_blank(cells))
        counts = values.map(canonical, na_action="ignore").groupby(repeated_keys).nunique()
        differing = counts.index[counts > 1]
        if len(differing):
            faults[plain(name)] = (
                f"{sheet_name} gives {some(differing)} several rows that differ in {name!r}. "
                + how_to_choose_rows(others.drop(columns=name))
            )
        filled = values.groupby(repeated_keys).transform("first")
        merged.iloc[is_repeated, position] = filled.where(filled.notna(), cells).to_numpy()
    return merged[~(is_repeated & keys.duplicated().to_numpy())], faults
