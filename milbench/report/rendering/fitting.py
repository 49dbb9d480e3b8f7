"""Fitting long names and wide tables into limited room."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

from milbench.report.content.grid import Table

# A name is cut after a character of the first set, and after one of the next only where a piece is still too wide.
_BREAKS = (":, ", "-=/+")


def fold_name(name: str, width: int) -> list[str]:
    """Lines that end after a name's punctuation where they can."""
    lines = [""]
    for piece in _pieces(name, max(width, 1), _BREAKS):
        longer = (lines[-1] + piece).rstrip()
        if lines[-1] and cell_len(longer) > width:
            lines.append("")
        lines[-1] += piece
    return lines


def _pieces(text: str, width: int, breaks: Sequence[str]) -> list[str]:
    if not breaks:
        return chop_cells(text, width)
    pieces = []
    for part in re.split(f"(?<=[{re.escape(breaks[0])}])", text):
        if cell_len(part) <= width:
            pieces.append(part)
        else:
            pieces += _pieces(part, width, breaks[1:])
    return pieces


def column_runs(table: Table, widths: Sequence[float], room: float) -> Iterator[list[int]]:
    """The columns in runs that each fit the room, with the names repeated in every run."""
    names = list(range(table.labels))
    run = names
    for column in range(table.labels, len(table.header)):
        needed = sum(widths[each] for each in [*run, column])
        if run != names and needed > room:
            yield run
            run = names
        run = [*run, column]
    yield run
