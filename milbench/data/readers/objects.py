"""Bags that are in Python already, or a list of matrices."""

import copy
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from milbench.bags import Bags, as_bags, fields_of, is_streamed, notes_of, pieces
from milbench.data.cohorts.targets import read_labels, read_targets
from milbench.data.instance_labels import unusable_labels_notes
from milbench.data.options import ReadOptions
from milbench.data.readers.rows import (
    check_values,
    kept_columns,
    missing_notes,
    refuse_column_options,
    refuse_repeated_ids,
    refuse_unread_instance_labels,
)
from milbench.data.units import PatientsNote, with_unknown_apart
from milbench.errors import InputError
from milbench.matrices import Matrix, compact, stack
from milbench.notes import Note
from milbench.spelling import canonical
from milbench.tasks import task_of
from milbench.tasks.choosing import task_with_classes


def read_bags(data: Bags | Iterable[Matrix], labels: ArrayLike | None, options: ReadOptions) -> Bags:
    """The same bags, checked, with their labels in their task's form. The caller's object is never changed."""
    bags = _with_kept_columns(as_bags(data), options)
    if bags.ids is None:
        bags.ids = np.arange(1, len(bags) + 1).astype(str)
    refuse_repeated_ids(bags.ids)
    _settle_patients(bags, options)
    # What the bags bring with them stands in for the column.
    refuse_column_options(
        replace(
            options,
            group_column=options.group_column if bags.groups is None else None,
            patient_column=options.patient_column if bags.patients is None else None,
            site_column=options.site_column if bags.sites is None else None,
        )
    )
    if bags.instance_labels is None or options.instance_label_name in (bags.feature_names or ()):
        refuse_unread_instance_labels(options)
    missing = _check_values(bags, options)
    if labels is None and bags.labels is None:
        if options.need_labels:
            raise InputError("it has no labels. Pass milbench.load(bags, labels=...).")
    elif labels is not None or options.named_task() or options.schema.classes or not _has_two_named_classes(bags):
        relabel(bags, labels, options)
    else:
        bags.task = task_with_classes(2).name
    bags.notes = list(dict.fromkeys(notes_of(bags) + missing_notes(missing)))
    return bags


def _settle_patients(bags: Bags, options: ReadOptions) -> None:
    """By default the groups are the patients. A note about those says that this has been settled before."""
    if options.has_no_patients:
        bags.patients = None
    if options.is_ungrouped:
        bags.groups = None
    if bags.groups is not None or bags.patients is None or _patients_notes(bags):
        return
    patients = with_unknown_apart(bags.patients)
    if len(np.unique(patients)) == len(bags):
        return
    text = "Folds may split a patient's bags."
    if not options.is_ungrouped:
        bags.groups = patients
        text = "Any folds keep each patient's bags together."
    bags.notes = [*notes_of(bags), PatientsNote(text)]


def _patients_notes(bags: Bags) -> list[Note]:
    return [note for note in notes_of(bags) if isinstance(note, PatientsNote)]


def _with_kept_columns(bags: Bags, options: ReadOptions) -> Bags:
    if is_streamed(bags) and not options.ignore_columns:
        return copy.copy(bags)
    details = fields_of(bags)
    if not options.ignore_columns:
        return Bags(compact(bags.instances), bags.offsets, **details)
    kept = kept_columns(bags.n_features, bags.feature_names, options)
    if not kept:
        raise InputError("There are no feature columns left.")
    if bags.feature_names:
        details["feature_names"] = [bags.feature_names[index] for index in kept]
    return Bags(compact(stack([piece[:, kept] for piece in pieces(bags)])), bags.offsets, **details)


def _check_values(bags: Bags, options: ReadOptions) -> int:
    """The number of missing values let through."""
    offsets = bags.offsets
    start = 0  # the row at which the current piece begins
    missing = 0

    def place(row: int) -> str:
        bag = int(np.searchsorted(offsets, start + row, side="right")) - 1
        return f"Bag {bags.ids[bag]}, instance {start + row - offsets[bag] + 1}"

    for piece in pieces(bags):
        missing += check_values(piece, options, place, bags.feature_names)
        start += piece.shape[0]
    return missing


def _has_named_classes(bags: Bags) -> bool:
    numbers = range(len(bags.class_names or ()))
    return bags.labels.dtype.kind in "iu" and set(bags.labels.tolist()) <= set(numbers)


def _has_two_named_classes(bags: Bags) -> bool:
    return _has_named_classes(bags) and len(bags.class_names or ()) == 2


def _own_labels(bags: Bags, options: ReadOptions) -> np.ndarray:
    """By their class names, unless `positive` speaks of two classes as 0 and 1."""
    if not _has_named_classes(bags):
        return bags.labels
    names = np.array(bags.class_names)
    numbers = {"0", "1"} - set(map(canonical, names))
    if len(names) == 2 and numbers.intersection(map(canonical, options.positives)):
        return bags.labels
    return names[bags.labels]


def _own_task(bags: Bags) -> str | None:
    """None where the labels have to suggest it, as a file's do."""
    if _has_named_classes(bags):
        return task_with_classes(len(bags.class_names or ())).name
    if bags.task is None and bags.labels.dtype.kind == "f" and not np.isnan(bags.labels).any():
        return None if len(np.unique(bags.labels)) <= 2 else task_of(bags.labels).name
    return bags.task


def relabel(bags: Bags, labels: ArrayLike | None, options: ReadOptions) -> None:
    """Read `labels`, or else the bags' own, as the options say. The bags are changed."""
    # While the targets are the bags' own, so are the doubts about them.
    warnings = [note for note in notes_of(bags) if note.is_warning and labels is None]
    if labels is None:
        if not options.named_task() and not options.schema.classes:
            options = replace(options, task=_own_task(bags))
        labels = _own_labels(bags, options)
    owners = np.arange(len(bags))

    def place(index: int) -> str:
        return f"Bag {bags.ids[index]}"

    if isinstance(labels, pd.DataFrame) and not options.target_form.is_one_label and len(labels) == len(bags):
        found = read_targets(labels.rename(columns=str), owners, options.for_columns(map(str, labels.columns)), place)
    elif np.shape(labels) != (len(bags),):
        raise InputError(f"There are {len(bags)} bags, but the labels have shape {np.shape(labels)}. Give one per bag.")
    elif not np.asarray(labels).dtype.names:
        found = read_labels(np.asarray(labels), owners, options, place)
    elif options.for_model and options.target_form.is_one_label:
        found = read_labels(None, owners, options, place)
    else:
        records = np.asarray(labels)
        found = read_targets(pd.DataFrame(records), owners, _for_records(records, options), place)
    # The notes are replaced too: the old ones would say which label used to be positive.
    found["notes"] += _patients_notes(bags) + unusable_labels_notes(bags)
    bags.labels = bags.class_names = bags.known_labels = bags.task = None
    for name, value in found.items():
        setattr(bags, name, value)
    bags.notes = list(dict.fromkeys(notes_of(bags) + warnings))


def _for_records(records: np.ndarray, options: ReadOptions) -> ReadOptions:
    """The options that name the records' fields, as the task of such records understands them."""
    form = task_of(records).form
    named = {role: getattr(options, option) for role, option in form.options.items()}
    columns = {form.options[role]: name for role, name in form.record_columns(records.dtype, named).items()}
    unnamed = dict.fromkeys(("label_column", "patient_column", "group_column", "site_column"))
    return options.with_values({**unnamed, **columns})
