"""Where things are kept: an argument, else the environment, else the default."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("MILBENCH_CACHE") or user_cache_path("milbench")).expanduser()


def results_folder(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("MILBENCH_RESULTS") or "milbench-results").expanduser()


def mirror_location(given: str | Path | None = None) -> str | None:
    return str(given or os.environ.get("MILBENCH_MIRROR") or "") or None
