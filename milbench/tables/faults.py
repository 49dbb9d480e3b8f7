"""Turning whatever goes wrong in reading a file into one line that names the file and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from milbench.errors import InputError, describe
from milbench.files import refuse_dead_link


@contextmanager
def blaming_file(path: Path | str) -> Iterator[None]:
    """Put the file's name before whatever goes wrong in reading it."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path}: this is not {getattr(error, 'encoding', 'such')} text. Name its encoding with --encoding, "
            "such as cp1252 or utf-16."
        ) from error
    except InputError as error:
        # The same error goes on, since callers tell errors apart by their types.
        error.args = (f"{path}: {' '.join(str(error).split())}",)
        raise
    except ValueError as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error
    except OSError as error:
        # The file at fault may be another one: one in this folder, or one that this sheet lists.
        failed = error.filename if isinstance(error.filename, str) else path
        refuse_dead_link(failed)
        culprit = path if Path(failed).name == Path(path).name else failed
        raise InputError(f"{culprit}: {error.strerror or error}.") from error


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """For a library's parser, which may raise anything at a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"this is not a readable {kind} ({describe(error)[:160]}). Save it again.") from error


def refuse_lfs_pointer(path: Path) -> None:
    """A clone made without Git LFS has a few lines of text in place of each large file."""
    if path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(b"version https://git-lfs."):
        raise InputError("this is a Git LFS pointer, not the data. Fetch the file with `git lfs pull`.")
