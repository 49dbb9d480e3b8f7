"""Telling which rows name the same bag, patient or label."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from milbench.data.options import MAX_BAGS
from milbench.errors import InputError, check_limit
from milbench.spelling import as_seen, id_key
from milbench.text import as_text

Place = Callable[[int], str]  # names a row in a message, given its position


def unify_spellings(codes: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """For patients and sites. Taking two for one costs little, while taking one for two would leak."""
    merged = pd.factorize(np.array([id_key(name) for name in names], object))[0]
    return merged[codes], [names[index] for index in np.unique(merged, return_index=True)[1]]


def distinct_texts(values: Any) -> tuple[np.ndarray, list[str]]:
    """Each value's code, and the texts in order of appearance. 007 is not 7, and a blank is the empty text."""
    series = values if isinstance(values, pd.Series) else pd.Series(values)
    codes, distinct = pd.factorize(series, use_na_sentinel=False)
    texts = ["" if blank else as_text(value) for value, blank in zip(distinct.tolist(), distinct.isna(), strict=True)]
    merged, seen = pd.factorize(np.array([as_seen(text) for text in texts], object))
    first = np.unique(merged, return_index=True)[1]
    return merged[codes], [texts[index] if key else "" for index, key in zip(first.tolist(), seen, strict=True)]


def identify(values: Any, what: str, place: Place, otherwise: str = "remove it") -> tuple[np.ndarray, list[str]]:
    """As `distinct_texts`, but a blank is refused."""
    codes, texts = distinct_texts(values)
    if "" in texts:
        raise InputError(
            f"{place(int((codes == texts.index('')).argmax()))} has no {what}. Fill it in, or {otherwise}."
        )
    return codes, texts


def check_bag_count(ids: Any) -> None:
    """Ahead of the work that is done for each bag, so that the refusal is quick."""
    if len(ids) > MAX_BAGS:
        count = len(set(ids)) if isinstance(ids, list) else pd.Series(ids).nunique()
        check_limit(count, MAX_BAGS, "bags", "Take a sample.")


def per_bag(codes: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, int | None]:
    """The code of each bag's first row, and the first row that disagrees with its bag, if any does."""
    of_bag = codes[np.unique(owners, return_index=True)[1]]
    torn = of_bag[owners] != codes
    return of_bag, int(torn.argmax()) if torn.any() else None
