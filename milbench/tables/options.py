"""How a table is to be read, and the limits on its size."""

from dataclasses import dataclass

from milbench.flags import Flag, declare

MAX_FEATURES = 100_000
MAX_WORKBOOK_BYTES = 10**9  # unpacked
MAX_SMALL_TABLE_BYTES = 10**9  # labels, splits and scores


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    sheet: str | None = declare(
        Flag(
            "The sheet to read in an Excel workbook.",
            metavar="NAME",
            chooses_data=False,
            remembered=True,
            per_cohort=True,
        )
    )
    encoding: str | None = declare(
        Flag("The encoding of text files. Default: UTF-8.", chooses_data=False, remembered=True)
    )
    decimal: str | None = declare(
        Flag(
            "The decimal mark, . or , where a file leaves it open.",
            chooses_data=False,
            changes_instances=True,
            remembered=True,
            per_cohort=True,
        )
    )
    # The options that were given for other data, such as a model's training bags, and that this data may not need.
    recalled: frozenset[str] = frozenset()
