"""Delimited text as people save it: any common separator and line end, decimal commas, titles and empty rows."""

import csv
import gzip
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, pairwise
from pathlib import Path

import pandas as pd

from milbench.errors import InputError, check_limit
from milbench.notes import Note, warning
from milbench.tables.cells import SAMPLE_ROWS, Head, holds_numbers, without_empty_rows
from milbench.tables.columns import check_column_count
from milbench.tables.faults import parsing
from milbench.tables.numbers import is_number, may_group_thousands, surely_decimal_comma
from milbench.tables.options import MAX_FEATURES, MAX_SMALL_TABLE_BYTES, TableOptions
from milbench.tables.packed import is_packed
from milbench.text import MISSING

LONGEST_LINE = 40 * MAX_FEATURES
# Spellings that pandas can turn into gaps as it parses. `to_numbers` finds any other, more slowly.
_GAPS = sorted({spelt for word in MISSING for spelt in (word, word.upper(), word.title())} | {"NaN"})
_SPLITS_TOO_FEW = (-1, 0)  # the merit of a separator that is none
_WIDE = 5000  # past this many columns, setting the spellings up for each costs more than it usually saves


def text_encoding(options: TableOptions) -> str:
    name = options.encoding or "utf-8"
    try:
        "".encode(name)
    except LookupError:
        raise InputError(f"Unknown --encoding {name!r}. Try cp1252, latin-1 or utf-16.") from None
    return "utf-8-sig" if name.lower().replace("-", "") == "utf8" else name


