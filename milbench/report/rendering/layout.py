"""A table of text, and its layout within a terminal's width."""

import io
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import rich.table
from rich.box import Box
from rich.cells import cell_len, chop_cells
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from milbench.text import printable

WIDEST_HEADER, GAP = 24, 2
# A rule under the header and above the footer, in ASCII so that every encoding can carry it.
_RULES = Box("\n".join(["    ", "    ", " -- ", "    ", "    ", " -- ", "    ", "    "]), ascii=True)


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1  # leading columns of names; the others hold numbers
    footer: list[str] = field(default_factory=list)
    marks: dict[tuple[int, int], int] = field(default_factory=dict)  # (row, column): 1 for best, 2 for second
    remark: str = ""  # what must be said with the table
    key: str = ""  # a short name for cross-references
    alternative: "Table | None" = None  # the same with rows and columns exchanged, for a page that it fits better

    def turned(self, corner: str) -> "Table":
        lines = [self.header, *self.rows, self.footer] if self.footer else [self.header, *self.rows]
        header, *rows = map(list, zip(*lines, strict=True))
        marks = {(column - 1, row + 1): mark for (row, column), mark in self.marks.items()}
        return replace(self, header=[corner, *header[1:]], rows=rows, footer=[], marks=marks, alternative=self)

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


def number(value: float | None, decimals: int = 3) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.{decimals}f}"


def decimals_for(values: Iterable[float | None]) -> int:
    """More than three where the targets' unit makes every figure tiny."""
    largest = max((abs(value) for value in values if value is not None and math.isfinite(value)), default=0)
    return 2 - math.floor(math.log10(largest)) if 1e-13 < largest < 0.01 else 3


def p_value(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.1e}"


def paragraph(text: str, width: int, indent: str = "") -> str:
    return textwrap.fill(
        printable(text), width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def fold_name(name: str, width: int) -> list[str]:
    """Lines that end after a name's punctuation where they can."""
    lines = [""]
    for piece in _pieces(name, max(width, 1), (":, ", "-=/+")):
        if cell_len((lines[-1] + piece).rstrip()) > width and lines[-1]:
            lines.append("")
        lines[-1] += piece
    return lines


def _pieces(text: str, width: int, breaks: Sequence[str]) -> list[str]:
    """Cut after the first of these sets of characters, and by the next only where a piece is still too wide."""
    if not breaks:
        return chop_cells(text, width)
    parts = re.split(f"(?<=[{re.escape(breaks[0])}])", text)
    return [
        piece for part in parts for piece in ([part] if cell_len(part) <= width else _pieces(part, width, breaks[1:]))
    ]


def text_table(table: Table, width: int) -> str:
    """Long names fold onto further lines, and columns that do not fit continue in a table below."""
    needed, blocks = _needed_widths(table, width // 3), []
    if sum(needed) + GAP * (len(needed) - 1) > width:  # it is split anyway, so the names need not give way as far
        needed = _needed_widths(table, width // 2)
    for run in table.column_runs(lambda column: needed[column] + GAP, width + GAP):
        # Where not even one column of figures fits, the line grows instead of the figure being cut.
        room = max(width, sum(needed[column] + GAP for column in run) - GAP)
        for_names = room - sum(needed[column] + GAP for column in run[1:])
        blocks.append(_plain_text(_rich_table(table, run, for_names), room))
    title = f"{table.title} (* best)" if table.marks else table.title
    text = "\n\n".join(blocks)
    if table.remark:
        text += "\n" + paragraph(table.remark, width)
    return f"{paragraph(title, width)}\n{text}" if title else text


def _header_lines(table: Table, column: int) -> list[str]:
    return [line.rstrip() for line in fold_name(printable(table.header[column]), WIDEST_HEADER)]


def _needed_widths(table: Table, for_names: int) -> list[int]:
    return [_needed_width(table, column, for_names) for column in range(len(table.header))]


def _needed_width(table: Table, column: int, for_names: int) -> int:
    """Figures need their full width. Names give way to them, down to the room that is kept for names."""
    cells = [printable(row[column]) for row in (*table.rows, table.footer) if row]
    widest = max(map(cell_len, cells), default=1)
    header = max(map(cell_len, _header_lines(table, column)))
    if column < table.labels:
        return min(max(widest, header), max(for_names // table.labels - 1, 2))
    return max(widest + 1 if table.marks else widest, header)


def _rich_table(table: Table, run: list[int], for_names: int) -> rich.table.Table:
    def cell(text: str, column: int, best: bool = False) -> RenderableType:
        # rich reads markup in a string, but never in a Text.
        if column == 0 and table.labels == 1:
            return Text("\n".join(line.rstrip() for line in fold_name(printable(text), for_names)))
        if best:
            return Text(printable(text) + "*")
        if table.marks and column >= table.labels:
            return Padding(Text(printable(text)), (0, 1, 0, 0))  # keeps the digits in line with the starred ones
        return Text(printable(text))

    drawn = rich.table.Table(
        box=_RULES, show_edge=False, pad_edge=False, padding=(0, GAP - 1, 0, 0), show_footer=bool(table.footer)
    )
    for column in run:
        header = Text("\n".join(_header_lines(table, column)))
        footer = cell(table.footer[column], column) if table.footer else ""
        if column < table.labels:
            drawn.add_column(header, footer, overflow="fold")
        else:
            drawn.add_column(header, footer, justify="right", no_wrap=True)
    for row, cells in enumerate(table.rows):
        drawn.add_row(*(cell(cells[column], column, table.marks.get((row, column)) == 1) for column in run))
    return drawn


def _plain_text(table: rich.table.Table, width: int) -> str:
    text = io.StringIO()
    # With a height too, rich asks neither the terminal nor the environment for a size.
    Console(file=text, width=width, height=25, color_system=None, force_jupyter=False, legacy_windows=False).print(
        table
    )
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
