"""Whether a column stands for its numbers or for its text, at each place where an expression names it.

A sheet has only text. `age > 9` needs numbers, but `substr(id, 1, 2)` and `coalesce(id, other_id)` need 007 as it is.
"""

import json
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from milbench.errors import InputError
from milbench.tables import sql_functions
from milbench.tables.cells import holds_numbers
from milbench.tables.numbers import is_number, to_numbers
from milbench.tables.options import TableOptions
from milbench.tables.sql_parsing import Node, children
from milbench.text import NO_VALUE, as_text

_EQUALITIES = {
    *("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"),
    *("COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"),
}


@dataclass
class Operand:
    """A column that an expression names."""

    cells: pd.Series
    options: TableOptions

    @cached_property
    def texts(self) -> pd.Series:
        """None where there is no value."""
        codes, distinct = pd.factorize(self.cells)
        texts = [as_text(value) for value in distinct]
        values = [None if text.casefold() in NO_VALUE else text for text in texts]
        return pd.Series(np.array([*values, None], object)[codes], dtype=object)

    @cached_property
    def numbers(self) -> tuple[pd.Series, str] | None:
        """The values and the SQL type to cast them to, if all are numbers. Long whole ones must not become floats."""
        if self.cells.dtype.kind == "f":
            return self.cells, "DOUBLE"
        distinct = pd.Series(self.texts.dropna().unique(), dtype=object)
        for digits, sql_type in ((18, "BIGINT"), (38, "HUGEINT")):
            if all(re.fullmatch(rf"[+-]?[0-9]{{1,{digits}}}", text) for text in distinct):
                return self.texts, sql_type
        if holds_numbers(self.cells.dtype):
            return self.cells.astype(float), "DOUBLE"
        frame = distinct.to_frame()
        frame.attrs = self.cells.attrs  # what the whole table has shown of its decimal mark
        try:
            numbers = to_numbers(frame, self.options, "")[0]
        except InputError:
            return None
        return self.texts.map(dict(zip(distinct, numbers, strict=True))).astype(float), "DOUBLE"

    def stray_text(self) -> str | None:
        """What keeps a column that has numbers from being one of numbers."""
        distinct = self.texts.dropna().unique()
        if self.numbers is not None or not any(map(is_number, distinct)):
            return None
        return next((text for text in distinct if not is_number(text)), None)


def choose_types(node: Node, wants_text: bool) -> None:
    """Sets `as_text` in each reference, which has its `operand` already."""
    if node["class"] == "COLUMN_REF":
        node["as_text"] = wants_text or node["operand"].numbers is None
        return
    parts = children(node)
    name = node.get("function_name", "").lower()
    outcomes = _outcomes(node)
    if outcomes:
        kinds = {_kind(outcome) for outcome in outcomes}
        as_text = "text" in kinds or (wants_text and "number" not in kinds)
        wanted = [as_text and any(part is outcome for outcome in outcomes) for part in parts]
    elif node["type"] in _EQUALITIES:
        wanted = [any(_kind(part) == "text" for part in parts)] * len(parts)
    elif name in sql_functions.OF_A_TEXT_AND_NUMBERS:
        wanted = [index == 0 for index in range(len(parts))]
    else:
        wanted = [name in sql_functions.OF_TEXTS or _casts_to_text(node)] * len(parts)
    for part, as_text in zip(parts, wanted, strict=True):
        choose_types(part, as_text)


def _outcomes(node: Node) -> list[Node]:
    """The parts of which one is the result."""
    if node["class"] == "CASE":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    if node["type"] == "OPERATOR_COALESCE" or node.get("function_name", "").lower() in sql_functions.CHOOSING:
        return children(node)
    return []


def _kind(node: Node) -> str | None:
    """Whether it is surely a text or a number. A column of numbers, '12' and NULL can be either."""
    if node["class"] == "COLUMN_REF":
        return "text" if node["operand"].numbers is None else None
    if node["class"] == "CONSTANT":
        return _kind_of_constant(node)
    outcomes = _outcomes(node)
    if outcomes:
        kinds = {_kind(outcome) for outcome in outcomes}
        return next((kind for kind in ("text", "number") if kind in kinds), None)
    name = node.get("function_name", "").lower()
    return "text" if name in sql_functions.GIVING_TEXT or _casts_to_text(node) else "number"


def _kind_of_constant(node: Node) -> str | None:
    text = quoted_text(node)
    if text is not None:
        return None if re.fullmatch(r"-?(0|[1-9]\d*)", text) else "text"
    is_null = node["literal"]["kind"].startswith("NULL") if "literal" in node else node["value"]["is_null"]
    return None if is_null else "number"


def quoted_text(node: Node) -> str | None:
    """What stands in single quotes, if the node is such a constant. DuckDB 2 writes it differently from DuckDB 1."""
    if node["class"] != "CONSTANT":
        return None
    if "literal" in node:
        return node["literal"].get("text", "") if node["literal"]["kind"] == "STRING" else None
    return node["value"].get("value") if node["value"]["type"]["id"] == "VARCHAR" else None


def _casts_to_text(node: Node) -> bool:
    if node["class"] != "CAST":
        return False
    target = json.dumps({key: value for key, value in node.items() if key != "child"})
    return re.search(r'"(varchar|text|string)"', target, re.IGNORECASE) is not None
