"""The datasets and suites of datasets.toml."""

import csv
import gzip
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from milbench.errors import unknown_name

DIGITS, DIGITS_COUNT = BUILT_IN = ("digits", "digits-count")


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
    instances: int
    features: int
    files: list[RemoteFile]
    task: str = "binary"
    positive: int | None = None
    classes: dict[str, int] | None = None
    events: int | None = None
    files_of: str | None = None  # the dataset whose files this one shares
    slides_url: str | None = None  # where the files that slides.csv.gz lists are kept
    reading: dict[str, str] = field(default_factory=dict)
    bags_per_class: int | None = None
    first_bags: int | None = None
    multiply: float | None = None
    fill_missing: float | None = None
    remark: str = ""

    @property
    def folder(self) -> str:
        """Its name in a mirror, and among the downloads."""
        return self.files_of or self.name

    def all_files(self) -> list[RemoteFile]:
        slides = _slides()[self.folder] if self.slides_url else []
        return self.files + [RemoteFile(name, [f"{self.slides_url}/{name}"], sha256=sha256) for name, sha256 in slides]


@cache
def _slides() -> dict[str, list[tuple[str, str]]]:
    """The name and checksum of each dataset's slide files, which are too many for datasets.toml."""
    slides: dict[str, list[tuple[str, str]]] = {}
    with gzip.open(Path(__file__).with_name("slides.csv.gz"), "rt", encoding="ascii") as file:
        for dataset, name, sha256 in csv.reader(file):
            slides.setdefault(dataset, []).append((name, sha256))
    return slides


@cache
def document() -> dict[str, Any]:
    # Beside this file in a wheel, and at the top of a checkout.
    here = Path(__file__).parent
    path = next(path for path in (here / "datasets.toml", here.parents[2] / "datasets.toml") if path.exists())
    return tomllib.loads(path.read_text(encoding="utf-8"))


@cache
def catalogue() -> dict[str, Entry]:
    entries = {}
    for name, table in document()["datasets"].items():
        if owner := document()["datasets"].get(table.get("files_of")):
            table = {key: owner[key] for key in ("layout", "files", "slides_url") if key in owner} | table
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
    return name.lower() in catalogue() or name.lower() in BUILT_IN


def expand_suites(names: Iterable[str]) -> list[str]:
    """Each dataset once. What is no suite or catalogue name stays as it was typed."""
    members = (suites().get(name.lower(), [name.lower() if is_known(name) else name]) for name in names)
    return list(dict.fromkeys(member for group in members for member in group))


def unknown_dataset(name: str) -> Exception:
    return unknown_name(
        "dataset or file", name, [*catalogue(), *BUILT_IN, *suites()], "`milbench datasets` lists them."
    )
