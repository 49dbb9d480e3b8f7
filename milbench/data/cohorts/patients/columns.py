"""Each bag's patient, group and site, from the columns of a table or sheet."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from milbench.data.cohorts.identifiers import Place, distinct_texts, identify, per_bag, unify_spellings
from milbench.data.cohorts.sheets.shared_ids import patient_advice
from milbench.data.options import Purpose, ReadOptions
from milbench.data.units import UNKNOWN, PatientsNote, linked, with_unknown_apart
from milbench.errors import InputError, some
from milbench.notes import Note, warning
from milbench.spelling import plain, slide_key
from milbench.tables.sql.pasting import pasted
from milbench.text import MISSING

Candidates = dict[str, np.ndarray]  # each bag's patient, by the column that could name them


def one_per_bag(cells: pd.Series, what: str, owners: np.ndarray, place: Place) -> np.ndarray:
    """Each bag's group or site, which all its rows must share."""
    codes, names = identify(cells, what, place, f"Choose another --{what}-column.")
    codes, names = unify_spellings(codes, names)
    of_bag, conflict = per_bag(codes, owners)
    if conflict is not None:
        raise InputError(f"{place(conflict)}: its bag is in two {what}s. Choose another --{what}-column.")
    return np.array(names)[of_bag]


def read_patients(
    table: pd.DataFrame,
    patient_columns: Sequence[int],
    group_column: int | None,
    owners: np.ndarray,
    options: ReadOptions,
    place: Place,
    slides: Sequence[str] | None = None,
) -> tuple[dict[str, np.ndarray], list[Note]]:
    """The `patients` and `groups` of the bags, where the table has them, and notes on how they were understood.

    `slides` has each bag's id, unless the bags were merged.
    """
    in_order = sorted(patient_columns, key=lambda index: index != group_column)
    candidates, notes = _candidates([table.iloc[:, index] for index in in_order], owners, options, place)
    found = {}
    if group_column is not None:
        found["groups"] = one_per_bag(table.iloc[:, group_column], "group", owners, place)

    own_ids = []
    if slides is not None and not options.patient_column:
        own_ids = [name for name, patients in candidates.items() if _are_ids(patients, slides)]
    candidates = {name: patients for name, patients in candidates.items() if name not in own_ids}
    if not candidates:
        if own_ids:
            notes.append(_own_ids_note(own_ids[0], table, options))
        if group_column is not None and not (options.for_model or options.patient_column or options.site_column):
            text = (
                f"No other column names the patients, so each group of {table.columns[group_column]!r} counts as one. "
                "--patient-column names them."
            )
            notes.append(Note(text))
        return found, notes

    # Two cohorts are compared by the same column, where both have it.
    as_in_training = [name for name in candidates if plain(name) == plain(options.schema.patient_column)]
    name = (as_in_training or list(candidates))[0]
    is_chosen = as_in_training or plain(name) == plain(options.group_column or "")
    if not is_chosen:
        notes += _disagreement(candidates, options)
    patients = found["patients"] = candidates[name]
    whole = with_unknown_apart(patients)
    count = len(set(whole.tolist()))
    is_unusable = UNKNOWN in patients and _is_ignored(name, options)
    text = f"The column {name!r} names {count:,} patients for {len(patients):,} bags."
    if count == len(patients):
        text = f"The column {name!r} names the patients. Each has one bag."
    elif _patients_decide(options) and not is_unusable:
        found["groups"] = whole
        text = (
            f"The column {name!r} names {count:,} patients for {len(patients):,} bags, so any folds keep "
            "each patient's bags together. Use --group-column none to split them freely."
        )
    notes.append(PatientsNote(text, column=name))
    if UNKNOWN in patients:
        notes.append(_unknown_patients(name, patients, options))
    if group_column is not None and not options.for_model:
        notes += _linked_groups(found["groups"], whole, name, table.columns[group_column])
    return found, notes


def lacks_patient(table: pd.DataFrame, patient_columns: Sequence[int], options: ReadOptions) -> np.ndarray:
    """Whether each row has a blank where folds would need its patient."""
    lacking = np.zeros(len(table), bool)
    for index in patient_columns:
        codes, names = distinct_texts(table.iloc[:, index])
        blank = _are_blank(names)[codes]
        if _needs_every_patient(table.columns[index], options) and not blank.all():
            lacking |= blank
    return lacking


