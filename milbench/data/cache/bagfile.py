"""The cache's file format, which is memory-mapped instead of parsed.

Raw arrays, each on a 64-byte boundary; a JSON index; the index's length (8 bytes); a CRC-32 of all before it (4 bytes).
The index comes last so that a dataset larger than memory can be written one bag at a time.

Version 2 adds structured types, the arrays `groups`, `patients`, `sites` and `slides`, and the details after
`class_names`. Version 3 adds instances in float16, which 0.2.0 would load whole in every process. A file without them
is still written as version 2, so that both releases can share a cache.
"""

import json
import logging
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from scipy import sparse

from milbench.bags import DETAILS, PER_BAG, PER_INSTANCE, Bags, is_large_map, is_sparse, offsets_of, pieces
from milbench.files import replacing, writing
from milbench.formats.versions import BAGS, NewerFormat

ALIGNMENT = 64
_INDEX_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_SPARSE_PARTS = ("data", "indices", "indptr")
log = logging.getLogger(__name__)


class MixedTypes(TypeError):
    """Arrays of one name differ in type, so their bytes cannot be joined. No file has been written."""


def write_arrays(
    path: Path, arrays: Iterable[tuple[str, np.ndarray]], stamp: str = "", details: dict[str, Any] | None = None
) -> None:
    """Successive arrays of one name are joined along their first axis. `details` is read after the last of them."""
    index: dict[str, Any] = {}
    checksum = 0
    with replacing(path) as scratch, scratch.open("wb") as file:

        def put(content: bytes | memoryview) -> None:
            nonlocal checksum
            file.write(content)
            checksum = zlib.crc32(content, checksum)

        for name, array in arrays:
            if name not in index:
                put(bytes(-file.tell() % ALIGNMENT))
                shape = [0, *array.shape[1:]]
                index[name] = {"offset": file.tell(), "dtype": dtype_to_descr(array.dtype), "shape": shape}
            if dtype_to_descr(array.dtype) != index[name]["dtype"]:
                raise MixedTypes(name)
            index[name]["shape"][0] += len(array)
            put(np.ascontiguousarray(array).view(np.uint8).data)
        header = {
            **BAGS.header(),
            "version": _version_needed(index),
            "stamp": stamp,
            "arrays": index,
            **(details or {}),
        }
        text = json.dumps(header).encode()
        put(text + _INDEX_LENGTH.pack(len(text)))
        file.write(_CHECKSUM.pack(checksum))


def _version_needed(index: dict[str, Any]) -> int:
    has_float16 = "instances" in index and descr_to_dtype(index["instances"]["dtype"]) == np.float16
    return 3 if has_float16 else 2


def write_bags(path: Path, bags: Bags, stamp: str = "") -> None:
    details = {key: getattr(bags, key) for key in DETAILS}
    write_arrays(path, _arrays_of(bags), stamp, {"features": bags.n_features, **details})


def _arrays_of(bags: Bags) -> Iterator[tuple[str, np.ndarray]]:
    if is_sparse(bags):
        matrix = bags.instances
        for name in _SPARSE_PARTS:
            yield name, getattr(matrix, name)
    else:
        for piece in pieces(bags):
            yield "instances", piece
    for name in ("sizes", *PER_BAG, *PER_INSTANCE):
        values = getattr(bags, name)
        # An array of Python objects has no raw form.
        if values is not None and not np.asarray(values).dtype.hasobject:
            yield name, np.asarray(values)


def read_index(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        end = file.seek(-_INDEX_LENGTH.size - _CHECKSUM.size, os.SEEK_END)
        (length,) = _INDEX_LENGTH.unpack(file.read(_INDEX_LENGTH.size))
        file.seek(end - length)
        index = json.loads(file.read(length))
    BAGS.check(index, path)
    return index


def read_bags(path: Path, verify: bool = True) -> Bags:
    index = read_index(path)
    if verify:
        _verify_checksum(path)
    arrays: dict[str, Any] = {}
    for name, place in index["arrays"].items():
        dtype = descr_to_dtype(place["dtype"])
        if dtype.hasobject:  # its bytes would be taken for addresses
            continue
        array = np.memmap(path, dtype, "r", place["offset"], tuple(place["shape"]))
        # Plain arrays slice faster, and only large data needs to be known as mapped.
        arrays[name] = array if is_large_map(array) else np.asarray(array)
    offsets = offsets_of(arrays.pop("sizes"))
    if "indptr" in arrays:
        parts = tuple(arrays.pop(name) for name in _SPARSE_PARTS)
        arrays["instances"] = sparse.csr_array(parts, shape=(offsets[-1], index["features"]))
    details = {key: index[key] for key in DETAILS if key in index}
    return Bags(offsets=offsets, **arrays, **details)


def _verify_checksum(path: Path) -> None:
    content = np.memmap(path, np.uint8, "r").data
    (expected,) = _CHECKSUM.unpack(content[-_CHECKSUM.size :])
    if zlib.crc32(content[: -_CHECKSUM.size]) != expected:
        raise ValueError("wrong checksum")


def is_current(path: Path, stamp: str) -> bool:
    try:
        return bool(read_index(path)["stamp"] == stamp)
    except NewerFormat:  # a ValueError too, but no sign of damage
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
    bags = read_if_sound(path, stamp, verify)
    if bags is not None:
        return bags
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{path}.lock").acquire()
    with lock:
        bags = read_if_sound(path, stamp)  # another process may have written it while this one waited
        if bags is not None:
            return bags
        if path.exists():
            log.warning("The cache entry %s is damaged, so it is being rebuilt.", path)
        write()
    return read_bags(path, verify=False)
