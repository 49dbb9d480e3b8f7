"""Weka's relational ARFF: a line a bag, with its id, its instances in one quoted field, and its class.

scipy's reader refuses the single quotes and trailing commas of the field's standard files.
"""

import re
from bisect import bisect_left
from pathlib import Path

import numpy as np
import pandas as pd

from milbench.bags import Bags
from milbench.data.options import ReadOptions
from milbench.data.readers.rows import bags_from_rows, kept_columns
from milbench.errors import InputError
from milbench.tables.delimited import check_distinct, refuse_lfs_pointer, text_encoding, to_numbers

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|\S+)\s+(.*)", re.IGNORECASE)
_FIELD = rf"""\s*({_QUOTED}|[^,'"]*?)\s*"""
_BAG = re.compile(rf"{_FIELD},\s*({_QUOTED}|\?)\s*,{_FIELD}(,\s*\{{[^}}]*\}})?\s*(?:%.*)?")


def read_arff(path: Path, options: ReadOptions) -> Bags:
    refuse_lfs_pointer(path)
    numbered = enumerate(map(str.strip, path.read_text(text_encoding(options)).split("\n")), 1)
    lines = ((number, line) for number, line in numbered if line and not line.startswith("%"))
    outer: list[str] = []
    names: list[str] = []
    inside = False
    for _, line in lines:
        if line.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.fullmatch(line):
            opens = attribute[2].lower().startswith("relational")
            (names if inside else outer).append("relational" if opens else _unquote(attribute[1]))
            inside = inside or opens
        inside = inside and not line.lower().startswith("@end")
    if len(outer) != 3 or outer[1] != "relational" or not names:
        raise InputError(
            "a multi-instance ARFF file declares a bag id, one relational attribute and a class, in that order."
        )
    check_distinct(names)

    records, weighted = [], False
    owners: dict[str, int] = {}
    cells: list[list[str]] = []
    for number, line in lines:
        if not (bag := _BAG.fullmatch(line)):
            raise InputError(f"Row {number} is not a bag id, quoted instances and a class. Correct it.")
        name, label = _unquote(bag[1]), _unquote(bag[3])
        weighted |= bool(bag[4])
        if owners.setdefault(name, number) != number:
            raise InputError(f"Rows {owners[name]} and {number} are both bag {name}. Give each its own id.")
        instances = [text for text in re.split(r"\\r\\n|\\n", _unquote(bag[2])) if text.strip() and bag[2] != "?"]
        if not instances:
            raise InputError(f"Row {number}: bag {name} is empty. Remove it.")
        for text in instances:
            cells.append(text.strip().removesuffix(",").split(","))
            records.append((number, name, label))
            if len(cells[-1]) != len(names):
                raise InputError(
                    f"Row {number}: an instance has {len(cells[-1])} values, not {len(names)}. Correct it."
                )
    if not records:
        raise InputError("there are no bags after @data.")
    numbers, ids, labels = zip(*records, strict=True)
    kept = kept_columns(len(names), names, options)
    values, names = np.array(cells, object)[:, kept], [names[index] for index in kept]
    try:
        values = values.astype(np.float64)
    except ValueError:  # missing or wordy values: the slow way names them
        index = [
            f"{number}, instance {place + 1 - bisect_left(numbers, number)}" for place, number in enumerate(numbers)
        ]
        values = to_numbers(pd.DataFrame(values, index, names), options, "Make it numeric, or use --ignore-column.")
    notes = ["The file gives its bags weights, which are not used."] if weighted else []
    return bags_from_rows(
        values,
        ids,
        labels,
        options,
        place=lambda row: f"Row {numbers[row]} (bag {ids[row]})",
        feature_names=names,
        notes=notes,
    )


def _unquote(text: str) -> str:
    return text[1:-1] if text[:1] in ("'", '"') else text
