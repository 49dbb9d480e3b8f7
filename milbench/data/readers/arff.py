"""Weka's ARFF, dense or sparse. The relational form has one line per bag, and the flat form one per instance.

scipy's reader refuses sparse rows, and the single quotes and trailing commas of the field's standard files.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from milbench.bags import Bags
from milbench.data.cohorts.identifiers import check_bag_count
from milbench.data.options import MAX_BAGS, MAX_FILE_BYTES, ReadOptions
from milbench.data.readers.rows import NOT_A_NUMBER, bags_from_rows, kept_columns
from milbench.data.readers.table import read_numbered_rows
from milbench.errors import InputError, check_limit
from milbench.notes import Note
from milbench.spelling import plain
from milbench.tables.columns import BAG_NAMES, LABEL_NAMES, check_column_count
from milbench.tables.delimited import check_distinct
from milbench.tables.faults import refuse_lfs_pointer
from milbench.tables.numbers import to_numbers
from milbench.tables.text_table import text_encoding

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_FIELD = re.compile(rf"""((?:{_QUOTED}|[^,'"]++)*+),""")
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%'"]++)*+""")
_WEIGHT = re.compile(r",\s*\{[^{}]*\}$")
_ESCAPED_LINE_END = re.compile(r"\\r\\n|\\n|\\r")  # between the instances of a bag
_WEIGHTS_UNUSED = Note("The file gives weights, which are not used.")

Lines = dict[int, str]  # by their number in the file


@dataclass
class _Attribute:
    name: str
    kind: str
    inner: list["_Attribute"] = field(default_factory=list)

    @property
    def is_numeric(self) -> bool:
        return self.kind.lower().startswith(("numeric", "real", "integer"))

    @property
    def default(self) -> str:
        """What a sparse row means by leaving it out: zero, or the first of the values that it lists."""
        if self.kind.startswith("{"):
            listed = self.kind[1:].partition("}")[0]
            first = _FIELD.match(listed + ",")
            if first:
                return _unquote(first[1].strip())
        return "0" if self.is_numeric else "?"


def read_arff(path: Path, options: ReadOptions) -> Bags:
    refuse_lfs_pointer(path)
    with path.open(encoding=text_encoding(options)) as file:
        numbered = enumerate(map(str.strip, file), 1)
        lines = ((number, line) for number, line in numbered if line and not line.startswith("%"))
        attributes = _read_header(lines)
        data = dict(lines)
    if not data:
        raise InputError("there are no bags after @data.")
    if any(attribute.inner for attribute in attributes):
        return _read_relational(attributes, data, options)
    return _read_flat(attributes, data, options)


def _read_header(lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    outer: list[_Attribute] = []
    current = outer
    for number, line in lines:
        keyword = line.split(maxsplit=1)[0].lower()
        if keyword.startswith("@data"):
            if line[5:].strip()[:1] not in ("", "%"):
                raise InputError(f"Row {number} has values after @data. Start them on a new line.")
            break
        if keyword == "@end":
            current = outer
        declared = _ATTRIBUTE.fullmatch(line)
        if declared:
            current.append(_Attribute(_unquote(declared[1]), declared[2]))
            check_column_count(len(current))
            if declared[2].lower().startswith("relational"):
                current = current[-1].inner
    return outer


def _read_flat(attributes: list[_Attribute], data: Lines, options: ReadOptions) -> Bags:
    """The bag id comes first and the class last, unless names or options say otherwise."""
    names = [attribute.name for attribute in attributes]
    spelt = set(map(plain, names))
    notes = []
    if not options.bag_column and not spelt & set(BAG_NAMES):
        if len(names) < 2 or attributes[0].is_numeric:
            raise InputError(
                "there is no relational attribute, and the first attribute is not a nominal bag id. "
                "Name the one that is with --bag-column."
            )
        options = replace(options, bag_column=names[0])
        notes.append(Note(f"The first attribute, {names[0]!r}, is taken for the bag id."))
    named = [options.bag_column, options.site_column, *options.target_names().values()]
    taken = [*filter(None, named), *options.ignore_columns, *options.schema.features]
    last_is_free = plain(names[-1]) not in map(plain, taken)
    # y may be a coordinate, so it does not outrank the last attribute.
    label_is_named = options.label_column or spelt & (set(LABEL_NAMES) - {"y"})
    last_could_be_label = not attributes[-1].is_numeric or (options.task and options.target_form.is_one_label)
    if not label_is_named and last_is_free and last_could_be_label:
        options = replace(options, label_column=names[-1])
        notes.append(Note(f"The last attribute, {names[-1]!r}, is taken for the label."))
    bag_is_first = plain(names[0]) in ([plain(options.bag_column)] if options.bag_column else BAG_NAMES)
    if bag_is_first and len(data) > MAX_BAGS:  # ahead of the slow parsing, so that the refusal is quick
        check_bag_count([line.partition(",")[0] for line in data.values()])
    _check_cells(len(data), len(names))
    defaults = [attribute.default for attribute in attributes]
    records = [_record(line, defaults, number) for number, line in data.items()]
    if any(weighted for _, weighted in records):
        notes.append(_WEIGHTS_UNUSED)
    cells = np.array([values for values, _ in records], object)
    cells[cells == "?"] = None
    frame = pd.DataFrame(cells, list(data), names, dtype=object)
    return read_numbered_rows(frame, replace(options, decimal="."), notes)


def _read_relational(attributes: list[_Attribute], data: Lines, options: ReadOptions) -> Bags:
    relational = [index for index, attribute in enumerate(attributes) if attribute.inner]
    if relational != [1] or (len(attributes) < 3 and options.need_labels):
        raise InputError(
            "a relational ARFF file declares a bag id, one relational attribute and a class, in that order."
        )
    check_limit(len(data), MAX_BAGS, "bags", "Take a sample.")
    names = [attribute.name for attribute in attributes[1].inner]
    check_distinct(names)
    outer_defaults = [attribute.default for attribute in attributes]
    defaults = [attribute.default for attribute in attributes[1].inner]
    records = []  # for each instance: its line's number, its bag's name and the bag's targets
    any_weighted = False
    cells: list[list[str]] = []
    owners: dict[str, int] = {}
    for number, line in data.items():
        (name, content, *targets), weighted = _record(line, outer_defaults, number)
        any_weighted |= weighted
        if owners.setdefault(name, number) != number:
            raise InputError(f"Rows {owners[name]} and {number} are both bag {name}. Give each its own id.")
        instances = [text.strip() for text in _ESCAPED_LINE_END.split(content) if text.strip()]
        if not instances or content == "?":
            raise InputError(f"Row {number}: bag {name} is empty, so no model could score it.")
        _check_cells(len(cells) + len(instances), len(names))
        for text in instances:
            values, weighted = _record(text.replace("\\'", "'"), defaults, number)
            any_weighted |= weighted
            cells.append(values)
            records.append((number, name, targets))
    numbers, ids, rows = zip(*records, strict=True)
    labels = pd.DataFrame(rows, columns=[attribute.name for attribute in attributes[2:]], dtype=object)
    if labels.shape[1] == 1 and options.target_form.is_one_label:
        labels = labels.iloc[:, 0].tolist()
    kept = kept_columns(len(names), names, options)
    matrix = np.array(cells, object)[:, kept]
    names = [names[index] for index in kept]
    try:
        matrix = matrix.astype(np.float64)
    except ValueError:  # missing or wordy values: the slow way names them
        index = [f"{number}, instance {row + 1 - bisect_left(numbers, number)}" for row, number in enumerate(numbers)]
        matrix = to_numbers(pd.DataFrame(matrix, index, names), replace(options, decimal="."), NOT_A_NUMBER)
    return bags_from_rows(
        matrix,
        ids,
        labels,
        replace(options.for_columns(attribute.name for attribute in attributes[2:]), ignore_columns=(), decimal="."),
        place=lambda row: f"Row {numbers[row]} (bag {ids[row]})",
        feature_names=names,
        notes=[_WEIGHTS_UNUSED] if any_weighted else [],
    )


def _check_cells(rows: int, columns: int) -> None:
    """A small file of sparse rows can stand for more values than fit in memory."""
    check_limit(rows * columns, MAX_FILE_BYTES // 16, "values", "Save them as a sparse matrix in a .mat file.")


def _record(line: str, defaults: list[str], number: int) -> tuple[list[str], bool]:
    """A dense or sparse row's values, and whether it has a weight."""
    line = _without_comment(line)
    weighted = 0
    if line.endswith("}"):
        line, weighted = _WEIGHT.subn("", line)
        line = line.rstrip()
    if line.startswith("{") and line.endswith("}"):
        return _sparse_values(line[1:-1], defaults, number), bool(weighted)
    values = [_unquote(text.strip()) for text in _fields(line.removesuffix(","), number)]
    if len(values) != len(defaults):
        raise InputError(f"Row {number} has {len(values)} values, not {len(defaults)}. Correct it.")
    return values, bool(weighted)


def _without_comment(line: str) -> str:
    """A % begins a comment, unless it is within quotes."""
    before = _BEFORE_COMMENT.match(line) if "%" in line else None
    if before and line[before.end() :].startswith("%"):
        return before[0].rstrip()
    return line


def _sparse_values(entries: str, defaults: list[str], number: int) -> list[str]:
    values = list(defaults)
    seen: set[int] = set()
    for entry in filter(str.strip, _fields(entries, number)):
        index, *value = entry.split(maxsplit=1)
        if not (value and index.isdecimal() and int(index) < len(values)) or int(index) in seen:
            raise InputError(
                f"Row {number}: the sparse entry {entry.strip()[:40]!r} must be a new index below {len(values)} and a "
                "value. Correct it."
            )
        seen.add(int(index))
        values[int(index)] = _unquote(value[0].strip())
    return values


def _fields(text: str, number: int) -> list[str]:
    if "'" not in text and '"' not in text:
        return text.split(",")
    text += ","
    fields = []
    start = 0
    while start < len(text):
        found = _FIELD.match(text, start)
        if not found:
            raise InputError(f"Row {number} has a quote that is not closed. Correct it.")
        fields.append(found[1])
        start = found.end()
    return fields


def _unquote(text: str) -> str:
    return text[1:-1] if text[:1] in ("'", '"') else text
