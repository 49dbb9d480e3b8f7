"""Where jobs run: in this process, or in worker processes that share each dataset by memory map."""

import gc
import math
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.context import BaseContext
from pathlib import Path
from typing import Self

import psutil
from loky import ProcessPoolExecutor, process_executor

from milbench.bags import Bags
from milbench.data.cache.bagfile import read_bags, write_bags
from milbench.data.loading import Dataset
from milbench.errors import WorkError
from milbench.evaluation.execution.jobs import Answer, Job, perform, perform_in_worker, unnamed
from milbench.models.user.importing import has_run_users_code

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_FOR_MODULES = ("milbench.models.user.trials", "milbench.models.trainers.pytorch.module_recipe.fitting")
MOST_FORKED_EARLY = 8  # each costs a moment, and the run may turn out to need none
MOST_GROWTH = 3e8  # bytes; loky's own limit for a worker
_forked_early: list["LocalWorkers"] = []


class Workers:
    """Runs each job here and now; subclasses run it elsewhere. Any error but a WorkError means a lost worker."""

    in_background = False

    def capacity(self) -> int:
        return 1

    def prepare(self, job: Job, waiting: int) -> None:
        """Make ready for the job, which is the first of so many. No time limit runs meanwhile."""

    def submit(self, job: Job, dataset: Dataset) -> Future[Answer]:
        future: Future[Answer] = Future()
        try:
            future.set_result(perform(job, dataset.bags))
        except WorkError as error:
            future.set_exception(error)
        return future

    def release(self, future: Future[Answer]) -> None:
        """The job is over, or is no longer wanted."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class LocalWorkers(Workers):
    """One executor per worker, so that one can die, or be killed at a time limit, without harming the others."""

    in_background = True

    def __init__(self, count: int, only_built_in: bool, needs_torch: bool) -> None:
        self.count = count
        self.scratch = tempfile.TemporaryDirectory(prefix="milbench-", ignore_cleanup_errors=True)
        self.first_import = "torch" if needs_torch else "milbench"
        self.idle: list[ProcessPoolExecutor] = []
        self.busy: dict[Future[Answer], ProcessPoolExecutor] = {}
        self.signatures: dict[ProcessPoolExecutor, str] = {}  # of the user's code that each has run
        self.files: dict[int, Path] = {}  # by the id of bags that have no cache file
        # loky replaces a worker that has grown by 300 MB between two jobs, which loses nothing.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        # Of the workers that were forked early: each one's process, and the memory at which it is to be replaced.
        self.limits: dict[ProcessPoolExecutor, tuple[psutil.Process, float]] = {}
        if _forked_early:
            self._adopt(_forked_early.pop())
        elif only_built_in and _may_fork():
            self.start_missing(count, multiprocessing.get_context("fork"))

    def _adopt(self, early: "LocalWorkers") -> None:
        self.scratch.cleanup()
        self.scratch = early.scratch
        while early.idle and len(self.idle) < self.count:
            executor = early.idle.pop()
            self.idle.append(executor)
            with suppress(BrokenExecutor):  # a worker that has died is found when it is given a job
                process = psutil.Process(executor.submit(_catch_up, sys.path).result())
                self.limits[executor] = (process, math.inf)
        for executor in early.idle:
            executor.shutdown(kill_workers=True)

    def _has_grown(self, executor: ProcessPoolExecutor) -> bool:
        """Since its first job."""
        if executor not in self.limits:
            return False
        process, limit = self.limits[executor]
        try:
            resident = process.memory_info().rss
        except psutil.NoSuchProcess:
            return True
        if limit == math.inf:
            self.limits[executor] = (process, resident + MOST_GROWTH)
        return bool(resident > limit)

    def start_missing(self, wanted: int, context: BaseContext | None = None) -> None:
        """Start workers until so many are idle, or there are `count`, and wait for their first imports."""
        missing = min(wanted, self.count - len(self.busy)) - len(self.idle)
        imports = [self._start(context) for _ in range(missing)]
        for future in imports:
            future.exception()  # waits; a worker that has died is found when it is given a job

    def _start(self, context: BaseContext | None) -> Future[None]:
        arguments = os.getpid(), sys.path, self.scratch.name
        executor = ProcessPoolExecutor(1, initializer=_serve, initargs=arguments, env=_ONE_THREAD, context=context)
        self.idle.append(executor)
        if context:
            executor.submit(int).exception()  # its threads are then at rest, for the next fork
        return executor.submit(_import, self.first_import)

    def capacity(self) -> int:
        return self.count

    def prepare(self, job: Job, waiting: int) -> None:
        """A user's code may have patched anything, so a worker that has run it serves no other model."""
        for executor in list(self.idle):
            if self.signatures.get(executor) not in (None, "", job.code.signature):
                self.idle.remove(executor)
                self._stop(executor)
        self.start_missing(waiting)

    def _stop(self, executor: ProcessPoolExecutor) -> None:
        self.signatures.pop(executor, None)
        executor.shutdown(kill_workers=True)

    def submit(self, job: Job, dataset: Dataset) -> Future[Answer]:
        return self.submit_file(job, dataset.file or self.file_of(dataset.bags))

    def submit_file(self, job: Job, file: Path) -> Future[Answer]:
        executor = self.idle.pop()
        self.signatures[executor] = job.code.signature
        try:
            future = executor.submit(_perform, job, file.absolute())
        except BrokenExecutor as error:  # it died while idle
            future = Future()
            future.set_exception(error)
        self.busy[future] = executor
        return future

    def file_of(self, bags: Bags) -> Path:
        if id(bags) not in self.files:
            file = Path(self.scratch.name) / f"{len(self.files)}.bags"
            write_bags(file, unnamed(bags))
            self.files[id(bags)] = file
        return self.files[id(bags)]

    def release(self, future: Future[Answer]) -> None:
        executor = self.busy.pop(future)
        if future.done() and isinstance(future.exception(), WorkError | None) and not self._has_grown(executor):
            self.idle.append(executor)
        else:
            self._stop(executor)

    def __exit__(self, *exception: object) -> None:
        for executor in (*self.idle, *self.busy.values()):
            executor.shutdown(kill_workers=True)
        self.scratch.cleanup()


