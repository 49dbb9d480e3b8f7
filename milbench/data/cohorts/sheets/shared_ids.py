"""What the ids of two tables, or a cohort's names, have in common. It is only ever offered, and the user decides."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from milbench.errors import some
from milbench.spelling import plain
from milbench.tables.sql.pasting import pasted, sql_name, sql_text

SAMPLE = 300  # ids of each column
MOST_WORDS = 12  # of an id
MOST_OFFERED = 3
MOST_SLIDES_EACH = 30
_WORD = re.compile(r"[A-Za-z0-9]+")


class Match(NamedTuple):
    share: float  # of the ids on the left
    condition: str
    example: str
    is_whole: bool  # the ids are equal, where others only hold one another


def join_advice(
    left: pd.DataFrame, right: pd.DataFrame, left_names: Mapping[str, str] = {}, right_names: Mapping[str, str] = {}
) -> str:
    """A sentence with each --join that matches most ids of a column on the left, or nothing if there is none.

    The names are for the columns that SQL must call by their sheet.
    """
    theirs = _id_columns(right, right_names)
    matches: list[Match] = []
    for name, ids in _id_columns(left, left_names).items():
        matches += _matches(name, ids[:SAMPLE], theirs)
    if not matches:
        return ""
    best = max(match.share for match in matches)
    offered = [match for match in matches if match.share == best]
    offered = [match for match in offered if match.is_whole] or offered
    return " ".join(f"If {match.example}, add {pasted('--join', match.condition)}." for match in offered[:MOST_OFFERED])


def _id_columns(table: pd.DataFrame, sql_names: Mapping[str, str]) -> dict[str, list[str]]:
    """By its name in SQL, the distinct values of each column that has too many to be findings."""
    columns = {}
    for name, cells in table.items():
        ids = [cell for cell in cells.unique() if cell]
        if len(ids) >= max(min(3, len(table)), len(table) / MOST_SLIDES_EACH):
            columns[sql_names.get(str(name)) or sql_name(str(name))] = ids
    return columns


def _matches(name: str, ids: list[str], others: dict[str, list[str]]) -> Iterator[Match]:
    places = defaultdict(list)
    for whole in ids:
        for part, marks in _parts(whole):
            places[part].append((whole, marks))
    respelt = {plain(whole): whole for whole in ids}
    for other, keys in others.items():
        found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for key in keys:
            for whole, marks in places.get(key, ()):
                found[marks][whole] = key
        conditions = {_condition(name, other, marks, pairs): pairs for marks, pairs in found.items()}
        alike = {respelt[plain(key)]: key for key in keys if plain(key) in respelt and not key.isdigit()}
        if len(alike) > max(map(len, conditions.values()), default=0):
            conditions = {f"{_bare(name)} = {_bare(other)}": alike}
        for condition, pairs in conditions.items():
            # A part that all the names share, such as a project's, tells none of them apart.
            tells_apart = len(set(pairs.values())) >= min(3, len(ids))
            if 2 * len(pairs) > len(ids) and tells_apart:
                whole, key = next(iter(pairs.items()))
                example = f"{whole} belongs to the row whose {other} is {key}"
                yield Match(len(pairs) / len(ids), condition, example, whole == key)


def _parts(whole: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each run of whole words, with the marks before and after it. So P1 is no part of P10_a."""
    words = list(_WORD.finditer(whole))[:MOST_WORDS]
    starts = sorted({0, *(word.start() for word in words)})
    ends = sorted({len(whole), *(word.end() for word in words)})
    for start in starts:
        for end in ends:
            if start < end:
                yield whole[start:end], (whole[max(start - 1, 0) : start], whole[end : end + 1])


def _condition(whole: str, key: str, marks: tuple[str, str], pairs: dict[str, str]) -> str:
    before, after = marks
    lengths = set(map(len, pairs.values()))
    if not before and not after:
        return f"{whole} = {key}"
    if not before and len(lengths) == 1:
        return f"substr({whole}, 1, {lengths.pop()}) = {key}"
    if not before:
        return f"starts_with({whole}, {key} || {sql_text(after)})"
    if not after:
        return f"ends_with({whole}, {sql_text(before)} || {key})"
    return f"contains({whole}, {sql_text(before)} || {key} || {sql_text(after)})"


def _bare(name: str) -> str:
    return f"regexp_replace(lower({name}), '[^a-z0-9]', '', 'g')"


def how_to_choose_rows(rows: pd.DataFrame) -> str:
    """For rows whose index, a patient or slide, repeats. It offers a value that each has in exactly one row."""
    for name, cells in rows.items():
        counts = cells.value_counts()
        for value in counts.index[counts == rows.index.nunique()]:
            if value and rows.index[cells == value].is_unique:
                option = pasted("--where", f"{sql_name(str(name))} = {sql_text(value)}")
                return f"To choose among them, add a condition such as {option}."
    return "Choose among them with --where."


def patient_advice(column: str, slides: Sequence[str], taken: Sequence[str]) -> str:
    """A sentence for each beginning that some of these names share, or nothing. `taken` has the table's columns."""
    new = "person"
    while plain(new) in map(plain, taken):
        new += "2"
    words = [list(_WORD.finditer(slide)) for slide in slides]
    sentences = {}
    for count in range(1, min(MOST_WORDS, *map(len, words)) + 1):
        starts = [slide[: found[count - 1].end()] for slide, found in zip(slides, words, strict=True)]
        patients = len(set(starts))
        if not max(2, len(slides) / MOST_SLIDES_EACH) <= patients < len(slides) or patients in sentences:
            continue
        lengths = set(map(len, starts))
        if len(lengths) == 1:
            sql = f"substr({sql_name(column)}, 1, {lengths.pop()})"
        else:
            sql = f"regexp_extract({sql_name(column)}, '^([^A-Za-z0-9]*[A-Za-z0-9]+){{{count}}}')"
        options = f"{pasted('--column', f'{new}={sql}')} --patient-column {new}"
        sentences[patients] = f"If the patients are {some(dict.fromkeys(starts), 2)}, add {options}."
    return " ".join(list(sentences.values())[:MOST_OFFERED])
