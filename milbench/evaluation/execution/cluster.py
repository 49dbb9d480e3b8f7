"""Jobs on Dask distributed. Workers need milbench installed, and nothing else.

Data and a user's code travel as worker plugins: the scheduler hands each to every worker once, late joiners included,
so losing a worker loses no data.
"""

import importlib
import logging
import sys
import uuid
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import cast

from distributed import Client, Worker, WorkerPlugin, get_worker
from distributed import Future as RemoteFuture

from milbench.bags import Bags
from milbench.data.loading import Dataset
from milbench.errors import WorkError, check_limit
from milbench.evaluation.execution.jobs import Answer, Job, perform, unnamed
from milbench.evaluation.execution.workers import Workers
from milbench.models.numerics.footprint import data_bytes

CONNECT_SECONDS = 6
MAX_DATASET_BYTES = 4 * 10**9


class _Data(WorkerPlugin):
    def __init__(self, bags: Bags) -> None:
        self.bags = bags


class _Code(WorkerPlugin):
    def __init__(self, sources: dict[str, bytes]) -> None:
        self.sources = sources

    def setup(self, worker: Worker) -> None:
        self.folder = Path(worker.local_directory) / f"milbench-{uuid.uuid4().hex}"
        for name, source in self.sources.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(source)
        sys.path.insert(0, str(self.folder))
        importlib.invalidate_caches()

    def teardown(self, worker: Worker) -> None:
        """Forget the modules, or a later run of edited code would get these."""
        sys.path.remove(str(self.folder))
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(self.folder)):
                del sys.modules[name]


def _perform(job: Job, plugin: str) -> Answer:
    data = cast(_Data, get_worker().plugins[plugin])
    return perform(job, data.bags)


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WorkError(
            f"No Dask scheduler answers at {address}. Check the address, and that it is running."
        ) from error


class ClusterWorkers(Workers):
    in_background = True

    def __init__(self, scheduler: str | Client, sources: dict[str, bytes]) -> None:
        self.owns_client = isinstance(scheduler, str)
        self.client = _connect(scheduler) if isinstance(scheduler, str) else scheduler
        self.prefix = f"milbench-{uuid.uuid4().hex}"  # several runs may share a cluster
        self.plugins: list[str] = []
        self.remote: dict[Future[Answer], RemoteFuture] = {}
        if not self.client.nthreads():
            logging.getLogger(__name__).warning("The scheduler has no workers yet; waiting for one.")
        # One name for every run's code: registering it takes down what a killed run left behind.
        if sources:
            self._register("milbench-code", _Code(sources))

    def _register(self, name: str, plugin: WorkerPlugin) -> None:
        self.client.register_plugin(plugin, name=name)
        self.plugins.append(name)

    def capacity(self) -> int:
        """Twice the threads, so that no worker waits for a round trip."""
        try:
            return max(2, 2 * sum(self.client.nthreads().values()))
        except Exception as error:
            raise WorkError(
                "The Dask scheduler stopped answering. Finished folds are stored: run again to resume."
            ) from error

    def submit(self, job: Job, dataset: Dataset) -> Future[Answer]:
        name = f"{self.prefix}-{id(dataset)}"
        if name not in self.plugins:
            size = int(data_bytes(dataset.bags))
            check_limit(size, MAX_DATASET_BYTES, "bytes for a cluster", "Run it on one machine.")
            self._register(name, _Data(unnamed(dataset.bags)))
        future: Future[Answer] = Future()

        def relay(remote: RemoteFuture) -> None:
            try:
                future.set_result(remote.result())
            except WorkError as error:
                future.set_exception(error)
            except BaseException as error:  # the worker was lost, or the job cancelled
                future.set_exception(RuntimeError(str(error)))

        self.remote[future] = self.client.submit(_perform, job, name, pure=False)
        self.remote[future].add_done_callback(relay)
        return future

    def release(self, future: Future[Answer]) -> None:
        remote = self.remote.pop(future)
        if not future.done():
            remote.cancel()

    def __exit__(self, *exception: object) -> None:
        with suppress(Exception):  # the scheduler may be what failed
            self.client.cancel(list(self.remote.values()))
            for name in self.plugins:
                self.client.unregister_worker_plugin(name)
        if self.owns_client:
            self.client.close()
