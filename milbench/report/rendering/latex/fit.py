"""Which size of type, and which split into panels and floats, fits a table onto a LaTeX page.

To fit, type shrinks down to scriptsize, and 0.883 becomes .883. Then the groups lose their titles, the table turns,
and last of all long names wrap. In two columns, a wide table is a `table*`. Room is left for numbered citations.

A table that is still too wide is set in panels, one under another. If it can be whole on a wider page, the file has
both forms, and LaTeX measures which one fits. Only a table that is too large for a page is split into several floats.
The sizes are those of a 10-point paper. In larger type, LaTeX gives each panel a float if they are too tall together.
"""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, product
from typing import NamedTuple

from milbench.report.content.grid import BEST, WARNED
from milbench.report.content.paper.grid import Entry, PaperTable
from milbench.report.rendering.fitting import fold_name
from milbench.text import printable

# In points, from LaTeX's article class, whose page is among the smallest: one of two columns, the text of a page of one
# column (LNCS has 2 more), and that of a page of two. They are a little short, since the type's widths are estimated.
COLUMN_WIDTH = 225
PAGE_WIDTH = 341
WIDE_PAGE_WIDTH = 466
PAGE_HEIGHT = 545
RULE_HEIGHT = 3.6  # with the space around it
GAP = 5  # under a caption, and between panels
# The mean width of a character, and the height of a line.
CAPTION_TYPE = (4.7, 12)
NOTE_TYPE = (3.75, 8)
CITATION = " [00]"
MINUS = "\N{MINUS SIGN}"
SIGN_WIDTH = 4  # one sign has room in the padding, and after the last column this much is added

# In digits, as in Computer Modern, which is wider than the fonts that most journals take.
_WIDTHS = {
    **dict.fromkeys(".,:;'![]ijl", 0.6),
    **dict.fromkeys(" -f", 0.68),
    **dict.fromkeys("()Irst", 0.8),
    **dict.fromkeys("cez", 0.9),
    **dict.fromkeys("0123456789ago", 1.0),
    **dict.fromkeys("JSLZ", 1.25),
    **dict.fromkeys("w+=<>±" + MINUS, 1.57),
    **dict.fromkeys("m%@&#M", 1.8),
    "W": 2.05,
}
BOLD = 1.15


class Size(NamedTuple):
    command: str
    digit: float  # its width
    line: float
    padding: float  # the least on each side of a column
    stretch: float = 1  # of the lines


# Intervals and notes have the smallest type, and nothing is smaller.
SIZES = (
    Size(r"\small", 4.63, 11, 4),
    Size(r"\footnotesize", 4.25, 9.5, 3),
    Size(r"\scriptsize", 3.99, 8, 3),
    Size(r"\scriptsize", 3.99, 8, 2),
    Size(r"\scriptsize", 3.99, 8, 2, stretch=0.9),
)
SMALLEST = SIZES[-1]
# The most characters on a line of a name, and of a heading. The first leaves all but absurd names whole.
FOLDS = ((60, 60), (27, 14), (15, 14))


class Style(NamedTuple):
    """What a table gives up to fit, with the last resort first."""

    longest: tuple[int, int]
    has_titles: bool  # of its groups
    has_zeros: bool  # before the decimal point
    size: Size


class Block(NamedTuple):
    """One panel: some of a table's rows and columns."""

    rows: list[int]
    columns: list[int]
    width: float
    height: float
    margin: float  # after the last column


class Fit(NamedTuple):
    table: PaperTable  # the one given, or that one turned
    style: Style
    floats: list[list[Block]]

    @property
    def width(self) -> float:
        return max(block.width for blocks in self.floats for block in blocks)

    @property
    def n_blocks(self) -> int:
        return sum(len(blocks) for blocks in self.floats)


