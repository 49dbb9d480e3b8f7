"""Finding the column that has the times which the named one lacks: GDC has one for the dead, and one for the living."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from milbench.data.cohorts.targets import amounts_in, has_no_label
from milbench.data.options import ReadOptions
from milbench.errors import some
from milbench.tables.sql.pasting import pasted, sql_name

LEAST_LIKENESS = 0.25
_WORD = re.compile(r"[^\W_]+")


class Filling(NamedTuple):
    remedy: str = ""
    has_column: bool = False  # else the remedy leaves it to the user to name one


def how_to_fill(
    targets: Mapping[str, pd.Series], gone: np.ndarray, others: pd.DataFrame, options: ReadOptions, are_features: bool
) -> Filling:
    """The remedy for rows that are left out for a blank time, or nothing if that is not why most of them are."""
    form = options.target_form
    role = next((role for role in targets if role in form.durations), None)
    if role is None:
        return Filling()
    name = str(targets[role].name)
    is_blank = has_no_label(targets[role], options)
    if 2 * (is_blank & gone).sum() <= gone.sum():
        return Filling()
    state_role = next(other for other in targets if other != role)
    states = np.array(form.classes(state_role, targets[state_role].tolist(), ()))
    lacks_events = (states[is_blank] == "uncensored").sum() > (states[is_blank] == "censored").sum()

    times = amounts_in(targets[role])
    likeness = {}
    for other, cells in others.items():
        values = amounts_in(cells)
        if _could_fill(times, values, is_blank, lacks_events):
            likeness[str(other)] = _complements(values, is_blank) + _shared_words(name, str(other))
    ranked = sorted((other for other in likeness if likeness[other] >= LEAST_LIKENESS), key=lambda n: -likeness[n])

    def option(other: str) -> str:
        # Where a row has both, the time of the event counts, and not that of the last visit before it.
        order = [other, name] if lacks_events else [name, other]
        return pasted("--column", f"{sql_name(name)}=coalesce({', '.join(map(sql_name, order))})")

    if not ranked:
        return Filling(f"If another column has their times, put its name for OTHER in {option('OTHER')}.")
    best, *rest = ranked
    ignore = f" {pasted('--ignore-column', best)}" if are_features else ""
    remedy = f"If {best!r} has their times, in the same unit, add {option(best)}{ignore}."
    if rest:
        remedy += f" Other columns that could have them: {some(map(repr, rest), 3)}."
    return Filling(remedy, has_column=True)


def _could_fill(times: np.ndarray, values: np.ndarray, is_blank: np.ndarray, lacks_events: bool) -> bool:
    """It has times for most of the blanks, and where a row has both, the last visit does not follow the event."""
    filling = values[is_blank & (values >= 0)]
    if 2 * len(filling) <= is_blank.sum() or (len(filling) > 2 and len(np.unique(filling)) <= 2):
        return False
    has_both = np.isfinite(times) & np.isfinite(values)
    is_out_of_order = values < times if lacks_events else values > times
    return bool(is_out_of_order[has_both].sum() <= 0.2 * has_both.sum())


def _complements(values: np.ndarray, is_blank: np.ndarray) -> float:
    """1 for a column that is filled exactly where the times are blank, and 0 for one such as age."""
    is_filled = np.isfinite(values)
    return float(is_filled[is_blank].mean() - is_filled[~is_blank].mean())


def _shared_words(first: str, second: str) -> float:
    ours = set(_WORD.findall(first.casefold()))
    theirs = set(_WORD.findall(second.casefold()))
    return len(ours & theirs) / max(len(ours | theirs), 1)
