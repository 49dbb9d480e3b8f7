"""What to give again when a model was trained with SQL. A model keeps that text to show it, and never runs it."""

from collections.abc import Mapping

from milbench.data.flags import split_definition
from milbench.data.options import ReadOptions, TrainingSchema
from milbench.errors import InputError
from milbench.flags import as_several
from milbench.notes import Note, warning
from milbench.spelling import plain
from milbench.tables.sql.pasting import pasted, sql_name
from milbench.text import printable


def reminders(remembered: Mapping[str, object], options: ReadOptions, schema: TrainingSchema) -> list[Note]:
    """A feature that was derived, and now is not, is refused: its scores would be wrong with nothing to show it."""
    given = {plain(split_definition(text)[0]) for text in options.columns}
    earlier = {text: split_definition(text)[0] for text in as_several(remembered.get("trained_with_columns"))}
    lacking = {text: name for text, name in earlier.items() if plain(name) not in given}
    features = set(map(plain, schema.features))
    for name in lacking.values():
        if plain(name) in features:
            as_it_is = pasted("--column", f"{sql_name(name)}={sql_name(name)}")
            raise InputError(
                printable(
                    f"The model's feature {name!r} was derived, and a model runs no SQL. Give "
                    f"{_for_features(lacking, features)} again, or {as_it_is} if this data has the derived values."
                )
            )
    notes = _derived_otherwise(earlier, options, features)
    again = [pasted("--column", text) for text in lacking]
    if not options.joins:
        again += [pasted("--join", text) for text in as_several(remembered.get("trained_with_joins"))]
    if again:
        text = f"a model runs no SQL. If this data is laid out as its training data was, give again: {' '.join(again)}"
        notes.append(warning(printable(text)))
    conditions = [pasted("--where", text) for text in as_several(remembered.get("trained_with_where"))]
    if conditions and not options.where:
        notes.append(Note(printable(f"The model was trained with {' '.join(conditions)}. Here every row is read.")))
    return notes


def _derived_otherwise(earlier: dict[str, str], options: ReadOptions, features: set[str]) -> list[Note]:
    """Only a warning, since new data may need other SQL for the same quantity. NAME=NAME says that it needs none."""
    given = {_squeezed(text) for text in options.columns}
    differing = [
        text
        for text, name in earlier.items()
        if plain(name) in features and not given & {_squeezed(text), _squeezed(f"{name}={name}")}
    ]
    if not differing:
        return []
    trained = " ".join(pasted("--column", text) for text in differing)
    return [warning(printable(f"the model was trained with {trained}. The SQL given here must yield the same."))]


def _squeezed(sql: str) -> str:
    return "".join(sql.replace('"', "").split()).casefold()


def _for_features(definitions: dict[str, str], features: set[str]) -> str:
    """Those of a target are left out, since new data may lack what they read."""
    needed: list[str] = []
    for text, name in reversed(definitions.items()):
        if plain(name) in features or any(plain(name) in plain(later) for later in needed):
            needed.insert(0, text)
    return " ".join(pasted("--column", text) for text in needed)
