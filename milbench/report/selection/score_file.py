"""Someone else's results: a table with one row per dataset and one column per model, or with one row per score."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from milbench.data.catalogue.entries import catalogue
from milbench.data.options import ReadOptions
from milbench.data.splits.roles import TEST, known_roles
from milbench.errors import InputError, check_limit, some
from milbench.report.statistics.ranking import MAX_MODELS, Scores
from milbench.spelling import as_seen, plain
from milbench.tables.columns import SUMMARY_NAMES
from milbench.tables.delimited import read_small_table
from milbench.tables.faults import blaming_file
from milbench.tables.numbers import is_number, to_numbers
from milbench.tasks import METRICS, Metric
from milbench.text import MISSING

MAX_DATASETS = 10_000
ERROR = Metric("error", "Error", False)
_OTHER_NAMES = {"acc": "accuracy", "bacc": "balanced-accuracy", "auroc": "auc", "rocauc": "auc", "aucroc": "auc"}
_METRICS = {
    spelling.format(plain(name)): metric
    for name, metric in (METRICS | {"error": ERROR} | {new: METRICS[own] for new, own in _OTHER_NAMES.items()}).items()
    for spelling in ("{}", "{}mean", "mean{}", "test{}")
}
_SPREADS = ("std", "stdev", "stddev", "sd", "sem", "stderr", "ci", "ci95")
_SUMMARIES = {
    *SUMMARY_NAMES,
    *_SPREADS,
    "rank",
    "meanrank",
    "averagerank",
    "avgrank",
    "wins",
    "ties",
    "losses",
    "pvalue",
}
_POOLINGS = {"mean", "median", "sum"}  # as a column's name, these may well be models


def _named(*stems: str) -> set[str]:
    return {stem + ending for stem in stems for ending in ("", "s", "name", "id")}


_MODEL_COLUMNS = _named("model", "method", "classifier", "regressor", "algorithm", "estimator", "learner", "approach")
_DATASET_COLUMNS = _named("dataset", "data", "problem", "benchmark", "cohort")
_VALUE_COLUMNS = _named("score", "value", "result", "performance")
_MEANS = {"mean", "average", "avg"}
_RUN_COLUMNS = _named("fold", "repeat", "seed", "run", "resample", "split", "iteration")


def _find_header(head: list[list[str]]) -> int:
    """The first of the fullest rows; a header may leave its corner empty."""
    header = max(range(len(head)), key=lambda index: sum(map(bool, head[index][1:])))
    names = [name for name in head[header][1:] if name]
    if not names or all(is_number(name) and not name.isdigit() for name in names):
        raise InputError("the first row must name the models, after a first column of datasets.")
    return header


def _columns(table: pd.DataFrame, names: Collection[str]) -> list[str]:
    return [name for name in table.columns if plain(name) in names]


def _holds_names(table: pd.DataFrame, column: str) -> bool:
    """Whether most of its filled cells have a letter, and are no numbers."""
    cells = table[column][~table[column].str.lower().isin(MISSING)]
    return bool((cells.str.contains(r"[^\W\d]") & ~cells.map(is_number).astype(bool)).mean() > 0.5)


def read_scores(
    path: Path, metric: Metric | None, options: ReadOptions, task: str | None = None
) -> tuple[Scores, list[str]]:
    """With no metric given, it is the one that the table names, or else accuracy."""
    with blaming_file(path):
        table = read_small_table(path, options, _find_header)
        notes = [str(note) for note in table.attrs["notes"]]
        if table.shape[1] > 1 and table.columns[0] in ("", "Unnamed: 0") and _is_index(table):
            table = table.iloc[:, 1:]
            notes.append("The unnamed first column is taken for a row index, and left out.")
        table, metric = _of_one_kind(table, metric, task)
        if models := [name for name in _columns(table, _MODEL_COLUMNS) if _holds_names(table, name)]:
            if datasets := _columns(table, _DATASET_COLUMNS):
                values, metric = _from_long_form(table, datasets[0], models[0], metric, options, notes)
            elif models[0] == table.columns[0] and not _columns(table, {*_METRICS, *_VALUE_COLUMNS}):
                values = _from_wide_form(table, options, notes, "model").T
                notes.append(f"The first column is {models[0]!r}, so each row is taken for a model.")
            else:
                raise InputError("the table is in long form, but no column is called dataset. Call one that.")
        else:
            values = _from_wide_form(table, options, notes, "dataset")
        check_limit(len(values), MAX_DATASETS, "datasets", "Is this the right file?")
    names = list(values.index)
    families = [catalogue()[name.lower()].family if name.lower() in catalogue() else name for name in names]
    return Scores(metric or METRICS["accuracy"], names, families, list(values.columns), values.to_numpy(float)), notes


def _is_index(table: pd.DataFrame) -> bool:
    second = table.columns[1]
    if plain(second) in _MODEL_COLUMNS:
        return _holds_names(table, second)
    return plain(second) in _DATASET_COLUMNS | {"name"}


def _of_one_kind(table: pd.DataFrame, metric: Metric | None, task: str | None) -> tuple[pd.DataFrame, Metric | None]:
    """The rows of one task, metric and protocol, where columns after the first say which each row has."""
    for kind, wanted in (("task", task), ("metric", metric and metric.name), ("protocol", None)):
        for column in [name for name in _columns(table.iloc[:, 1:], {kind}) if not table[name].map(is_number).any()]:
            kinds = table[column].map(plain)
            if wanted and (kind == "task" or kinds.nunique() > 1 or kinds.iloc[0] in _METRICS):
                if not (chosen := kinds == plain(wanted)).any():
                    raise InputError(f"no row has the {kind} {wanted}. There are {some(table[column].unique())}.")
                table, kinds = table[chosen], kinds[chosen]
            if kinds.nunique() > 1:
                remedy = "Give a table with one of them." if kind == "protocol" else f"Choose one with --{kind}."
                raise InputError(f"the column {column!r} mixes {some(table[column].unique())}. {remedy}")
            if kind == "metric" and not metric:
                metric = _known_metric(table[column].iloc[0])
            table = table.drop(columns=column)
    return table, metric


def _known_metric(name: str) -> Metric:
    if plain(name) not in _METRICS:
        raise InputError(
            f"it is not known whether more {name!r} is better. Name its metric with --metric, such as auc or error."
        )
    return _METRICS[plain(name)]


def _from_long_form(
    table: pd.DataFrame, dataset: str, model: str, metric: Metric | None, options: ReadOptions, notes: list[str]
) -> tuple[pd.DataFrame, Metric | None]:
    table, runs = table.map(as_seen), _columns(table, _RUN_COLUMNS)
    column = _score_column(table.drop(columns=[dataset, model, *runs]), metric)
    if metric is None and plain(column) not in _VALUE_COLUMNS | _MEANS:
        metric = _known_metric(column)
    is_summary = table[dataset].map(plain).isin(_SUMMARIES) | (table[model].map(plain).isin(_SUMMARIES - _POOLINGS))
    if is_summary.any():
        notes.append(f"Left out as a summary of the others: row {some(table.index[is_summary])}.")
    table = table[~is_summary]
    for run in runs:
        table = _rows_to_average(table, run, notes)
    if (unnamed := (table[[dataset, model]] == "").any(axis=1)).any():
        raise InputError(f"row {some(table.index[unnamed])} lacks a model or a dataset. Name it.")
    spellings = table[dataset].drop_duplicates()
    if (alike := spellings.str.casefold().duplicated(keep=False)).any():
        raise InputError(f"the datasets {some(spellings[alike])} differ only in case. Spell each one way.")
    # mi-SVM and MI-SVM are two models, but then each has a score where the other has.
    for _, rows in table.groupby(table[model].str.casefold()):
        if rows[model].nunique() > 1 and not rows.duplicated([dataset, *runs]).any():
            raise InputError(f"the models {some(rows[model].unique())} differ only in case. Spell each one way.")
    if (repeated := table.duplicated([dataset, model, *runs])).any():
        first = table[repeated].iloc[0]
        raise InputError(
            f"{first[model]} has two scores on {first[dataset]}. Give it one, or number them in a column called fold."
        )
    check_limit(table[model].nunique(), MAX_MODELS, "models", "Is this the right file?")
    scores = _numbers(table[[column]], options)[column].groupby([table[dataset], table[model]])
    values = scores.mean().unstack().reindex(index=table[dataset].unique(), columns=table[model].unique())
    notes.append(f"The table is in long form: {model!r} names the models, and {column!r} holds the scores.")
    if runs:
        # A mean over only some of the folds is another protocol.
        counts = scores.count().unstack().reindex_like(values)
        values = values.where(counts.eq(counts.max(axis=1), axis=0))
        notes.append(f"Scores are averaged over {some(runs)}; a model that lacks some of a dataset's has a gap.")
    return values, metric


def _rows_to_average(table: pd.DataFrame, run: str, notes: list[str]) -> pd.DataFrame:
    """A column of folds may also hold their mean and deviation, or tell training scores from test scores."""
    kinds, roles = table[run].map(plain), known_roles(table[run])
    if roles.nunique() > 1:
        if not (kept := roles == TEST).any():
            raise InputError(f"the column {run!r} mixes {some(table[run].unique())}. Give the scores of one of them.")
    elif not (kept := ~kinds.isin(_SUMMARIES)).any():
        kept = kinds.isin(_MEANS)
    if not kept.all():
        notes.append(f"The rows whose {run!r} is {some(table[run][~kept].unique())} are left out.")
    return table[kept]


def _score_column(others: pd.DataFrame, metric: Metric | None) -> str:
    known = {name: _METRICS[plain(name)] for name in _columns(others, _METRICS)}
    found = [name for name in known if metric in (None, known[name])] or _columns(others, _VALUE_COLUMNS)
    if not found and not known:
        found = _columns(others, _MEANS) or list(others.columns)
    if len(found) > 1 and metric is None:
        found = [name for name in found if known.get(name) == METRICS["accuracy"]] or found
    if len(found) != 1:
        raise InputError(
            f"the table is in long form, but which column holds the scores is not clear among "
            f"{some(others.columns) or 'none'}. Choose one with --metric, or call it score."
        )
    return found[0]


def _from_wide_form(table: pd.DataFrame, options: ReadOptions, notes: list[str], kind: str) -> pd.DataFrame:
    """`kind` is what the first column names."""
    names, cells = table.iloc[:, 0], table.iloc[:, 1:]
    if "" in cells.columns or (names == "").any():
        raise InputError("a row or a column of scores has no name. Name it.")
    if all(is_number(name) for name in names) and not all(name.isdigit() for name in names):
        raise InputError(f"the first column, {table.columns[0]!r}, holds scores. Put the datasets' names there.")
    if names.duplicated().any() and cells.shape[1] > 1 and _holds_names(cells, cells.columns[0]):
        raise InputError("the table seems to be in long form. Call its columns model, dataset and score.")
    models = names if kind == "model" else cells.columns
    poolings = [name for name in models if plain(name) in _POOLINGS]
    if poolings:
        notes.append(f"The name {some(poolings)} is taken for a model. Remove it if it is a summary.")
    is_summary = names.map(plain).isin(_SUMMARIES - _POOLINGS if kind == "model" else _SUMMARIES)
    summary_columns = cells.columns.map(plain).isin(_SUMMARIES if kind == "model" else _SUMMARIES - _POOLINGS)
    summary_columns |= _are_spreads(cells.columns)
    is_summary |= _are_spreads(names)
    if summaries := [*names[is_summary], *cells.columns[summary_columns]]:
        notes.append(f"Left out as a summary of the others: {some(summaries)}.")
    names, cells = names[~is_summary], cells.loc[~is_summary, ~summary_columns]
    if names.duplicated().any():
        raise InputError(f"the {kind} {some(names[names.duplicated()].unique())} has two rows. Give each one.")
    return _numbers(cells, options).set_axis(list(names))


def _are_spreads(names: Collection[str]) -> np.ndarray:
    """Such as `Ours_std` beside `Ours` or `Ours_mean`."""
    spreads = {plain(name).removesuffix("mean") + word for name in names for word in _SPREADS}
    return np.array([plain(name) in spreads for name in names], bool)


def _numbers(cells: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    cells = cells.replace(r"\s*(±|\+/?-)\s*([\d.,]+|N/A)\s*%?$", "", regex=True)
    cells = cells.replace(r"^[-\u2013\u2014]+$", "", regex=True)
    in_percent = cells.map(lambda cell: cell.endswith("%")).to_numpy(bool)
    numbers = to_numbers(cells.replace(r"\s*%$", "", regex=True), options, "Correct it, or leave it empty.")
    values = numbers.to_numpy(float)
    if in_percent.any() and (~in_percent & ~np.isnan(values)).any():
        raise InputError("some scores have a % sign and others have none. Write them all one way.")
    if np.isinf(values).any() or np.isnan(values).all():
        raise InputError("the scores must be finite numbers, and there must be some.")
    return numbers.astype(float) / (100 if in_percent.any() else 1)
