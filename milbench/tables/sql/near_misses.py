"""SQL compares texts exactly, where milbench takes Dead and dead for one label. Near misses must not pass unseen."""

from collections.abc import Iterator

import pandas as pd

from milbench.errors import some
from milbench.notes import Note, warning
from milbench.spelling import as_seen
from milbench.tables.cells import holds_numbers
from milbench.tables.numbers import is_number
from milbench.tables.sql.column_types import EQUALITIES
from milbench.tables.sql.parsing import Expression, Node, children, quoted_text
from milbench.tables.sql.pasting import sql_name, sql_text


def spelling_notes(expression: Expression, table: pd.DataFrame) -> list[Note]:
    """For the quoted texts that a column is compared with: cells that nearly match, and texts that no cell has."""
    notes = []
    for name, texts in _compared_texts(expression.tree()).items():
        column = expression.find(name, list(table.columns))
        if holds_numbers(table[column].dtype):
            continue
        cells = {str(cell).strip() for cell in table[column].dropna().unique()}
        loose = {as_seen(text).casefold() for text in texts}
        missed = sorted(cell for cell in cells - set(texts) if as_seen(cell).casefold() in loose)
        absent = [text for text in texts if text not in cells and not is_number(text)]
        if missed:
            text = (
                f"{expression.option} does not match {some(map(repr, missed))} in {column!r}, which is spelt a little "
                f"differently. To match it, write {sql_name(column)} in ({', '.join(map(sql_text, texts + missed))})."
            )
            notes.append(warning(text))
        elif absent:
            notes.append(Note(f"{expression.option}: no row has {some(map(repr, absent))} in {column!r}."))
    return notes


def _compared_texts(tree: Node) -> dict[str, list[str]]:
    by_column: dict[str, list[str]] = {}
    for name, text in _comparisons(tree):
        if text not in by_column.setdefault(name, []):
            by_column[name].append(text)
    return by_column


def _comparisons(node: Node) -> Iterator[tuple[str, str]]:
    parts = children(node)
    if node["type"] in EQUALITIES:
        names = [".".join(part["column_names"]) for part in parts if part["class"] == "COLUMN_REF"]
        texts = [text for text in map(quoted_text, parts) if text is not None]
        yield from ((name, text) for name in names for text in texts)
    for part in parts:
        yield from _comparisons(part)
