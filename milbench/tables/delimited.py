"""Tables as people save them: any common separator, decimal commas, titles and empty rows."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from milbench.errors import InputError, check_limit, describe, some
from milbench.tables.options import MAX_FEATURES, MAX_SMALL_TABLE_BYTES, MAX_WORKBOOK_BYTES, TableOptions
from milbench.text import MISSING, as_text

SAMPLE_ROWS, LONGEST_LINE = 200, 40 * MAX_FEATURES
NUMBER = re.compile(r"[+\-\N{MINUS SIGN}]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Put the file's name before whatever goes wrong in reading it."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path}: this is not {getattr(error, 'encoding', 'such')} text. Name its encoding with --encoding, "
            "such as cp1252 or utf-16."
        ) from error
    except (InputError, ValueError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """For a library's parser, which may raise anything at a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"this is not a readable {kind} ({describe(error)[:160]}). Save it again.") from error


def refuse_lfs_pointer(path: Path) -> None:
    """A clone made without Git LFS has a few lines of text in place of each large file."""
    if path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(b"version https://git-lfs."):
        raise InputError("this is a Git LFS pointer, not the data. Fetch the file with `git lfs pull`.")


def text_encoding(options: TableOptions) -> str:
    name = options.encoding or "utf-8"
    try:
        "".encode(name)
    except LookupError:
        raise InputError(f"Unknown --encoding {name!r}. Try cp1252, latin-1 or utf-16.") from None
    return "utf-8-sig" if name.lower().replace("-", "") == "utf8" else name


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _unzipped(path: Path) -> bytes:
    """The archive's one file, in memory: its name is never used as a path."""
    with parsing("zip archive"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        # macOS adds hidden files of its own to an archive.
        members = [member for member in members if not Path(member.filename).name.startswith(".")]
        if len(members) != 1:
            raise InputError(f"the archive holds {len(members)} files. Unpack it, and name the table itself.")
        check_limit(members[0].file_size, MAX_SMALL_TABLE_BYTES, "bytes unpacked", "Is this the right file?")
        with archive.open(members[0]) as file:
            return file.read(members[0].file_size)


class TextTable:
    """`head` has the first rows as stripped text, empty ones included; `body` reads the rest at pandas' speed."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        self.path, self.encoding = path, text_encoding(options)
        self.unpacked = _unzipped(path) if path.suffix.lower() == ".zip" else None
        with self._open() as file:
            lines = list(islice(iter(lambda: file.readline(LONGEST_LINE), ""), SAMPLE_ROWS))
        if any("\0" in line for line in lines):
            raise InputError("this is not text, or it needs --encoding utf-16.")
        if any(len(line) == LONGEST_LINE for line in lines):
            raise InputError(f"a line is past the limit of {LONGEST_LINE:,} characters. Give each instance its own.")
        self.separator = _separator([line[:2000] for line in lines if line.strip()][:40])
        with parsing("table"):
            self.head = [[cell.strip() for cell in row] for row in self._split(lines)]
        check_limit(max(map(len, self.head), default=0), MAX_FEATURES + 10, "columns", "Reduce the features first.")
        self.commas: bool = self.separator != "," and options.decimal != "."

    def _source(self) -> Path | io.BytesIO:
        return self.path if self.unpacked is None else io.BytesIO(self.unpacked)

    def _open(self) -> io.TextIOWrapper:
        source = self._source()
        return io.TextIOWrapper(source.open("rb") if isinstance(source, Path) else source, self.encoding, newline="")

    def _split(self, lines: Any) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)

    def body(self, start: int, text_columns: Collection[int] | None) -> pd.DataFrame:
        """Rows from `start`, indexed by their number in the file. None reads every column as text."""
        columns = range(max(map(len, self.head[max(start - 1, 0) :]), default=1))
        text_columns = columns if text_columns is None else text_columns
        sample = [cell for row in self.head[start:] for index, cell in enumerate(row) if index not in text_columns]
        # A comma before three digits may separate thousands: such columns stay text, for `to_numbers` to judge.
        commas = self.commas and any(map(_surely_decimal_comma, sample))
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            try:
                frame = pd.read_csv(
                    self._source(),
                    sep=self.separator,
                    encoding=self.encoding,
                    decimal="," if commas else ".",
                    header=None,
                    names=columns,
                    index_col=False,
                    skiprows=start,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    dtype=dict.fromkeys(text_columns, str),
                    keep_default_na=False,
                    na_values=[""],
                )
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                cause = str(error).rpartition("error: ")[2].strip()
                raise InputError(f"{cause}. Give every row the same columns, and close any quote.") from error
        frame.index += start + 1
        frame.attrs["decimal_commas"] = commas
        return _without_empty_rows(frame)

    def first_short_row(self, start: int, width: int) -> int | None:
        with self._open() as file:
            rows = islice(enumerate(self._split(file), 1), start, None)
            return next((number for number, row in rows if len(row) < width and "".join(row).strip()), None)


class Workbook:
    """The same for the one sheet of an .xlsx file."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        with parsing("workbook"), warnings.catch_warnings(action="ignore"):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            check_limit(unpacked, MAX_WORKBOOK_BYTES, "bytes of workbook", "Save it as CSV.")
            sheets = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False, na_values=[""])
        filled = {name: sheet for name, sheet in sheets.items() if sheet.size}
        if len(filled) != 1:
            raise InputError(f"{len(filled)} sheets hold data ({some(filled)}). Save the table alone in a workbook.")
        (self.sheet,) = filled.values()
        self.sheet.index += 1
        self.head = [list(row) for row in as_texts(self.sheet.head(SAMPLE_ROWS)).to_numpy()]

    def body(self, start: int, text_columns: Collection[int] | None) -> pd.DataFrame:
        return _without_empty_rows(self.sheet.iloc[start:])

    def first_short_row(self, start: int, width: int) -> int | None:
        return None


