"""The results folder: one JSON file a cell, merged under a lock and replaced atomically."""

import json
import logging
import tempfile
import time
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from milbench.errors import InputError, describe
from milbench.evaluation.cell import Cell, FoldResult
from milbench.files import file_name, write_text, writing
from milbench.folds import Protocol, draw

FORMAT, VERSION = "milbench-result", 1
_IDENTITY = {"method", "revision", "source", "parameters", "grid", "device", "data", "splits", "seed"}
_TYPES = {"model": str, "dataset": str, "source": str, "family": str, "planned": int, "updated": float, "error": str}
log = logging.getLogger(__name__)


def encode(cell: Cell) -> dict[str, Any]:
    folds = [vars(fold) | {"test": fold.test.tolist(), "scores": fold.scores.tolist()} for fold in cell.ordered()]
    plain = {"protocol": asdict(cell.protocol), "labels": cell.labels.tolist(), "folds": folds}
    return {"format": FORMAT, "version": VERSION, "key": cell.key} | vars(cell) | plain


def decode(record: dict[str, Any]) -> Cell:
    """Raises ValueError, TypeError or KeyError at anything that `encode` would not have written."""
    fields = {name: value for name, value in record.items() if name not in ("format", "version", "key")}
    fields.update(protocol=Protocol(**record["protocol"]), labels=np.array(record["labels"]), folds={})
    cell = Cell(**fields)
    for stored in record["folds"]:
        fold = FoldResult(**stored | {"test": np.array(stored["test"]), "scores": np.array(stored["scores"], float)})
        if fold.test.shape != fold.scores.shape or fold.test.ndim != 1 or fold.train_size < 1 or fold.seconds < 0:
            raise ValueError("a fold's scores do not match its bags")
        cell.folds[int(fold.repeat), int(fold.fold)] = fold
    if cell.folds:
        tests = np.concatenate([fold.test for fold in cell.folds.values()])
        scores = np.concatenate([fold.scores for fold in cell.folds.values()])
        if (
            tests.dtype.kind != "i"
            or tests.min() < 0
            or tests.max() >= len(cell.labels)
            or not np.isfinite(scores).all()
        ):
            raise ValueError("a fold has unknown bags or scores that are not numbers")
    typed = all(isinstance(getattr(cell, name), kind) for name, kind in _TYPES.items())
    typed &= all(isinstance(value, int) for value in record["protocol"].values())
    if not typed or cell.key != record["key"] or set(cell.identity) != _IDENTITY or set(record["labels"]) - {0, 1}:
        raise ValueError("its description has been altered")
    return cell


def read_cell(path: Path) -> Cell | None:
    """None, with a warning, for a damaged file. One from a newer milbench is refused, never skipped or overwritten."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != FORMAT:
            raise ValueError("it is not a result")
        if record["version"] <= VERSION:
            return decode(record)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        log.warning("Skipping the damaged result file %s (%s).", path, describe(error))
        return None
    raise InputError(
        f"{path} has format version {record['version']}; this milbench reads up to {VERSION}. Upgrade milbench."
    )


def read_folders(folders: Iterable[Path]) -> list[Cell]:
    paths = sorted({path.resolve() for folder in folders for path in folder.glob("*/*.json")})
    return [cell for path in paths if (cell := read_cell(path))]


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, cell: Cell) -> Path:
        # The names' digest keeps apart two names that are spelt alike once made safe for a file.
        names = f"{draw(cell.model, cell.dataset, cell.source):016x}"[:6]
        return self.folder / file_name(cell.dataset) / f"{file_name(cell.model)}.{names}.{cell.key[:16]}.json"

    def restore(self, cell: Cell) -> bool:
        """Add the stored folds to `cell`, whatever name they were run under. True if its own file has them all."""
        own, up_to_date = self.path(cell), False
        for path in own.parent.glob(f"*.{cell.key[:16]}.json"):
            if (stored := read_cell(path)) and stored.key == cell.key:
                cell.folds |= stored.folds
                cell.versions = stored.versions
                up_to_date |= path == own and stored.finished and not self._superseded(own)
        return up_to_date

    def _superseded(self, path: Path) -> bool:
        """A report shows a name's latest result, so going back to an earlier one must be recorded."""
        siblings = path.parent.glob(f"{path.name.rsplit('.', 2)[0]}.*.json")
        return any(sibling.stat().st_mtime_ns > path.stat().st_mtime_ns for sibling in siblings)

    def check_writable(self) -> None:
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()

    def save(self, cell: Cell, merge: bool = True) -> None:
        path = self.path(cell)
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.parent / ".lock"):
                stored = read_cell(path) if merge and path.exists() else None
                merged = replace(cell, folds=(stored.folds if stored else {}) | cell.folds, updated=time.time())
                write_text(path, json.dumps(encode(merged), separators=(",", ":")))
