"""Finding and naming files, and writing them so that a reader sees all of one or none of it."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from milbench.errors import InputError, WorkError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise WorkError(f"Cannot write {path}: {error.strerror or error}. Fix that or choose another place.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` when the block ends without an error."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            os.replace(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def find_file(folder: Path, name: str) -> Path | None:
    """The folder's file of this lower-case name, in any letter case."""
    found = sorted(path for path in folder.iterdir() if path.name.lower() == name)
    if len(found) > 1:
        raise InputError(f"{found[0].name} and {found[1].name} could each be meant. Keep one.")
    return found[0] if found else None


def file_name(text: str) -> str:
    """A short, portable name that cannot leave its folder. It need not be unique."""
    return re.sub(r"[^A-Za-z0-9.=-]+", "_", text)[-60:].strip("._-") or "unnamed"
