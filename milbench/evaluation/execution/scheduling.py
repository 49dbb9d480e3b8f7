"""Feeding jobs to workers: the longest cells first, within time and memory limits, whatever fails."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from loky import cpu_count

from milbench.errors import InputError, WorkError
from milbench.evaluation.execution.jobs import Answer, Job, divide
from milbench.evaluation.execution.workers import LocalWorkers, Workers
from milbench.evaluation.planning import Plan
from milbench.evaluation.settings import Settings
from milbench.memory import available_memory
from milbench.models.contract import EstimatesCost, WarmsUp, offers
from milbench.models.numerics.footprint import memory_needed
from milbench.models.user.importing import contained, has_run_users_code
from milbench.models.user.shipping import NeedsNewProcess
from milbench.results.cell import FoldResult

WORKER_BYTES = 400e6  # an interpreter with its libraries
log = logging.getLogger(__name__)


def open_workers(jobs: Mapping[Plan, list[Job]], settings: Settings) -> Workers:
    if settings.scheduler is not None:
        if find_spec("distributed") is None:
            raise InputError("--scheduler needs Dask. Install milbench with its `cluster` extra.")
        from milbench.evaluation.execution.cluster import ClusterWorkers

        return ClusterWorkers(settings.scheduler)
    distinct_models = {plan.spec.name: plan.model for plan in jobs}
    for model in distinct_models.values():
        if offers(model, WarmsUp):
            with suppress(Exception), contained():  # it only saves time, and a fit will show any fault
                model.warm_up()
    job_count = sum(job.missing() if job.undivided else 1 for own in jobs.values() for job in own)
    count = min(settings.jobs or _workers_that_fit(list(jobs)), job_count)
    # A model's file may have patched a library here, even if its own results are all stored.
    only_built_in = all(plan.spec.is_built_in for plan in jobs) and not has_run_users_code()
    # Only a separate process can be stopped at a time limit, or outlived when a user's code crashes.
    if count == 1 and settings.timeout is None and only_built_in:
        return Workers()
    return LocalWorkers(count, only_built_in, any(plan.model.uses_torch for plan in jobs))


def _workers_that_fit(plans: list[Plan]) -> int:
    if any(plan.device for plan in plans):
        return 1
    with contained():
        largest = max(memory_needed(plan.model, plan.data.bags) for plan in plans)
    by_memory = int(available_memory() / (largest + WORKER_BYTES))
    return min(cpu_count(), max(1, by_memory))


def _cost(plan: Plan) -> float:
    return plan.model.estimate_cost(plan.data.bags) if offers(plan.model, EstimatesCost) else 0


def fail(plan: Plan, error: object, failure: str = "failed") -> None:
    """The cell's other jobs are then dropped. Its first failure is the one that counts."""
    if not plan.cell.failure:
        plan.cell.failure = failure
        plan.cell.error = str(error)
        log.warning("%s %s. %s", plan, failure, error)


def run_jobs(
    jobs: Mapping[Plan, list[Job]], workers: Workers, timeout: float | None
) -> Iterator[tuple[Plan, list[Any]]]:
    """Each job's results as it ends; none where it has just made its cell fail."""
    schedule = _Schedule(jobs, workers, timeout)
    while schedule.queue or schedule.running:
        schedule.feed()
        ended = schedule.collect()
        if workers.in_background:  # they get their next jobs before these results are stored
            schedule.feed()
        yield from ended


class _Schedule:
    """The jobs that wait and those that run."""

    def __init__(self, jobs: Mapping[Plan, list[Job]], workers: Workers, timeout: float | None) -> None:
        self.workers = workers
        self.timeout = timeout  # for a whole cell, from its first job
        with contained():
            longest_first = sorted(jobs, key=_cost, reverse=True)
        # A change from one user's model to another takes new workers, so each model's jobs stay together.
        by_code: dict[str, list[tuple[Plan, Job]]] = {}
        for plan in longest_first:
            for job in jobs[plan]:
                by_code.setdefault(job.code.signature, []).append((plan, job))
        self.queue = deque(entry for entries in by_code.values() for entry in entries)
        self.running: dict[Future[Answer], tuple[Plan, Job]] = {}
        self.started: dict[Plan, float] = {}
        self.retried: set[Plan] = set()
        # The warnings of a resumed cell have been shown already.
        self.shown = {f"{plan}: {warning}" for plan in jobs for warning in plan.cell.fit_warnings}

    def feed(self) -> None:
        capacity = self.workers.capacity() if self.queue else 0
        while self.queue and len(self.running) < capacity:
            if self._awaits_division(self.queue[0][1]):
                return
            plan, job = self.queue.popleft()
            if not plan.cell.failure:
                self.workers.prepare(job, waiting=1 + len(self.queue))
                self.started.setdefault(plan, time.monotonic())
                future = self.workers.submit(job, plan.data)
                self.running[future] = plan, job

    def _awaits_division(self, job: Job) -> bool:
        """Whether another model's jobs are about to come first. Starting this one would replace workers twice."""
        return any(other.undivided and other.code.signature != job.code.signature for _, other in self.running.values())

    def collect(self) -> list[tuple[Plan, list[Any]]]:
        """Wait a moment, then take the jobs that have ended, are late or are no longer wanted."""
        wait(self.running, timeout=0.2, return_when=FIRST_COMPLETED)
        ended = []
        for future, (plan, job) in list(self.running.items()):
            if not (future.done() or self._is_late(plan) or plan.cell.failure):
                continue
            results = self._results(future, plan, job)
            if results is not None:
                ended.append((plan, results))
            del self.running[future]
            self.workers.release(future)
        return ended

    def _is_late(self, plan: Plan) -> bool:
        return self.timeout is not None and time.monotonic() - self.started[plan] > self.timeout

    def _results(self, future: Future[Answer], plan: Plan, job: Job) -> list[Any] | None:
        """Empty where the job makes its cell fail; None where it is dropped or queued again."""
        is_done = future.done()
        error = future.exception() if is_done else None
        if is_done and error is None:
            results, warnings, notes = future.result()
            if job.undivided:
                self.queue.extendleft((plan, part) for part in reversed(divide(job, results[0])))
                return None
            self._show_once(plan, notes, logging.INFO)
            self._keep_warnings(plan, results, warnings)
            return results
        if plan.cell.failure:
            return None
        if isinstance(error, NeedsNewProcess):
            self.queue.appendleft((plan, job))
            return None
        if not is_done:
            fail(plan, f"It was stopped after {self.timeout} s. Run again to resume.", "timed out")
        elif isinstance(error, WorkError):
            fail(plan, error)
        elif plan in self.retried:
            fail(plan, "A worker was killed or crashed, twice. If memory ran out, lower --jobs.")
        else:
            log.warning("A worker was killed or crashed during %s; its fold is being run again.", plan)
            self.retried.add(plan)
            self.queue.appendleft((plan, job))
            return None
        return []

    def _keep_warnings(self, plan: Plan, results: list[Any], warnings: set[str]) -> None:
        """They go with the folds, and so wherever those are stored or reused."""
        for result in results:
            if isinstance(result, FoldResult):  # an audit's results are not stored
                result.warnings = sorted(warnings)
        self._show_once(plan, warnings, logging.WARNING)

    def _show_once(self, plan: Plan, texts: set[str], level: int) -> None:
        for text in sorted(texts):
            line = f"{plan}: {text}"
            if line not in self.shown:
                self.shown.add(line)
                log.log(level, "%s", line)
