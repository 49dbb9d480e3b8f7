"""Options with SQL in them, written so that a user can paste them into a shell."""

import re
import shlex

# Words that SQL keeps for itself, and that a column could well be called.
_RESERVED = frozenset(
    "all analyse analyze and anti any array as asc at between both by case cast check collate column constraint create "  # noqa: SIM905
    "cross default desc describe distinct do else end except false fetch for foreign from full glob group having in "
    "inner into is join lambda lateral leading left like limit natural not null offset on only or order outer overlaps "
    "pivot positional primary references right select semi show similar some summarize symmetric table then to "
    "trailing true union unique using variadic verbose when where window with".split()
)


def sql_name(column: str) -> str:
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", column) and column.lower() not in _RESERVED:
        return column
    return '"' + column.replace('"', '""') + '"'


def sql_text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def pasted(flag: str, value: str) -> str:
    """The option as it is typed, such as `--where "grade = 'high'"`."""
    if re.fullmatch(r"[\w.,=/:+@%-]+", value):
        return f"{flag} {value}"
    # In double quotes, a shell still acts on $, ` and \, and on any ! that does not begin !=.
    if re.search(r"[$`\\]|!(?!=)", value) or ('"' in value and "'" not in value):
        return f"{flag} {shlex.quote(value)}"
    escaped = value.replace('"', '\\"')
    return f'{flag} "{escaped}"'
