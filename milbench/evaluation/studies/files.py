"""A whole experiment as a TOML file: models, datasets, how they are read, the protocol and the names to show."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from milbench.data.catalogue.entries import is_known, suites
from milbench.data.options import ReadOptions
from milbench.errors import InputError, check_limit, unknown_name
from milbench.results.experiments import PAPERS

FORMAT, VERSION = "milbench-study", 1
MAX_BYTES = 10**6

_TEXTS = list[str]
_PROTOCOL = {
    "folds": int,
    "repeats": int,
    "seed": int,
    "tune": bool,
    "pooled": bool,
    "splits": str,
    "test": str,
    "test_labels": _TEXTS,
}
_READING_TEXTS = (
    *("bag_column", "label_column", "task", "time_column", "event_column", "censored_column", "group_column"),
    *("positive", "layout", "merge_by", "sheet", "encoding", "decimal"),
)
_READING = dict.fromkeys(_READING_TEXTS, str) | {
    "labels": _TEXTS,
    "ignore_columns": _TEXTS,
    "skip_missing": bool,
    "impute": str,
}
_EXPERIMENT = {"models": _TEXTS, "datasets": _TEXTS, "sweep": _TEXTS, "paper": dict, "figure": dict}
_TOP = {"format": str, "version": int, "protocol": dict, "reading": dict, "names": dict, "experiments": list}
_KINDS = {
    int: "a whole number",
    bool: "true or false",
    str: "text",
    dict: "a table",
    list: "a list of tables",
    _TEXTS: "a list of texts",
}
_MODEL_FILE = re.compile(r"(.+?\.py)(:.*)")


@dataclass
class Study:
    """Its paths are relative to the current folder; in a file they are relative to that file."""

    experiments: list[dict[str, Any]]  # each with `models`, `datasets` and perhaps a `sweep`
    protocol: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    file: Path | None = None  # None if it was typed as flags

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        """Blame this key of the file for a refusal."""
        try:
            yield
        except InputError as error:
            if self.file is None:
                raise
            raise InputError(f"{self.file}: {key}: {error}") from error

    def options(self) -> ReadOptions:
        texts = {name: self.reading.get(name) for name in _READING_TEXTS}
        return ReadOptions(
            label_files=tuple(self.reading.get("labels", ())),
            ignore_columns=tuple(self.reading.get("ignore_columns", ())),
            skip_missing=self.reading.get("skip_missing", False),
            allow_missing="impute" in self.reading,
            **texts,  # type: ignore[arg-type]
        )


def reading_of(options: ReadOptions) -> dict[str, Any]:
    reading = {name: getattr(options, name) for name in (*_READING_TEXTS, "skip_missing")}
    reading |= {"labels": list(options.label_files), "ignore_columns": list(options.ignore_columns)}
    reading["impute"] = "median" if options.allow_missing else None
    return {name: value for name, value in reading.items() if value}


def study_text(study: Study, folder: Path) -> str:
    import tomli_w

    moved = _with_paths(study, lambda path: os.path.relpath(os.path.expanduser(path), folder))
    sections = {name: content for name in ("protocol", "reading", "names") if (content := getattr(moved, name))}
    return tomli_w.dumps({"format": FORMAT, "version": VERSION, **sections, "experiments": moved.experiments})


def find_study(name: str) -> Path:
    """A file or, failing that, one of the two papers."""
    shipped = {path.stem: path for path in PAPERS.glob("*.toml")}
    return shipped[name.lower()] if name.lower() in shipped and not Path(name).is_file() else Path(name).expanduser()


def read_study(path: Path) -> Study:
    try:
        check_limit(path.stat().st_size, MAX_BYTES, "bytes", "Is this the right file?")
        study = _checked(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except ValueError as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}.") from error
    return replace(_with_paths(study, lambda own: os.path.relpath(path.parent / os.path.expanduser(own))), file=path)


def _checked(content: dict[str, Any]) -> Study:
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise InputError(f"it has format version {version}; this milbench reads up to {VERSION}. Upgrade milbench.")
    _check_keys(content, _TOP, "")
    if content.get("format", FORMAT) != FORMAT:
        raise InputError(f'format must be "{FORMAT}".')
    study = Study(*(content.get(key, {}) for key in ("experiments", "protocol", "reading", "names")))
    _check_keys(study.protocol, _PROTOCOL, "protocol.")
    _check_keys(study.reading, _READING, "reading.")
    _check_keys(study.names, dict.fromkeys(study.names, str), "names.")
    if study.reading.get("impute", "median") != "median":
        raise InputError('reading.impute must be "median".')
    if not study.experiments or not all(isinstance(entry, dict) for entry in study.experiments):
        raise InputError("experiments must list at least one table with models and datasets, under [[experiments]].")
    for number, entry in enumerate(study.experiments, 1):
        _check_keys(entry, _EXPERIMENT, f"experiments[{number}].")
        if absent := [key for key in ("models", "datasets") if not entry.get(key)]:
            raise InputError(f"experiments[{number}].{absent[0]} is missing or empty.")
    return study


def _check_keys(table: dict[str, Any], kinds: dict[str, Any], prefix: str) -> None:
    for key, value in table.items():
        if key not in kinds:
            raise unknown_name("key", prefix + key, [prefix + known for known in kinds])
        if kinds[key] == _TEXTS:
            right = isinstance(value, list) and all(isinstance(item, str) for item in value)
        else:
            right = type(value) is kinds[key]
        if not right:
            raise InputError(f"{prefix}{key} must be {_KINDS[kinds[key]]}, not {value!r}.")


def _with_paths(study: Study, move: Callable[[str], str]) -> Study:
    def path(text: str) -> str:
        return Path(move(text)).as_posix()

    def is_name(text: str) -> bool:
        return is_known(text) or text.lower() in suites()

    def data(text: str) -> str:
        if is_name(text):
            return text
        return f"./{path(text)}" if is_name(path(text)) else path(text)

    def model(text: str) -> str:
        return path(match[1]) + match[2] if (match := _MODEL_FILE.fullmatch(text)) else text

    moves = {"models": model, "datasets": data, "labels": path, "splits": path, "test": data, "test_labels": path}

    def moved(table: dict[str, Any]) -> dict[str, Any]:
        return table | {
            key: [moves[key](item) for item in value] if isinstance(value, list) else moves[key](value)
            for key, value in table.items()
            if key in moves
        }

    names = {name: model(text) for name, text in study.names.items()}
    return Study([moved(entry) for entry in study.experiments], moved(study.protocol), moved(study.reading), names)
