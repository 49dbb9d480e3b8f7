"""Which rows of two sheets match, where --join says how."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from milbench.data.cohorts.sheets.files import Sheet
from milbench.errors import some
from milbench.spelling import plain
from milbench.tables.options import TableOptions
from milbench.tables.sql.parsing import Expression, columns_called, references
from milbench.tables.sql.pasting import sql_name
from milbench.tables.sql.running import Source, matches

LEFT = 0
RIGHT = 1


class Keys(NamedTuple):
    """Rows match where their keys are equal and not blank."""

    left: pd.Series
    right: pd.Series
    right_columns: list[str]


def short_name(sheet: Sheet) -> str:
    """What stands for a sheet in SQL: `clinical` for data/clinical.tsv."""
    return Path(sheet.name).name.partition(".")[0]


def resolve(join: Expression, joined: list[Sheet], left: Sheet, right: Sheet) -> list[Source] | None:
    """The sheet and column of each reference, or None if the condition is not about these two.

    `left` is made of the sheets in `joined`.
    """
    sides = ((LEFT, left, joined), (RIGHT, right, [right]))
    choices = []
    for node in references(join.tree()):
        *qualifier, name = node["column_names"]
        found = []
        for side, sheet, parts in sides:
            is_meant = any(plain(short_name(part)) == plain("".join(qualifier)) for part in parts)
            spelt = name if is_meant else ".".join(node["column_names"])
            found += [(side, column) for column in columns_called(spelt, list(sheet.table.columns))]
        if not found:
            return None
        choices.append(found)

    settled = {found[0][0] for found in choices if len(found) == 1}
    open_choices = [found for found in choices if len(found) > 1]
    if not open_choices:
        return [found[0] for found in choices] if len(settled) == 2 else None
    if len(open_choices) == 1 and len(settled) == 1:
        # A join needs both sheets, so the one open name belongs to the other.
        others = [source for source in open_choices[0] if source[0] not in settled]
        if len(others) == 1:
            return [found[0] if len(found) == 1 else others[0] for found in choices]
    tree = join.tree()
    is_bare_equality = (
        tree["type"] == "COMPARE_EQUAL" and tree["left"]["class"] == tree["right"]["class"] == "COLUMN_REF"
    )
    if is_bare_equality and choices[0] == choices[1] and [side for side, _ in choices[0]] == [LEFT, RIGHT]:
        return choices[0]
    name = open_choices[0][0][1]
    spellings = [f"{sql_name(short_name(sheet))}.{sql_name(name)}" for sheet in (left, right)]
    raise join.error(f"{left.name} and {right.name} both have {name!r}. Write {' or '.join(spellings)}.")


def keys_by(join: Expression, sources: list[Source], left: Sheet, right: Sheet, options: TableOptions) -> Keys:
    """A row on the right goes by its values in the columns that the condition names."""
    pairs = matches(join, [left.table, right.table], sources, options)
    if pairs.empty:
        tables = (left.table, right.table)
        examples = [f"{name!r} has {some(tables[side][name].unique(), 2)}" for side, name in dict.fromkeys(sources)]
        raise join.error(f"it matches no row of {right.name} to {left.name}: {'; '.join(examples)}.")
    columns = list(dict.fromkeys(name for side, name in sources if side == RIGHT))
    right_keys = right.table[columns].agg(", ".join, axis=1)
    matched = pd.DataFrame({"row": pairs["left"].to_numpy(), "key": right_keys.to_numpy()[pairs["right"]]})
    matched = matched.drop_duplicates()
    repeated = matched["row"][matched["row"].duplicated()]
    if len(repeated):
        row = repeated.iloc[0]
        own = next(left.table[name].iloc[row] for side, name in sources if side == LEFT)
        theirs = some(matched["key"][matched["row"] == row], 3)
        raise join.error(f"{own} matches several rows of {right.name}: {theirs}. Make it so strict that one matches.")
    left_keys = matched.set_index("row")["key"].reindex(range(len(left.table)), fill_value="")
    return Keys(left_keys.set_axis(left.table.index), right_keys, columns)
