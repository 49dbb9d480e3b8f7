"""Tables whose columns have no names, and are told apart by their position."""

import pandas as pd

from milbench.bags import Bags
from milbench.data.cohorts.identifiers import check_bag_count
from milbench.data.options import ReadOptions
from milbench.data.readers.rows import NOT_A_NUMBER, bags_from_rows, check_width, kept_columns, refuse_summary
from milbench.errors import InputError, TargetOptionError
from milbench.notes import Note
from milbench.spelling import canonical
from milbench.tables.cells import Head, are_positions, could_be_counts, filled, without_trailing_separators
from milbench.tables.delimited import Table, left_out_notes, refuse_short_rows
from milbench.tables.numbers import is_number, to_numbers
from milbench.tasks.labels import KNOWN_LABELS, known_positive
from milbench.text import MISSING


def first_data_row(head: Head, options: ReadOptions) -> int | None:
    """Where the numbers start, or None if there are none, or the table has a header."""
    start = next((index for index, row in enumerate(head) if _is_mostly_numbers(row)), None)
    if start is None or options.bag_column:
        return None
    for index in reversed(range(start)):
        if _is_row_with_gaps(head[index], head[start:]):
            start = index
        elif filled(head[index]):
            break
    # A row above that is as full as the numbers' is their header.
    fullest = max(map(filled, head[start:]))
    return None if any(filled(row) >= fullest for row in head[:start]) else start


def _is_mostly_numbers(row: list[str]) -> bool:
    return filled(row) >= 3 and 2 * sum(map(is_number, row)) >= filled(row)


def _is_row_with_gaps(row: list[str], below: Head) -> bool:
    """Unlike a title, it has a label at one end, and nothing but numbers and gaps for features."""
    if len(row) < 3 or filled(row) < 2:
        return False
    if not all(is_number(cell) or cell.casefold() in MISSING for cell in row[2:-1]):
        return False
    for end in (0, -1):
        labels_below = {other[end] for other in below if other}
        if row[end] and (canonical(row[end]) in KNOWN_LABELS or row[end] in labels_below):
            return True
    return False


def read_headerless(table: Table, start: int, options: ReadOptions) -> Bags:
    notes = left_out_notes(table.head, start)
    first = 0  # the first column that is not a row index
    if _numbers_the_columns(table.head, start):
        notes.append(Note(f"Row {start + 1} numbers the columns, and is taken for a header."))
        if not table.head[start][0]:
            notes.append(Note("The unnamed column 1 is taken for a row index, and left out."))
            first = 1
        start += 1
    widest = max(map(filled, table.head[start:]), default=0) - first - len(options.ignore_columns)
    check_width(widest - (3 if options.layout == "uci-musk" else 2))
    frame = without_trailing_separators(table.body(start, {first, first + 1}), keep=first + 3)
    last = frame.shape[1] - 1
    layout = options.layout or _recognise_layout(frame[first], frame[first + 1], frame[last])
    if layout == "label-bag-csv":
        label = first
        bag = first + 1
        columns = range(first + 2, last + 1)
    else:  # the second column names the instance
        bag = first
        label = last
        columns = range(first + 2, last)
    check_bag_count(frame[bag])
    refuse_short_rows(table, frame, start, last + 1)
    refuse_summary(frame[bag])
    features = [columns[index] for index in kept_columns(len(columns), None, options)]
    numbers = frame[features].set_axis([str(index + 1) for index in features], axis=1)
    bags = bags_from_rows(
        to_numbers(numbers, options, NOT_A_NUMBER),
        frame[bag],
        frame[label],
        options,
        place=lambda row: f"Row {frame.index[row]}",
        feature_names=list(numbers.columns),  # so that messages count columns as the file does
        notes=[*table.notes, *notes, Note(f"There is no header of names; the layout is {layout}.")],
    )
    bags.feature_names = None
    return bags


def _numbers_the_columns(head: Head, start: int) -> bool:
    """pandas writes 0, 1, 2 and so on above unnamed columns, and starts again at each part that it joined."""
    row = list(filter(None, head[start]))
    joined = len(row) > 4 and row[0] == row[2] == "0" and row[1] in ("0", "1") and are_positions(row[2:])
    if not (are_positions(row) or joined):
        return False
    if head[start][0] and could_be_counts(row, [other[2:] for other in head[start + 1 :]]):
        raise InputError(
            f"Row {start + 1} ({', '.join(row)}) could be an instance, or a header that numbers the columns. "
            "Give the file a header that names the columns bag and label."
        )
    return True


def _recognise_layout(first: pd.Series, second: pd.Series, last: pd.Series) -> str:
    def has_labels(column: pd.Series) -> bool:
        return known_positive(set(map(canonical, column.dropna().unique()[:9]))) is not None

    named_instances = not any(map(is_number, second.head(50).dropna().astype(str)))
    fits = {"label-bag-csv": has_labels(first), "uci-musk": named_instances and has_labels(last)}
    matching = [name for name, fit in fits.items() if fit]
    # Where both of the first columns look like labels, either could be the bags'. The head spares a full count.
    two_valued = second.head(1000).nunique() < 3 and second.nunique() < 3
    if len(matching) != 1 or (two_valued and has_labels(first) and has_labels(second)):
        raise TargetOptionError(
            "no column is named bag, and the layout is unclear. Use --layout label-bag-csv (label, bag, features) or "
            "--layout uci-musk (bag, instance, features, label). With a header, name the columns with --bag-column "
            "and --label-column."
        )
    return matching[0]
