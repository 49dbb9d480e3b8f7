"""--column and --where on a table of instances, and which columns they make into no features."""

from collections.abc import Sequence

import pandas as pd

from milbench.data import expressions
from milbench.data.options import ReadOptions
from milbench.errors import some
from milbench.notes import Note, warning
from milbench.spelling import plain
from milbench.tables.cells import holds_numbers
from milbench.tables.numbers import is_number
from milbench.tables.sql.column_types import plain_reals
from milbench.tables.sql.parsing import columns_called


def with_derived_names(names: Sequence[str], options: ReadOptions) -> list[str]:
    """The table's columns, followed by those that --column will add."""
    extended = list(names)
    for step in expressions.derivations(options):
        if not options.for_test_cohort:
            step.expression.check_names([name for name in extended if name])
        if step.expression.fits(extended) and not columns_called(step.name, extended):
            extended.append(step.name)
    return extended


def apply_expressions(
    frame: pd.DataFrame, names: list[str], options: ReadOptions, notes: list[Note]
) -> tuple[pd.DataFrame, list[str]]:
    """The rows that are kept, with any added columns last, and the names of all. Columns go by their positions."""
    if not options.columns and not options.where:
        return frame, names
    labels = [name or f"Unnamed: {index}" for index, name in enumerate(names)]
    table = frame.set_axis(labels, axis=1)
    for step in expressions.derivations(options):
        table = expressions.derive(table, step, options, notes, as_text=False)
    kept = expressions.select_rows(table, options, notes).kept
    all_names = [*names, *table.columns[len(names) :]]
    table = table if kept.all() else table[kept]
    return table.set_axis(range(len(all_names)), axis=1), all_names


def no_features(
    frame: pd.DataFrame, names: list[str], features: list[int], roles: set[int], options: ReadOptions, notes: list[Note]
) -> set[int]:
    """Among the `features`, those from which a target or an id in `roles` is derived, and texts that SQL reads."""
    if not options.columns and not options.where:
        return set()
    steps = expressions.derivations(options)
    role_names = {plain(names[index]) for index in roles} | set(map(plain, options.rival_targets))
    sources = expressions.made_from(role_names, steps)
    read = expressions.named_columns(options)
    trained_on = set(map(plain, options.schema.features))
    candidates = [index for index in features if plain(names[index]) not in trained_on]
    telling = [index for index in candidates if plain(names[index]) in sources]
    texts = [index for index in candidates if plain(names[index]) in read - sources and _is_text(frame[index])]
    if trained_on:  # what was no feature in training is none here
        texts = [index for index in candidates if plain(names[index]) in read - sources]
    for indices, reason in ((telling, "a target or an id is derived from it"), (texts, "only the SQL reads it")):
        if indices:
            notes.append(Note(f"No feature, since {reason}: {some(repr(names[index]) for index in indices)}."))

    left_out = {*telling, *texts}
    for index in set(features) - left_out:
        used = expressions.made_from({plain(names[index])}, steps) & sources if steps else set()
        if used:
            text = f"the feature {names[index]!r} is derived from {some(sorted(used))}, as a target or an id is."
            notes.append(warning(text + " It could give the target away."))
    return left_out


def with_reals(features: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Features that were read as text for the SQL. A comma in any of them may say what the others' points mean."""
    if not options.columns and not options.where:
        return features
    texts = [name for name, dtype in features.dtypes.items() if not holds_numbers(dtype)]
    reals = {name: plain_reals(features[name], options) for name in texts}
    unread = [name for name in texts if reals[name] is None]
    if any(features[name].astype(str).str.contains(",", regex=False).any() for name in unread):
        return features
    converted = features.copy(deep=False)
    for name in set(texts) - set(unread):
        converted[name] = reals[name]
    return converted


def _is_text(column: pd.Series) -> bool:
    if holds_numbers(column.dtype):
        return False
    cells = (str(cell).strip().lower() for cell in column.dropna().unique())
    return not any(is_number(cell) or cell in ("true", "false") for cell in cells)
