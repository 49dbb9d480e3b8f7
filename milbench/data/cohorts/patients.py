"""Each bag's patient, group and site, from the columns of a table or sheet."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from milbench.data.cohorts.identifiers import Place, distinct_texts, identify, per_bag, unify_spellings
from milbench.data.options import Purpose, ReadOptions
from milbench.errors import InputError, some
from milbench.notes import Note, warning
from milbench.spelling import plain
from milbench.text import MISSING

# A column behaves like patients if it has this many values and this many repeats, with no more slides for each.
_FEWEST_PATIENTS = 6
_FEWEST_REPEATS = 5
_MOST_SLIDES_EACH = 30


def one_per_bag(cells: pd.Series, what: str, owners: np.ndarray, place: Place) -> np.ndarray:
    """Each bag's group or site, which all its rows must share."""
    codes, names = identify(cells, what, place, f"choose another --{what}-column")
    codes, names = unify_spellings(codes, names)
    of_bag, conflict = per_bag(codes, owners)
    if conflict is not None:
        raise InputError(f"{place(conflict)}: its bag is in two {what}s. Give each bag one.")
    return np.array(names)[of_bag]


def read_patients(
    table: pd.DataFrame,
    patient_columns: Sequence[int],
    group_column: int | None,
    owners: np.ndarray,
    options: ReadOptions,
    place: Place,
) -> tuple[dict[str, np.ndarray], list[Note]]:
    """The `patients` and `groups` of the bags, where the table has them, and notes on how they were understood."""
    # Patients decide the folds unless the user has chosen, or a trained model is only to score the bags.
    patients_decide = not options.group_column and options.purpose is not Purpose.PREDICT
    ignored = {plain(name) for name in options.ignore_columns}
    candidates: dict[str, np.ndarray] = {}
    for index in sorted(patient_columns, key=lambda index: index != group_column):
        name = table.columns[index]
        try:
            patients = _patients_in(table.iloc[:, index], owners, place)
        except InputError:
            if patients_decide and plain(name) not in ignored:
                raise
            continue
        if patients is not None:
            candidates[name] = patients
    if patients_decide:
        _refuse_disagreement(candidates)

    found = {}
    if group_column is not None:
        found["groups"] = one_per_bag(table.iloc[:, group_column], "group", owners, place)
    if not candidates:
        return found, []
    name = next(iter(candidates))
    patients = found["patients"] = candidates[name]
    codes, distinct = pd.factorize(patients)
    some_have_several = len(distinct) < len(patients)
    if patients_decide and some_have_several:
        found["groups"] = patients
        text = (
            f"The column {name!r} names {len(distinct):,} patients for {len(patients):,} bags, so any folds keep "
            "each patient's bags together. Use --group-column none to ignore it."
        )
        return found, [Note(text)]
    if group_column is not None and not _agree_within(found["groups"], codes):
        text = (
            f"some patients in the column {name!r} have bags in several groups of {table.columns[group_column]!r}, "
            "so they can be on both sides of a split."
        )
        return found, [warning(text)]
    if not options.group_column and not some_have_several:
        return found, [Note(f"The column {name!r} names the patients. Each has one bag.")]
    return found, []


def unnamed_patients(table: pd.DataFrame, labels: np.ndarray) -> list[Note]:
    """A warning for a column that behaves like patients: many values, and where one repeats, so does the label."""
    _, targets = np.unique(labels, return_inverse=True)
    for name in table:
        filled = (table[name] != "").to_numpy()
        codes, values = pd.factorize(table[name][filled])
        has_many_values = len(values) >= max(_FEWEST_PATIENTS, len(codes) / _MOST_SLIDES_EACH)
        has_repeats = len(codes) - len(values) >= _FEWEST_REPEATS
        if has_many_values and has_repeats and _agree_within(targets[filled], codes):
            text = (
                f"slides that share a value of {name!r} always share their target, as a patient's slides do, and can "
                f"be on both sides of a split. If it names patients, use --group-column {name!r}; if not, "
                "--group-column none."
            )
            return [warning(text)]
    return []


def _agree_within(values: np.ndarray, patients: np.ndarray) -> bool:
    _, conflict = per_bag(values, patients)
    return conflict is None


def _refuse_disagreement(candidates: dict[str, np.ndarray]) -> None:
    # Numbered in order of appearance, two columns are equal if they group the bags alike.
    groupings = {pd.factorize(patients)[0].tobytes() for patients in candidates.values()}
    if len(groupings) > 1:
        raise InputError(
            f"the columns {some(map(repr, candidates))} could each name the patient, and they group the bags "
            "differently. Choose with --group-column, or use --group-column none."
        )


def _patients_in(column: pd.Series, owners: np.ndarray, place: Place) -> np.ndarray | None:
    """Each bag's patient, or None if the column is empty."""
    codes, names = unify_spellings(*distinct_texts(column))
    blank = np.array([name.casefold() in MISSING for name in names])[codes]
    if blank.all():
        return None
    remedy = "or use --group-column none."
    if blank.any():
        raise InputError(f"{place(int(blank.argmax()))} has no patient in {column.name!r}. Fill it in, {remedy}")
    of_bag, conflict = per_bag(codes, owners)
    if conflict is not None:
        raise InputError(f"{place(conflict)}: its bag has two patients in {column.name!r}. Give each bag one, {remedy}")
    return np.array(names)[of_bag]
