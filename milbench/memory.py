"""How much memory this process may still use."""

from contextlib import suppress
from pathlib import Path

import psutil


def available_memory() -> int:
    """Free memory in bytes, or a container's or batch job's limit where that is lower."""
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError, IndexError):  # not Linux, or no limit
        group = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())
        for limit in (folder / "memory.max" for folder in (group, *group.parents)):
            with suppress(OSError, ValueError):
                free = min(free, int(limit.read_text()))
    return free
