"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from typer import Option

from milbench.cli.console import progress
from milbench.data.options import ReadOptions

Models = Annotated[
    list[str],
    Option(
        "--model",
        "-m",
        metavar="MODEL",
        help="A name (dpminn:routing=1), a group (slide), or file.py:Class. Repeatable.",
    ),
]
Datasets = Annotated[
    list[str], Option("--dataset", "-d", metavar="DATASET", help="A name, a suite or a path. Repeatable.")
]
Folds = Annotated[int, Option(help="Folds of cross-validation.")]
Repeats = Annotated[int, Option(help="Times to repeat it, with other folds.")]
Seed = Annotated[int, Option(help="Decides the folds and every fit's randomness.")]
Jobs = Annotated[int | None, Option(help="Worker processes. Default: the cores available, memory allowing.")]
Results = Annotated[Path | None, Option(help="The results folder. Default: MILBENCH_RESULTS, else ./milbench-results.")]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="Stop a model that takes longer on one dataset.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Pooled = Annotated[bool, Option("--pooled", help="Compute metrics over each repeat's scores, not each fold's.")]
Tune = Annotated[bool, Option("--tune", help="Search the model's grid by cross-validation on the training bags.")]
Output = Annotated[Path | None, Option("--output", "-o", help="Write to this file, not standard output.")]
Cache = Annotated[Path | None, Option(help="The dataset cache. Default: MILBENCH_CACHE, else the platform's.")]
Mirror = Annotated[str | None, Option(help="A folder or URL to get datasets from. Default: MILBENCH_MIRROR.")]
Encoding = Annotated[str | None, Option(help="The encoding of text files. Default: UTF-8.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, . or , where a file leaves it open.")]


class DataAccess(NamedTuple):
    options: ReadOptions
    sources: Any


def _data_access(
    labels: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="The sheet of a folder's labels. Repeat it to join sheets. Default: labels.csv."),
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet to read in an Excel workbook.")] = None,
    bag_column: Annotated[str | None, Option(help="The column of bag ids.")] = None,
    label_column: Annotated[str | None, Option(help="The column of labels.")] = None,
    task: Annotated[
        Literal["binary", "multiclass", "regression", "survival"] | None,
        Option(
            metavar="NAME",
            case_sensitive=False,
            help="binary, multiclass, regression or survival. Default: as the labels suggest.",
        ),
    ] = None,
    time_column: Annotated[str | None, Option(help="For survival: the column of times.")] = None,
    event_column: Annotated[str | None, Option(help="For survival: 1 where the event happened.")] = None,
    censored_column: Annotated[str | None, Option(help="In place of --event-column: 1 where it was not seen.")] = None,
    group_column: Annotated[
        str | None,
        Option(help="Bags that share a value here stay in one fold. Default: the patient column; none turns it off."),
    ] = None,
    merge_by: Annotated[
        str | None, Option(metavar="COLUMN", help="Make one bag of the slides that share a value here.")
    ] = None,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Leave out listed slides that have no file or no label.")
    ] = False,
    ignore_column: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that is no feature. Repeatable.")
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The positive label; all others are negative.")
    ] = None,
    layout: Annotated[str | None, Option(help="For files without names: label-bag-csv, uci-musk or mat-cell.")] = None,
    impute: Annotated[Literal["median"] | None, Option(help="Fill missing values from the training bags.")] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    cache: Cache = None,
    mirror: Mirror = None,
) -> DataAccess:
    from milbench.data.catalogue.sources import Sources

    options = ReadOptions(
        label_files=tuple(labels or ()),
        sheet=sheet,
        merge_by=merge_by,
        skip_missing=skip_missing,
        bag_column=bag_column,
        label_column=label_column,
        task=task,
        time_column=time_column,
        event_column=event_column,
        censored_column=censored_column,
        group_column=group_column,
        ignore_columns=tuple(ignore_column or ()),
        layout=layout,
        positive=positive,
        encoding=encoding,
        decimal=decimal,
        allow_missing=impute is not None,
    )
    return DataAccess(options, Sources(cache, mirror, progress=progress()))


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading data, gathered into its first parameter."""
    own, shared = (inspect.signature(function).parameters for function in (command, _data_access))

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        command(_data_access(**{name: given.pop(name) for name in shared}), **given)

    wrapper.__signature__ = inspect.Signature([*list(own.values())[1:], *shared.values()])  # type: ignore[attr-defined]
    wrapper.__annotations__ = command.__annotations__ | _data_access.__annotations__
    return wrapper
