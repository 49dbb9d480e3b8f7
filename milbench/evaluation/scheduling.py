"""Feeding tasks to workers: the longest cells first, within time and memory limits, whatever fails."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from joblib import cpu_count

from milbench.data.loading import Dataset
from milbench.errors import InputError
from milbench.evaluation.fitting import Outcome, Task
from milbench.evaluation.workers import LocalWorkers, Workers
from milbench.memory import available_memory
from milbench.models.base import Model
from milbench.models.specs import ModelChoice, is_built_in

WORKER_BYTES = 400e6  # an interpreter with its libraries
MAX_JOBS = 1024
log = logging.getLogger(__name__)


@dataclass(eq=False)
class Batch:
    """One cell's tasks. When one fails, the others are dropped."""

    choice: ModelChoice
    model: Model
    dataset: Dataset
    tasks: list[Task]
    started: float | None = None
    retried: bool = False
    stopped: bool = False

    def __str__(self) -> str:
        return f"{self.choice.name} on {self.dataset.name}"


def open_workers(
    batches: list[Batch], jobs: int | None, timeout: float | None = None, scheduler: Any = None
) -> Workers:
    if scheduler is not None:
        if find_spec("distributed") is None:
            raise InputError("--scheduler needs Dask. Install milbench with its `cluster` extra.")
        from milbench.evaluation.cluster import ClusterWorkers

        return ClusterWorkers(scheduler, {name: text for b in batches for name, text in b.choice.code.sources.items()})
    for model in {batch.choice.name: batch.model for batch in batches}.values():
        model._compile()
    if jobs is None:
        largest = max(batch.model._memory(batch.dataset.bags) for batch in batches)
        fitting = max(1, int(available_memory() / (largest + WORKER_BYTES)))
        jobs = 1 if any(batch.tasks[0].device for batch in batches) else min(cpu_count(), fitting)
    jobs = min(jobs, sum(len(batch.tasks) for batch in batches))
    if jobs == 1 and timeout is None:  # only a separate process can be stopped at a time limit
        return Workers()
    return LocalWorkers(jobs, all(is_built_in(batch.model) for batch in batches))


def run_batches(
    batches: list[Batch], workers: Workers, timeout: float | None = None
) -> Iterator[tuple[Batch, Outcome]]:
    longest_first = sorted(batches, key=lambda batch: -batch.model._cost(batch.dataset.bags))
    queue = deque((batch, task) for batch in longest_first for task in batch.tasks)
    running: dict[Future[Outcome], tuple[Batch, Task]] = {}
    outcomes: list[tuple[Batch, Outcome]] = []
    while queue or running or outcomes:
        # The workers get their next tasks before the results are stored, unless that would hold the results back.
        if type(workers) is Workers:
            yield from outcomes
            outcomes = []
        capacity = workers.capacity() if queue else 0
        while queue and len(running) < capacity:
            batch, task = queue.popleft()
            if not batch.stopped:
                batch.started = batch.started or time.monotonic()
                running[workers.submit(task, batch.dataset)] = batch, task
        yield from outcomes
        outcomes = []
        wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
        for future, (batch, task) in list(running.items()):
            late = timeout is not None and time.monotonic() - (batch.started or 0) > timeout
            if not (future.done() or late or batch.stopped):
                continue
            if not future.done():
                outcome = Outcome([], f"Timed out after {timeout} s. Run again to resume.", timed_out=True)
            elif future.exception() is None:
                outcome = future.result()
            elif batch.retried:
                outcome = Outcome([], "A worker was killed or crashed, twice. If memory ran out, lower --jobs.")
            else:
                log.warning("A worker was killed or crashed during %s; its fold is being run again.", batch)
                batch.retried, outcome = True, Outcome([])
                queue.appendleft((batch, task))
            del running[future]
            workers.release(future)
            if outcome.results or not batch.stopped:
                outcomes.append((batch, outcome))
            batch.stopped |= bool(outcome.error)
