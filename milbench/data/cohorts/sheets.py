"""A cohort's sheets: reading them, and joining those of patients to the one of slides."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from milbench.data.options import ReadOptions
from milbench.errors import InputError, some
from milbench.files import find_file
from milbench.notes import Note
from milbench.spelling import as_seen, canonical, id_key, plain, slide_key
from milbench.tables.cells import Head, filled
from milbench.tables.columns import BAG_NAMES, LABEL_NAMES, PATIENT_NAMES, SLIDE_NAMES, header_row
from milbench.tables.delimited import read_small_table
from milbench.tables.faults import blaming_file

# Tried in this order: CLAM's tables have both a case_id and a slide_id.
ID_NAMES = (BAG_NAMES, SLIDE_NAMES, ("id", "name"))


@dataclass
class Sheet:
    name: str
    table: pd.DataFrame  # every cell is text, and the index holds the rows' numbers in the file
    notes: list[Note] = field(default_factory=list)
    # A clinical sheet has many columns, so a fault in one matters only if that column is used.
    faults: dict[str, str] = field(default_factory=dict)

    def columns_named(self, names: Collection[str]) -> list[str]:
        return [name for name in self.table.columns if plain(name) in names]


def sheet_paths(folder: Path, options: ReadOptions) -> list[Path]:
    if options.label_files:
        return list(dict.fromkeys(Path(name).expanduser() for name in options.label_files))
    return [path] if (path := find_file(folder, "labels.csv")) else []


def read_sheet(path: Path, name: str, options: ReadOptions) -> Sheet:
    named = options.bag_column, options.label_column, options.time_column, options.merge_by
    given = [plain(name) for name in named if name]

    def header(head: Head) -> int | None:
        choices = [*given, *BAG_NAMES, *SLIDE_NAMES], [*ID_NAMES[-1], *PATIENT_NAMES], LABEL_NAMES
        return next((row for names in choices if (row := _wide_header(head, names)) is not None), None)

    with blaming_file(name):
        if path.suffix.lower() == ".xls":
            raise InputError("Excel's old format is not read. Save the sheet as .xlsx or CSV.")
        if path.suffix.lower() != ".xlsx":
            options = replace(options, sheet=None)
        table = read_small_table(path, options, lambda head: header(head) or 0, lambda head: header(head) is not None)
    notes = [replace(note, text=f"{name}: {note.text}") for note in table.attrs["notes"]]
    return Sheet(name, table.loc[:, [bool(column) for column in table.columns]], notes)


def _wide_header(head: Head, names: Collection[str]) -> int | None:
    """A title, such as `Patients`, has one cell where the table has several."""
    row = header_row(head, names)
    return None if row is not None and filled(head[row]) == 1 < max(map(filled, head)) else row


def join_sheets(slides: Sheet, slide_column: str, others: list[Sheet]) -> Sheet:
    """One row per slide, in the order of `slides`, with the columns of every sheet."""
    while others:
        links = ((other, _link(slides, slide_column, other)) for other in others)
        other, link = next(((other, link) for other, link in links if link), (others[0], None))
        if link is None:
            raise InputError(
                f"{slides.name} ({some(slides.table.columns)}) and {other.name} ({some(other.table.columns)}) share "
                "no single column of slides or patients to join them on. Give both one, under the same name."
            )
        _refuse_rival_link(slides, slide_column, other, *link)
        slides = _join(slides, other, *link, by_slide=link[0] == slide_column)
        others = [sheet for sheet in others if sheet is not other]
    return slides


def _link(left: Sheet, slide_column: str, right: Sheet) -> tuple[str, str] | None:
    """The column of each sheet on which they are joined."""
    theirs = {plain(name): name for name in right.table.columns}
    shared = [(name, theirs[plain(name)]) for name in left.table.columns if plain(name) in theirs]
    choices = (
        [pair for pair in shared if pair[0] == slide_column],
        [(slide_column, name) for name in right.columns_named(SLIDE_NAMES)],
        [pair for pair in shared if plain(pair[0]) in PATIENT_NAMES][:1],
        [(ours, name) for ours in left.columns_named(PATIENT_NAMES) for name in right.columns_named(PATIENT_NAMES)],
        [pair for pair in shared if right.table[pair[1]].is_unique] if len(shared) > 1 else shared,
    )
    return next((pairs[0] for pairs in choices if len(pairs) == 1), None)


def _refuse_rival_link(left: Sheet, slide_column: str, right: Sheet, ours: str, theirs: str) -> None:
    """In a database's tables, `id` numbers each table's own rows, and a slide's `patient_id` points to the other's."""
    if plain(theirs) not in ID_NAMES[-1] or right.columns_named(PATIENT_NAMES):
        return
    keys, linked = right.table[theirs].map(id_key), left.table[ours].map(id_key)
    for name in left.columns_named(PATIENT_NAMES):
        patients = left.table[name].map(id_key)
        if patients.isin(keys).sum() >= max(linked.isin(keys).sum(), 1) and not patients.equals(linked):
            raise InputError(
                f"the column {theirs!r} of {right.name} could match either {ours!r} or {name!r} of {left.name}. "
                f"If it names patients, call it {name!r}; if slides, list them under {slide_column!r}."
            )


def _join(left: Sheet, right: Sheet, ours: str, theirs: str, by_slide: bool) -> Sheet:
    spell = slide_key if by_slide else id_key
    wanted, keys = left.table[ours].map(spell), right.table[theirs].map(spell)
    exact = left.table[ours].map(as_seen), right.table[theirs].map(as_seen)
    # Some ids differ in nothing but their folder, letter case or zeros.
    if (wanted.nunique() < exact[0].nunique()) if by_slide else (keys.nunique() < exact[1].nunique()):
        wanted, keys = exact
    is_used = keys.isin(wanted) & (keys != "")
    if not is_used.any():
        raise InputError(
            f"{left.name} and {right.name} have no {ours!r} in common: one has {some(left.table[ours], 2)}, and the "
            f"other {some(right.table[theirs], 2)}. Spell them the same in both."
        )
    rows, used_keys = right.table[is_used].drop(columns=theirs), keys[is_used]
    faults, notes = dict(left.faults), left.notes + right.notes
    notes.append(Note(f"{right.name} is joined to {left.name} on {some(map(repr, dict.fromkeys([ours, theirs])))}."))
    repeated = used_keys.duplicated(keep=False)
    for name, counts in rows[repeated].groupby(used_keys[repeated]).nunique().items():
        if (counts > 1).any():
            faults[plain(str(name))] = (
                f"{right.name} gives {some(counts.index[counts > 1])} several rows that differ in {name!r}. "
                "Give each one value."
            )
    added = rows.set_axis(used_keys)[~used_keys.duplicated().to_numpy()].reindex(wanted, fill_value="")
    added, table = added.set_axis(left.table.index), left.table.copy()
    own = {plain(name): name for name in table.columns}
    for name in [name for name in added.columns if plain(name) in own]:
        first, second = table[own[plain(name)]], added.pop(name)
        if (differs := (first != "") & (second != "") & (first.map(canonical) != second.map(canonical))).any():
            faults[plain(name)] = (
                f"{left.name} and {right.name} disagree on {name!r} for {some(table[ours][differs].unique())}. "
                "Correct one of them."
            )
        table[own[plain(name)]] = first.where(first != "", second)
    if len(spare := right.table[theirs][~is_used & (keys != "")].unique()):
        notes.append(
            Note(f"Listed in {right.name} but not in {left.name}, so left out ({len(spare):,}): {some(spare)}.")
        )
    return Sheet(left.name, pd.concat([table, added], axis=1), notes, faults)
