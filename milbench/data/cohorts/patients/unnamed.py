"""Columns that behave like patients under another name: many values, and where one repeats, so does the target."""

import numpy as np
import pandas as pd

from milbench.bags import Bags, notes_of
from milbench.data.cohorts.identifiers import distinct_texts, per_bag
from milbench.data.options import ReadOptions
from milbench.notes import Note, warning
from milbench.tables.sql.pasting import pasted

# A column behaves like patients if it has this many values and this many repeats, with no more bags for each.
_FEWEST_PATIENTS = 6
_FEWEST_REPEATS = 5
_MOST_BAGS_EACH = 30
_FALSE_ALARMS = 0.05  # among a table's features, which can be thousands


def leaves_patients_open(options: ReadOptions) -> bool:
    return not (options.patient_column or options.group_column or options.merge_by or options.for_model)


def unnamed_patients(
    table: pd.DataFrame, labels: np.ndarray, what: str = "slides", fewest_repeats: float = 0
) -> list[Note]:
    """A warning for the first such column. `table` has one row per bag."""
    name = behaves_like_patients(table, labels, fewest_repeats)
    if name is None:
        return []
    text = (
        f"{what} that share a value of {name!r} always share their target, as a patient's {what} do, and can "
        f"be on both sides of a split. If it names patients, use {pasted('--patient-column', name)}; "
        "if not, --patient-column none."
    )
    return [warning(text)]


def behaves_like_patients(table: pd.DataFrame, labels: np.ndarray, fewest_repeats: float = 0) -> str | None:
    """The first column that does."""
    _, targets = np.unique(labels, return_inverse=True)
    for name in table:
        filled = (table[name].notna() & (table[name] != "")).to_numpy()
        codes, values = pd.factorize(table[name][filled])
        has_many_values = len(values) >= max(_FEWEST_PATIENTS, len(codes) / _MOST_BAGS_EACH)
        has_repeats = len(codes) - len(values) >= max(_FEWEST_REPEATS, fewest_repeats)
        if has_many_values and has_repeats and _agree_within(targets[filled], codes):
            return str(name)
    return None


def warn_of_a_tables_patients(bags: Bags, ids: pd.Series, features: pd.DataFrame, ignored: pd.DataFrame) -> None:
    """Add the warning to the bags' notes. The other arguments have one row per instance of the file."""
    if bags.labels is None or bags.patients is not None:
        return
    owners, names = distinct_texts(ids)
    _, first_rows = np.unique(owners, return_index=True)
    kept_rows = first_rows[pd.Index(names).get_indexer(bags.ids)]
    _, class_sizes = np.unique(bags.labels, return_counts=True)
    chance_of_agreeing = np.square(class_sizes / len(bags)).sum()
    if chance_of_agreeing == 1:
        return

    # An id that is read as a feature is a whole number, and one that is text has had to be ignored.
    firsts = features.iloc[kept_rows].to_numpy(np.float64, na_value=np.nan)
    is_whole = (np.isnan(firsts) | (firsts == np.rint(firsts))).all(axis=0)
    has_range = np.fmax.reduce(firsts) - np.fmin.reduce(firsts) >= _FEWEST_PATIENTS - 1
    columns = [column for _, column in ignored.items()]
    columns += [features.iloc[:, index] for index in np.flatnonzero(is_whole & has_range)]
    of_bags = {
        column.name: column.iloc[kept_rows].to_numpy()
        for column in columns
        if _agree_within(pd.factorize(column)[0], owners)
    }
    if of_bags:
        beyond_chance = np.log(_FALSE_ALARMS / len(of_bags)) / np.log(chance_of_agreeing)
        bags.notes = notes_of(bags) + unnamed_patients(pd.DataFrame(of_bags), bags.labels, "bags", beyond_chance)


def _agree_within(values: np.ndarray, owners: np.ndarray) -> bool:
    _, conflict = per_bag(values, owners)
    return conflict is None
