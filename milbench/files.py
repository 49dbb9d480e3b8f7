"""Finding and naming files, and writing them so that a reader sees all of one or none of it."""

import errno
import os
import re
import shutil
import stat
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from milbench.errors import InputError, WorkError

STANDARD_OUTPUT = Path("-")
REPLACE_ATTEMPTS = 100
REPLACE_PAUSE_SECONDS = 0.05


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise WorkError(f"Cannot write {path}: {error.strerror or error}. Fix that or choose another place.") from error


def status_of(path: Path) -> os.stat_result | None:
    """That of the file behind any links, or None if there is none yet. A loop of links raises OSError."""
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def is_read_only(path: Path) -> bool:
    """The mode is asked too, because the system lets root write anything."""
    return not path.stat().st_mode & 0o222 or not os.access(path, os.W_OK)


def refuse_standard_output(path: Path | None) -> None:
    if path == STANDARD_OUTPUT:
        raise InputError("This output is not text, so it cannot go to standard output (-). Give it a file name.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path whose content becomes that of `path` when the block ends without an error.

    A link is followed, a file keeps its mode, and a pipe or device is written into.
    """
    refuse_standard_output(path)
    with writing(path):
        existing = status_of(path)
        if existing and is_read_only(path):
            raise PermissionError(errno.EACCES, "it is read-only")
        if existing and not stat.S_ISREG(existing.st_mode):
            way = _pouring_into(path)
        else:
            way = _swapping(Path(os.path.realpath(path)), existing)
        with way as scratch:
            yield scratch


@contextmanager
def _pouring_into(path: Path) -> Iterator[Path]:
    # Writers may seek, which a pipe cannot.
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, "output")
        yield scratch
        with scratch.open("rb") as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)


@contextmanager
def _swapping(path: Path, existing: os.stat_result | None) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if existing:
            scratch.touch(0o600)  # the file may be private
        yield scratch
        if existing:
            _copy_permissions(existing, scratch)
        _replace_patiently(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def _copy_permissions(source: os.stat_result, path: Path) -> None:
    # Only root may give a file away, and some file systems have neither owners nor modes.
    if hasattr(os, "chown"):
        for owner, group in ((-1, source.st_gid), (source.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(source.st_mode))


def _replace_patiently(scratch: Path, path: Path) -> None:
    """Windows refuses for as long as a reader has the file open."""
    for _ in range(REPLACE_ATTEMPTS):
        try:
            return os.replace(scratch, path)
        except PermissionError:
            time.sleep(REPLACE_PAUSE_SECONDS)
    raise PermissionError(errno.EACCES, "another program has it open, or it may not be replaced")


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


def refuse_dead_link(path: str | Path) -> None:
    """The system would only say that there is no such file, of a name that its folder plainly lists."""
    if os.path.islink(path) and not os.path.exists(path):
        raise InputError(f"{path} is a link to {os.readlink(path)}, which is not there. Is its drive mounted?")
