"""How 0.1.0 and 0.2.0 put reading options into keys. Stored results and copies are found by these, so they stay."""

from collections.abc import Mapping

from milbench.flags import Flag, Value

# Each of these has its own spelling in a key, or was left out of it. Do not add to them.
_RELEASED_OPTIONS = frozenset(
    {
        *("label_files", "sheet", "bag_column", "ignore_columns", "layout", "skip_missing", "impute", "encoding"),
        *("decimal", "label_column", "task", "positive", "time_column", "event_column", "censored_column"),
        *("group_column", "merge_by", "site_column"),
    }
)
# 0.1.0 had only this task, and so did not name it.
_FIRST_TASK = "binary"


def names_its_task(task: str | None) -> bool:
    """Whether the task and its columns are part of a dataset's name and source."""
    return task not in (None, _FIRST_TASK)


def later_choices(given: Mapping[Flag, Value]) -> list[str]:
    """What the options that have come since add to a dataset's source."""
    return _spelt({flag: value for flag, value in given.items() if flag.chooses_data})


def later_changes(given: Mapping[Flag, Value]) -> list[str]:
    """What the options that have come since add to the stamp of a folder's copy."""
    return _spelt({flag: value for flag, value in given.items() if flag.changes_instances})


def _spelt(given: Mapping[Flag, Value]) -> list[str]:
    return sorted(f"{flag.name}={value!r}" for flag, value in given.items() if flag.name not in _RELEASED_OPTIONS)
