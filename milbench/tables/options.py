"""How a table is to be read, and the limits on its size."""

from dataclasses import dataclass

MAX_FEATURES = 100_000
MAX_WORKBOOK_BYTES = 10**9  # unpacked
MAX_SMALL_TABLE_BYTES = 10**9  # labels, splits and scores


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    # The options that were given for other data, such as a model's training bags, and that this data may not need.
    recalled: frozenset[str] = frozenset()
