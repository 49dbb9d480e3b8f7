"""How a user's data is to be read, and the limits on it."""

from dataclasses import dataclass

from milbench.tables.options import TableOptions

MAX_BAGS = 2_000_000
MAX_FILE_BYTES = 8 * 10**9  # a file that is read whole; a folder of bags has no limit on its total


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TableOptions):
    bag_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    layout: str | None = None
    positive: str | None = None
    label_files: tuple[str, ...] = ()
    merge_by: str | None = None
    skip_missing: bool = False
    allow_missing: bool = False
    need_labels: bool = True
    # What a trained model knows: its features are never taken for labels, and its classes keep their meaning.
    known_features: tuple[str, ...] = ()
    known_classes: tuple[str, ...] = ()
    known_labels: tuple[str, ...] = ()
