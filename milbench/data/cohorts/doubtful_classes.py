"""Classes such as "not reported", which may stand for no finding."""

from collections.abc import Iterable

import pandas as pd

from milbench.data.cohorts.identifiers import distinct_texts
from milbench.data.options import ReadOptions
from milbench.errors import some
from milbench.notes import Note, warning
from milbench.spelling import canonical
from milbench.tables.pasting import pasted, sql_name, sql_text
from milbench.tasks.labels import doubtful_labels


def doubtful_class_notes(labels: pd.Series, options: ReadOptions) -> list[Note]:
    _, texts = distinct_texts(labels)
    meant = set(map(canonical, options.positives))
    doubtful = [label for label in doubtful_labels(texts) if canonical(label) not in meant]
    if not doubtful:
        return []
    text = (
        f"the label {some(map(repr, doubtful))} is read as a finding, but may only say that there is none. If so, "
        f"leave it out with {without_labels(str(labels.name), doubtful)}."
    )
    return [warning(text)]


def without_labels(column: str, labels: Iterable[str]) -> str:
    """The option that leaves out these labels, ready to paste."""
    return pasted("--where", f"{sql_name(column)} not in ({', '.join(map(sql_text, labels))})")
