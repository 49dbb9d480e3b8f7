"""Joining a cohort's other sheets, such as one of patients, to its sheet of slides."""

from typing import NamedTuple

import pandas as pd

from milbench.data.cohorts.sheets import SLIDE_NAMES, VAGUE_ID_NAMES, Sheet
from milbench.errors import InputError, some
from milbench.notes import Note
from milbench.spelling import as_seen, canonical, id_key, plain, slide_key
from milbench.tables.columns import PATIENT_NAMES


class Link(NamedTuple):
    """The column of each sheet on which they are joined."""

    left: str
    right: str


def join_sheets(slides: Sheet, slide_column: str, others: list[Sheet]) -> Sheet:
    """One row per slide, in the order of `slides`, with the columns of every sheet."""
    while others:
        other, link = _next_to_join(slides, slide_column, others)
        _refuse_rival_link(slides, slide_column, other, link)
        slides = _join(slides, other, link, by_slide=link.left == slide_column)
        others = [sheet for sheet in others if sheet is not other]
    return slides


def _next_to_join(slides: Sheet, slide_column: str, others: list[Sheet]) -> tuple[Sheet, Link]:
    """A sheet may share a column only with another that has to be joined first."""
    for other in others:
        link = _find_link(slides, slide_column, other)
        if link:
            return other, link
    other = others[0]
    raise InputError(
        f"{slides.name} ({some(slides.table.columns)}) and {other.name} ({some(other.table.columns)}) share "
        "no single column of slides or patients to join them on. Give both one, under the same name."
    )


def _find_link(left: Sheet, slide_column: str, right: Sheet) -> Link | None:
    right_names = {plain(name): name for name in right.table.columns}
    shared = [Link(name, right_names[plain(name)]) for name in left.table.columns if plain(name) in right_names]

    same_slide_column = [link for link in shared if link.left == slide_column]
    usual_slide_column = [Link(slide_column, name) for name in right.columns_named(SLIDE_NAMES)]
    same_patient_column = [link for link in shared if plain(link.left) in PATIENT_NAMES][:1]
    usual_patient_columns = [
        Link(ours, theirs)
        for ours in left.columns_named(PATIENT_NAMES)
        for theirs in right.columns_named(PATIENT_NAMES)
    ]
    any_column = shared
    if len(shared) > 1:
        any_column = [link for link in shared if right.table[link.right].is_unique]

    for links in (same_slide_column, usual_slide_column, same_patient_column, usual_patient_columns, any_column):
        if len(links) == 1:
            return links[0]
    return None


def _refuse_rival_link(left: Sheet, slide_column: str, right: Sheet, link: Link) -> None:
    """In a database's tables, `id` numbers each table's own rows, and a slide's `patient_id` points to the other's."""
    if plain(link.right) not in VAGUE_ID_NAMES or right.columns_named(PATIENT_NAMES):
        return
    keys = right.table[link.right].map(id_key)
    linked = left.table[link.left].map(id_key)
    for name in left.columns_named(PATIENT_NAMES):
        patients = left.table[name].map(id_key)
        matches_as_well = patients.isin(keys).sum() >= max(linked.isin(keys).sum(), 1)
        if matches_as_well and not patients.equals(linked):
            raise InputError(
                f"the column {link.right!r} of {right.name} could match either {link.left!r} or {name!r} of "
                f"{left.name}. If it names patients, call it {name!r}; if slides, list them under {slide_column!r}."
            )


def _join(left: Sheet, right: Sheet, link: Link, by_slide: bool) -> Sheet:
    left_ids = left.table[link.left]
    right_ids = right.table[link.right]
    left_keys, right_keys = _keys(left_ids, right_ids, by_slide)
    has_id = right_keys != ""
    is_used = right_keys.isin(left_keys) & has_id
    if not is_used.any():
        raise InputError(
            f"{left.name} and {right.name} have no {link.left!r} in common: one has {some(left_ids, 2)}, and the "
            f"other {some(right_ids, 2)}. Spell them the same in both."
        )
    rows = right.table[is_used].drop(columns=link.right).set_axis(right_keys[is_used])
    faults = left.faults | _faults_of_repeated_rows(rows, right.name)
    added = rows[~rows.index.duplicated()].reindex(left_keys, fill_value="").set_axis(left.table.index)

    # Where both sheets have a column, each fills the other's blanks.
    table = left.table.copy()
    left_names = {plain(name): name for name in table.columns}
    shared = [name for name in added.columns if plain(name) in left_names]
    for name in shared:
        own_name = left_names[plain(name)]
        ours = table[own_name]
        theirs = added.pop(name)
        differs = (ours != "") & (theirs != "") & (ours.map(canonical) != theirs.map(canonical))
        if differs.any():
            faults[plain(name)] = (
                f"{left.name} and {right.name} disagree on {name!r} for {some(table[link.left][differs].unique())}. "
                "Correct one of them."
            )
        table[own_name] = ours.where(ours != "", theirs)

    columns = some(map(repr, dict.fromkeys(link)))
    notes = [*left.notes, *right.notes, Note(f"{right.name} is joined to {left.name} on {columns}.")]
    spare = right_ids[has_id & ~is_used].unique()
    if len(spare):
        text = f"Listed in {right.name} but not in {left.name}, so left out ({len(spare):,}): {some(spare)}."
        notes.append(Note(text))
    return Sheet(left.name, pd.concat([table, added], axis=1), notes, faults)


def _keys(left_ids: pd.Series, right_ids: pd.Series, by_slide: bool) -> tuple[pd.Series, pd.Series]:
    """Ids match loosely, unless some differ in nothing but their folder, letter case or zeros."""
    loosely = slide_key if by_slide else id_key
    distinct_ids = left_ids if by_slide else right_ids
    would_merge_ids = distinct_ids.map(loosely).nunique() < distinct_ids.map(as_seen).nunique()
    spell = as_seen if would_merge_ids else loosely
    return left_ids.map(spell), right_ids.map(spell)


def _faults_of_repeated_rows(rows: pd.DataFrame, sheet_name: str) -> dict[str, str]:
    """By plain name, the columns in which rows with the same key, which is their index, differ."""
    repeated = rows[rows.index.duplicated(keep=False)]
    faults = {}
    for name, counts in repeated.groupby(level=0).nunique().items():
        differing = counts.index[counts > 1]
        if len(differing):
            faults[plain(str(name))] = (
                f"{sheet_name} gives {some(differing)} several rows that differ in {name!r}. Give each one value."
            )
    return faults
