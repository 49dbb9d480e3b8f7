"""Running a checked expression on a table's columns, or on each pair of rows of two tables."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from milbench.tables.options import TableOptions
from milbench.tables.sql.column_types import Operand, choose_types, compared_mark, ordered_as_text, orders_dates_as_text
from milbench.tables.sql.parsing import Expression, connect, references
from milbench.tables.sql.pasting import sql_name, sql_text
from milbench.text import as_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_MATCHES = 5_000_000
MAX_CELL_CHARACTERS = 10_000
Source = tuple[int, str]  # which table, and which of its columns


def evaluate(expression: Expression, table: pd.DataFrame, options: TableOptions) -> pd.Series:
    """Real numbers as floats, and anything else as text, which is blank for NULL. True is 1 and false is 0."""
    with _prepared(expression, [table], _sources(expression, table), options) as (connection, sql):
        sql_type = _type_of(connection, sql, "t0")
        if re.search(r"[\[]|STRUCT|MAP|INTERVAL|BLOB", sql_type):
            raise expression.error(f"it gives {sql_type}, where a cell needs one number or text.")
        if re.match("DOUBLE|FLOAT|DECIMAL", sql_type):
            numbers = connection.sql(f"SELECT CAST({sql} AS DOUBLE) AS cell FROM t0 ORDER BY row").df()["cell"]
            return numbers.where(np.isfinite(numbers)).set_axis(table.index)
        if sql_type == "BOOLEAN":
            sql = f"CAST({sql} AS INTEGER)"
        text = f"left(coalesce(CAST({sql} AS VARCHAR), ''), {MAX_CELL_CHARACTERS + 1})"
        cells = connection.sql(f"SELECT {text} AS cell FROM t0 ORDER BY row").df()["cell"].astype(str)
    if (cells.str.len() > MAX_CELL_CHARACTERS).any():
        raise expression.error(f"it gives a text that is past the limit of {MAX_CELL_CHARACTERS:,} characters.")
    return cells.str.strip().set_axis(table.index)


def as_cells(values: pd.Series, decimal: str | None) -> pd.Series:
    """A result as text, spelt as the table spells its numbers."""
    if values.dtype.kind != "f":
        return values
    return values.map(lambda number: "" if np.isnan(number) else as_text(number).replace(".", decimal or "."))


def truth(expression: Expression, table: pd.DataFrame, options: TableOptions) -> tuple[np.ndarray, np.ndarray]:
    """For each row, whether the condition holds, and whether it is NULL."""
    answers = as_cells(evaluate(expression, table, options), None).str.lower()
    answers = answers.replace({"true": "1", "false": "0", "1.0": "1", "0.0": "0"})
    others = answers[~answers.isin(["1", "0", ""])]
    if len(others):
        raise expression.error(f"it gives {others.iloc[0]!r}, and not true or false. Compare it with a value.")
    return (answers == "1").to_numpy(), (answers == "").to_numpy()


def matches(
    expression: Expression, tables: Sequence[pd.DataFrame], sources: Sequence[Source], options: TableOptions
) -> pd.DataFrame:
    """The positions, `left` and `right`, of the pairs of rows for which the condition holds."""
    with _prepared(expression, tables, sources, options) as (connection, sql):
        if _type_of(connection, sql, "t0, t1") != "BOOLEAN":
            raise expression.error("it is not true or false. Compare a column of one sheet with one of the other.")
        query = f'SELECT t0.row AS "left", t1.row AS "right" FROM t0 JOIN t1 ON {sql} LIMIT {MAX_MATCHES + 1}'
        pairs = connection.sql(query).df()
    if len(pairs) > MAX_MATCHES:
        raise expression.error(f"it matches over {MAX_MATCHES:,} pairs of rows. Join on slides or patients.")
    return pairs.sort_values(["left", "right"])


def _sources(expression: Expression, table: pd.DataFrame) -> list[Source]:
    return [(0, expression.find(name, list(table.columns))) for name in expression.names()]


def _type_of(connection: "DuckDBPyConnection", sql: str, tables: str) -> str:
    return str(connection.sql(f"SELECT {sql} FROM {tables}").types[0])


@contextmanager
def _prepared(
    expression: Expression, tables: Sequence[pd.DataFrame], sources: Sequence[Source], options: TableOptions
) -> Iterator[tuple["DuckDBPyConnection", str]]:
    """A database with the tables t0, t1..., and the expression in terms of them. `sources` has one per reference."""
    import duckdb
    import pyarrow

    operands = {(side, name): Operand(tables[side][name], options) for side, name in sources}
    tree = expression.tree()
    nodes = references(tree)
    for node, source in zip(nodes, sources, strict=True):
        node["operand"] = operands[source]
    mark = compared_mark(tree)
    if mark is not None:
        raise expression.error(
            f"{sql_text(mark)} marks a cell with no value, which is NULL and equals nothing. Test for it with IS NULL "
            "or IS NOT NULL."
        )
    if ordered_as_text(tree):
        raise expression.error(_explained("texts are not ordered as numbers are", operands))
    if orders_dates_as_text(tree):
        raise expression.error(_explained("texts are not ordered as dates are", operands))
    choose_types(tree, wants_text=True)

    arrays = [{"row": pyarrow.array(np.arange(len(table)))} for table in tables]
    selected = [{"row": "row"} for _ in tables]
    for node, source in zip(nodes, sources, strict=True):
        operand = node.pop("operand")
        values, sql_type = (operand.texts, "VARCHAR") if node.pop("as_text") else operand.numbers
        side = source[0]
        alias = f"c{list(operands).index(source)}_{sql_type}"
        if alias not in arrays[side]:
            arrow_type = pyarrow.float64() if sql_type == "DOUBLE" else pyarrow.string()
            arrays[side][alias] = pyarrow.array(values, arrow_type, from_pandas=True)
            selected[side][alias] = f"CAST({alias} AS {sql_type}) AS {alias}"
        node["column_names"] = [alias]

    try:
        with connect() as connection:
            for side, columns in enumerate(arrays):
                connection.register(f"given{side}", pyarrow.table(columns))
                selection = ", ".join(selected[side].values())
                connection.execute(f"CREATE VIEW t{side} AS SELECT {selection} FROM given{side}")
            yield connection, f"({expression.as_sql(tree, connection)})"
    except duckdb.Error as error:
        raise expression.error(_explained(str(error), operands)) from error


def _explained(error: str, operands: dict[Source, Operand]) -> str:
    """DuckDB's first line, with the user's names for the columns."""
    names = [name for _, name in operands]
    cause = re.sub(r"^[\w ]+ Error: ", "", error.splitlines()[0])[:300]
    cause = re.sub(r"\bc(\d+)_[A-Z]+\b", lambda alias: names[int(alias[1]) % len(names)], cause).rstrip(".")
    for (_, name), operand in operands.items():
        if "date" in cause and operand.has_year_last():
            return (
                f"{cause}. In place of {name!r}, write its layout, as in strptime({sql_name(name)}, '%d/%m/%Y') where "
                "the day comes first, or '%m/%d/%Y' where the month does."
            )
        stray = operand.stray_text()
        if stray is not None:
            return (
                f"{cause}. The column {name!r} is text, since it has {stray[:40]!r}. In its place, "
                f"try_cast({sql_name(name)} AS DOUBLE) has NULL for such cells."
            )
    kinds = [
        f"{name!r} holds {'text' if operand.numbers is None else 'numbers'}" for (_, name), operand in operands.items()
    ]
    return f"{cause}. Here {', '.join(kinds)}." if kinds else f"{cause}."
