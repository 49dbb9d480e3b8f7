"""The cache's file format, which is memory-mapped instead of parsed.

Raw arrays, each on a 64-byte boundary; a JSON index; the index's length (8 bytes); a CRC-32 of all before it (4 bytes).
The index comes last so that a dataset larger than memory can be written a bag at a time.
"""

import json
import logging
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from scipy import sparse

from milbench import bags as bags_module
from milbench.bags import Bags, is_sparse, offsets_of, pieces
from milbench.files import replacing, writing

FORMAT, VERSION = "milbench-bags", 1
log = logging.getLogger(__name__)


def write_arrays(path: Path, arrays: Iterable[tuple[str, np.ndarray]], stamp: str = "", **details: Any) -> None:
    """Successive arrays of one name are joined along their first axis."""
    index: dict[str, Any] = {}
    checksum = 0
    with replacing(path) as scratch, scratch.open("wb") as file:

        def put(content: Any) -> None:
            nonlocal checksum
            file.write(content)
            checksum = zlib.crc32(content, checksum)

        for name, array in arrays:
            if name not in index:
                put(bytes(-file.tell() % 64))
                index[name] = {"offset": file.tell(), "dtype": array.dtype.str, "shape": [0, *array.shape[1:]]}
            index[name]["shape"][0] += len(array)
            put(np.ascontiguousarray(array))
        text = json.dumps({"format": FORMAT, "version": VERSION, "stamp": stamp, "arrays": index, **details}).encode()
        put(text + struct.pack("<Q", len(text)))
        file.write(struct.pack("<I", checksum))


def write_bags(path: Path, bags: Bags, stamp: str = "") -> None:
    def arrays() -> Iterator[tuple[str, np.ndarray]]:
        if is_sparse(bags):
            yield from ((name, getattr(bags.instances, name)) for name in ("data", "indices", "indptr"))
        else:
            yield from (("instances", piece) for piece in pieces(bags))
        names = ("sizes", "labels", "ids", "instance_labels")
        yield from ((name, values) for name in names if (values := getattr(bags, name)) is not None)

    write_arrays(path, arrays(), stamp, features=bags.n_features, class_names=bags.class_names)


def read_index(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        end = file.seek(-12, 2)
        file.seek(end - struct.unpack("<Q", file.read(8))[0])
        return json.loads(file.read(end - file.tell()))


def read_bags(path: Path, verify: bool = True) -> Bags:
    content = np.memmap(path, np.uint8, "r")
    if verify and zlib.crc32(content[:-4].data) != struct.unpack("<I", content[-4:].tobytes())[0]:
        raise ValueError("wrong checksum")
    index = read_index(path)
    arrays: dict[str, Any] = {
        name: np.memmap(path, spec["dtype"], "r", spec["offset"], tuple(spec["shape"]))
        for name, spec in index["arrays"].items()
    }
    # Plain arrays slice faster, and only large data needs to be known as mapped.
    arrays = {name: a if a.nbytes > bags_module.STREAMED_BYTES else np.asarray(a) for name, a in arrays.items()}
    offsets = offsets_of(arrays.pop("sizes"))
    if "indptr" in arrays:
        parts = tuple(arrays.pop(name) for name in ("data", "indices", "indptr"))
        arrays["instances"] = sparse.csr_array(parts, shape=(offsets[-1], index["features"]))
    return Bags(offsets=offsets, class_names=index.get("class_names"), **arrays)


def is_current(path: Path, stamp: str) -> bool:
    try:
        index = read_index(path)
        return bool((index["version"], index["stamp"]) == (VERSION, stamp))
    except (OSError, ValueError, KeyError):
        return False


def cached(path: Path, stamp: str, write: Callable[[], None]) -> Bags:
    """The bags at `path`. If they are absent, damaged or not made from `stamp`, `write` makes them, under a lock."""

    def attempt() -> Bags | None:
        try:
            return read_bags(path) if is_current(path, stamp) else None
        except ValueError:
            return None

    if (bags := attempt()) is not None:
        return bags
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{path}.lock").acquire()
    with lock:
        if (bags := attempt()) is not None:
            return bags
        if path.exists():
            log.warning("The cache entry %s is damaged or out of date, so it is being rebuilt.", path)
        write()
    return read_bags(path, verify=False)
