"""Choosing the reader for a path or a Python object."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from milbench.bags import Bags
from milbench.data.cohorts.sheets.files import sheet_paths
from milbench.data.cohorts.slides import choose_cohort
from milbench.data.options import MAX_FILE_BYTES, ReadOptions
from milbench.data.readers.arff import read_arff
from milbench.data.readers.birdsong import BIRDSONG_FILES, read_birdsong
from milbench.data.readers.folder import read_folder
from milbench.data.readers.matlab import read_matlab
from milbench.data.readers.objects import read_bags
from milbench.data.readers.table import read_frame, read_parquet, read_table
from milbench.data.readers.three_files import is_three_files, read_three_files
from milbench.errors import InputError, unknown_name
from milbench.files import find_file
from milbench.locations import cache_folder
from milbench.tables.faults import blaming_file
from milbench.tables.packed import TEXT_ENDINGS, check_file_size, ending

_BY_SUFFIX: dict[str, Callable[[Path, ReadOptions], Bags]] = {
    **dict.fromkeys((*TEXT_ENDINGS, ".xlsx"), read_table),
    ".parquet": read_parquet,
    ".arff": read_arff,
    ".mat": read_matlab,
}
_THREE_FILES = ("data.csv", "bagids.csv", "labels.csv")
_BY_LAYOUT = {
    "label-bag-csv": read_table,
    "uci-musk": read_table,
    "three-files": read_three_files,
    "hja-birdsong": read_birdsong,
    "mat-cell": read_matlab,
    "prtools": read_matlab,
}


def read_path(path: Path, options: ReadOptions, cache: Path | None = None) -> Bags:
    return read_with_inputs(path, options, cache)[0]


def read_with_inputs(path: Path, options: ReadOptions, cache: Path | None) -> tuple[Bags, list[Path]]:
    """The bags, and the files that they were read from."""
    if options.layout and options.layout not in _BY_LAYOUT:
        raise unknown_name("layout", options.layout, _BY_LAYOUT)
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal is . or , and not {options.decimal!r}.")
    with blaming_file(path):
        if path.is_dir() and options.layout == "hja-birdsong":
            return read_birdsong(path, options), [path / name for name in BIRDSONG_FILES]
        if path.is_dir() and not is_three_files(path):
            cohort = choose_cohort(path, options)
            bags = read_folder(path, cohort, options, cache_folder(cache))
            return bags, [*sheet_paths(path, options), *cohort.paths()]
        if options.label_files:
            raise InputError("it carries its own labels. --labels is for a folder with one file per bag: leave it out.")
        check_file_size(path, MAX_FILE_BYTES, "bytes in one file", "Use a folder with one file per bag.")
        by_name = read_three_files if path.is_dir() else _BY_SUFFIX.get(ending(path))
        if options.layout and "layout" in options.recalled and by_name not in (None, _BY_LAYOUT[options.layout]):
            options = replace(options, layout=None)
        reader = _BY_LAYOUT[options.layout] if options.layout else by_name
        if reader is None:
            raise InputError(
                f"unknown kind of file. Use one of {', '.join(_BY_SUFFIX)}, .csv.gz, or a folder with one file per bag."
            )
        files = [find_file(path, name) for name in _THREE_FILES] if path.is_dir() else [path]
        return reader(path, options), [file for file in files if file]


def read_object(data: Any, labels: Any, options: ReadOptions) -> Bags:
    """A DataFrame with one row per instance; or Bags, or a list of matrices, with one label per bag."""
    with blaming_file("The data"):
        if isinstance(data, pd.DataFrame):
            if labels is not None:
                raise InputError("a DataFrame carries its labels in a column; leave out `labels`.")
            return read_frame(data, options)
        return read_bags(data, labels, options)
