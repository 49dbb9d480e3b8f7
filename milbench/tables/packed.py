"""Delimited text that gzip has packed, which is read as if it were not."""

import gzip
from pathlib import Path

from milbench.errors import check_limit
from milbench.tables.faults import parsing, refuse_lfs_pointer

TEXT_ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".data")


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz" and path.with_suffix("").suffix.lower() in TEXT_ENDINGS


def unpacked(path: Path) -> Path:
    """The name that the file would have once unpacked, for its stem and its ending."""
    return path.with_suffix("") if is_packed(path) else path


def ending(path: Path) -> str:
    return unpacked(path).suffix.lower()


def without_packed_copies(paths: list[Path]) -> list[Path]:
    """A file that is there both packed and unpacked is one file."""
    present = set(paths)
    return [path for path in paths if not (is_packed(path) and unpacked(path) in present)]


def check_file_size(path: Path, limit: int, what: str, remedy: str) -> None:
    """A packed file counts as what it unpacks to. It is measured no further than the limit, and nothing is kept."""
    check_limit(path.stat().st_size, limit, what, remedy)
    if is_packed(path):
        refuse_lfs_pointer(path)
        with parsing("gzip file"), gzip.open(path) as file:
            size = file.seek(limit + 1)
        check_limit(size, limit, f"or more unpacked {what}", remedy)