class TextTable:
    """`head` has the first rows; `body` reads the rest at pandas' speed. `notes` says what was decided on the way."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        self.path = path
        self.encoding = text_encoding(options)
        self.decimal = options.decimal
        self.unpacked = _unzipped(path) if path.suffix.lower() == ".zip" else None
        self.notes: list[Note] = []
        with self._open() as file:
            lines = _first_lines(file)
        self.separator = _separator([line[:2000] for line in lines if line.strip()][:40])
        self.head: Head = []
        with parsing("table"):
            for row in self._split(lines):
                check_column_count(len(row))
                self.head.append([cell.strip() for cell in row])
        if _lacks_index_name(self.head):
            self.head[0].insert(0, "")
        # A decimal comma that was given for other data, and that this file does not show, may not be its own.
        has_commas = any("," in cell for row in self.head for cell in row)
        self.mark_is_borrowed = self.decimal == "," and "decimal" in options.recalled and not has_commas
        if self.mark_is_borrowed and self.separator == ",":
            self.decimal = None

    def _open(self) -> io.TextIOWrapper:
        if is_packed(self.path):
            return io.TextIOWrapper(gzip.open(self.path), self.encoding, newline="")
        source = self.path.open("rb") if self.unpacked is None else io.BytesIO(self.unpacked)
        return io.TextIOWrapper(source, self.encoding, newline="")

    def _split(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)

    @contextmanager
    def _from_row(self, start: int) -> Iterator[io.TextIOWrapper]:
        """Rows are skipped as `head` counted them. pandas counts otherwise around quotes and bare carriage returns."""
        with self._open() as file:
            for _ in islice(self._split(file), start):
                pass
            yield file

    def body(self, start: int, text_columns: Collection[int] | None) -> pd.DataFrame:
        """Rows from `start`, indexed by their number in the file. None reads every column as text."""
        header_and_below = self.head[max(start - 1, 0) :]
        columns = range(max(map(len, header_and_below), default=1))
        texts = set(columns if text_columns is None else text_columns)
        sample = [cell for row in self.head[start:] for index, cell in enumerate(row) if index not in texts]
        commas = self.decimal == "," or (not self.decimal and any(map(surely_decimal_comma, sample)))
        frame = self._parse(start, columns, texts, commas)
        if not commas and not self.decimal and _has_decimal_commas(frame, texts):
            # They first appear far down, and change what a point means in the other columns too.
            commas = True
            frame = self._parse(start, columns, texts, commas)
        if self.mark_is_borrowed or (not commas and not self.decimal and self.separator in ";\t"):
            self._warn_of_points(sample)
        frame.index += start + 1
        frame.attrs |= {"decimal_commas": commas, "given_decimal": self.decimal}
        self._warn_of_quotes(frame, texts)
        return without_empty_rows(frame)

    def _parse(self, start: int, columns: range, texts: set[int], commas: bool) -> pd.DataFrame:
        if commas and self.separator == ",":  # pandas refuses one character as both, so `to_numbers` reads them
            texts = set(columns)
        with self._from_row(start) as file, warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            try:
                return pd.read_csv(
                    file,
                    sep=self.separator,
                    decimal="," if commas and self.separator != "," else ".",
                    header=None,
                    names=columns,
                    index_col=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    dtype=dict.fromkeys(texts, str),
                    keep_default_na=False,
                    na_values=_gaps(columns, texts),
                )
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                cause = str(error).rpartition("error: ")[2].strip()
                # pandas counts from where it began to read: lines from 1, and rows from 0.
                cause = re.sub(r"(?<=in line )\d+", lambda line: str(int(line[0]) + start), cause)
                cause = re.sub(r"(?<=at row )\d+", lambda row: str(int(row[0]) + start + 1), cause)
                raise InputError(f"{cause}. Give every row the same columns, and close any quote.") from error

    def _warn_of_points(self, sample: list[str]) -> None:
        """Semicolons and tabs are what spreadsheets write in countries where a point separates thousands."""
        pointed = [cell for cell in sample if "." in cell]
        if pointed and all(may_group_thousands(cell, ".") for cell in pointed):
            taken = "for a decimal mark. If it separates thousands, use --decimal with a comma"
            if self.decimal:
                taken = "to separate thousands, as in the training data. If it does not, use --decimal with a point"
            self.notes.append(warning(f"the point in numbers such as {pointed[0]} is taken {taken}."))

    def _warn_of_quotes(self, frame: pd.DataFrame, texts: set[int]) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        for index in sorted(texts & set(frame.columns)):
            column = frame[index].dropna().astype(str)
            has_line_end = column.str.contains("\n", regex=False) | column.str.contains("\r", regex=False)
            for row, cell in column[has_line_end].items():
                if cell.count(self.separator) >= max(frame.shape[1] - 1, 1):
                    text = (
                        f"a quoted cell in row {row} runs over {len(cell.splitlines())} lines, which look like rows "
                        "but are read as one cell. If they are rows, remove the stray quotes."
                    )
                    self.notes.append(warning(text))
                    return

    def first_short_row(self, start: int, width: int) -> int | None:
        """The number of the first row from `start` that has fewer than `width` cells and is not empty."""
        if self.separator != " ":  # counting separators clears most files far sooner than splitting them
            with self._from_row(start) as file:
                lines = (_outside_quotes(line) for line in file if not line.isspace())
                if all(line.count(self.separator) >= width - 1 for line in lines):
                    return None
        with self._from_row(start) as file, parsing("table"):
            for number, row in enumerate(self._split(file), start + 1):
                if len(row) < width and "".join(row).strip():
                    return number
        return None


def _outside_quotes(line: str) -> str:
    return "".join(line.split('"')[::2]) if '"' in line else line


def _gaps(columns: range, texts: set[int]) -> list[str] | dict[int, list[str]]:
    """What pandas is to take for a missing value, in all the columns or in each."""
    if len(columns) > _WIDE:
        return [""]
    # A row of nothing but NA must not pass for an empty one, so one column always keeps the word.
    keep_words = texts or {0}
    return {index: [""] if index in keep_words else _GAPS for index in columns}


def _first_lines(file: io.TextIOWrapper) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < SAMPLE_ROWS:
        line = file.readline(LONGEST_LINE)
        if not line:
            break
        if "\0" in line:
            raise InputError("this is not text, or it needs --encoding utf-16.")
        if len(line) == LONGEST_LINE:
            raise InputError(f"a line is past the limit of {LONGEST_LINE:,} characters. Give each instance its own.")
        lines.append(line)
        size += len(line)
        if size >= LONGEST_LINE and len(lines) >= 10:  # so that looking at a very wide table takes no time
            break
    return lines


def _lacks_index_name(head: Head) -> bool:
    """R's write.table numbers the rows, and leaves that column out of the header."""
    rows = [row for row in head[1:] if any(row)]
    if len(rows) < 2 or len(head[0]) < 2 or not any(row[-1] for row in rows):
        return False
    if not all(len(row) == len(head[0]) + 1 and row[0].isdecimal() and len(row[0]) < 12 for row in rows):
        return False
    return all(int(row[0]) < int(below[0]) for row, below in pairwise(rows))


def _has_decimal_commas(frame: pd.DataFrame, texts: set[int]) -> bool:
    for index, dtype in frame.dtypes.items():
        if holds_numbers(dtype) or index in texts:
            continue
        if any(isinstance(cell, str) and surely_decimal_comma(cell.strip()) for cell in frame[index].unique()):
            return True
    return False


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


def _separator(lines: list[str]) -> str:
    """The one that splits most rows, and leaves the most numbers whole."""

    def merit(separator: str) -> tuple[int, int]:
        rows = [next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True)) for line in lines]
        split = [row for row in rows if len(row) > 1]
        if 3 * len(split) < len(rows) or not split:  # titles and notes may be up to two thirds of the lines
            return _SPLITS_TOO_FEW
        numbers = sum(is_number(cell.strip()) for row in split for cell in row)
        return numbers, len(split)

    best = max("\t;|,", key=merit)
    return " " if merit(best) == _SPLITS_TOO_FEW else best
