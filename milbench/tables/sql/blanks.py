"""A row with no value meets no WHEN, and so gets what stands after ELSE: an unknown label would become a negative."""

import numpy as np
import pandas as pd

from milbench.notes import Note, warning
from milbench.tables.options import TableOptions
from milbench.tables.sql.column_types import Operand
from milbench.tables.sql.parsing import Expression, Node, children
from milbench.tables.sql.pasting import sql_name

_TESTS_FOR_NULL = {
    *("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "OPERATOR_COALESCE", "ifnull"),
    *("COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"),
}


def else_warnings(
    expression: Expression, table: pd.DataFrame, has_value: pd.Series, options: TableOptions
) -> list[Note]:
    """For rows that get a value from nothing, where the expression does not speak of NULL."""
    used = _operations(expression.tree())
    columns = [expression.find(name, list(table.columns)) for name in dict.fromkeys(expression.names())]
    if not columns or not used & {"CASE_EXPR", "if"} or used & _TESTS_FOR_NULL:
        return []
    is_blank = np.all([Operand(table[name], options).texts.isna() for name in columns], axis=0)
    count = np.count_nonzero(is_blank & has_value.to_numpy())
    if not count:
        return []
    test = " and ".join(f"{sql_name(name)} is null" for name in columns)
    text = (
        f"{expression.option} gives its ELSE value to rows with no value ({count:,}). To leave them blank, begin "
        f"with: case when {test} then null. If they are meant to have that value, write it in place of the last null."
    )
    return [warning(text)]


def _operations(node: Node) -> set[str]:
    own = node.get("function_name", "").lower() or node["type"]
    return {own}.union(*map(_operations, children(node)))
