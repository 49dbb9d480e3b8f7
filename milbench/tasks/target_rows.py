"""A file's targets as they are handed to a task, which reads and checks them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from milbench.errors import InputError, some


class Remedies(Protocol):
    """Options that act on the values of one column, ready to paste."""

    def leaving_out(self, values: Iterable[str]) -> str: ...

    def replacing(self, values: Iterable[str], new: str | None) -> str: ...

    def recoding(self, values_by_code: Mapping[int, Sequence[str]]) -> str: ...


@dataclass
class Column:
    name: str
    codes: np.ndarray  # each row's place in `texts`
    texts: list[str]  # in order of appearance
    numbers: Callable[[], np.ndarray]  # one per text; it refuses a text that is no number
    remedies: Remedies | None = None  # None without a header, since no option could then name the column

    def text(self, row: int) -> str:
        return self.texts[self.codes[row]]

    def texts_in(self, chosen: np.ndarray) -> list[str]:
        return [self.texts[code] for code in np.unique(self.codes[chosen])]

    def how_to_leave_out(self, texts: Sequence[str]) -> str:
        """A sentence to end a message with, or nothing."""
        return f" To leave such bags out, add {self.remedies.leaving_out(texts)}." if self.remedies else ""

    def how_to_respell(self, texts: Sequence[str], label: str, meaning: str) -> str:
        """A sentence to end a message with, or nothing."""
        return f" If {meaning}, add {self.remedies.replacing(texts, label)}." if self.remedies else ""


@dataclass
class TargetRows:
    """One row per instance or slide. No cell is blank."""

    columns: dict[str, Column]  # by role: label; or time, and either event or censored
    owners: np.ndarray  # each row's bag, counting from 0
    place: Callable[[int], str]  # names a row in a message
    merged: bool = False  # each row speaks for a whole slide, and the slides of a bag must agree
    bags: Column | None = None  # the column that they were merged by
    positives: Sequence[str] = ()
    positives_are_recalled: bool = False  # from a saved model, so that the user may still name others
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
            problem = f"{self.named(column, bad)} in {column.name!r}, where a finite number is needed."
            raise InputError(problem + column.how_to_leave_out(column.texts_in(bad)))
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
        if self.bags:
            what = "labels" if column is self.columns.get("label") else f"values of {column.name!r}"
            raise InputError(
                f"{both} would be merged into one bag, but their {what} conflict: {cells}. To keep each its own, use "
                f"--patient-column in place of --merge-by.{self.bags.how_to_leave_out(self.bags.texts_in(disagrees))}"
            )
        raise InputError(
            f"{both} are in one bag, but conflict in {column.name!r}: {cells}. A bag has one target: name another "
            "column, or choose among a bag's rows with --where."
        )
