"""How a user's data is to be read, and the limits on it."""

from dataclasses import dataclass

from milbench.errors import InputError

MAX_FEATURES = 100_000
MAX_BAGS = 2_000_000
MAX_FILE_BYTES = 8 * 10**9  # a file that is read whole; a folder of bags has no limit on its total
MAX_WORKBOOK_BYTES = 10**9  # unpacked
MAX_SMALL_TABLE_BYTES = 10**9  # labels, splits and scores


@dataclass(frozen=True)
class ReadOptions:
    bag_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    layout: str | None = None
    positive: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    allow_missing: bool = False
    need_labels: bool = True
    # What a trained model knows: its features are never taken for labels, and its classes keep their meaning.
    known_features: tuple[str, ...] = ()
    known_classes: tuple[str, ...] = ()


def check_limit(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} is past the limit of {limit:,}. {remedy}")
