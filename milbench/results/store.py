"""The results folder: one JSON file per cell, merged under a lock and replaced atomically.

While a cell is being trained, its new folds are appended to a journal beside that file, one line each. Rewriting the
file for every fold would take quadratic time.
"""

import json
import logging
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from milbench.errors import InputError, describe
from milbench.files import file_name, write_text, writing
from milbench.folds import draw
from milbench.results.cell import Cell, FoldResult
from milbench.results.records import FORMAT, VERSION, add_folds, decode, encode, encode_fold

KEY_DIGITS = 20
_FIRST_FORMAT = "*." + 16 * "[0-9a-f]" + ".json"  # its names hold less of the key
log = logging.getLogger(__name__)


def read_cell(path: Path) -> Cell | None:
    """None, with a warning, for a damaged file. One from a newer milbench is refused, never skipped or overwritten."""
    try:
        journal = _read_journal(path)  # first, since another run may be moving its lines into the file
        record = json.loads(path.read_bytes())
        if record["format"] != FORMAT:
            raise ValueError("it is not a result")
        if record["version"] <= VERSION:
            add_folds(cell := decode(record), journal)
            return cell
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        log.warning("Skipping the damaged result file %s (%s).", path, describe(error))
        return None
    raise InputError(
        f"{path} has format version {record['version']}; this milbench reads up to {VERSION}. Upgrade milbench."
    )


def _journal(path: Path) -> Path:
    return path.with_suffix(".folds")


def _read_journal(path: Path) -> list[dict[str, Any]]:
    folds = []
    with suppress(FileNotFoundError):
        for line in _journal(path).read_bytes().splitlines():
            with suppress(ValueError):  # a line that a kill or a full disk cut off
                folds.append(json.loads(line))
    return folds


def read_folders(folders: Iterable[Path]) -> list[Cell]:
    paths = sorted({path.resolve() for folder in folders for path in folder.glob("*/*.json")})
    return [cell for path in paths if (cell := read_cell(path))]


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._first_format: dict[Path, list[tuple[Path, Cell | None]]] = {}

    def path(self, cell: Cell) -> Path:
        return self.folder / file_name(cell.dataset) / f"{_stem(cell)}.{cell.key[:KEY_DIGITS]}.json"

    def restore(self, cell: Cell, *other_names: str) -> bool:
        """Add the stored folds to `cell`, whatever model name, or other name of its dataset, they were run under.

        True if they are all stored under its own names, and no later result has those names.
        """
        own, up_to_date = self.path(cell), False
        for folder in dict.fromkeys(self.folder / file_name(name) for name in (*other_names, cell.dataset)):
            for path, stored in self._candidates(folder, cell):
                if stored and stored.same_work(cell):
                    cell.folds |= stored.folds
                    cell.versions = stored.versions
                    named_alike = folder == own.parent and _stem(stored) == _stem(cell)
                    up_to_date |= named_alike and stored.finished and not _superseded(path)
        return up_to_date

    def _candidates(self, folder: Path, cell: Cell) -> list[tuple[Path, Cell | None]]:
        if folder not in self._first_format:
            self._first_format[folder] = [(path, read_cell(path)) for path in folder.glob(_FIRST_FORMAT)]
        keyed = [(path, read_cell(path)) for path in folder.glob(f"*.{cell.key[:KEY_DIGITS]}.json")]
        return self._first_format[folder] + keyed

    def check_writable(self) -> None:
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()

    def save(self, cell: Cell) -> None:
        """Write the whole cell, with any folds that only its file or its journal has."""
        with self._locked(cell) as path:
            stored = read_cell(path) if path.exists() else None
            merged = replace(cell, folds=(stored.folds if stored else {}) | cell.folds, updated=time.time())
            write_text(path, json.dumps(encode(merged), separators=(",", ":")))
            _journal(path).unlink(missing_ok=True)

    def append(self, cell: Cell, folds: Iterable[FoldResult]) -> None:
        """Keep these folds of a cell that has been saved before."""
        with self._locked(cell) as path, _journal(path).open("a", encoding="utf-8") as journal:
            journal.write("".join("\n" + json.dumps(encode_fold(fold), separators=(",", ":")) for fold in folds))

    @contextmanager
    def _locked(self, cell: Cell) -> Iterator[Path]:
        path = self.path(cell)
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.parent / ".lock"):
                yield path


def _stem(cell: Cell) -> str:
    """The digest keeps apart two names that are spelt alike once they are made safe for a file."""
    return f"{file_name(cell.model)}.{f'{draw(cell.model, cell.dataset, cell.source):016x}'[:6]}"


def _superseded(path: Path) -> bool:
    """A report shows a name's latest result, so going back to an earlier one must be recorded."""
    siblings = path.parent.glob(f"{path.name.rsplit('.', 2)[0]}.*.json")
    return any(sibling.stat().st_mtime_ns > path.stat().st_mtime_ns for sibling in siblings)