def _patients_decide(options: ReadOptions) -> bool:
    """Patients decide the folds unless the user has chosen, or a trained model is only to score the bags."""
    return not options.group_column and options.purpose is not Purpose.PREDICT


def _is_ignored(name: str, options: ReadOptions) -> bool:
    return plain(name) in map(plain, options.ignore_columns) and not options.patient_column


def _needs_every_patient(name: str, options: ReadOptions) -> bool:
    return _patients_decide(options) and not options.for_model and not _is_ignored(name, options)


def _are_blank(names: list[str]) -> np.ndarray:
    return np.array([name.casefold() in MISSING for name in names], bool)


def _are_ids(patients: np.ndarray, slides: Sequence[str]) -> bool:
    return all(slide_key(patient) == slide_key(slide) for patient, slide in zip(patients.tolist(), slides, strict=True))


def _candidates(
    columns: list[pd.Series], owners: np.ndarray, options: ReadOptions, place: Place
) -> tuple[Candidates, list[Note]]:
    """Columns without blanks come first. An empty one is none."""
    candidates = {}
    notes = []
    for column in columns:
        name = str(column.name)
        codes, names = unify_spellings(*distinct_texts(column))
        is_blank = _are_blank(names)
        if is_blank.all() and not options.patient_column:
            continue
        is_needed = _needs_every_patient(name, options)
        if is_needed and is_blank.any():
            raise InputError(
                f"{place(int(is_blank[codes].argmax()))} has no patient in {name!r}, so no fold is safe for it. Leave "
                "out such bags with --skip-missing, or name another column with --patient-column."
            )
        patients = np.where(is_blank, UNKNOWN, names)
        of_bag, conflict = per_bag(pd.factorize(patients)[0][codes], owners)
        if conflict is None:
            candidates[name] = pd.unique(patients)[of_bag].astype(str)
            continue
        problem = f"{place(conflict)}: its bag has two patients in {name!r}"
        if is_needed or options.patient_column:
            raise InputError(f"{problem}. Name another column with --patient-column, or use --patient-column none.")
        notes.append(
            warning(f"{problem}, so that column is not used, and its patients can be on both sides of a split.")
        )
    return dict(sorted(candidates.items(), key=lambda item: UNKNOWN in item[1])), notes


def _own_ids_note(name: str, table: pd.DataFrame, options: ReadOptions) -> Note:
    text = f"the column {name!r} holds the bags' own ids, so it does not say which bags share a patient."
    if not _patients_decide(options) or options.for_model:
        return PatientsNote(text[0].upper() + text[1:], column=name)
    remedy = patient_advice(name, distinct_texts(table[name])[1], list(table.columns))
    remedy = remedy or "Name a column of patients, which another --labels can add, with --patient-column."
    text += (
        f" If their names share one, that patient can be on both sides of a split. {remedy} If each bag is a patient, "
        f"use {pasted('--patient-column', name)}."
    )
    return PatientsNote(text, is_warning=True, column=name)


def _disagreement(candidates: Candidates, options: ReadOptions) -> list[Note]:
    # Numbered in order of appearance, two columns are equal if they group the bags alike.
    complete = {name: patients for name, patients in candidates.items() if UNKNOWN not in patients}
    groupings = {pd.factorize(patients)[0].tobytes() for patients in complete.values()}
    if len(groupings) <= 1:
        return []
    text = f"the columns {some(map(repr, complete))} could each name the patient, and they group the bags differently."
    if _patients_decide(options):
        raise InputError(f"{text} Choose with --patient-column.")
    return [warning(f"{text} The first is taken; choose with --patient-column.")]


def _unknown_patients(name: str, patients: np.ndarray, options: ReadOptions) -> Note:
    count = np.count_nonzero(patients == UNKNOWN)
    risk = "be a training patient's" if options.for_model else "be on the other side of a split from its patient"
    return warning(
        f"{name!r} names no patient for {count:,} of the bags. Each counts as a patient of its own, but could {risk}."
    )


def _linked_groups(groups: np.ndarray, patients: np.ndarray, patient_name: str, group_name: str) -> list[Note]:
    before = len(np.unique(groups))
    after = len(np.unique(linked(groups, patients)))
    if after == before:
        return []
    text = (
        f"Some patients in the column {patient_name!r} have bags in several groups of {group_name!r}. Folds keep such "
        f"groups together, which leaves {after:,} of {before:,}. If those are no patients, use --patient-column none."
    )
    return [Note(text)]
