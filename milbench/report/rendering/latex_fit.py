"""Which size of type, and which split into floats, fits a table onto a LaTeX page."""

from typing import NamedTuple

from milbench.report.content.grid import Table
from milbench.report.rendering.fitting import column_runs, fold_name
from milbench.text import printable

# In points, from LaTeX's article class, whose page is among the smallest: the widths of its text and of one of two
# columns, and its height. The widths are 2% short, since those of the type are only estimated.
PAGE_WIDTH = 338
COLUMN_WIDTH = 224
PAGE_HEIGHT = 535
RULES_HEIGHT = 22
CAPTION_LINE_HEIGHT = 12
# In characters on one line.
CAPTION_CHARACTERS = 44  # in a narrow column
LONGEST_NAME = 27
LONGEST_HEADING = 14


class Size(NamedTuple):
    """A size of type, and a smaller one for intervals. The widths are those of a digit."""

    command: str
    width: float
    interval_command: str
    interval_width: float
    line: float
    padding: float
    longest_name: int = LONGEST_NAME


SIZES = (
    Size(r"\small", 4.63, r"\scriptsize", 3.99, 11, 4),
    Size(r"\footnotesize", 4.25, r"\scriptsize", 3.99, 9.5, 3),
    Size(r"\scriptsize", 3.99, r"\tiny", 3.41, 8, 3),
    Size(r"\scriptsize", 3.99, r"\tiny", 3.41, 8, 1.5, 15),
)


class Block(NamedTuple):
    """One `tabular`: some of a table's rows and columns."""

    rows: list[int]
    columns: list[int]
    width: float
    height: float


class Fit(NamedTuple):
    table: Table  # the one given, or its alternative
    size: Size
    floats: list[list[Block]]

    def cost(self) -> tuple[int, int]:
        return len(self.floats), sum(len(blocks) for blocks in self.floats)


def best_fit(table: Table, caption: str) -> Fit:
    """The fewest floats, then the fewest blocks, then the largest type."""
    caption_lines = 1 + len(caption) // CAPTION_CHARACTERS
    room = PAGE_HEIGHT - CAPTION_LINE_HEIGHT * caption_lines
    shapes = [table, table.alternative] if table.alternative else [table]
    fits = [Fit(shape, size, _floats(shape, size, room)) for size in SIZES for shape in shapes]
    return min(fits, key=Fit.cost)


def name_lines(text: str, longest: int) -> list[str]:
    return [line.strip() for line in fold_name(printable(text), longest)]


def heading_lines(table: Table, column: int) -> list[str]:
    heading = table.header[column]
    words = heading.split(" ")
    if len(words) == 2:  # such as "mean rank", which is wider than its figures
        return name_lines(words[0], LONGEST_HEADING) + name_lines(words[1], LONGEST_HEADING)
    return name_lines(heading, LONGEST_NAME if column < table.labels else LONGEST_HEADING)


def _character_width(character: str) -> float:
    if character in " .,:il[]":
        return 0.6
    if character in "mwMW%@&#=+<>±":
        return 1.7
    return 1.5 if character.isupper() else 1.05


def _text_width(text: str) -> float:
    """In digits, or a little more."""
    return sum(_character_width(character) for character in text)


def _column_width(table: Table, column: int, size: Size) -> float:
    widths = [size.width * _text_width(line) for line in heading_lines(table, column)]
    for row in table.rows_and_footer():
        if column < table.labels:
            widths += [size.width * _text_width(line) for line in name_lines(row[column], size.longest_name)]
        else:
            figure, _, interval = row[column].partition(" ")
            figure_width = 1.1 * size.width * _text_width(figure)  # it may be bold
            interval_width = 0.95 * size.interval_width * _text_width(interval.replace("± ", "±"))
            widths.append(figure_width + interval_width)
    return max(widths) + 2 * size.padding


def _blocks(table: Table, size: Size, room: float) -> list[Block]:
    """Columns that do not fit the page's width, and rows that do not fit the room, go into further blocks."""
    widths = [_column_width(table, column, size) for column in range(len(table.header))]
    row_heights = []
    for cells in table.rows:
        n_lines = max(len(name_lines(name, size.longest_name)) for name in cells[: table.labels])
        row_heights.append(size.line * n_lines)
    blocks = []
    for columns in column_runs(table, widths, PAGE_WIDTH + 2 * size.padding):
        width = sum(widths[column] for column in columns)
        n_heading_lines = max(len(heading_lines(table, column)) for column in columns)
        empty_height = RULES_HEIGHT + size.line * (1 + n_heading_lines)
        rows: list[int] = []
        height = empty_height
        for row, row_height in enumerate(row_heights):
            if rows and height + row_height > room:
                blocks.append(Block(rows, columns, width, height))
                rows = []
                height = empty_height
            rows.append(row)
            height += row_height
        blocks.append(Block(rows, columns, width, height))
    return blocks


def _floats(table: Table, size: Size, room: float) -> list[list[Block]]:
    """Blocks go below each other for as long as they fit the room."""
    floats: list[list[Block]] = []
    for block in _blocks(table, size, room):
        if not floats or sum(other.height for other in floats[-1]) + block.height > room:
            floats.append([])
        floats[-1].append(block)
    return floats
