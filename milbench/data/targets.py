"""The labels and patients of bags, from the columns of a table of instances or a sheet of slides."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from milbench.data.identifiers import Place, as_seen, distinct_texts, identify, per_bag
from milbench.data.options import MAX_BAGS, ReadOptions
from milbench.errors import InputError, check_limit, some
from milbench.tables.columns import LABEL_NAMES, PATIENT_NAMES, find_column, plain
from milbench.tasks.labels import UnknownLabels, canonical, choose_positive, missing_labels
from milbench.text import MISSING


@dataclass
class TargetColumns:
    """Positions among a table's columns. None of these is a feature."""

    label: int | None
    group: int | None
    patients: list[int]

    def positions(self) -> set[int]:
        return {index for index in (self.label, self.group, *self.patients) if index is not None}


def is_ungrouped(options: ReadOptions) -> bool:
    return plain(options.group_column or "") == "none"


def target_columns(names: Sequence[str], options: ReadOptions, taken: Collection[int | None] = ()) -> TargetColumns:
    """The columns that `read_targets` uses. Those in `taken` hold labels only if the user says so."""
    known = {plain(name) for name in options.known_features}
    features = {index for index, name in enumerate(names) if plain(name) in known}
    group = None if is_ungrouped(options) else find_column(names, options.group_column, (), "--group-column")
    not_labels = {*taken, *features, group}
    usual = {plain(name) for index, name in enumerate(names) if index not in not_labels} & set(LABEL_NAMES)
    if len(usual) > 1 and "x" in map(plain, names):  # beside x and another label column, y is a coordinate
        usual -= {"y"}
    label = find_column(names, options.label_column, usual, "--label-column", not_labels)
    if label is None and options.need_labels:
        raise InputError(f"no label column was found among {some(names, 8)}. Name it with --label-column.")
    patients = [index for index, name in enumerate(names) if plain(name) in PATIENT_NAMES]
    return TargetColumns(label, group, [index for index in patients if index != label and index not in features])


def read_targets(
    table: pd.DataFrame, owners: np.ndarray, options: ReadOptions, place: Place, *, one_label_per_bag: bool = False
) -> dict[str, Any]:
    """Keywords for `Bags`: `notes`, and whatever the table says of labels and patients.

    `table` has one row per instance or slide, and `owners` has each row's bag, counting from 0. Where a bag's rows
    differ in label, it is positive if any is, or is refused under `one_label_per_bag`.
    """
    columns = target_columns(list(table.columns), options)
    labels = None if columns.label is None else table.iloc[:, columns.label]
    found = read_labels(labels, owners, options, place, one_label_per_bag=one_label_per_bag)
    patients = _read_patients(table, columns, owners, options, place)
    return found | patients | {"notes": found["notes"] + patients["notes"]}


def has_no_label(labels: Any, options: ReadOptions) -> np.ndarray:
    """Whether each row's label is blank, or a word such as NA."""
    codes, texts = distinct_texts(labels)
    return _missing(texts, options)[codes]


def read_labels(
    labels: Any, owners: np.ndarray, options: ReadOptions, place: Place, *, one_label_per_bag: bool = False
) -> dict[str, Any]:
    """The part of `read_targets` that needs no column names. `labels` has one entry per row, or is None."""
    check_limit(int(owners.max()) + 1, MAX_BAGS, "bags", "Take a sample.")
    if labels is None:
        if options.need_labels:
            raise InputError("No labels were found. Name their column with --label-column.")
        return {"notes": []}
    codes, texts = distinct_texts(labels)
    if (blank := _missing(texts, options)[codes]).any():
        row = int(blank.argmax())
        if not options.need_labels and blank.all():
            return {"notes": ["The labels are all blank."]}
        if not options.need_labels and options.known_classes:
            return {"notes": [f"Warning: {place(row)} has no label, so no label is used and no metric is given."]}
        word = f": {texts[codes[row]]!r} is read as missing" if texts[codes[row]] else ""
        raise InputError(f"{place(row)} has no label{word}. Fill it in, or leave it out with --skip-missing.")
    if one_label_per_bag:
        _refuse_conflicts(codes, texts, owners, place)
    try:
        return _two_classes(codes, [as_seen(text) for text in texts], owners, options)
    except UnknownLabels as error:
        if options.need_labels:
            raise
        return {"notes": [f"Warning: no metric is given. {error}"]}


def _missing(texts: list[str], options: ReadOptions) -> np.ndarray:
    return missing_labels(texts, [options.positive or "", *options.known_classes, *options.known_labels])


