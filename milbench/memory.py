"""How much memory this process may still use."""

from contextlib import suppress
from pathlib import Path

import psutil


def available_memory() -> int:
    """Free memory in bytes, or a container's or batch job's limit where that is lower."""
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError, IndexError):  # not Linux, or no limit
        own_group = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
        group = Path("/sys/fs/cgroup" + own_group)
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):
                limit = int((folder / "memory.max").read_text())
                free = min(free, limit)
    return free
