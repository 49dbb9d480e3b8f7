"""A table of scores in long or wide form -> one row per dataset and one column per model."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from milbench.data.options import ReadOptions
from milbench.data.splits.roles import TEST, known_roles
from milbench.errors import InputError, check_limit, some
from milbench.report.selection.score_columns import (
    MEANS,
    METRIC_COLUMNS,
    POOLINGS,
    RUN_COLUMNS,
    SPREADS,
    SUMMARIES,
    VALUE_COLUMNS,
    columns_named,
    holds_names,
    known_metric,
    score_values,
)
from milbench.report.statistics.ranking import MAX_MODELS
from milbench.spelling import as_seen, plain
from milbench.tables.numbers import is_number
from milbench.tasks import METRICS, Metric


def from_long_form(
    table: pd.DataFrame, dataset: str, model: str, metric: Metric | None, options: ReadOptions, notes: list[str]
) -> tuple[pd.DataFrame, Metric | None]:
    """One row per score. `dataset` and `model` are the columns that name them."""
    table = table.map(as_seen)
    runs = columns_named(table, RUN_COLUMNS)
    column = _score_column(table.drop(columns=[dataset, model, *runs]), metric)
    if metric is None and plain(column) not in VALUE_COLUMNS | MEANS:
        metric = known_metric(column)
    is_summary = table[dataset].map(plain).isin(SUMMARIES)
    is_summary |= table[model].map(plain).isin(SUMMARIES - POOLINGS)
    if is_summary.any():
        notes.append(f"Left out as a summary of the others: row {some(table.index[is_summary])}.")
    table = table[~is_summary]
    for run in runs:
        table = _rows_to_average(table, run, notes)
    _check_names(table, dataset, model, runs)

    scores = score_values(table[[column]], options)[column]
    by_cell = scores.groupby([table[dataset], table[model]])
    # Grouping sorts the names, but a report keeps the file's order.
    values = by_cell.mean().unstack().reindex(index=table[dataset].unique(), columns=table[model].unique())
    notes.append(f"The table is in long form: {model!r} names the models, and {column!r} holds the scores.")
    if runs:
        # A mean over only some of the folds is another protocol.
        counts = by_cell.count().unstack().reindex_like(values)
        has_every_run = counts.eq(counts.max(axis=1), axis=0)
        values = values.where(has_every_run)
        notes.append(f"Scores are averaged over {some(runs)}; a model that lacks some of a dataset's has a gap.")
    return values, metric


def _check_names(table: pd.DataFrame, dataset: str, model: str, runs: list[str]) -> None:
    unnamed = (table[[dataset, model]] == "").any(axis=1)
    if unnamed.any():
        raise InputError(f"row {some(table.index[unnamed])} lacks a model or a dataset. Name it.")
    spellings = table[dataset].drop_duplicates()
    alike = spellings.str.casefold().duplicated(keep=False)
    if alike.any():
        raise InputError(f"the datasets {some(spellings[alike])} differ only in case. Spell each one way.")
    # mi-SVM and MI-SVM are two models, but then each has a score where the other has.
    for _, rows in table.groupby(table[model].str.casefold()):
        if rows[model].nunique() > 1 and not rows.duplicated([dataset, *runs]).any():
            raise InputError(f"the models {some(rows[model].unique())} differ only in case. Spell each one way.")
    repeated = table.duplicated([dataset, model, *runs])
    if repeated.any():
        first = table[repeated].iloc[0]
        raise InputError(
            f"{first[model]} has two scores on {first[dataset]}. Give it one, or number them in a column called fold."
        )
    check_limit(table[model].nunique(), MAX_MODELS, "models", "Is this the right file?")


def _rows_to_average(table: pd.DataFrame, run: str, notes: list[str]) -> pd.DataFrame:
    """A column of folds may also hold their mean and deviation, or tell training scores from test scores."""
    kinds = table[run].map(plain)
    roles = known_roles(table[run])
    if roles.nunique() > 1:
        kept = roles == TEST
        if not kept.any():
            raise InputError(f"the column {run!r} mixes {some(table[run].unique())}. Give the scores of one of them.")
    elif kinds.isin(SUMMARIES).all():
        kept = kinds.isin(MEANS)
    else:
        kept = ~kinds.isin(SUMMARIES)
    if not kept.all():
        notes.append(f"The rows whose {run!r} is {some(table[run][~kept].unique())} are left out.")
    return table[kept]


def _score_column(others: pd.DataFrame, metric: Metric | None) -> str:
    known = {name: METRIC_COLUMNS[plain(name)] for name in columns_named(others, METRIC_COLUMNS)}
    found = [name for name in known if metric in (None, known[name])] or columns_named(others, VALUE_COLUMNS)
    if not found and not known:
        found = columns_named(others, MEANS) or list(others.columns)
    if len(found) > 1 and metric is None:
        found = [name for name in found if known.get(name) == METRICS["accuracy"]] or found
    if len(found) != 1:
        raise InputError(
            f"the table is in long form, but which column holds the scores is not clear among "
            f"{some(others.columns) or 'none'}. Choose one with --metric, or call it score."
        )
    return found[0]


def from_wide_form(table: pd.DataFrame, options: ReadOptions, notes: list[str], kind: str) -> pd.DataFrame:
    """`kind` is what the first column names."""
    names = table.iloc[:, 0]
    cells = table.iloc[:, 1:]
    if "" in cells.columns or (names == "").any():
        raise InputError("a row or a column of scores has no name. Name it.")
    if all(is_number(name) for name in names) and not all(name.isdigit() for name in names):
        raise InputError(f"the first column, {table.columns[0]!r}, holds scores. Put the datasets' names there.")
    if names.duplicated().any() and cells.shape[1] > 1 and holds_names(cells, cells.columns[0]):
        raise InputError("the table seems to be in long form. Call its columns model, dataset and score.")
    models = names if kind == "model" else cells.columns
    poolings = [name for name in models if plain(name) in POOLINGS]
    if poolings:
        notes.append(f"The name {some(poolings)} is taken for a model. Remove it if it is a summary.")
    summary_rows = _are_summaries(names, of_models=kind == "model")
    summary_columns = _are_summaries(cells.columns, of_models=kind != "model")
    summaries = [*names[summary_rows], *cells.columns[summary_columns]]
    if summaries:
        notes.append(f"Left out as a summary of the others: {some(summaries)}.")
    names = names[~summary_rows]
    cells = cells.loc[~summary_rows, ~summary_columns]
    if names.duplicated().any():
        raise InputError(f"the {kind} {some(names[names.duplicated()].unique())} has two rows. Give each one.")
    return score_values(cells, options).set_axis(list(names))


def _are_summaries(names: Collection[str], of_models: bool) -> np.ndarray:
    words = SUMMARIES - POOLINGS if of_models else SUMMARIES
    # Such as `Ours_std` beside `Ours` or `Ours_mean`.
    spreads = {plain(name).removesuffix("mean") + word for name in names for word in SPREADS}
    return np.array([plain(name) in words or plain(name) in spreads for name in names], bool)
