"""The cache's copies of datasets too large for memory: making them, reusing them and clearing them away.

A copy is named OWNER-STAMP.bags, after the folder it came from and what it holds, so that a name never changes its
meaning. Beside it, a .json file keeps what took a pass over all the instances to learn, and each process that has it
open holds a .lease file.
"""

import hashlib
import json
import logging
import time
import uuid
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock, Timeout

from milbench.bags import Bags, whole_map
from milbench.data.cache.bagfile import cached, is_current, read_bags, read_index, write_arrays
from milbench.errors import WorkError
from milbench.files import write_text
from milbench.formats.cache import unstamped_file
from milbench.formats.versions import NewerFormat

COPIES_PER_OWNER = 3  # for the sheets and options that were used last
ABANDONED_SECONDS = 24 * 3600
FACTS_VERSION = 1  # facts of any other version are worked out again, so none is migrated or refused
Fact = TypeVar("Fact")
log = logging.getLogger(__name__)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def file_state(path: Path) -> tuple[int, int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def open_copy(
    cache: Path,
    owner: object,
    stamp: str,
    sources: Iterable[Path],
    arrays: Iterable[tuple[str, np.ndarray]],
    details: dict[str, Any],
) -> Bags:
    """The copy that `stamp` describes, written from `arrays` if need be. It is outdated once a source changes."""
    folder = cache / "folders"
    prefix = digest(owner)[:16]
    path = unstamped_file(folder, prefix)
    if not is_current(path, stamp):
        path = folder / f"{prefix}-{stamp[:16]}.bags"

    def write() -> None:
        _clear_away(folder, prefix, path)
        log.info("Copying the bags into the cache; this happens once.")
        details["sources"] = {str(source.absolute()): file_state(source) for source in sources}
        write_arrays(path, arrays, stamp, details)

    give_back = _lease(path)
    try:
        # The checksum reads the whole file, so it is checked only if the file has been touched since it last was.
        bags = cached(path, stamp, write, verify=_read_facts(path) is None)
    except BaseException:
        give_back()
        raise
    matrix = whole_map(bags)
    if matrix is None:
        give_back()
    else:
        weakref.finalize(matrix, give_back)
    _write_facts(path, _read_facts(path) or {})  # which also marks the copy as checked, and as used just now
    return bags


def copy_behind(bags: Bags) -> Path | None:
    """The file that holds exactly these instances, bag sizes and coordinates, if they are streamed from one."""
    matrix = whole_map(bags)
    if matrix is None:
        return None
    path = Path(matrix.filename or "")
    if path.suffix != ".bags":
        return None
    try:
        stored = read_bags(path, verify=False)
    except (OSError, ValueError):
        return None
    if stored.n_features != bags.n_features or not np.array_equal(stored.sizes, bags.sizes):
        return None
    if stored.coords is None or bags.coords is None:
        return path if stored.coords is bags.coords else None
    return path if np.array_equal(stored.coords, bags.coords, equal_nan=True) else None


def remember(path: Path | None, question: object, answer: Callable[[], Fact]) -> Fact:
    """`answer()`, worked out once for each copy. `question` holds all else that it depends on; it returns JSON."""
    if path is None:
        return answer()
    facts = _read_facts(path)
    if facts is None:
        return answer()
    key = digest(question)
    if key not in facts:
        facts[key] = answer()
        # Another process may have added facts of its own in the meantime.
        _write_facts(path, (_read_facts(path) or {}) | facts)
    return facts[key]


def _read_facts(path: Path) -> dict[str, Any] | None:
    """None if there are none, or if the copy has been touched since they were written."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(path.with_suffix(".json").read_bytes())
        if record["version"] == FACTS_VERSION and tuple(record["state"]) == file_state(path):
            return dict(record["facts"])
    return None


def _write_facts(path: Path, facts: dict[str, Any]) -> None:
    with suppress(OSError, WorkError):  # a read-only cache still serves
        record = {"version": FACTS_VERSION, "state": file_state(path), "facts": facts}
        write_text(path.with_suffix(".json"), json.dumps(record))


def _lease(path: Path) -> Callable[[], None]:
    """Mark the copy as in use until the result is called. The system frees the lock of a process that is killed."""
    lease = FileLock(path.with_suffix(f".{uuid.uuid4().hex}.lease"), thread_local=False)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / ".lock"):
            lease.acquire()

    def give_back() -> None:
        with suppress(OSError):
            lease.release()
            Path(lease.lock_file).unlink()

    return give_back


def _clear_away(folder: Path, prefix: str, wanted: Path) -> None:
    """Remove outdated copies, and the owner's least recently used, unless a process has them open."""
    with suppress(OSError), FileLock(folder / ".lock"):
        for part in folder.glob(".*.part"):  # left by a process that was killed while it wrote
            if time.time() - part.stat().st_mtime > ABANDONED_SECONDS:
                part.unlink()
        current = []
        for path in set(folder.glob("*.bags")) - {wanted}:
            with suppress(NewerFormat):
                if _is_outdated(path, prefix):
                    _remove_if_idle(path)
                elif path.name.startswith(prefix):
                    current.append(path)
        current.sort(key=_last_use, reverse=True)
        for path in current[COPIES_PER_OWNER - 1 :]:  # the wanted copy takes one of the places
            _remove_if_idle(path)


def _is_outdated(path: Path, prefix: str) -> bool:
    try:
        sources = read_index(path).get("sources")
        if sources is None:  # version 1 did not list them, so only its owner can tell
            return path == unstamped_file(path.parent, prefix)
        return any(file_state(Path(source)) != tuple(state) for source, state in sources.items())
    except NewerFormat:
        raise
    except PermissionError:  # another user's data, in a shared cache
        return False
    except (OSError, ValueError):
        return True


def _last_use(path: Path) -> int:
    facts = path.with_suffix(".json")
    return (facts if facts.exists() else path).stat().st_mtime_ns


def _remove_if_idle(path: Path) -> None:
    with suppress(Timeout, OSError):
        for lease in path.parent.glob(f"{path.stem}.*.lease"):
            with FileLock(lease, timeout=0):  # raises Timeout while its holder lives
                pass
        for file in path.parent.glob(f"{path.stem}.*"):
            file.unlink(missing_ok=True)
