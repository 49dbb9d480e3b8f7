"""From a row an instance to bags. Every reader's result passes through here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from milbench.bags import Bags, Matrix, as_matrix, compact, offsets_of, stored_values
from milbench.data.options import MAX_BAGS, ReadOptions
from milbench.errors import InputError, check_limit, some
from milbench.tables.options import MAX_FEATURES
from milbench.tasks.labels import choose_positive
from milbench.text import MISSING, as_text


@dataclass
class Rows:
    """`bags`, `labels` and `groups` have an entry an instance."""

    instances: Matrix
    bags: Any
    labels: Any = None
    groups: Any = None
    feature_names: list[str] | None = None
    instance_labels: np.ndarray | None = None
    place: Callable[[int], str] = lambda row: f"Instance {row + 1}"
    notes: list[str] = field(default_factory=list)


def factorize(
    values: Any, what: str, place: Callable[[int], str], missing: Any = ("",)
) -> tuple[np.ndarray, list[str]]:
    """Codes and distinct texts, in order of appearance. Texts are compared as they stand: 007 is not 7."""
    codes, distinct = pd.factorize(values if isinstance(values, pd.Series) else pd.Series(values))
    merged, texts = pd.factorize(np.array([as_text(value) for value in distinct], dtype=object))
    absent = np.append(np.array([text.casefold() in missing for text in texts], bool)[merged], True)[codes]
    if absent.any():
        raise InputError(f"{place(int(absent.argmax()))} has no {what}. Fill it in, or remove it.")
    return merged[codes], list(texts)


def check_values(matrix: Matrix, options: ReadOptions, place: Callable[[int], str], names: list[str] | None) -> int:
    """Refuse what is not a finite float32, by row and column. Returns the number of missing values let through."""
    check_limit(matrix.shape[1], MAX_FEATURES, "features", "Reduce them first.")
    values = stored_values(matrix)
    if np.isfinite(values).all():
        return 0
    bad = np.isinf(values) if options.allow_missing else ~np.isfinite(values)
    if not bad.any():
        return int(np.isnan(values).sum())
    first = int(bad.argmax())
    if sparse.issparse(matrix):
        row, column = int(np.searchsorted(matrix.indptr, first, side="right")) - 1, matrix.indices[first]
    else:
        row, column = divmod(first, matrix.shape[1])
    where = f"{place(row)}, column {repr(names[column]) if names else column + 1}"
    if np.isnan(values.flat[first]):
        raise InputError(f"{where}: the value is missing. Fill it in, or use --impute median.")
    raise InputError(f"{where}: the value is infinite or beyond float32 (3.4e38). Replace it, or rescale the column.")


def kept_columns(count: int, names: list[str] | None, options: ReadOptions) -> list[int]:
    """The features left after --ignore-column, which counts from 1 where they have no names."""
    known = [name.casefold() for name in names] if names else [str(number + 1) for number in range(count)]
    ignored = {name.strip().casefold() for name in options.ignore_columns}
    if unknown := ignored - set(known):
        raise InputError(
            f"There is no column {some(sorted(unknown))} to ignore. The features are {some(names or known)}."
        )
    return [index for index, name in enumerate(known) if name not in ignored]


def label_bags(rows: Rows, codes: np.ndarray, count: int, options: ReadOptions) -> dict[str, Any]:
    """The `labels`, `groups`, `class_names` and `notes` of the bags, given each row's bag."""
    check_limit(count, MAX_BAGS, "bags", "Take a sample.")
    details: dict[str, Any] = {"notes": list(rows.notes)}
    if rows.labels is not None:
        label_codes, texts = factorize(rows.labels, "label", rows.place, MISSING)
        is_positive, (negative, positive) = choose_positive(texts, options.positive, options.known_classes)
        positives = np.bincount(codes, is_positive[label_codes], count)
        details |= {"labels": (positives > 0).astype(np.int64), "class_names": [negative, positive]}
        details["notes"].append(f"The label {positive!r} is taken as positive, and {negative!r} as negative.")
        if mixed := int(((positives > 0) & (positives < np.bincount(codes))).sum()):
            details["notes"].append(f"Labels differ within {mixed} bags; a bag is positive if any of its instances is.")
    elif options.need_labels:
        raise InputError("No labels were found. Name their column with --label-column.")
    if rows.groups is not None:
        group_codes, names = factorize(rows.groups, "group", rows.place)
        of_bag = np.empty(count, int)
        of_bag[codes] = group_codes
        if (torn := of_bag[codes] != group_codes).any():
            raise InputError(f"{rows.place(int(torn.argmax()))}: its bag is in two groups. Give each bag one.")
        details["groups"] = np.array(names)[of_bag]
    elif options.group_column:
        raise InputError("--group-column needs a table with a header, or a folder's labels.csv.")
    return details


def assemble(rows: Rows, options: ReadOptions) -> Bags:
    if rows.instances.shape[0] == 0 or rows.instances.shape[1] == 0:
        raise InputError("There are no instances, or no feature columns.")
    matrix, instance_labels = as_matrix(rows.instances), rows.instance_labels
    if len(rows.bags) != matrix.shape[0] or (rows.labels is not None and len(rows.labels) != len(rows.bags)):
        raise InputError(f"There are {matrix.shape[0]} instances, but not as many bag ids or labels. Give one of each.")
    missing = check_values(matrix, options, rows.place, rows.feature_names)
    codes, ids = factorize(rows.bags, "bag id", rows.place)
    details = label_bags(rows, codes, len(ids), options)
    if missing:
        details["notes"].append(f"{missing:,} values are missing; each fit fills them from its training bags.")
    if (np.diff(codes) < 0).any():
        order = np.argsort(codes, kind="stable")
        matrix, instance_labels = matrix[order], None if instance_labels is None else instance_labels[order]
    details |= {"feature_names": rows.feature_names, "instance_labels": instance_labels}
    return Bags(compact(matrix), offsets_of(np.bincount(codes)), ids=ids, **details)


def without_ignored(rows: Rows, options: ReadOptions) -> Rows:
    if options.ignore_columns:
        kept = kept_columns(rows.instances.shape[1], rows.feature_names, options)
        rows.instances = as_matrix(rows.instances)[:, kept]
        rows.feature_names = rows.feature_names and [rows.feature_names[index] for index in kept]
    return rows


def rows_of_bags(bags: Bags, labels: Any) -> Rows:
    """For formats that hold a matrix a bag."""
    if labels is not None and np.shape(labels) != (len(bags),):
        raise InputError(f"There are {len(bags)} bags, but the labels have shape {np.shape(labels)}. Give one a bag.")
    ids = np.arange(1, len(bags) + 1) if bags.ids is None else bags.ids
    if (repeated := pd.Index(ids).duplicated()).any():
        raise InputError(f"Two bags have the id {ids[repeated.argmax()]}. Give each its own.")
    owner, offsets = np.repeat(np.arange(len(bags)), bags.sizes), bags.offsets
    labels, groups = (None if values is None else np.asarray(values)[owner] for values in (labels, bags.groups))

    def place(row: int) -> str:
        return f"Bag {ids[owner[row]]}, instance {row - offsets[owner[row]] + 1}"

    return Rows(bags.instances, ids[owner], labels, groups, bags.feature_names, bags.instance_labels, place)
