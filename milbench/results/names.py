"""The names that reports give to the models of a results folder."""

import json
from collections.abc import Mapping
from pathlib import Path

from milbench.errors import InputError, describe
from milbench.files import write_text

FILE, FORMAT, VERSION = "names.json", "milbench-names", 1


def read_names(folder: Path) -> dict[str, str]:
    """Each new name, with the stored name of its model."""
    if not (path := folder / FILE).is_file():
        return {}
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != FORMAT:
            raise ValueError("it has another format")
        if record["version"] <= VERSION:
            if not all(new.strip() and isinstance(model, str) for new, model in record["names"].items()):
                raise ValueError("each name must be text that stands for a model")
            return dict(record["names"])
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"Cannot read the models' names in {path} ({describe(error)}). Correct the file.") from error
    raise InputError(
        f"{path} has format version {record['version']}; this milbench reads up to {VERSION}. Upgrade milbench."
    )


def write_names(folder: Path, names: Mapping[str, str]) -> None:
    """Add to the folder's names. A model keeps only its latest name."""
    if names:
        kept = {new: model for new, model in read_names(folder).items() if model not in names.values()}
        record = {"format": FORMAT, "version": VERSION, "names": kept | dict(names)}
        write_text(folder / FILE, json.dumps(record, indent=1, ensure_ascii=False) + "\n")
