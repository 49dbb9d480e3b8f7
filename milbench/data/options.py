"""How a user's data is to be read, and the limits on it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from milbench.errors import InputError, unknown_name
from milbench.tables.columns import PATIENT_NAMES, plain
from milbench.tables.options import TableOptions

MAX_BAGS = 2_000_000
MAX_FILE_BYTES = 8 * 10**9  # a file that is read whole; a folder of bags has no limit on its total

SURVIVAL_COLUMNS = ("time_column", "event_column", "censored_column")
_COLUMNS = ("bag_column", "label_column", "group_column", "merge_by", "site_column", *SURVIVAL_COLUMNS)
_REMEMBERED = dict.fromkeys((*_COLUMNS, "positive", "layout", "encoding", "decimal", "sheet"), str) | {
    "ignore_columns": list,
    "skip_missing": bool,
}


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TableOptions):
    bag_column: str | None = None
    label_column: str | None = None
    task: str | None = None
    time_column: str | None = None
    event_column: str | None = None
    censored_column: str | None = None
    group_column: str | None = None
    site_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    layout: str | None = None
    positive: str | None = None
    label_files: tuple[str, ...] = ()
    merge_by: str | None = None
    skip_missing: bool = False
    allow_missing: bool = False
    need_labels: bool = True
    # What a trained model knows: its features are never taken for labels, and its classes keep their meaning.
    known_task: str | None = None
    known_features: tuple[str, ...] = ()
    known_classes: tuple[str, ...] = ()
    known_labels: tuple[str, ...] = ()

    def remembered(self) -> dict[str, Any]:
        """How columns and files are read, as JSON values. Which sheets to read is no part of it."""
        return {name: kind(value) for name, kind in _REMEMBERED.items() if (value := getattr(self, name))}

    def recalling(self, remembered: dict[str, Any]) -> "ReadOptions":
        """These options, with what is `remembered` in place of those that were not given."""
        taken = {name: value for name, value in remembered.items() if name in _REMEMBERED and not getattr(self, name)}
        if wrong := [name for name, value in taken.items() if not isinstance(value, _REMEMBERED[name] | None)]:
            raise InputError(f"The remembered option {wrong[0]} is damaged. Train the model again.")
        taken = {name: value for name, value in taken.items() if value}
        if self.event_column or self.censored_column:  # either replaces the other
            taken = {name: value for name, value in taken.items() if name not in ("event_column", "censored_column")}
        recalled = self.recalled | set(taken)
        if "ignore_columns" in taken:
            taken["ignore_columns"] = tuple(map(str, taken["ignore_columns"]))
        taken.pop("skip_missing", None)  # bags without labels are still to be scored: see `skips_absent_files`
        return replace(self, **taken, recalled=recalled)

    @property
    def for_model(self) -> bool:
        return bool(self.known_task or self.known_classes)

    @property
    def reads_times(self) -> bool:
        """Whether the targets are times and events, in place of labels."""
        return any(getattr(self, name) for name in SURVIVAL_COLUMNS) or "survival" in (self.task, self.known_task)

    def named_task(self) -> str | None:
        """The one task that the options speak of, if any."""
        from milbench.tasks import TASKS  # --help builds these options, and must not load numpy

        if self.task not in (None, *TASKS):
            raise unknown_name("task", str(self.task), TASKS)
        claims = {f"--task {self.task}": self.task, "the training data": self.known_task}
        if self.task == "multiclass" and self.known_task == "binary":
            del claims["--task multiclass"]
        if self.positive is not None and "positive" not in self.recalled:
            claims["--positive"] = "binary"
        claims |= {flag_of(name): "survival" for name in SURVIVAL_COLUMNS if getattr(self, name)}
        reasons = {task: reason for reason, task in claims.items() if task}
        if len(reasons) > 1:
            both = " but ".join(f"{reason} means the {task} task" for task, reason in list(reasons.items())[:2])
            raise InputError(f"The options disagree: {both}. Leave out the option that does not apply.")
        return next(iter(reasons), None)

    @property
    def skips_absent_files(self) -> bool:
        return self.skip_missing or "skip_missing" in self.recalled

    def for_columns(self, names: Iterable[str]) -> "ReadOptions":
        """Without the recalled options that name none of these columns. With no names, features go by number."""
        if not self.recalled:
            return self
        present = {plain(name) for name in names}
        changes: dict[str, Any] = {
            option: None
            for option in self.recalled.intersection(_COLUMNS)
            if plain(getattr(self, option) or "") not in {*present, "none"}
        }
        # Another cohort may have another of the usual names for its patients.
        if len(patients := present & PATIENT_NAMES) == 1:
            for option in ("merge_by", "group_column"):
                if plain(getattr(self, option) or "") in PATIENT_NAMES - present:
                    changes[option] = next(iter(patients))
        if "ignore_columns" in self.recalled:
            changes["ignore_columns"] = tuple(
                name for name in self.ignore_columns if plain(name) in present or (not present and name.isdigit())
            )
        return replace(self, **changes)
