"""Users' text stays text, in a terminal and in a spreadsheet."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any

MISSING = {"", "na", "nan", "n/a", "#n/a", "null", "none", "?", "<na>"}
# What GDC, TCGA, SAS and a spreadsheet's failed formulas leave where there is no value.
NO_VALUE = MISSING | {
    *("'--", "--", "[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "[discrepancy]"),
    *(".", "n.a.", "#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!"),
}


def as_text(value: object) -> str:
    """A cell as it was typed: a spreadsheet hands 7 over as 7.0."""
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    return str(value).strip()


def printable(text: str) -> str:
    """Control characters in a name could move the cursor or reorder a line, so they are spelt out."""
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in hidden else char for char in text)


def inert(value: Any) -> Any:
    """A leading apostrophe keeps text from being run as a formula. Numbers, such as the label -1, need none."""
    if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) and not re.fullmatch(r"[+-][\d.]+", value):
        return "'" + value
    return value


def to_csv(rows: Iterable[Sequence[object]]) -> str:
    lines: list[str] = []
    # csv quotes only the characters of its own line ending, so it writes CRLF, which is then shortened.
    csv.writer(SimpleNamespace(write=lines.append)).writerows([inert(value) for value in row] for row in rows)
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)
