"""Results go to standard output; progress, notes and warnings go to standard error."""

import json
import logging
import os
import shutil
import sys
import time
from pathlib import Path
from typing import TextIO

from milbench.cli.outputs import check_outputs, check_picture, check_plot, check_text
from milbench.files import STANDARD_OUTPUT, write_text
from milbench.progress import Progress
from milbench.text import printable

__all__ = ["check_outputs", "check_picture", "check_plot", "check_text"]

SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def counted(number: int, plural: str) -> str:
    return f"{number:,} {plural.removesuffix('s') if number == 1 else plural}"


def width() -> int:
    return max(shutil.get_terminal_size().columns, 50)


def print_json(content: object) -> None:
    print(json.dumps(content, indent=1, allow_nan=False))


def is_standard_output(output: Path | None) -> bool:
    """No name, `-`, or a name for what standard output already leads to, such as /dev/stdout."""
    return output is None or output == STANDARD_OUTPUT or _leads_to(sys.stdout, output)


def _leads_to(stream: TextIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(stream.fileno()), path.stat())
    except (OSError, ValueError):
        return False


def deliver(text: str, output: Path | None) -> None:
    # Replacing the file behind one of our own streams would lose whatever else is written to it.
    if output is None or is_standard_output(output):
        sys.stdout.write(text)
    elif _leads_to(sys.stderr, output):
        sys.stderr.write(text)
    else:
        write_text(output, text)
        say(f"Wrote {output}")


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage())


def show_log() -> None:
    logger = logging.getLogger("milbench")
    logger.handlers = [_Log()]
    logger.setLevel(logging.INFO)


class _Bar(Progress):
    """For a terminal."""

    def start(self, label: str, total: int | None, unit: str) -> None:
        from rich import progress
        from rich.console import Console

        count = progress.DownloadColumn() if unit == "bytes" else progress.MofNCompleteColumn()
        self.bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            count,
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
        )
        self.task = self.bar.add_task(label, total=total)
        self.bar.start()

    def advance(self, amount: int = 1) -> None:
        self.bar.advance(self.task, amount)

    def finish(self) -> None:
        self.bar.stop()


class _Lines(Progress):
    """For a log file, which a bar would fill with control codes."""

    def start(self, label: str, total: int | None, unit: str) -> None:
        self.label = label
        self.total = total
        self.unit = unit
        self.done = 0
        self.started = time.monotonic()
        self.last_line = self.started
        say(f"{label}: {counted(total, unit)}" if total else label)

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        if self.done == self.total or time.monotonic() - self.last_line < SECONDS_BETWEEN_LINES:
            return
        self.last_line = time.monotonic()
        if not self.total:
            say(f"{self.label}: {counted(self.done, self.unit)} so far")
            return
        line = f"{self.label}: {self.done:,} of {self.total:,} {self.unit}"
        # The first tenth pays for starting the workers, and would make any estimate far too long.
        if 10 * self.done >= self.total:
            elapsed = self.last_line - self.started
            seconds_left = elapsed * (self.total / self.done - 1)
            line += f", about {seconds_left:,.0f} s left"
        say(line)


def progress() -> Progress:
    return _Bar() if sys.stderr.isatty() else _Lines()
