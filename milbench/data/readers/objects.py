"""Bags that are in Python already, or a list of matrices."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from milbench.bags import Bags, as_bags, compact, is_streamed, pieces, stack
from milbench.data.options import ReadOptions
from milbench.data.readers.rows import check_values, kept_columns, missing_notes, refuse_column_options
from milbench.data.targets import is_ungrouped, read_labels
from milbench.errors import InputError
from milbench.tasks.labels import canonical


def read_bags(data: Any, labels: Any, options: ReadOptions) -> Bags:
    """The same bags, checked, with their labels as 0 and 1. The caller's object is never changed."""
    bags = _with_kept_columns(as_bags(data), options)
    if bags.ids is None:
        bags.ids = np.arange(1, len(bags) + 1).astype(str)
    if (repeated := pd.Index(bags.ids).duplicated()).any():
        raise InputError(f"Two bags have the id {bags.ids[repeated.argmax()]}. Give each its own.")
    if is_ungrouped(options):
        bags.groups = None
    if bags.groups is None or options.merge_by:
        refuse_column_options(options)
    missing = _check_values(bags, options)
    if labels is None and bags.labels is None:
        if options.need_labels:
            raise InputError("it has no labels. Pass milbench.load(bags, labels=...).")
    elif labels is not None or options.positive or options.known_classes or not _has_named_classes(bags):
        _relabel(bags, _own_labels(bags, options) if labels is None else labels, options)
    bags.notes = list(dict.fromkeys(bags.notes + missing_notes(missing)))
    return bags


def _with_kept_columns(bags: Bags, options: ReadOptions) -> Bags:
    if is_streamed(bags) and not options.ignore_columns:
        return copy.copy(bags)
    details = {name: value for name, value in vars(bags).items() if not name.startswith("_") and name != "sizes"}
    if not options.ignore_columns:
        return Bags(compact(bags.instances), bags.offsets, **details)
    if not (kept := kept_columns(bags.n_features, bags.feature_names, options)):
        raise InputError("There are no feature columns left.")
    if bags.feature_names:
        details["feature_names"] = [bags.feature_names[index] for index in kept]
    return Bags(compact(stack([piece[:, kept] for piece in pieces(bags)])), bags.offsets, **details)


def _check_values(bags: Bags, options: ReadOptions) -> int:
    offsets, start, missing = bags.offsets, 0, 0

    def place(row: int) -> str:
        bag = int(np.searchsorted(offsets, start + row, side="right")) - 1
        return f"Bag {bags.ids[bag]}, instance {start + row - offsets[bag] + 1}"

    for piece in pieces(bags):
        missing += check_values(piece, options, place, bags.feature_names)
        start += piece.shape[0]
    return missing


def _has_named_classes(bags: Bags) -> bool:
    return bags.class_names is not None and bags.labels.dtype.kind in "iu" and set(bags.labels.tolist()) <= {0, 1}


def _own_labels(bags: Bags, options: ReadOptions) -> np.ndarray:
    """By their class names, unless `positive` speaks of them as 0 and 1."""
    if not _has_named_classes(bags):
        return bags.labels
    names = np.array(bags.class_names)
    if canonical(options.positive) in {"0", "1"} - set(map(canonical, names)):
        return bags.labels
    return names[bags.labels]


def _relabel(bags: Bags, labels: Any, options: ReadOptions) -> None:
    if np.shape(labels) != (len(bags),):
        raise InputError(f"There are {len(bags)} bags, but the labels have shape {np.shape(labels)}. Give one per bag.")
    found = read_labels(np.asarray(labels), np.arange(len(bags)), options, lambda index: f"Bag {bags.ids[index]}")
    # The old notes would say which label used to be positive.
    bags.labels = bags.class_names = bags.known_labels = None
    for name, value in found.items():
        setattr(bags, name, value)
