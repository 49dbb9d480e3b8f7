"""Where tasks run: in this process, or in worker processes that share each dataset by memory map."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import BrokenExecutor, Future
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import psutil
from joblib.externals.loky import ProcessPoolExecutor, process_executor

from milbench.bags import Bags, anonymous
from milbench.data.bagfile import read_bags, write_bags
from milbench.data.loading import Dataset
from milbench.evaluation.fitting import Outcome, Task, perform

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Workers:
    """Runs each task here and now. Subclasses run it elsewhere; a future that raises means a lost worker."""

    def capacity(self) -> int:
        return 1

    def submit(self, task: Task, dataset: Dataset) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(perform(task, unnamed(dataset.bags)))
        return future

    def release(self, future: Future[Outcome]) -> None:
        """The task is over, or is no longer wanted."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def unnamed(bags: Bags) -> Bags:
    """What any worker gets, so that a model sees the same wherever it runs."""
    bags = anonymous(bags)
    bags.feature_names = bags.class_names = None
    return bags


class LocalWorkers(Workers):
    """An executor a worker, so that one can die, or be killed at a time limit, without harming the others."""

    def __init__(self, jobs: int, only_built_in: bool) -> None:
        self.jobs, self.scratch = jobs, tempfile.TemporaryDirectory(prefix="milbench-")
        self.idle: list[Any] = []
        self.busy: dict[Future[Outcome], Any] = {}
        # A fork spares each worker seconds of imports. It is safe only where no thread can be holding a lock, which
        # cannot be known of torch or of a user's libraries.
        if only_built_in and sys.platform == "linux" and threading.active_count() == 1 and "torch" not in sys.modules:
            for _ in range(jobs):  # one by one, so that the earlier executors' threads are at rest
                self._start(1, multiprocessing.get_context("fork"))

    def _start(self, count: int, context: Any = None) -> None:
        """Waits for the workers, so that their imports count against no time limit."""
        setup = {"initializer": _serve, "initargs": (os.getpid(), sys.path), "env": _ONE_THREAD, "context": context}
        started = [ProcessPoolExecutor(1, **setup) for _ in range(count)]
        self.idle += started
        for greeting in [executor.submit(int) for executor in started]:
            greeting.exception()

    def capacity(self) -> int:
        self._start(self.jobs - len(self.idle) - len(self.busy))
        return self.jobs

    def submit(self, task: Task, dataset: Dataset) -> Future[Outcome]:
        file = dataset.file or Path(self.scratch.name) / f"{dataset.digest}.bags"
        if not file.exists():
            write_bags(file, unnamed(dataset.bags))
        executor = self.idle.pop()
        try:
            future = executor.submit(_perform, task, file)
        except BrokenExecutor as error:  # it died while idle
            future = Future()
            future.set_exception(error)
        self.busy[future] = executor
        return future

    def release(self, future: Future[Outcome]) -> None:
        executor = self.busy.pop(future)
        if future.done() and not future.exception():
            self.idle.append(executor)
        else:
            executor.shutdown(kill_workers=True)

    def __exit__(self, *exception: object) -> None:
        for executor in (*self.idle, *self.busy.values()):
            executor.shutdown(kill_workers=True)
        self.scratch.cleanup()


def _serve(parent: int, import_path: list[str]) -> None:
    def exit_with_parent() -> None:
        while os.getppid() == parent or (os.name == "nt" and psutil.pid_exists(parent)):
            time.sleep(0.5)
        os._exit(1)

    # loky restarts a worker that has grown by 300 MB, which importing torch or mapping a dataset is enough to do.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    sys.path[:] = import_path
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the coordinator's to handle
    threading.Thread(target=exit_with_parent, daemon=True).start()


@lru_cache(maxsize=2)
def _mapped(file: Path) -> Bags:
    return unnamed(read_bags(file, verify=False))


def _perform(task: Task, file: Path) -> Outcome:
    return perform(task, _mapped(file))
