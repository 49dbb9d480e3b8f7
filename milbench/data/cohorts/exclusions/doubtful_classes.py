"""Classes such as "not reported", which may stand for no finding."""

import pandas as pd

from milbench.data.cohorts.identifiers import distinct_texts
from milbench.data.options import ReadOptions
from milbench.errors import some
from milbench.notes import Note, warning
from milbench.spelling import canonical
from milbench.tables.sql.remedies import ColumnRemedies
from milbench.tasks.labels import doubtful_labels


def doubtful_class_notes(labels: pd.Series, options: ReadOptions) -> list[Note]:
    _, texts = distinct_texts(labels)
    meant = set(map(canonical, options.positives))
    doubtful = [label for label in doubtful_labels(texts) if canonical(label) not in meant]
    if not doubtful:
        return []
    text = (
        f"the label {some(map(repr, doubtful))} is read as a finding, but may only say that there is none. If so, "
        f"leave it out with {ColumnRemedies(str(labels.name)).leaving_out(doubtful)}."
    )
    return [warning(text)]
