"""A user's SQL as a checked tree: one expression, of one row's cells. Only this tree is ever run, never the text."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from milbench.errors import InputError, check_limit, some
from milbench.spelling import plain
from milbench.tables.sql.functions import FUNCTIONS
from milbench.tables.sql.pasting import pasted, sql_name, sql_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_CHARACTERS = 20_000
MAX_DEPTH = 100
_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1GB",
    "temp_directory": "",
    "threads": 1,
    "lock_configuration": True,
}
_CLASSES = {"BETWEEN", "CASE", "CAST", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT", "FUNCTION", "OPERATOR"}
_ONE_EXPRESSION = "Give one expression of a row's columns, with no query or second statement."

Node = dict[str, Any]  # as DuckDB's parser writes it in JSON


def connect() -> "DuckDBPyConnection":
    import duckdb

    return duckdb.connect(config=_SETTINGS)


@dataclass(frozen=True)
class Expression:
    option: str  # as it was typed, for messages
    statement: str  # SELECT and the expression, in JSON

    def tree(self) -> Node:
        """A copy of its own for the caller."""
        return json.loads(self.statement)["statements"][0]["node"]["select_list"][0]

    def names(self) -> list[str]:
        """The column at each place where it names one."""
        # The point in ER.status is part of the name.
        return [".".join(node["column_names"]) for node in references(self.tree())]

    def check_names(self, columns: Sequence[str]) -> None:
        for name in self.names():
            self.find(name, columns)

    def fits(self, columns: Sequence[str]) -> bool:
        return {plain(name) for name in self.names()} <= {plain(name) for name in columns}

    def error(self, text: str) -> InputError:
        return InputError(f"{self.option}: {text}")

    def find(self, name: str, columns: Sequence[str]) -> str:
        """The column that a name stands for."""
        found = columns_called(name, columns)
        if len(found) > 1:
            raise self.error(f"{name!r} could be {some(map(repr, found))}. Spell it exactly, in double quotes.")
        if found:
            return found[0]
        by_plain_name = {plain(column): column for column in columns}
        nearest = get_close_matches(plain(name), by_plain_name, n=1)
        nearest = nearest or [known for known in by_plain_name if plain(name) and plain(name) in known]
        hint = f"The columns are {some(map(sql_name, columns), 8)}."
        if nearest:
            hint = f"Did you mean {sql_name(by_plain_name[nearest[0]])}?"
        raise self.error(f"there is no column {name!r}. {hint} A text goes in single quotes: {sql_text(name)}.")

    def as_sql(self, tree: Node, connection: "DuckDBPyConnection") -> str:
        """A changed copy of the tree, as DuckDB writes it."""
        statement = json.loads(self.statement)
        statement["statements"][0]["node"]["select_list"] = [tree]
        rows = connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(statement)]).fetchall()
        return rows[0][0].removeprefix("SELECT ")


def columns_called(name: str, columns: Sequence[str]) -> list[str]:
    """Names are forgiven what they are in any other option."""
    return [name] if name in columns else [column for column in columns if plain(column) == plain(name)]


@lru_cache(maxsize=256)
def parse(sql: str, option: str) -> Expression:
    if not sql.strip():
        raise InputError(f"{option} is empty. {_ONE_EXPRESSION}")
    check_limit(len(sql), MAX_CHARACTERS, "characters of SQL", "Put a long list in a sheet, and add it with --labels.")
    if "\0" in sql or sql.encode(errors="replace").decode() != sql:
        raise InputError(f"{option!r} has a character that is no text. Type it again.")
    with connect() as connection:
        query = "SELECT json_serialize_sql(?), json_serialize_sql('SELECT 1')"
        statement, simplest = connection.execute(query, [f"SELECT {sql}"]).fetchall()[0]
    expression = Expression(option, statement)
    try:
        parsed = json.loads(statement)
    except RecursionError:
        raise expression.error("it is nested too deeply. Split it into several --column.") from None
    quoting = "A column with spaces or signs in its name goes in double quotes, and a text in single quotes."
    if parsed["error"] and parsed["error_type"] == "parser":
        raise expression.error(f"{parsed['error_message'].splitlines()[0].rstrip('.')}. {quoting}")
    if parsed["error"] or _clauses(parsed) != _clauses(json.loads(simplest)):
        raise expression.error(_ONE_EXPRESSION)
    if expression.tree()["alias"]:
        raise expression.error(f"{expression.tree()['alias']!r} stands after the end of the expression. {quoting}")
    _check(expression.tree(), expression, depth=0)
    return expression


def _clauses(parsed: Node) -> list[Node]:
    """All that the statements have beside their expressions, and how many of those."""
    nodes = [statement["node"] for statement in parsed["statements"]]
    return [node | {"select_list": len(node.get("select_list", ()))} for node in nodes]


def _check(node: Node, expression: Expression, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise expression.error("it is nested too deeply. Split it into several --column.")
    if node["class"] not in _CLASSES:
        raise expression.error(f"a {node['class'].lower()} is not allowed. {_ONE_EXPRESSION}")
    if node["class"] == "FUNCTION":
        name = node["function_name"].lower()
        if name not in FUNCTIONS:
            nearest = get_close_matches(name, ["coalesce", *sorted(FUNCTIONS)], n=1, cutoff=0.75)
            hint = f" Did you mean {nearest[0]}()?" if nearest else ""
            raise expression.error(
                f"{name}() is not offered. Use functions of texts, numbers and dates that depend on one row's cells "
                f"alone.{hint}"
            )
        if node["schema"] not in ("", "main") or node["catalog"]:
            raise expression.error(f"write {name}({node['schema']}), and not {node['schema']}.{name}().")
        _check_width(node, expression)
    for child in children(node):
        _check(child, expression, depth + 1)


def _check_width(call: Node, expression: Expression) -> None:
    """Padding can ask for gigabytes in a few characters."""
    name = call["function_name"].lower()
    arguments = children(call)
    if name in ("lpad", "rpad") and len(arguments) > 1:
        is_small = re.fullmatch(r"\d{1,3}", constant(arguments[1]) or "") is not None
    elif name == "printf" and arguments:
        pattern = quoted_text(arguments[0])
        is_small = pattern is not None and not re.search(r"%[^a-z%]*([1-9]\d{3}|\*)", pattern)
    else:
        return
    if not is_small:
        raise expression.error(f"the widths in {name}() must be written out, and within the limit of 999.")


def constant(node: Node) -> str | None:
    """The value of a constant other than NULL. DuckDB 2 writes it differently from DuckDB 1."""
    if node["class"] != "CONSTANT":
        return None
    if "literal" in node:
        return None if node["literal"]["kind"].startswith("NULL") else node["literal"].get("text", "")
    return None if node["value"]["is_null"] else str(node["value"]["value"])


def quoted_text(node: Node) -> str | None:
    """The value of a constant in single quotes."""
    if node["class"] != "CONSTANT":
        return None
    kind = node["literal"]["kind"] if "literal" in node else node["value"]["type"]["id"]
    return constant(node) if kind in ("STRING", "VARCHAR") else None


def children(node: Node) -> list[Node]:
    """The expressions directly within this one, in their order."""
    return list(_expressions_in(list(node.values())))


def _expressions_in(values: list[Any]) -> Iterator[Node]:
    for value in values:
        if isinstance(value, list):
            yield from _expressions_in(value)
        elif isinstance(value, dict) and "class" not in value:
            yield from _expressions_in(list(value.values()))
        elif isinstance(value, dict) and value["class"] != "TYPE":
            yield value


def references(node: Node) -> list[Node]:
    """Each place where a column is named."""
    if node["class"] == "COLUMN_REF":
        return [node]
    return [reference for child in children(node) for reference in references(child)]


def parse_option(flag: str, sql: str) -> Expression:
    return parse(sql, pasted(flag, " ".join(sql.splitlines())))