def _may_fork() -> bool:
    """A fork spares each worker seconds of imports.

    It is safe only where no thread can be holding a lock, which cannot be known of torch once anything may have used
    it, or of a user's libraries.
    """
    return sys.platform == "linux" and threading.active_count() == 1 and "torch" not in sys.modules


@contextmanager
def forked_early(count: int) -> Iterator[None]:
    """Import torch and fork workers now, before a user's file runs. The next `LocalWorkers` takes them over.

    Otherwise they would repeat all of this process's imports, and only once it has finished with them.
    """
    if not _may_fork() or has_run_users_code():
        yield
        return
    early = LocalWorkers(min(count, MOST_FORKED_EARLY), only_built_in=False, needs_torch=True)
    for module in _FOR_MODULES:
        import_module(module)
    _forked_early.append(early)
    try:
        early.start_missing(count, multiprocessing.get_context("fork"))
        yield
    finally:
        if _forked_early:
            _forked_early.pop().__exit__()


def _catch_up(import_path: list[str]) -> int:
    """Make a worker that was forked early like one that is started now. Returns its process's id."""
    sys.path[:] = import_path
    os.environ.update(_ONE_THREAD)
    sys.modules["torch"].set_num_threads(1)
    # loky would replace it by another fork, and the coordinator has run a user's code since.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    return os.getpid()


def wait_for_end(process: psutil.Process) -> None:
    """`os.getppid` would not do: on Windows it keeps naming a parent that has died."""
    with suppress(psutil.NoSuchProcess):
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)


def _serve(parent: int, import_path: list[str], scratch: str) -> None:
    def exit_with_parent(process: psutil.Process) -> None:
        wait_for_end(process)
        shutil.rmtree(scratch, ignore_errors=True)  # a parent that was killed could not
        os._exit(1)

    gc.freeze()  # what has been imported stays, and looking through it would slow every collection
    sys.path[:] = import_path
    os.dup2(2, 1)  # standard output is for the coordinator's results, whatever a model's C library prints
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the coordinator's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork inherits the coordinator's handler
    threading.Thread(target=exit_with_parent, args=(psutil.Process(parent),), daemon=True).start()


def _import(module: str) -> None:
    import_module(module)


def _perform(job: Job, file: Path) -> Answer:
    return perform_in_worker(job, read_bags(file, verify=False))
