"""Choosing the reader for a path or a Python object."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from milbench.bags import Bags
from milbench.data.options import MAX_FILE_BYTES, ReadOptions
from milbench.data.readers.arff import read_arff
from milbench.data.readers.folder import read_folder
from milbench.data.readers.matlab import read_matlab
from milbench.data.readers.objects import read_bags
from milbench.data.readers.table import read_frame, read_parquet, read_table
from milbench.data.readers.three_files import is_three_files, read_three_files
from milbench.errors import InputError, check_limit, unknown_name
from milbench.locations import cache_folder
from milbench.tables.delimited import reading

_BY_SUFFIX: dict[str, Callable[[Path, ReadOptions], Bags]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".xlsx"), read_table),
    ".parquet": read_parquet,
    ".arff": read_arff,
    ".mat": read_matlab,
}
_BY_LAYOUT = {
    "label-bag-csv": read_table,
    "uci-musk": read_table,
    "three-files": read_three_files,
    "mat-cell": read_matlab,
    "prtools": read_matlab,
}


def read_path(path: Path, options: ReadOptions, cache: Path | None = None) -> Bags:
    if options.layout and options.layout not in _BY_LAYOUT:
        raise unknown_name("layout", options.layout, _BY_LAYOUT)
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal is . or , and not {options.decimal!r}.")
    with reading(path):
        if path.is_dir() and not is_three_files(path):
            return read_folder(path, options, cache_folder(cache))
        check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes in one file", "Use a folder with a file a bag.")
        by_name = read_three_files if path.is_dir() else _BY_SUFFIX.get(path.suffix.lower())
        if (reader := _BY_LAYOUT[options.layout] if options.layout else by_name) is None:
            raise InputError(
                f"unknown kind of file. Use one of {', '.join(_BY_SUFFIX)}, or a folder with a file a bag."
            )
        return reader(path, options)


def read_object(data: Any, labels: Any, options: ReadOptions) -> Bags:
    """A DataFrame with a row an instance; or Bags, or a list of matrices, with a label a bag."""
    with reading("The data"):
        if isinstance(data, pd.DataFrame):
            if labels is not None:
                raise InputError("a DataFrame carries its labels in a column; leave out `labels`.")
            return read_frame(data, options)
        return read_bags(data, labels, options)