def best_fit(table: PaperTable, width: float, cites: bool) -> Fit:
    """The fewest floats, then the fewest panels, and then the style that gives up least."""

    def cost(fit: Fit) -> tuple[bool, int, int]:
        return fit.width > width, len(fit.floats), fit.n_blocks

    fits = []
    for shape, style in _choices(table):
        fit = fit_in_style(shape, style, width, cites)
        if cost(fit) == (False, 1, 1):
            return fit
        fits.append(fit)
    return min(fits, key=cost)


def _choices(table: PaperTable) -> Iterator[tuple[PaperTable, Style]]:
    shapes = [table, table.turned()] if table.can_turn else [table]
    for longest, shape in product(FOLDS, shapes):
        titles = (True, False) if any(group.title for group in shape.groups) else (False,)
        for has_titles, has_zeros, size in product(titles, (True, False), SIZES):
            yield shape, Style(longest, has_titles, has_zeros, size)


def fit_in_style(table: PaperTable, style: Style, width: float, cites: bool) -> Fit:
    """Panels go below each other for as long as they fit the page."""
    room = PAGE_HEIGHT - _text_height(table, width, cites)
    floats: list[list[Block]] = []
    for block in _blocks(table, style, width, room, cites):
        if not floats or sum(other.height for other in floats[-1]) + block.height > room:
            floats.append([])
        floats[-1].append(block)
    return Fit(table, style, floats)


def height_in_lines(fit: Fit, blocks: list[Block], cites: bool) -> float:
    """Of a float with these panels, in lines of its own type, which grow with the paper's."""
    height = sum(block.height for block in blocks) + _text_height(fit.table, PAGE_WIDTH, cites)
    return height / fit.style.size.line


def _text_height(table: PaperTable, width: float, cites: bool) -> float:
    notes = " ".join(table.notes)
    if cites:
        notes += "".join(f" {subject}:{CITATION * len(keys)}" for subject, keys in table.sources.items())
    height = float(GAP)
    for text, (character, line) in ((f"Table 1: {table.caption}", CAPTION_TYPE), (notes, NOTE_TYPE)):
        height += line * math.ceil(len(text) * character / width)
    return height


@lru_cache(maxsize=10_000)
def name_lines(text: str, longest: int) -> list[str]:
    return [line.strip() for line in fold_name(printable(text), longest)]


def heading_lines(table: PaperTable, column: int, style: Style) -> list[str]:
    longest_name, longest_heading = style.longest
    heading = table.header[column].name.text
    if column < table.labels:
        return name_lines(heading, longest_name)
    words = heading.split(" ")
    if len(words) == 2:  # such as "mean rank", which is wider than its figures
        return name_lines(words[0], longest_heading) + name_lines(words[1], longest_heading)
    return name_lines(heading, longest_heading)


@lru_cache(maxsize=100_000)
def figure_parts(text: str, has_zeros: bool) -> tuple[str, str]:
    """The figure and its interval, without the mark of a warning."""
    text = text.removesuffix(WARNED).replace("-", MINUS).replace("± ", "±")
    if not has_zeros:
        text = re.sub(r"(?<![\d.])0(?=\.)", "", text)
    figure, _, interval = text.partition(" ")
    return figure, interval


@lru_cache(maxsize=10_000)
def _text_width(text: str) -> float:
    """In digits."""
    return sum(_WIDTHS.get(character, 1.5 if character.isupper() else 1.12) for character in text)


def _name_width(name: Entry, lines: list[str], cites: bool) -> float:
    widths = [_text_width(line) * (BOLD if name.own else 1) for line in lines]
    if cites and name.cites:
        widths[-1] += _text_width(CITATION)
    return max(widths)


def _figure_width(entry: Entry, style: Style) -> float:
    figure, interval = figure_parts(entry.text, style.has_zeros)
    width = style.size.digit * _text_width(figure) * (BOLD if entry.mark == BEST else 1)
    if interval:
        width += SMALLEST.digit * _text_width(interval) + 1.5
    return width + (SIGN_WIDTH if entry.sign and entry.text.endswith(WARNED) else 0)


