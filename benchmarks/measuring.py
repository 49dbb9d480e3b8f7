"""Timing a whole process, and watching its memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil


class Run(NamedTuple):
    seconds: float
    out: str
    largest_process: int  # peak resident bytes of any one process
    private: int  # peak bytes of all the processes together, without mapped files


def python(*arguments: object, watch: bool = False, **environment: str) -> Run:
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | environment
    largest = private = 0
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=out, stderr=err, env=environment)
        while watch and process.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                usage = [member.memory_info() for member in (parent, *parent.children(recursive=True))]
                largest = max(largest, *(use.rss for use in usage))
                private = max(private, sum(use.rss - getattr(use, "shared", 0) for use in usage))
            time.sleep(0.02)
        code = process.wait()
        seconds = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        if code:
            sys.exit(err.read())
        return Run(seconds, out.read(), largest, private)


def at_once(commands: Sequence[Sequence[object]]) -> list[Run]:
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda arguments: python(*arguments), commands))


def milbench_run(command: str, results: str | Path | None = None, **options: Any) -> Run:
    """`milbench run`, which trains every fold. Unless a folder is given, the results are thrown away."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = *command.split(), "--json", "--force", "--results", results or scratch
        return python("-m", "milbench", "run", *arguments, **options)
