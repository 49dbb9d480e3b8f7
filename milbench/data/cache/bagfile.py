"""The cache's file format, which is memory-mapped instead of parsed.

Raw arrays, each on a 64-byte boundary; a JSON index; the index's length (8 bytes); a CRC-32 of all before it (4 bytes).
The index comes last so that a dataset larger than memory can be written one bag at a time.

Version 2 adds structured types, the arrays `groups`, `patients`, `sites` and `slides`, and the details after
`class_names`.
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
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from scipy import sparse

from milbench import bags as bags_module
from milbench.bags import DETAILS, PER_BAG, PER_INSTANCE, Bags, is_sparse, offsets_of, pieces
from milbench.errors import InputError
from milbench.files import replacing, writing

FORMAT, VERSION = "milbench-bags", 2
log = logging.getLogger(__name__)


class NewerFile(InputError):
    """A later milbench wrote the file. It is neither read nor replaced."""


def write_arrays(
    path: Path, arrays: Iterable[tuple[str, np.ndarray]], stamp: str = "", details: dict[str, Any] | None = None
) -> None:
    """Successive arrays of one name are joined along their first axis. `details` is read after the last of them."""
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
                shape = [0, *array.shape[1:]]
                index[name] = {"offset": file.tell(), "dtype": dtype_to_descr(array.dtype), "shape": shape}
            index[name]["shape"][0] += len(array)
            put(np.ascontiguousarray(array).view(np.uint8))
        header = {"format": FORMAT, "version": VERSION, "stamp": stamp, "arrays": index}
        text = json.dumps(header | (details or {})).encode()
        put(text + struct.pack("<Q", len(text)))
        file.write(struct.pack("<I", checksum))


def write_bags(path: Path, bags: Bags, stamp: str = "") -> None:
    """Arrays of Python objects have no raw form, and are left out."""

    def arrays() -> Iterator[tuple[str, np.ndarray]]:
        if is_sparse(bags):
            yield from ((name, getattr(bags.instances, name)) for name in ("data", "indices", "indptr"))
        else:
            yield from (("instances", piece) for piece in pieces(bags))
        for name in ("sizes", *PER_BAG, *PER_INSTANCE):
            if (values := getattr(bags, name)) is not None and not np.asarray(values).dtype.hasobject:
                yield name, np.asarray(values)

    write_arrays(path, arrays(), stamp, {"features": bags.n_features} | {key: getattr(bags, key) for key in DETAILS})


def read_index(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        end = file.seek(-12, 2)
        file.seek(end - struct.unpack("<Q", file.read(8))[0])
        index = json.loads(file.read(end - file.tell()))
    if not isinstance(index, dict) or index.get("format") != FORMAT or not isinstance(index.get("version"), int):
        raise ValueError("it is not a file of bags")
    if index["version"] > VERSION:
        raise NewerFile(
            f"{path} is from a newer milbench: it has format version {index['version']}, and this one reads up to "
            f"{VERSION}. Upgrade milbench, or use another --cache."
        )
    return index


def read_bags(path: Path, verify: bool = True) -> Bags:
    index, content = read_index(path), np.memmap(path, np.uint8, "r")
    if verify and zlib.crc32(content[:-4].data) != struct.unpack("<I", content[-4:].tobytes())[0]:
        raise ValueError("wrong checksum")
    arrays: dict[str, Any] = {
        name: np.memmap(path, descr_to_dtype(spec["dtype"]), "r", spec["offset"], tuple(spec["shape"]))
        for name, spec in index["arrays"].items()
        if not descr_to_dtype(spec["dtype"]).hasobject
    }
    # Plain arrays slice faster, and only large data needs to be known as mapped.
    arrays = {name: a if a.nbytes > bags_module.STREAMED_BYTES else np.asarray(a) for name, a in arrays.items()}
    offsets = offsets_of(arrays.pop("sizes"))
    if "indptr" in arrays:
        parts = tuple(arrays.pop(name) for name in ("data", "indices", "indptr"))
        arrays["instances"] = sparse.csr_array(parts, shape=(offsets[-1], index["features"]))
    return Bags(offsets=offsets, **arrays, **{key: index[key] for key in DETAILS if key in index})


def is_current(path: Path, stamp: str) -> bool:
    try:
        return bool(read_index(path)["stamp"] == stamp)
    except NewerFile:
        raise
    except (OSError, ValueError, KeyError):
        return False


def read_if_sound(path: Path, stamp: str, verify: bool = True) -> Bags | None:
    """None if the file is absent, damaged or not made from `stamp`."""
    if not is_current(path, stamp):
        return None
    try:
        return read_bags(path, verify)
    except (OSError, ValueError):
        return None


def cached(path: Path, stamp: str, write: Callable[[], None], verify: bool = True) -> Bags:
    """The bags at `path`. If they are absent, damaged or not made from `stamp`, `write` makes them, under a lock."""
    if (bags := read_if_sound(path, stamp, verify)) is not None:
        return bags
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{path}.lock").acquire()
    with lock:
        if (bags := read_if_sound(path, stamp)) is not None:
            return bags
        if path.exists():
            log.warning("The cache entry %s is damaged, so it is being rebuilt.", path)
        write()
    return read_bags(path, verify=False)
