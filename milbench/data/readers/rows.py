"""From one row per instance to bags, with the checks that every reader makes on the values."""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from milbench.bags import Bags, offsets_of
from milbench.data.cohorts.exclusions.kept_bags import skipped_rows
from milbench.data.cohorts.identifiers import Place, check_bag_count, identify, per_bag
from milbench.data.cohorts.targets import read_labels, read_targets
from milbench.data.flags import FLAGS
from milbench.data.options import ReadOptions
from milbench.errors import InputError, check_limit, some
from milbench.matrices import Matrix, as_matrix, compact, stored_values
from milbench.notes import Note, warning
from milbench.spelling import plain
from milbench.tables.columns import SUMMARY_NAMES, find_column
from milbench.tables.options import MAX_FEATURES
from milbench.tables.sql.remedies import ColumnRemedies

Cells: TypeAlias = pd.Series | np.ndarray | Sequence[str]  # one per instance

NOT_A_NUMBER = "Leave the column out with --ignore-column."


def check_width(features: int) -> None:
    check_limit(features, MAX_FEATURES, "features", "Reduce them first.")


def check_values(matrix: Matrix, options: ReadOptions, place: Place, names: list[str] | None) -> int:
    """Refuse what is not a finite float32, by row and column. Returns the number of missing values let through."""
    check_width(matrix.shape[1])
    values = stored_values(matrix)
    if np.isfinite(values).all():
        return 0
    bad = np.isinf(values) if options.allow_missing else ~np.isfinite(values)
    if not bad.any():
        return int(np.isnan(values).sum())
    first = int(bad.argmax())
    if sparse.issparse(matrix):
        row = int(np.searchsorted(matrix.indptr, first, side="right")) - 1
        column = matrix.indices[first]
    else:
        row, column = divmod(first, matrix.shape[1])
    where = f"{place(row)}, column {repr(names[column]) if names else column + 1}"
    if np.isnan(values.flat[first]):
        raise InputError(f"{where}: the value is missing. Use --impute median.")
    raise InputError(
        f"{where}: the value is infinite or beyond float32 (3.4e38). Leave the column out with --ignore-column."
    )


def missing_notes(count: int) -> list[Note]:
    return [Note(f"{count:,} values are missing; each fit fills them from its training bags.")] if count else []


def precision_notes(exact: pd.DataFrame | Matrix, rounded: Matrix, names: list[str] | None) -> list[Note]:
    """A warning for the columns of a DataFrame or matrix whose different values float32 cannot tell apart."""
    if sparse.issparse(rounded) or getattr(exact, "dtype", None) == np.float32:
        return []
    low = np.fmin.reduce(rounded).astype(np.float64)
    high = np.fmax.reduce(rounded).astype(np.float64)
    size = np.maximum(np.abs(low), np.abs(high))
    narrow = high - low < 1e-4 * size + 1e-42  # about 1,000 steps of a float32
    large = size > 2**24  # from here on, a float32 skips whole numbers
    suspects = np.flatnonzero(narrow | large)
    if isinstance(exact, pd.DataFrame):
        block = exact.iloc[:, suspects].to_numpy(np.float64, na_value=np.nan)
    else:
        block = exact[:, suspects].astype(np.float64)
    # Differences in the last digits of a float64 are noise.
    varies = np.fmax.reduce(block) - np.fmin.reduce(block) > 1e-14 * size[suspects]
    collapsed = []
    for index in np.flatnonzero(varies):
        column = suspects[index]
        values = np.unique(block[:, index])
        share = len(np.unique(values.astype(np.float32))) / len(values)
        if share < (1 if narrow[column] else 0.9):  # a column with a wide range loses a few values by chance
            collapsed.append(repr(names[column]) if names else column + 1)
    if not collapsed:
        return []
    return [
        warning(
            f"different values of column {some(collapsed)} become equal in float32, which keeps 7 digits. "
            "In a table with a header, --column can subtract a constant from it."
        )
    ]


def kept_columns(count: int, names: list[str] | None, options: ReadOptions) -> list[int]:
    """The features left after --ignore-column, which counts from 1 where they have no names."""
    known = [name.casefold() for name in names] if names else [str(number + 1) for number in range(count)]
    ignored = {name.strip().casefold() for name in options.for_columns(names or ()).ignore_columns}
    unknown = ignored - set(known)
    if unknown:
        raise InputError(
            f"There is no column {some(sorted(unknown))} to ignore. The features are {some(names or known)}."
        )
    return [index for index, name in enumerate(known) if name not in ignored]


def without_ignored(matrix: Matrix, options: ReadOptions) -> Matrix:
    """For features that have no names."""
    if not options.ignore_columns:
        return matrix
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    return matrix[:, kept_columns(matrix.shape[1], None, options)]


def refuse_repeated_ids(ids: np.ndarray) -> None:
    """For one id per bag."""
    repeated = pd.Index(ids).duplicated()
    if repeated.any():
        raise InputError(f"Two bags have the id {ids[repeated.argmax()]}. Give each its own.")


