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
from milbench.tables.cells import holds_numbers
from milbench.tables.numbers import is_number, to_numbers
from milbench.tables.options import TableOptions
from milbench.tables.sql import functions as sql_functions
from milbench.tables.sql.parsing import Node, children, constant, quoted_text
from milbench.text import MISSING, NO_VALUE, as_text

EQUALITIES = {
    *("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"),
    *("COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"),
}
_ANSWERS = {"true", "false", "yes", "no", "positive", "negative"}


@dataclass
class Operand:
    """A column that an expression names."""

    cells: pd.Series
    options: TableOptions

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, list[str]]:
        codes, distinct = pd.factorize(self.cells)
        return codes, [as_text(value) for value in distinct]

    @cached_property
    def marks(self) -> set[str]:
        """What stands for no value. As among labels, None is a finding beside Mild, and so is -- beside ++."""
        others = {text.casefold() for text in self._distinct[1]} - NO_VALUE - _ANSWERS
        findings = set()
        if not all(map(is_number, others)):
            findings.add("none")
        if any(text.startswith("+") for text in others):
            findings.add("--")
        return NO_VALUE - findings

    @cached_property
    def texts(self) -> pd.Series:
        """None where there is no value."""
        codes, texts = self._distinct
        values = [None if text.casefold() in self.marks else text for text in texts]
        return pd.Series(np.array([*values, None], object)[codes], dtype=object)

    @cached_property
    def numbers(self) -> tuple[pd.Series, str] | None:
        """The values and the SQL type to cast them to, if all are numbers. Long whole ones must not become floats."""
        if self.cells.dtype.kind == "f":
            return self.cells, "DOUBLE"
        reals = None if holds_numbers(self.cells.dtype) else plain_reals(self.cells, self.options)
        if reals is not None:
            return reals, "DOUBLE"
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

    def has_year_last(self) -> bool:
        """Whether it holds dates such as 03/02/2019, which SQL neither reads nor orders by itself."""
        distinct = self.texts.dropna().unique()
        return any(re.match(r"\d\d?([./-])\w{1,3}\1(\d\d){1,2}(\s|$)", text) for text in distinct)

    def stray_text(self) -> str | None:
        """What keeps a column that has numbers from being one of numbers."""
        if self.numbers is not None:
            return None
        distinct = self.texts.dropna().unique()
        if not any(map(is_number, distinct)):
            return None
        return next((text for text in distinct if not is_number(text)), None)


def plain_reals(cells: pd.Series, options: TableOptions) -> pd.Series | None:
    """A column of texts such as 1.5 as `to_numbers` would give it, but far sooner. None for any other column."""
    import pyarrow
    import pyarrow.compute as compute

    if options.decimal == "," or cells.attrs.get("decimal_commas"):
        return None
    try:
        texts = pyarrow.array(cells, pyarrow.string(), from_pandas=True)
        if not compute.any(compute.match_substring(texts, ".")).as_py():  # whole numbers may be too long for a float
            return None
        is_gap = compute.is_in(compute.utf8_lower(texts), pyarrow.array(sorted(MISSING)))
        reals = compute.if_else(is_gap, None, texts).cast(pyarrow.float64())
    except pyarrow.ArrowException:
        return None
    return pd.Series(reals.to_numpy(zero_copy_only=False), cells.index)


def choose_types(node: Node, wants_text: bool) -> None:
    """Sets `as_text` in each reference, which has its `operand` already."""
    if node["class"] == "COLUMN_REF":
        node["as_text"] = wants_text or node["operand"].numbers is None
        return
    parts = children(node)
    for part, is_text in zip(parts, _wanted_as_text(node, parts, wants_text), strict=True):
        choose_types(part, is_text)


