"""What a paper calls the built-in methods and datasets, and the BibTeX entries that it cites for them."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from milbench.data.catalogue.entries import catalogue
from milbench.report.selection.naming import Names
from milbench.results.cell import Cell

# BibTeX stops at a key that two files define, so ours must be none that an author's own file may have.
KEY_PREFIX = "milbench:"


class MethodCredit(NamedTuple):
    name: str
    group: str  # as a table heads it
    cites: tuple[str, ...]
    place: int  # in a table's order of rows
    legend: str


class DatasetCredit(NamedTuple):
    name: str
    cohort: str = ""
    legends: tuple[str, ...] = ()
    cites: tuple[str, ...] = ()


@cache
def _document() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("credits.toml").read_text(encoding="utf-8"))


def keys(*papers: str) -> tuple[str, ...]:
    return tuple(KEY_PREFIX + paper for paper in papers)


def group_title(group: str) -> str:
    return _document()["groups"][group]


@cache
def method_credits() -> dict[str, MethodCredit]:
    """By registered name."""
    return {
        method: MethodCredit(
            table["name"], group_title(table["group"]), keys(*table.get("cites", [])), place, table.get("legend", "")
        )
        for place, (method, table) in enumerate(_document()["methods"].items())
    }


def method_credit(cell: Cell) -> MethodCredit | None:
    """None for the user's own code, whatever it is called."""
    if cell.is_users_code or cell.model_id.location:
        return None
    return method_credits().get(cell.model_id.method)


def for_a_reader(warning: str) -> str:
    for stored, reworded in _document()["warnings"].items():
        warning = warning.replace(stored, reworded)
    return warning


def dataset_credit(cell: Cell) -> DatasetCredit:
    entry = catalogue().get(cell.dataset_id.origin)
    if entry is None:
        return DatasetCredit(cell.dataset)
    family = _document()["families"][entry.family]
    # Under any other name, other labels, folds or a test cohort were chosen, which that name says.
    table = _document()["datasets"].get(entry.name, {}) if cell.dataset == entry.name else {}
    papers = family["cites"] + _document()["labels"].get(table.get("labels"), [])
    legends = tuple(source["legend"] for source in (family, table) if "legend" in source)
    return DatasetCredit(table.get("name", cell.dataset), table.get("cohort", ""), legends, keys(*papers))


def with_published_names(names: Names, cells: Sequence[Cell]) -> Names:
    """A name that the user chose stays, and no model takes the name of another."""
    taken = {names.shown(cell.model) for cell in cells}
    short = dict(names.short)
    short_methods = dict(names.short_methods)
    for cell in cells:
        model = cell.model_id
        credit = method_credit(cell)
        if credit is None or model.label or model.copy > 1:
            continue
        published = model.name_as_variant_of(credit.name)
        if published not in taken:
            taken.add(published)
            short[model.name] = published
            short_methods[model.plain.name] = credit.name
    return replace(names, short=short, short_methods=short_methods)


@cache
def references() -> dict[str, str]:
    """Each BibTeX entry, by its key."""
    entries = Path(__file__).with_name("references.bib").read_text(encoding="utf-8").strip().split("\n\n")
    return {entry[entry.index("{") + 1 : entry.index(",")]: entry for entry in entries}


def bibtex(cited: Iterable[str]) -> str:
    return "".join(f"\n{references()[key]}\n" for key in sorted(set(cited)))
