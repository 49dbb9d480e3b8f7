"""Who the patients are where only --join says so, and the signs that its rows are no patients."""

import numpy as np
import pandas as pd

from milbench.data.cohorts.patients.unnamed import behaves_like_patients
from milbench.data.options import ReadOptions
from milbench.notes import Note, warning
from milbench.spelling import plain, slide_key
from milbench.tables.columns import PATIENT_NAMES
from milbench.tables.sql.parsing import columns_called
from milbench.tables.sql.pasting import pasted


def joined_patients(table: pd.DataFrame, column: str, keys: list[str], options: ReadOptions) -> str | None:
    """Slides that --join gives one row share a patient, unless a column with a usual name says who the patients are."""

    def holds_own_ids(name: str) -> bool:
        return table[name].map(slide_key).equals(table[column].map(slide_key))

    def other_than(keys: list[str], given: str | None) -> list[str]:
        named = columns_called(given, list(table.columns)) if given else []
        return [key for key in keys if not any(_divide_alike(table[key], table[name]) for name in named)]

    keys = other_than(keys, options.site_column)
    keys = other_than(keys, options.group_column) or keys
    if not keys or any(plain(name) in PATIENT_NAMES and not holds_own_ids(name) for name in table.columns):
        return None
    # Where samples are joined to patients, any finer key would let a patient be on both sides.
    coarsest = min(keys, key=lambda name: table[name].nunique())
    merged_by = columns_called(options.merge_by or "", list(table.columns))
    is_within_bags = bool(merged_by) and table[coarsest].nunique() > table[merged_by[0]].nunique()
    return None if is_within_bags or holds_own_ids(coarsest) else coarsest


def _divide_alike(key: pd.Series, other: pd.Series) -> bool:
    """Among the rows that the join has matched."""
    matched = key != ""
    return np.array_equal(pd.factorize(key[matched])[0], pd.factorize(other[matched])[0])


def joined_patient_warnings(
    patients: pd.Series, others: pd.DataFrame, labels: np.ndarray, options: ReadOptions
) -> list[Note]:
    """The joined rows may be more than patients, as hospitals are, or less, as samples are. Each bag has a row."""
    key = str(patients.name)
    keep = pasted("--patient-column", key)
    _, targets = np.unique(labels, return_inverse=True)
    rows = pd.DataFrame({"key": patients.to_numpy(), "target": targets})
    if rows.drop_duplicates()["key"].duplicated().any():
        text = (
            f"--join makes patients of the {rows['key'].nunique():,} values of {key!r}, but slides that share one "
            f"differ in their targets. If they are patients, add {keep}. If not, name the patients with "
            "--patient-column, or use --patient-column none."
        )
        return [warning(text)]
    firsts = ~rows["key"].duplicated().to_numpy()
    wider = None if options.group_column else behaves_like_patients(others[firsts], labels[firsts])
    if wider is None:
        return []
    text = (
        f"--join makes patients of {key!r}, but those that share a value of {wider!r} always share their target, as a "
        "patient's samples do, and can be on both sides of a split. If it names patients, use "
        f"{pasted('--patient-column', wider)}; if not, {keep}."
    )
    return [warning(text)]
