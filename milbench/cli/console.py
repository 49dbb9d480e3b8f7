"""Results go to standard output; progress, notes and warnings go to standard error."""

import json
import logging
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from milbench.errors import InputError
from milbench.files import write_text
from milbench.progress import Progress
from milbench.text import printable

SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def width() -> int:
    return max(shutil.get_terminal_size().columns, 50)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=1, allow_nan=False))


def deliver(text: str, output: Path | None) -> None:
    if output is None:
        sys.stdout.write(text)
    else:
        write_text(output, text)
        say(f"Wrote {output}")


def check_outputs(outputs: list[Path | None], inputs: list[Any]) -> None:
    """Before any work: an output must not replace an input, another output or a folder."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken or (path.exists() and not path.is_file()):
            raise InputError(f"{path} is an input, another output or not a plain file. Write to another name.")
        taken.add(path.resolve())


def check_text(*paths: Path | None) -> None:
    """Text under such a name would not open."""
    for path in filter(None, paths):
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".docx", ".doc", ".parquet", ".pdf", ".png", ".svg"):
            raise InputError(f"Cannot write {path}: this output is text. Give it another ending, such as .csv.")


def check_picture(path: Path | None) -> None:
    if path is not None and path.suffix.lower() not in (".svg", ".pdf", ".png"):
        raise InputError(f"Cannot draw {path}. Give a name that ends in .svg, .pdf or .png.")


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


def show_log() -> None:
    logger = logging.getLogger("milbench")
    logger.handlers = [_Log()]
    logger.setLevel(logging.INFO)


class _Bar(Progress):
    def start(self, label: str, total: int | None, unit: str) -> None:
        from rich import progress
        from rich.console import Console

        count = progress.DownloadColumn() if unit == "bytes" else progress.MofNCompleteColumn()
        columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn(), count
        self.bar = progress.Progress(
            *columns, progress.TimeRemainingColumn(), console=Console(stderr=True), transient=True
        )
        self.task = self.bar.add_task(label, total=total)
        self.bar.start()

    def advance(self, amount: int = 1) -> None:
        self.bar.advance(self.task, amount)

    def finish(self) -> None:
        self.bar.stop()


class _Lines(Progress):
    def start(self, label: str, total: int | None, unit: str) -> None:
        self.label, self.total, self.unit, self.done = label, total, unit, 0
        self.started = self.last_line = time.monotonic()
        say(f"{label}: {total:,} {unit}" if total else label)

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        if self.total and 0 < self.done < self.total and time.monotonic() - self.last_line > SECONDS_BETWEEN_LINES:
            self.last_line = time.monotonic()
            left = (self.last_line - self.started) * (self.total / self.done - 1)
            say(f"{self.label}: {self.done:,} of {self.total:,} {self.unit}, about {left:,.0f} s left")


def progress() -> Progress:
    return _Bar() if sys.stderr.isatty() else _Lines()
