"""Someone else's results: a table with a row a dataset and a column a model."""

from pathlib import Path

import numpy as np

from milbench.data.catalogue import catalogue
from milbench.data.options import ReadOptions
from milbench.errors import InputError, check_limit, some
from milbench.report.ranking import Scores
from milbench.tables.columns import SUMMARY_NAMES, plain
from milbench.tables.delimited import is_number, read_small_table, reading, to_numbers
from milbench.tasks import Metric

MAX_DATASETS = 10_000
_SUMMARIES = {*SUMMARY_NAMES, "rank", "meanrank", "averagerank", "avgrank"}
_POOLINGS = {"mean", "median", "sum"}  # as a column's name, these may well be models


def _find_header(head: list[list[str]]) -> int:
    """The first of the fullest rows; a header may leave its corner empty."""
    header = max(range(len(head)), key=lambda index: sum(map(bool, head[index][1:])))
    names = [name for name in head[header][1:] if name]
    if not names or all(is_number(name) and not name.isdigit() for name in names):
        raise InputError("the first row must name the models, after a first column of datasets.")
    return header


def read_scores(path: Path, metric: Metric, options: ReadOptions) -> tuple[Scores, list[str]]:
    with reading(path):
        table, notes = read_small_table(path, options, _find_header), []
        check_limit(len(table), MAX_DATASETS, "datasets", "Is this the right file?")
        if table.columns[0] in ("", "Unnamed: 0") and table.columns[1].lower() in (
            "dataset",
            "datasets",
            "data",
            "name",
        ):
            table = table.iloc[:, 1:]
            notes.append("The unnamed first column is taken for a row index, and left out.")
        names, cells = table.iloc[:, 0], table.iloc[:, 1:]
        if "" in cells.columns or (names == "").any():
            raise InputError("a row or a column of scores has no name. Name it.")
        if all(is_number(name) for name in names) and not all(name.isdigit() for name in names):
            raise InputError(f"the first column, {table.columns[0]!r}, holds scores. Put the datasets' names there.")
        is_summary = names.map(plain).isin(_SUMMARIES)
        summary_columns = cells.columns.map(plain).isin(_SUMMARIES - _POOLINGS)
        if doubtful := [name for name in cells.columns if plain(name) in _POOLINGS]:
            notes.append(f"The column {some(doubtful)} is taken for a model. Remove it if it is a summary.")
        if summaries := [*names[is_summary], *cells.columns[summary_columns]]:
            notes.append(f"Left out as a summary of the others: {some(summaries)}.")
        names, cells = names[~is_summary], cells.loc[~is_summary, ~summary_columns]
        if names.duplicated().any():
            raise InputError(f"the dataset {some(names[names.duplicated()])} has two rows. Give each one.")
        cells = cells.replace(r"\s*(±|\+/?-)\s*([\d.,]+|N/A)\s*%?$", "", regex=True).replace(
            r"^[-\u2013\u2014]+$", "", regex=True
        )
        in_percent = cells.map(lambda cell: cell.endswith("%")).to_numpy(bool)
        values = to_numbers(
            cells.replace(r"\s*%$", "", regex=True), options, "Correct it, or leave it empty."
        ).to_numpy(float)
        if in_percent.any() and (~in_percent & ~np.isnan(values)).any():
            raise InputError("some scores have a % sign and others have none. Write them all one way.")
        if np.isinf(values).any() or np.isnan(values).all():
            raise InputError("the scores must be finite numbers, and there must be some.")
    families = [catalogue()[name.lower()].family if name.lower() in catalogue() else name for name in names]
    return Scores(metric, list(names), families, list(cells.columns), values / (100 if in_percent.any() else 1)), notes