def refuse_summary(ids: pd.Series, column: str | None = None) -> None:
    if len(ids) < 2:
        return
    before, last = map(str, ids.iloc[-2:])

    def name(text: str) -> str:
        return plain(re.sub(r"[:(].*", "", text))  # as in "Total (n=36):"

    # Two such rows are a bag of that name.
    if name(last) in SUMMARY_NAMES and name(last) != name(before):
        problem = f"Row {ids.index[-1]} looks like a summary: {last!r}."
        if column is None:
            raise InputError(f"{problem} Without a header, it cannot be told from a bag.")
        remedies = ColumnRemedies(column)
        raise InputError(
            f"{problem} To leave it out, add {remedies.leaving_out([last])}. If it is a bag, add "
            f"{remedies.replacing([last], f'bag {last}')}."
        )


def refuse_column_options(options: ReadOptions) -> None:
    """For formats that have no column to group or merge by, and none of sites."""
    options = options.for_columns(())
    named = ["merge_by", "site_column"]
    if not options.is_ungrouped:
        named.append("group_column")
    if not options.has_no_patients:
        named.append("patient_column")
    for option in named:
        if getattr(options, option):
            raise InputError(f"{FLAGS[option].spelling} needs a table with a header, or a folder's sheet of labels.")


def refuse_unread_instance_labels(options: ReadOptions) -> None:
    """For formats in which the option finds no column, since the labels would then stay among the features."""
    if options.demands_instance_labels:
        raise InputError(
            "--instance-label-column needs a table with a header, or a folder of slides. To keep the labels out of "
            "these features, use --ignore-column in its place."
        )


def bags_from_rows(
    instances: pd.DataFrame | Matrix,
    ids: Cells,
    targets: pd.DataFrame | Cells | None,
    options: ReadOptions,
    *,
    place: Place = lambda row: f"Instance {row + 1}",
    feature_names: list[str] | None = None,
    instance_labels: np.ndarray | None = None,
    notes: Sequence[Note] = (),
) -> Bags:
    """Every argument has one row per instance. `targets` is a DataFrame of named columns, the labels alone, or None."""
    if 0 in instances.shape:
        raise InputError("There are no instances, or no feature columns.")
    if len(ids) != instances.shape[0] or (targets is not None and len(targets) != len(ids)):
        raise InputError(
            f"There are {instances.shape[0]} instances, but not as many bag ids or labels. Give one of each."
        )
    if instance_labels is None:
        refuse_unread_instance_labels(options)
    check_width(instances.shape[1])
    check_bag_count(ids)
    if isinstance(instances, pd.DataFrame):
        with np.errstate(over="ignore"):
            matrix = as_matrix(instances.to_numpy(np.float32, na_value=np.nan))
    else:
        matrix = as_matrix(instances)
    owners, names = identify(ids, "bag id", place)
    notes = list(notes)
    features = instances if isinstance(instances, pd.DataFrame) else None
    labels = targets if targets is None or isinstance(targets, pd.DataFrame) else np.asarray(targets)
    skipped = skipped_rows(labels, owners, names, features, options, notes)
    if skipped.any():
        rows = np.flatnonzero(~skipped)
        instances = instances.iloc[rows] if isinstance(instances, pd.DataFrame) else matrix[rows]
        return bags_from_rows(
            instances,
            np.array(names)[owners[rows]],
            targets.iloc[rows] if isinstance(targets, pd.DataFrame) else np.asarray(targets)[rows],
            options,
            place=lambda row: place(rows[row]),
            feature_names=feature_names,
            instance_labels=None if instance_labels is None else instance_labels[rows],
            notes=notes,
        )
    missing = check_values(matrix, options, place, feature_names)
    details: dict[str, Any] = {"feature_names": feature_names}
    per_instance = {"instance_labels": instance_labels}
    if not isinstance(targets, pd.DataFrame):
        refuse_column_options(options)
        details |= read_labels(targets, owners, options, place)
    elif options.merge_by:
        per_instance["slides"] = owners
        details["slide_names"] = names
        owners, names = _merged(targets, owners, options.merge_by, place)
        notes.append(
            Note(f"{len(details['slide_names']):,} bags are merged into {len(names):,} by {options.merge_by!r}.")
        )
        details |= read_targets(targets, owners, options, place, one_label_per_bag=True)
    else:
        details |= read_targets(targets, owners, options, place, slides=names)
    details["notes"] = notes + details["notes"] + missing_notes(missing)
    details["notes"] += precision_notes(instances, matrix, feature_names)

    # A bag's rows may lie anywhere in the file. They keep their order, slide by slide.
    slides = per_instance.get("slides")
    order = np.argsort(owners, kind="stable") if slides is None else np.lexsort((slides, owners))
    details |= {name: values[order] for name, values in per_instance.items() if values is not None}
    if (np.diff(order) < 0).any():
        matrix = matrix[order]
    return Bags(compact(matrix), offsets_of(np.bincount(owners)), ids=names, **details)


def _merged(table: pd.DataFrame, slides: np.ndarray, name: str, place: Place) -> tuple[np.ndarray, list[str]]:
    """Each row's bag after merging by the named column, and the names of those bags."""
    column = table.iloc[:, find_column(list(table.columns), name, (), "--merge-by")]
    owners, names = identify(column, f"value in {column.name!r}", place)
    _, conflict = per_bag(owners, slides)
    if conflict is not None:
        raise InputError(f"{place(conflict)}: its bag has two values in {column.name!r}. Merge by another column.")
    return owners, names
