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
from milbench.evaluation.execution.jobs import Answer, Job
from milbench.evaluation.execution.workers import LocalWorkers, Workers
from milbench.evaluation.planning import Plan
from milbench.evaluation.settings import Settings
from milbench.memory import available_memory
from milbench.models.contract import EstimatesCost, WarmsUp, offers
from milbench.models.numerics.footprint import memory_needed

WORKER_BYTES = 400e6  # an interpreter with its libraries
log = logging.getLogger(__name__)


def open_workers(jobs: Mapping[Plan, list[Job]], settings: Settings) -> Workers:
    if settings.scheduler is not None:
        if find_spec("distributed") is None:
            raise InputError("--scheduler needs Dask. Install milbench with its `cluster` extra.")
        from milbench.evaluation.execution.cluster import ClusterWorkers

        sources = {name: text for plan in jobs for name, text in plan.spec.code.sources.items()}
        return ClusterWorkers(settings.scheduler, sources)
    for model in {plan.spec.name: plan.model for plan in jobs}.values():
        if offers(model, WarmsUp):
            with suppress(Exception):  # it only saves time, and a fit will show any fault
                model.warm_up()
    count = min(settings.jobs or _workers_that_fit(list(jobs)), sum(map(len, jobs.values())))
    only_built_in = all(plan.spec.is_built_in for plan in jobs)
    # Only a separate process can be stopped at a time limit, or outlived when a user's code crashes.
    if count == 1 and settings.timeout is None and only_built_in:
        return Workers()
    return LocalWorkers(count, only_built_in, any(plan.model.uses_torch for plan in jobs))


def _workers_that_fit(plans: list[Plan]) -> int:
    if any(plan.device for plan in plans):
        return 1
    largest = max(memory_needed(plan.model, plan.data.bags) for plan in plans)
    return min(cpu_count(), max(1, int(available_memory() / (largest + WORKER_BYTES))))


def _cost(plan: Plan) -> float:
    return plan.model.estimate_cost(plan.data.bags) if offers(plan.model, EstimatesCost) else 0


def fail(plan: Plan, error: object, failure: str = "failed") -> None:
    """The cell's other jobs are then dropped. Its first failure is the one that counts."""
    if not plan.cell.failure:
        plan.cell.failure, plan.cell.error = failure, str(error)
        log.warning("%s %s. %s", plan, failure, error)


def run_jobs(
    jobs: Mapping[Plan, list[Job]], workers: Workers, timeout: float | None
) -> Iterator[tuple[Plan, list[Any]]]:
    """Each job's results as it ends; none where it has just made its cell fail."""
    queue = deque((plan, job) for plan in sorted(jobs, key=lambda plan: -_cost(plan)) for job in jobs[plan])
    running: dict[Future[Answer], tuple[Plan, Job]] = {}
    started, retried, warned = dict[Plan, float](), set[Plan](), set[str]()
    ended: list[tuple[Plan, list[Any]]] = []

    def feed() -> None:
        capacity = workers.capacity() if queue else 0
        while queue and len(running) < capacity:
            plan, job = queue.popleft()
            if not plan.cell.failure:
                started.setdefault(plan, time.monotonic())
                running[workers.submit(job, plan.data)] = plan, job

    def collect(future: Future[Answer], plan: Plan, job: Job) -> None:
        if future.done() and future.exception() is None:
            results, warnings = future.result()
            for warning in sorted({f"{plan}: {warning}" for warning in warnings} - warned):
                warned.add(warning)
                log.warning("%s", warning)
            ended.append((plan, results))
        elif plan.cell.failure:
            return
        elif future.done() and not isinstance(future.exception(), WorkError) and plan not in retried:
            log.warning("A worker was killed or crashed during %s; its fold is being run again.", plan)
            retried.add(plan)
            queue.appendleft((plan, job))
        else:
            fail(plan, *_cause(future, timeout))
            ended.append((plan, []))

    while queue or running:
        feed()
        wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
        for future, (plan, job) in list(running.items()):
            late = timeout is not None and time.monotonic() - started[plan] > timeout
            if future.done() or late or plan.cell.failure:
                collect(future, plan, job)
                del running[future]
                workers.release(future)
        if workers.in_background:  # they get their next jobs before these results are stored
            feed()
        yield from ended
        ended.clear()


def _cause(future: Future[Answer], timeout: float | None) -> tuple[str, str]:
    if not future.done():
        return f"It was stopped after {timeout} s. Run again to resume.", "timed out"
    if isinstance(error := future.exception(), WorkError):
        return str(error), "failed"
    return "A worker was killed or crashed, twice. If memory ran out, lower --jobs.", "failed"