def _column_width(table: PaperTable, column: int, style: Style, cites: bool) -> float:
    heading = table.header[column]
    digits = [_name_width(heading.name, heading_lines(table, column, style), cites), _text_width(heading.below)]
    if heading.above and [other.above for other in table.header].count(heading.above) == 1:
        digits.append(_text_width(heading.above))
    entries = [row[column] for row in table.rows()]
    if column < table.labels:
        digits += [_name_width(entry, name_lines(entry.text, style.longest[0]), cites) for entry in entries]
        entries = []
    width = max([style.size.digit * max(digits), *(_figure_width(entry, style) for entry in entries)])
    return width + 2 * style.size.padding


def spans(table: PaperTable, columns: list[int]) -> list[list[int]]:
    """The columns, with neighbours together if they have one heading above them."""
    runs = groupby(columns, key=lambda column: table.header[column].above or column)
    return [list(members) for _, members in runs]


def _panels(table: PaperTable, widths: list[float], room: float) -> list[list[int]]:
    """The columns of figures, in as few runs as fit the room beside the names, and as even as those can be."""
    room -= sum(widths[: table.labels])
    pieces = []
    for span in spans(table, list(range(table.labels, len(widths)))):
        fits = sum(widths[column] for column in span) <= room
        pieces += [span] if fits else [[column] for column in span]

    def runs(limit: float) -> list[list[int]]:
        found: list[list[int]] = []
        for piece in pieces:
            if not found or sum(widths[column] for column in found[-1] + piece) > limit:
                found.append([])
            found[-1] += piece
        return found

    panels = runs(room)
    for limit in range(int(room), 0, -5):
        if len(runs(limit)) > len(panels):
            break
        panels = runs(limit)
    return panels


def _row_heights(table: PaperTable, style: Style) -> list[float]:
    """A group's first row counts its rule and its title."""
    line = style.size.line * style.size.stretch
    heights = []
    for group in table.groups:
        extra = RULE_HEIGHT + (line if style.has_titles and group.title else 0)
        for row in group.rows:
            n_lines = max(len(name_lines(name.text, style.longest[0])) for name in row[: table.labels])
            heights.append(line * n_lines + extra)
            extra = 0
    return heights


def _header_height(table: PaperTable, columns: list[int], style: Style) -> float:
    """With the outer rules, and the gap under the panel."""
    has_above = any(table.header[column].above for column in columns)
    has_below = any(table.header[column].below for column in columns)
    n_lines = max(len(heading_lines(table, column, style)) for column in columns) + has_above + has_below
    return n_lines * style.size.line * style.size.stretch + RULE_HEIGHT * (1.5 + has_above) + GAP


def _blocks(table: PaperTable, style: Style, page_width: float, room: float, cites: bool) -> list[Block]:
    """Columns that do not fit the page's width, and rows that do not fit the room, go into further panels."""
    widths = [_column_width(table, column, style, cites) for column in range(len(table.header))]
    row_heights = _row_heights(table, style)
    outer_padding = 2 * style.size.padding  # a tabular has none
    has_signs = table.has_warnings() or any(entry.sign for entry in table.figures())
    margin = SIGN_WIDTH if has_signs else 0
    blocks = []
    for panel in _panels(table, widths, page_width - margin + outer_padding):
        columns = [*range(table.labels), *panel]
        width = sum(widths[column] for column in columns) - outer_padding + margin
        empty_height = _header_height(table, columns, style)
        rows: list[int] = []
        height = empty_height
        for row, row_height in enumerate(row_heights):
            if rows and height + row_height > room:
                blocks.append(Block(rows, columns, width, height, margin))
                rows = []
                height = empty_height + RULE_HEIGHT + style.size.line  # its group's rule and title, once more
            rows.append(row)
            height += row_height
        blocks.append(Block(rows, columns, width, height, margin))
    return blocks