def _wanted_as_text(node: Node, parts: list[Node], wants_text: bool) -> list[bool]:
    name = _function(node)
    outcomes = _outcomes(node)
    if outcomes:
        kinds = {_kind(outcome) for outcome in outcomes}
        is_text = "text" in kinds or (wants_text and "number" not in kinds)
        return [is_text and any(part is outcome for outcome in outcomes) for part in parts]
    if name == "nullif":
        return [_kind(parts[-1]) == "text" or (wants_text and index == 0) for index in range(len(parts))]
    if node["type"] in EQUALITIES:
        return [any(_kind(part) == "text" for part in parts)] * len(parts)
    if name in sql_functions.OF_A_TEXT_AND_NUMBERS or node["type"] in ("ARRAY_SLICE", "ARRAY_EXTRACT"):
        return [index == 0 for index in range(len(parts))]
    if name == "printf" and parts:
        letters = re.findall(r"%[^a-zA-Z%]*([a-zA-Z])", (quoted_text(parts[0]) or "").replace("%%", ""))
        return [index == 0 or letters[index - 1 : index] == ["s"] for index in range(len(parts))]
    return [name in sql_functions.OF_TEXTS or _casts_to_text(node)] * len(parts)


def ordered_as_text(node: Node) -> bool:
    """Whether a column that is text for a stray cell is put in order beside numbers, where 7 would come after 60."""
    parts = children(node)
    if node["class"] in ("COMPARISON", "BETWEEN") and node["type"] not in EQUALITIES:
        strays = [part["class"] == "COLUMN_REF" and part["operand"].stray_text() is not None for part in parts]
        if any(strays) and all(
            stray or is_number(constant(part) or "") for stray, part in zip(strays, parts, strict=True)
        ):
            return True
    return any(map(ordered_as_text, parts))


def orders_dates_as_text(node: Node) -> bool:
    """Whether 03/02/2019 would come before 04/01/2018."""
    parts = children(node)
    compares = node["class"] in ("COMPARISON", "BETWEEN") and node["type"] not in EQUALITIES
    orders = compares or _function(node) in ("greatest", "least")
    if orders and any(part["class"] == "COLUMN_REF" and part["operand"].has_year_last() for part in parts):
        return True
    return any(map(orders_dates_as_text, parts))


def compared_mark(node: Node) -> str | None:
    """A mark for no value that a column is compared with, as in `grade = 'NA'`. That could never be true."""
    parts = children(node)
    if node["type"] in EQUALITIES:
        operands = [part["operand"] for part in parts if part["class"] == "COLUMN_REF"]
        for text in map(quoted_text, parts):
            if text is not None and any(text.strip().casefold() in operand.marks for operand in operands):
                return text
    return next((mark for mark in map(compared_mark, parts) if mark is not None), None)


def _function(node: Node) -> str:
    return node.get("function_name", "").lower()


def _outcomes(node: Node) -> list[Node]:
    """The parts of which one is the result."""
    if node["class"] == "CASE":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    if node["type"] == "OPERATOR_COALESCE" or _function(node) == "ifnull":
        return children(node)
    return children(node)[1:] if _function(node) == "if" else []


def _kind(node: Node) -> str | None:
    """Whether it is surely a text or a number. A column of numbers, '12' and NULL can be either."""
    if node["class"] == "COLUMN_REF":
        return "text" if node["operand"].numbers is None else None
    if node["class"] == "CONSTANT":
        text = quoted_text(node)
        if text is not None:
            return None if re.fullmatch(r"-?(0|[1-9]\d*)(\.0+)?", text) else "text"
        return None if constant(node) is None else "number"
    outcomes = children(node)[:1] if _function(node) == "nullif" else _outcomes(node)
    if outcomes:
        kinds = {_kind(outcome) for outcome in outcomes}
        return next((kind for kind in ("text", "number") if kind in kinds), None)
    is_part = node["type"] in ("ARRAY_SLICE", "ARRAY_EXTRACT")
    return "text" if _function(node) in sql_functions.GIVING_TEXT or is_part or _casts_to_text(node) else "number"


def _casts_to_text(node: Node) -> bool:
    if node["class"] != "CAST":
        return False
    target = json.dumps({key: value for key, value in node.items() if key != "child"})
    return re.search(r'"(varchar|text|string)"', target, re.IGNORECASE) is not None
