"""Jobs on Dask distributed. Workers need milbench installed, and nothing else.

Data travels as a worker plugin: the scheduler hands it to every worker once, late joiners included, so losing a worker
loses no data. A user's code travels with each job.
"""

import logging
import multiprocessing
import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import cast

from distributed import Client, Worker, WorkerPlugin, get_worker
from distributed import Future as RemoteFuture
from distributed.comm import get_address_host

from milbench.bags import Bags
from milbench.data.loading import Dataset
from milbench.errors import InputError, WorkError, check_limit
from milbench.evaluation.execution.devices import device_in_turn
from milbench.evaluation.execution.jobs import Answer, Job, perform, unnamed
from milbench.evaluation.execution.workers import LocalWorkers, Workers
from milbench.models.numerics.footprint import data_bytes
from milbench.models.user.shipping import NeedsNewProcess

CONNECT_SECONDS = 6
MAX_DATASET_BYTES = 4 * 10**9


class _Data(WorkerPlugin):
    def __init__(self, bags: Bags) -> None:
        self.bags = bags


class _Processes(WorkerPlugin):
    """A user's code runs in a child of the Dask worker, one per thread, so that its patches end with that child."""

    def setup(self, worker: Worker) -> None:
        self.by_thread: dict[int, LocalWorkers] = {}
        multiprocessing.current_process().daemon = False  # a nanny's worker could otherwise have no children

    def perform(self, job: Job, bags: Bags) -> Answer:
        thread = threading.get_ident()
        if thread not in self.by_thread:
            self.by_thread[thread] = LocalWorkers(1, only_built_in=False, needs_torch=False)
        workers = self.by_thread[thread]
        workers.prepare(job, waiting=1)
        future = workers.submit_file(job, workers.file_of(bags))
        try:
            return future.result()
        finally:
            workers.release(future)

    def teardown(self, worker: Worker) -> None:
        for workers in self.by_thread.values():
            workers.__exit__()


def turn_on_its_machine(address: str, addresses: Sequence[str]) -> int:
    """How many of the workers at `addresses` share this one's machine, and come before it."""
    host = get_address_host(address)
    return sum(other < address and get_address_host(other) == host for other in addresses)


def _perform(job: Job, data_plugin: str, processes_plugin: str, devices: list[str], addresses: list[str]) -> Answer:
    worker = get_worker()
    if job.device:
        try:
            job = replace(job, device=device_in_turn(devices, turn_on_its_machine(worker.address, addresses)))
        except InputError as error:
            raise WorkError(f"On the worker at {worker.address}: {error}") from None
    plugins = worker.plugins
    bags = cast(_Data, plugins[data_plugin]).bags
    if job.code.signature:
        return cast(_Processes, plugins[processes_plugin]).perform(job, bags)
    return perform(job, bags)


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WorkError(
            f"No Dask scheduler answers at {address}. Check the address, and that it is running."
        ) from error


class ClusterWorkers(Workers):
    in_background = True

    def __init__(self, scheduler: str | Client, devices: list[str]) -> None:
        self.devices = devices
        self.addresses: list[str] = []  # of the workers, when they were last counted
        self.owns_client = isinstance(scheduler, str)
        self.client = _connect(scheduler) if isinstance(scheduler, str) else scheduler
        self.prefix = f"milbench-{uuid.uuid4().hex}"  # several runs may share a cluster
        self.plugins: list[str] = []
        self.remote: dict[Future[Answer], RemoteFuture] = {}
        if not self.client.nthreads():
            logging.getLogger(__name__).warning("The scheduler has no workers yet; waiting for one.")

    def _register(self, name: str, plugin: WorkerPlugin) -> None:
        self.client.register_plugin(plugin, name=name)
        self.plugins.append(name)

    def capacity(self) -> int:
        """Twice the threads, so that no worker waits for a round trip."""
        try:
            threads = self.client.nthreads()
        except Exception as error:
            raise WorkError(
                "The Dask scheduler stopped answering. Finished folds are stored: run again to resume."
            ) from error
        self.addresses = list(threads)
        return max(2, 2 * sum(threads.values()))

    def submit(self, job: Job, dataset: Dataset) -> Future[Answer]:
        name = f"{self.prefix}-{id(dataset)}"
        if name not in self.plugins:
            size = int(data_bytes(dataset.bags))
            check_limit(size, MAX_DATASET_BYTES, "bytes for a cluster", "Run it on one machine.")
            self._register(name, _Data(unnamed(dataset.bags)))
        processes = f"{self.prefix}-processes"
        if job.code.signature and processes not in self.plugins:
            self._register(processes, _Processes())
        future: Future[Answer] = Future()

        def relay(remote: RemoteFuture) -> None:
            try:
                future.set_result(remote.result())
            except (WorkError, NeedsNewProcess) as error:
                future.set_exception(error)
            except BaseException as error:  # the worker was lost, or the job cancelled
                future.set_exception(RuntimeError(str(error)))

        arguments = job, name, processes, self.devices, self.addresses
        self.remote[future] = self.client.submit(_perform, *arguments, pure=False)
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
