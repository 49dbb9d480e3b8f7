"""Which columns of a file make a target. A task that needs more than one label has a subclass of `TargetForm`."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

import numpy as np

from milbench.spelling import canonical
from milbench.tasks.labels import missing_labels, spellings


class TargetForm:
    """One label per row."""

    options: ClassVar[dict[str, str]] = {"label": "label_column"}  # each column's role, and the option that names it
    # A single label can be found by its usual name or its place in a file. Any other target's columns must be named.
    is_one_label: ClassVar[bool] = True
    lacking: ClassVar[str] = "no label"  # what a row without its target has
    durations: ClassVar[tuple[str, ...]] = ()  # the roles that hold a length of time, which cannot be negative
    how_to_name: ClassVar[str] = "Name their column with --label-column."
    not_found: ClassVar[str] = "No labels were found."
    number_remedy: ClassVar[str] = "If the labels are classes, say so with --task."

    def is_complete(self, roles: Collection[str]) -> bool:
        """Whether columns in these roles make a target."""
        return set(roles) == set(self.options)

    def check(self, columns: Mapping[str, str]) -> None:
        """Refuse these columns, given by role, if they contradict each other."""

    def missing(self, texts: Sequence[str], classes: Sequence[str]) -> np.ndarray:
        """Whether each of these distinct texts stands for no value, given some that are known to be classes."""
        return missing_labels(texts, classes)

    def classes(self, role: str, texts: Sequence[str], positives: Sequence[str]) -> list[str]:
        """Each text's class, in words that can follow "are". It is empty where the text does not say."""
        spelling = spellings(texts)
        named = set(map(canonical, positives))
        labels = map(canonical, texts)
        return ["negative" if named and label not in named else f"labelled {spelling[label]!r}" for label in labels]

    def describe(self, columns: Mapping[str, str]) -> str:
        """These columns, given by role, as part of a dataset's name and key."""
        return "+".join(columns.values())

    def record_columns(self, dtype: np.dtype, named: Mapping[str, str | None]) -> dict[str, str | None]:
        """Which field of such records has each role, given those that the user has named."""
        raise NotImplementedError
