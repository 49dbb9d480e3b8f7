"""A file's targets as they are handed to a task, which reads and checks them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from milbench.errors import InputError, some


@dataclass
class Column:
    name: str
    codes: np.ndarray  # each row's place in `texts`
    texts: list[str]  # in order of appearance
    numbers: Callable[[], np.ndarray]  # one per text; it refuses a text that is no number

    def text(self, row: int) -> str:
        return self.texts[self.codes[row]]


@dataclass
class TargetRows:
    """One row per instance or slide. No cell is blank."""

    columns: dict[str, Column]  # by role: label; or time, and either event or censored
    owners: np.ndarray  # each row's bag, counting from 0
    place: Callable[[int], str]  # names a row in a message
    merged: bool = False  # each row speaks for a whole slide, and the slides of a bag must agree
    positives: Sequence[str] = ()
    # A trained model's classes keep their numbers, and the bags that it scores need not be fit to train on.
    for_model: bool = False
    known_classes: Sequence[str] = ()
    known_labels: Sequence[str] = ()
    known_positives: Sequence[str] = ()  # those of them that were named as positive

    def named(self, column: Column, chosen: np.ndarray) -> str:
        """The first few of the chosen rows, each with its cell."""
        rows = np.flatnonzero(chosen)
        listed = some(f"{self.place(row)} has {column.text(row)[:40]!r}" for row in rows[:3].tolist())
        return f"{listed} and {len(rows) - 3:,} more rows are like them" if len(rows) > 3 else listed

    def finite(self, column: Column) -> np.ndarray:
        values = column.numbers()[column.codes]
        bad = ~np.isfinite(values)
        if bad.any():
            raise InputError(f"{self.named(column, bad)} in {column.name!r}. Give each a finite number.")
        return values

    def per_bag(self, column: Column, values: np.ndarray) -> np.ndarray:
        """The value that the rows of each bag share."""
        firsts = np.unique(self.owners, return_index=True)[1]
        disagrees = values[firsts][self.owners] != values
        if not disagrees.any():
            return values[firsts]
        row = int(disagrees.argmax())
        first = int(firsts[self.owners[row]])
        both = f"{self.place(first)} and {self.place(row)}"
        cells = f"{column.text(first)!r} and {column.text(row)!r}"
        if self.merged:
            what = "labels" if column is self.columns.get("label") else f"values of {column.name!r}"
            raise InputError(
                f"{both} would be merged into one bag, but their {what} conflict: {cells}. Correct one, or use "
                "--group-column in place of --merge-by."
            )
        raise InputError(f"{both} are in one bag, but conflict in {column.name!r}: {cells}. Give each bag one target.")
