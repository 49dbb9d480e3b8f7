"""Version 2 of a study only adds keys and lists. A study that uses none is written as version 1, which 0.2.0 opens."""

from collections.abc import Iterable, Mapping

from milbench.formats.versions import STUDY

_FIRST_PROTOCOL = frozenset({"folds", "repeats", "seed", "tune", "pooled", "splits", "test", "test_labels"})
_FIRST_READING = frozenset(
    {
        *("labels", "sheet", "bag_column", "ignore_columns", "layout", "skip_missing", "impute", "encoding"),
        *("decimal", "label_column", "task", "positive", "time_column", "event_column", "censored_column"),
        *("group_column", "merge_by", "site_column"),
    }
)


def earliest_version(protocol: Iterable[str], reading: Mapping[str, object]) -> int:
    """The first version that has all these keys of the two tables."""
    if any(isinstance(reading.get(key), list) for key in ("label_column", "positive")):
        return STUDY.version
    if _FIRST_PROTOCOL.issuperset(protocol) and _FIRST_READING.issuperset(reading):
        return 1
    return STUDY.version
