"""The targets, patients and sites of bags, from the columns of a table of instances or a sheet of slides."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from milbench.data.cohorts.identifiers import Place, distinct_texts, identify, per_bag, unify_spellings
from milbench.data.options import MAX_BAGS, SURVIVAL_COLUMNS, ReadOptions, flag_of
from milbench.errors import InputError, check_limit, some
from milbench.notes import Note, warning
from milbench.spelling import as_seen, plain
from milbench.tables.columns import LABEL_NAMES, PATIENT_NAMES, find_column
from milbench.tables.numbers import to_numbers
from milbench.tasks import TASKS
from milbench.tasks.choosing import suggested_task
from milbench.tasks.labels import NO_TARGET, UnknownLabels, missing_labels
from milbench.tasks.target_rows import Column, TargetRows
from milbench.text import MISSING

NAME_THE_TIMES = (
    "Survival needs --time-column, with either --event-column (1 = it happened) or --censored-column (1 = it didn't)."
)


@dataclass
class TargetColumns:
    """Positions among a table's columns. None of these is a feature."""

    targets: dict[str, int]  # by role, as in `TargetRows`
    group: int | None
    site: int | None
    patients: list[int]
    unused: list[int]  # labels beside times, or a time without its event

    def used(self) -> set[int]:
        return {index for index in (*self.targets.values(), self.group, self.site, *self.patients) if index is not None}

    def positions(self) -> set[int]:
        return self.used() | set(self.unused)

    def targets_in(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        return {role: table.iloc[:, index] for role, index in self.targets.items()}


def is_ungrouped(options: ReadOptions) -> bool:
    return plain(options.group_column or "") == "none"


def target_columns(names: Sequence[str], options: ReadOptions, taken: Collection[int | None] = ()) -> TargetColumns:
    """The columns that `read_targets` uses. Those in `taken` hold labels only if the user says so."""
    known = {plain(name) for name in options.known_features}
    features = {index for index, name in enumerate(names) if plain(name) in known}
    group = None if is_ungrouped(options) else find_column(names, options.group_column, (), "--group-column")
    site = find_column(names, options.site_column, (), "--site-column")
    times = _time_columns(names, options)
    not_labels = {*taken, *features, group, site, *times.values()}
    usual = {plain(name) for index, name in enumerate(names) if index not in not_labels} & set(LABEL_NAMES)
    # Beside x and another target, y is a coordinate.
    if (len(usual) > 1 or options.reads_times) and "x" in map(plain, names):
        usual -= {"y"}
    if options.reads_times:
        targets = times if len(times) == 2 else {}
        label = find_column(names, options.label_column, (), "--label-column")
        unused = [index for index, name in enumerate(names) if plain(name) in usual and index not in not_labels]
        unused += [index for index in (label, *times.values()) if index is not None and index not in targets.values()]
    else:
        label = find_column(names, options.label_column, usual, "--label-column", not_labels)
        if label is None and options.need_labels:
            raise InputError(
                f"no label column was found among {some(names, 8)}. Name it with --label-column, or the times of a "
                "survival task with --time-column."
            )
        targets, unused = {} if label is None else {"label": label}, []
    others = {*targets.values(), *features}
    patients = [index for index, name in enumerate(names) if plain(name) in PATIENT_NAMES and index not in others]
    return TargetColumns(targets, group, site, patients, unused)


def _time_columns(names: Sequence[str], options: ReadOptions) -> dict[str, int]:
    found = {
        option.removesuffix("_column"): index
        for option in SURVIVAL_COLUMNS
        if (index := find_column(names, getattr(options, option), (), flag_of(option))) is not None
    }
    is_whole = len(found) == 2 and "time" in found
    only_scored = options.for_model and not options.need_labels
    if {"event", "censored"} <= set(found) or (options.reads_times and not is_whole and not only_scored):
        raise InputError(NAME_THE_TIMES)
    if len(set(found.values())) < len(found):
        raise InputError(
            f"the column {names[found['time']]!r} cannot be both the time and the event. Name two columns."
        )
    return found


def read_targets(
    table: pd.DataFrame, owners: np.ndarray, options: ReadOptions, place: Place, *, one_label_per_bag: bool = False
) -> dict[str, Any]:
    """Keywords for `Bags`: `notes`, and whatever the table says of targets, patients and sites.

    `table` has one row per instance or slide, and `owners` has each row's bag, counting from 0. Under
    `one_label_per_bag` the rows are slides, and those of a bag must agree even if there are two classes.
    """
    columns = target_columns(list(table.columns), options)
    found = _read(columns.targets_in(table), owners, options, place, one_label_per_bag)
    if columns.site is not None:
        found["sites"] = _one_per_bag(table.iloc[:, columns.site], "site", owners, place)
    if columns.unused:
        found["notes"].append(Note(f"The column {some(map(repr, table.columns[columns.unused]))} is not used."))
    patients = _read_patients(table, columns, owners, options, place)
    return found | patients | {"notes": found["notes"] + patients["notes"]}


def read_labels(labels: Any, owners: np.ndarray, options: ReadOptions, place: Place) -> dict[str, Any]:
    """As `read_targets`, where there are no named columns. `labels` has one entry per row, or is None."""
    if options.reads_times and (options.need_labels or not options.for_model):
        raise InputError(f"no times and events were found. {NAME_THE_TIMES} Only a header can name them.")
    columns = {} if labels is None or options.reads_times else {"label": pd.Series(labels, name="label")}
    return _read(columns, owners, options, place, False)


def has_no_label(labels: Any, options: ReadOptions) -> np.ndarray:
    """Whether each row's label is blank, or a word such as NA."""
    codes, texts = distinct_texts(labels)
    return _missing(texts, options)[codes]


def has_no_target(table: pd.DataFrame, options: ReadOptions) -> np.ndarray:
    """Whether each row lacks its label, time or event. If the table has no such column, none does."""
    lacking = np.zeros(len(table), bool)
    for column in target_columns(list(table.columns), options).targets_in(table).values():
        lacking |= has_no_label(column, options)
    return lacking


def _missing(texts: list[str], options: ReadOptions) -> np.ndarray:
    if options.reads_times:
        return np.array([text.casefold() in NO_TARGET for text in texts])
    return missing_labels(texts, [options.positive or "", *options.known_classes, *options.known_labels])


def _read(
    cells: dict[str, pd.Series], owners: np.ndarray, options: ReadOptions, place: Place, merged: bool
) -> dict[str, Any]:
    check_limit(int(owners.max()) + 1, MAX_BAGS, "bags", "Take a sample.")
    if not cells:
        if options.need_labels:
            raise InputError("No labels were found. Name their column with --label-column.")
        return {"notes": []}
    columns = {role: _column(series, options, place) for role, series in cells.items()}
    for role, column in columns.items():
        if (blank := _missing(column.texts, options)[column.codes]).any():
            return {"notes": [_without_targets(role, column, blank, options, place)]}
    known = options.for_model, options.known_classes, options.known_labels
    rows = TargetRows(columns, owners, place, merged, options.positive, *known)
    try:
        return (TASKS[name] if (name := options.named_task()) else suggested_task(rows)).read(rows)
    except UnknownLabels as error:
        if options.need_labels or not options.for_model:
            raise
        return {"notes": [warning(f"no metric is given. {error}")]}


def _column(cells: pd.Series, options: ReadOptions, place: Place) -> Column:
    codes, texts = distinct_texts(cells)
    name, remedy = str(cells.name), "Correct it." if options.reads_times else "Correct it, or choose another --task."

    @cache
    def numbers() -> np.ndarray:
        firsts = np.unique(codes, return_index=True)[1]
        # A workbook's cell may be a number already, to which no decimal mark applies.
        pairs = zip(cells.iloc[firsts], texts, strict=True)
        values = [float(text) if isinstance(cell, float | np.floating) else text for cell, text in pairs]
        frame = pd.DataFrame({name: values}, firsts, dtype=object)
        frame.attrs = cells.attrs
        try:
            return to_numbers(frame, options, remedy, place)[name].to_numpy(np.float64)
        except InputError as error:
            raise UnknownLabels(str(error)) from None

    return Column(name, codes, [as_seen(text) for text in texts], numbers)


def _without_targets(role: str, column: Column, blank: np.ndarray, options: ReadOptions, place: Place) -> Note:
    """The note for bags that can do without. Others are refused."""
    rows = np.flatnonzero(blank).tolist()
    what = "label" if role == "label" else f"value in {column.name!r}"
    if not options.need_labels and blank.all():
        return Note("The labels are all blank." if role == "label" else f"The column {column.name!r} is blank.")
    if not options.need_labels and options.for_model:
        return warning(f"{place(rows[0])} has no {what}, so no label is used and no metric is given.")
    word = f": {column.text(rows[0])!r} is read as missing" if column.text(rows[0]) else ""
    others = f" The same goes for {some(map(place, rows[1:4]))}" if rows[1:] else ""
    if others:
        others += f" and {len(rows) - 4:,} more." if rows[4:] else "."
    remedy = "Fill it in, or leave it out with --skip-missing."
    if options.skip_missing and not blank.all():
        remedy = "Fill it in: --skip-missing leaves out only the bags that have none in any row."
    raise InputError(f"{place(rows[0])} has no {what}{word}.{others} {remedy}")


def _one_per_bag(cells: pd.Series, what: str, owners: np.ndarray, place: Place) -> np.ndarray:
    codes, names = unify_spellings(*identify(cells, what, place, f"choose another --{what}-column"))
    of_bag, torn = per_bag(codes, owners)
    if torn is not None:
        raise InputError(f"{place(torn)}: its bag is in two {what}s. Give each bag one.")
    return np.array(names)[of_bag]


def _read_patients(
    table: pd.DataFrame, columns: TargetColumns, owners: np.ndarray, options: ReadOptions, place: Place
) -> dict[str, Any]:
    # Patients decide the folds unless the user has chosen, or a trained model is only to score the bags.
    deciding = not options.group_column and (options.need_labels or not options.for_model)
    found: dict[str, np.ndarray] = {}
    for index in sorted(columns.patients, key=lambda index: index != columns.group):
        try:
            if (patients := _patients(table.iloc[:, index], owners, place)) is not None:
                found[table.columns[index]] = patients
        except InputError:
            if deciding and plain(table.columns[index]) not in map(plain, options.ignore_columns):
                raise
    if deciding and len({pd.factorize(patients)[0].tobytes() for patients in found.values()}) > 1:
        raise InputError(
            f"the columns {some(map(repr, found))} could each name the patient, and they group the bags differently. "
            "Choose with --group-column, or use --group-column none."
        )
    details: dict[str, Any] = {"notes": []}
    if columns.group is not None:
        details["groups"] = _one_per_bag(table.iloc[:, columns.group], "group", owners, place)
    if not found:
        return details
    name, patients = next(iter(found.items()))
    codes, distinct = pd.factorize(patients)
    if deciding and len(distinct) < len(patients):
        details["groups"] = patients
        details["notes"].append(
            Note(
                f"The column {name!r} names {len(distinct):,} patients for {len(patients):,} bags, so any folds keep "
                "each patient's bags together. Use --group-column none to ignore it."
            )
        )
    elif "groups" in details and per_bag(details["groups"], codes)[1] is not None:
        details["notes"].append(
            warning(
                f"some patients in the column {name!r} have bags in several groups of "
                f"{table.columns[columns.group]!r}, so they can be on both sides of a split."
            )
        )
    elif not options.group_column and len(distinct) == len(patients):
        details["notes"].append(Note(f"The column {name!r} names the patients. Each has one bag."))
    return details | {"patients": patients}


def _patients(column: pd.Series, owners: np.ndarray, place: Place) -> np.ndarray | None:
    """Each bag's patient, or None if the column is empty."""
    codes, names = unify_spellings(*distinct_texts(column))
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