def open_table(path: Path, options: TableOptions) -> TextTable | Workbook:
    refuse_lfs_pointer(path)
    table = (Workbook if path.suffix.lower() == ".xlsx" else TextTable)(path, options)
    if not any(map(any, table.head)):
        raise InputError("the file is empty.")
    return table


def as_texts(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.map(lambda value: "" if pd.isna(value) else as_text(value))


def read_small_table(path: Path, options: TableOptions, find_header: Callable[[list[list[str]]], int]) -> pd.DataFrame:
    """Every cell as text, under the names in the header. Columns with neither a name nor a value are left out."""
    check_limit(path.stat().st_size, MAX_SMALL_TABLE_BYTES, "bytes", "Is this the right file?")
    table = open_table(path, options)
    header = find_header(table.head)
    frame, names = as_texts(table.body(header + 1, None)), table.head[header]
    if frame.empty:
        raise InputError("there are no rows under the header.")
    names = names + [""] * (frame.shape[1] - len(names))
    check_distinct(names)
    frame.columns = pd.Index(names)
    return frame.loc[:, [bool(name) or bool(frame.iloc[:, index].any()) for index, name in enumerate(names)]]


def without_trailing_separators(frame: pd.DataFrame, keep: int = 1) -> pd.DataFrame:
    """A separator at the end of each line leaves an empty last column."""
    while frame.shape[1] > keep and frame.iloc[:, -1].isna().all():
        frame = frame.iloc[:, :-1]
    return frame


def check_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1 and name]:
        raise InputError(f"the column name {some(map(repr, repeated))} is repeated. Give each column its own.")


def to_numbers(frame: pd.DataFrame, options: TableOptions, remedy: str) -> pd.DataFrame:
    """Every column as numbers, with NaN for what is missing. The index holds the rows' numbers."""
    wordy = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
    if not wordy:
        return frame
    converted = frame.copy(deep=False)
    # pandas leaves numbers beside text in a column that it read in chunks.
    texts = {name: frame[name].dropna().astype(object) for name in wordy}
    texts = {
        name: cells[[not isinstance(cell, int | float) for cell in cells]].astype(str) for name, cells in texts.items()
    }
    texts = {name: cells.str.strip().str.replace("\N{MINUS SIGN}", "-") for name, cells in texts.items()}
    commas = options.decimal == "," or frame.attrs.get("decimal_commas", False)
    commas = commas or (not options.decimal and any(any(map(_surely_decimal_comma, cells)) for cells in texts.values()))
    for name, cells in texts.items():
        # Beside decimal commas, a point separates thousands or is a slip.
        spelt = cells.str.replace(".", "?").str.replace(",", ".") if commas else cells
        numbers = pd.to_numeric(spelt.str.lower().replace({"true": "1", "false": "0"}), errors="coerce")
        if (bad := numbers.isna() & ~cells.str.casefold().isin(MISSING)).any():
            row = bad.idxmax()
            where = f"Row {row}, column {name!r}: {cells[row][:40]!r}"
            if re.fullmatch(r"[+-]?[\d.,]+", cells[row]) and re.search("[.,]", cells[row]):
                raise InputError(
                    f"{where} is ambiguous. Remove thousands separators, and give the mark with --decimal."
                )
            raise InputError(f"{where} is not a number. {remedy}")
        column = pd.to_numeric(frame[name].astype(object).mask(frame.index.isin(cells.index))).astype(np.float64)
        column[cells.index] = numbers.astype(np.float64)
        converted[name] = column
    return converted


def _surely_decimal_comma(cell: str) -> bool:
    return "," in cell and is_number(cell) and not re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell)


def _separator(lines: list[str]) -> str:
    """The one that splits most rows, and leaves the most numbers whole."""

    def merit(separator: str) -> tuple[int, int]:
        rows = [next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True)) for line in lines]
        split = [row for row in rows if len(row) > 1]
        if 3 * len(split) < len(rows) or not split:
            return -1, 0
        return sum(is_number(cell.strip()) for row in split for cell in row), len(split)

    best = max("\t;|,", key=merit)
    return best if merit(best)[0] >= 0 else " "


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    def blank(column: pd.Series) -> pd.Series:
        return column.isna() if column.dtype.kind in "biuf" else column.isna() | (column.astype(str).str.strip() == "")

    empty = frame.index
    for name in frame.columns:
        if not len(empty := empty[blank(frame.loc[empty, name]).to_numpy()]):
            return frame
    return frame.drop(index=empty)