def _classes(texts: list[str]) -> np.ndarray:
    """One code for the spellings of one label."""
    return pd.factorize(np.array([canonical(text) for text in texts], object))[0]


def _refuse_conflicts(codes: np.ndarray, texts: list[str], owners: np.ndarray, place: Place) -> None:
    if (row := per_bag(_classes(texts)[codes], owners)[1]) is not None:
        first = int((owners == owners[row]).argmax())
        raise InputError(
            f"{place(first)} and {place(row)} would be merged into one bag, but their labels conflict: "
            f"{texts[codes[first]]!r} and {texts[codes[row]]!r}. Correct one, or use --group-column in place of "
            "--merge-by."
        )


def _two_classes(codes: np.ndarray, texts: list[str], owners: np.ndarray, options: ReadOptions) -> dict[str, Any]:
    is_positive, names = choose_positive(texts, options.positive, options.known_classes, options.known_labels)
    positives = np.bincount(owners, is_positive[codes])
    labels = (positives > 0).astype(np.int64)
    notes = [f"The label {names[1]!r} is taken as positive, and {names[0]!r} as negative."]
    if mixed := int(((positives > 0) & (positives < np.bincount(owners))).sum()):
        notes.append(f"Labels differ within {mixed} bags; a bag is positive if any of its instances is.")
    classes = _classes(texts)
    if len(set(classes[~is_positive])) > 1:
        counts = pd.Series(owners).groupby(classes[codes]).nunique()
        first = np.unique(classes, return_index=True)[1]
        listed = [f"{texts[index]!r} ({counts[classes[index]]:,})" for index in first if not is_positive[index]]
        notes.append(
            f"{labels.sum():,} bags are positive. These labels are merged into the negative class, each with its "
            f"number of bags: {some(listed, 50)}."
        )
    return {"labels": labels, "class_names": names, "known_labels": texts, "notes": notes}


def _read_patients(
    table: pd.DataFrame, columns: TargetColumns, owners: np.ndarray, options: ReadOptions, place: Place
) -> dict[str, Any]:
    # Patients decide the folds unless the user has chosen, or a trained model is only to score the bags.
    deciding = not options.group_column and (options.need_labels or not options.known_classes)
    found: dict[str, np.ndarray] = {}
    for index in sorted(columns.patients, key=lambda index: index != columns.group):
        try:
            if (patients := _patients(table.iloc[:, index], owners, place)) is not None:
                found[table.columns[index]] = patients
        except InputError:
            if deciding:
                raise
    if deciding and len({pd.factorize(patients)[0].tobytes() for patients in found.values()}) > 1:
        raise InputError(
            f"the columns {some(map(repr, found))} could each name the patient, and they group the bags differently. "
            "Choose with --group-column, or use --group-column none."
        )
    details: dict[str, Any] = {"notes": []}
    if columns.group is not None:
        codes, names = identify(table.iloc[:, columns.group], "group", place)
        of_bag, torn = per_bag(codes, owners)
        if torn is not None:
            raise InputError(f"{place(torn)}: its bag is in two groups. Give each bag one.")
        details["groups"] = np.array(names)[of_bag]
    if not found:
        return details
    name, patients = next(iter(found.items()))
    codes, distinct = pd.factorize(patients)
    if deciding and len(distinct) < len(patients):
        details["groups"] = patients
        details["notes"].append(
            f"The column {name!r} names {len(distinct):,} patients for {len(patients):,} bags, so folds keep each "
            "patient's bags together. Use --group-column none to split them freely."
        )
    elif "groups" in details and per_bag(details["groups"], codes)[1] is not None:
        details["notes"].append(
            f"Warning: some patients in the column {name!r} have bags in several groups of "
            f"{table.columns[columns.group]!r}, so they can be on both sides of a split."
        )
    elif not options.group_column and len(distinct) == len(patients):
        details["notes"].append(f"The column {name!r} names the patients. Each has one bag.")
    return details | {"patients": patients}


def _patients(column: pd.Series, owners: np.ndarray, place: Place) -> np.ndarray | None:
    """Each bag's patient, or None if the column is empty."""
    codes, names = distinct_texts(column)
    blank = np.array([name.casefold() in MISSING for name in names])[codes]
    if blank.all():
        return None
    of_bag, torn = per_bag(codes, owners)
    remedy = "or use --group-column none."
    if blank.any():
        raise InputError(f"{place(int(blank.argmax()))} has no patient in {column.name!r}. Fill it in, {remedy}")
    if torn is not None:
        raise InputError(f"{place(torn)}: its bag has two patients in {column.name!r}. Give each bag one, {remedy}")
    return np.array(names)[of_bag]
