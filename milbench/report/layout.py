"""A table of text, and its layout within a terminal's width."""

import math
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from milbench.text import printable

WIDEST_HEADER = 24


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1  # leading columns of names; the others hold numbers
    footer: list[str] = field(default_factory=list)
    marks: dict[tuple[int, int], int] = field(default_factory=dict)  # (row, column): 1 for best, 2 for second

    def column_runs(self, width_of: Callable[[int], float], room: float) -> Iterator[list[int]]:
        """The columns in runs that each fit the room, with the names repeated in every run."""
        names = list(range(self.labels))
        run = names
        for column in range(self.labels, len(self.header)):
            if run != names and sum(map(width_of, [*run, column])) > room:
                yield run
                run = names
            run = [*run, column]
        yield run


def number(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.3f}"


def paragraph(text: str, width: int, indent: str = "") -> str:
    return textwrap.fill(
        printable(text), width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def pad(text: str, width: int, left: bool = True) -> str:
    space = " " * (width - cell_len(text))
    return text + space if left else space + text


def fold_name(name: str, width: int) -> list[str]:
    """Lines that end after a name's punctuation where they can."""
    lines = [""]
    for part in re.findall(r"[^-:=,/ ]*[-:=,/ ]?", name):
        for piece in chop_cells(part, max(width, 1)):
            if cell_len(lines[-1] + piece) > width and lines[-1]:
                lines.append("")
            lines[-1] += piece
    return lines


def text_table(table: Table, width: int) -> str:
    """Long names fold onto further lines, and columns that do not fit continue in a table below."""
    body = [list(row) for row in table.rows] + [list(table.footer)] * bool(table.footer)
    for row, cells in enumerate(body if table.marks else []):
        cells[1:] = [
            cell + ("*" if table.marks.get((row, column)) == 1 else " ") for column, cell in enumerate(cells[1:], 1)
        ]
    grid = [[printable(cell) for cell in row] for row in (table.header, *body)]
    widths = [max(map(cell_len, column)) for column in zip(*grid, strict=True)]
    widths[table.labels :] = [min(size, WIDEST_HEADER) for size in widths[table.labels :]]
    # Names give way to the numbers, but keep at least half of the line.
    room = max(width - sum(size + 2 for size in widths[table.labels :]), width // 2) - 2 * table.labels + 2
    while sum(widths[: table.labels]) > room:
        widths[widths.index(max(widths[: table.labels]))] -= 1

    def lines(cells: list[str], run: list[int]) -> list[str]:
        folded = [fold_name(cells[column], widths[column]) for column in run]
        return [
            "  ".join(
                pad(part, widths[column], column < table.labels) for column, part in zip(run, parts, strict=True)
            ).rstrip()
            for parts in zip_longest(*folded, fillvalue="")
        ]

    blocks = []
    for run in table.column_runs(lambda column: widths[column] + 2, width + 2):
        rule, rows = ["  ".join("-" * widths[column] for column in run)], [lines(cells, run) for cells in grid]
        rows.insert(1, rule)
        if table.footer:
            rows.insert(-1, rule)
        blocks.append("\n".join(line for row in rows for line in row))
    title = table.title + " (* best)" * bool(table.marks)
    return paragraph(title, width) + "\n" * bool(title) + "\n\n".join(blocks)
