"""The names that reports give to the models of a results folder."""

import json
from collections.abc import Mapping
from pathlib import Path

from milbench.errors import InputError, describe
from milbench.files import write_text
from milbench.formats.versions import NAMES, NewerFormat

FILE = "names.json"


def read_names(folder: Path) -> dict[str, str]:
    """Each new name, with the stored name of its model."""
    path = folder / FILE
    if not path.is_file():
        return {}
    try:
        record = json.loads(path.read_bytes())
        NAMES.check(record, path)
        names: dict[str, str] = record["names"]
        if not all(new.strip() and isinstance(model, str) for new, model in names.items()):
            raise ValueError("each name must be text that stands for a model")
    except NewerFormat:
        raise
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"Cannot read the models' names in {path} ({describe(error)}). Correct the file.") from error
    return names


def write_names(folder: Path, names: Mapping[str, str]) -> None:
    """Add to the folder's names. A model keeps only its latest name."""
    if not names:
        return
    kept = {new: model for new, model in read_names(folder).items() if model not in names.values()}
    record = {**NAMES.header(), "names": kept | dict(names)}
    write_text(folder / FILE, json.dumps(record, indent=1, ensure_ascii=False) + "\n")
