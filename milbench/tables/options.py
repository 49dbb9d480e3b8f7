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
