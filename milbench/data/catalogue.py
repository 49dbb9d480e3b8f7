"""The datasets and suites of datasets.toml."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from milbench.errors import unknown_name

DIGITS = "digits"


@dataclass(frozen=True)
class RemoteFile:
    name: str
    urls: list[str]
    size: int | None = None
    sha256: str | None = None
    git_blob_sha1: str | None = None
    in_wheel: str | None = None


@dataclass(frozen=True)
class Entry:
    name: str
    family: str
    layout: str
    citation: str
    terms: str
    bags: int
    positive: int
    instances: int
    features: int
    files: list[RemoteFile]
    first_bags: int | None = None
    multiply: float | None = None
    fill_missing: float | None = None
    remark: str = ""


@cache
def document() -> dict[str, Any]:
    # Beside this file in a wheel, and at the top of a checkout.
    here = Path(__file__).parent
    path = next(path for path in (here / "datasets.toml", here.parents[1] / "datasets.toml") if path.exists())
    return tomllib.loads(path.read_text(encoding="utf-8"))


@cache
def catalogue() -> dict[str, Entry]:
    entries = {}
    for name, table in document()["datasets"].items():
        files = [RemoteFile(**file) for file in table["files"]]
        entries[name] = Entry(name=name, **document()["families"][table["family"]] | table | {"files": files})
    return entries


def suites() -> dict[str, list[str]]:
    """A family of several datasets is a suite too."""
    families: dict[str, list[str]] = {}
    for entry in catalogue().values():
        families.setdefault(entry.family, []).append(entry.name)
    found = {name: members for name, members in families.items() if len(members) > 1}
    for name, parts in document()["suites"].items():
        found[name] = [member for part in parts for member in found.get(part, [part])]
    return found | {"all": list(catalogue())}


def is_known(name: str) -> bool:
    return name.lower() in catalogue() or name.lower() == DIGITS


def expand_suites(names: Iterable[str]) -> list[str]:
    """Each dataset once. What is no suite or catalogue name stays as it was typed."""
    members = (suites().get(name.lower(), [name.lower() if is_known(name) else name]) for name in names)
    return list(dict.fromkeys(member for group in members for member in group))


def unknown_dataset(name: str) -> Exception:
    return unknown_name("dataset or file", name, [*catalogue(), DIGITS, *suites()], "`milbench datasets` lists them.")
