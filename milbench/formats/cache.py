"""Where 0.1.0 kept its cache files. They are read for as long as they are current, and never written.

It had one file per dataset or folder. Later releases put a stamp of the content in the name.
"""

from pathlib import Path


def unstamped_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.bags"
