"""Telling which rows name the same bag, patient or label."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from milbench.data.options import MAX_BAGS
from milbench.errors import InputError, check_limit
from milbench.spelling import as_seen, id_key
from milbench.tables.sql.pasting import pasted, sql_name
from milbench.text import as_text

Place = Callable[[int], str]  # names a row in a message, given its position


def unify_spellings(codes: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """For patients and sites. Taking two for one costs little, while taking one for two would leak."""
    merged, firsts = _merge([id_key(name) for name in names])
    return merged[codes], [names[index] for index in firsts]


def _merge(keys: list[str]) -> tuple[np.ndarray, list[int]]:
    """A code for each key, in order of appearance, and where each code first appears."""
    codes, _ = pd.factorize(np.array(keys, object))
    _, firsts = np.unique(codes, return_index=True)
    return codes, firsts.tolist()


def distinct_texts(values: ArrayLike) -> tuple[np.ndarray, list[str]]:
    """Each value's code, and the texts in order of appearance. 007 is not 7, and a blank is the empty text."""
    series = values if isinstance(values, pd.Series) else pd.Series(values)
    codes, distinct = pd.factorize(series, use_na_sentinel=False)
    texts = ["" if blank else as_text(value) for value, blank in zip(distinct.tolist(), distinct.isna(), strict=True)]
    seen = [as_seen(text) for text in texts]
    merged, firsts = _merge(seen)
    return merged[codes], [texts[index] if seen[index] else "" for index in firsts]


def identify(values: ArrayLike, what: str, place: Place, remedy: str = "") -> tuple[np.ndarray, list[str]]:
    """As `distinct_texts`, but a blank is refused."""
    codes, texts = distinct_texts(values)
    if "" in texts:
        row = int((codes == texts.index("")).argmax())
        column = getattr(values, "name", None)
        if isinstance(column, str):
            remedy += f" To leave out such rows, add {pasted('--where', f'{sql_name(column)} is not null')}."
        raise InputError(f"{place(row)} has no {what}. {remedy.strip()}".strip())
    return codes, texts


def check_bag_count(ids: list[str] | np.ndarray | pd.Series) -> None:
    """Ahead of the work that is done for each bag, so that the refusal is quick."""
    if len(ids) > MAX_BAGS:
        count = len(set(ids)) if isinstance(ids, list) else pd.Series(ids).nunique()
        check_limit(count, MAX_BAGS, "bags", "Take a sample.")


def per_bag(codes: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, int | None]:
    """The code of each bag's first row, and the first row that disagrees with its bag, if any does."""
    _, first_rows = np.unique(owners, return_index=True)
    of_bag = codes[first_rows]
    disagrees = of_bag[owners] != codes
    if disagrees.any():
        return of_bag, int(disagrees.argmax())
    return of_bag, None
