"""Trying a model on made-up bags, by the route that a run takes."""

from concurrent.futures import BrokenExecutor
from typing import Any

import numpy as np

from milbench.bags import Bags
from milbench.data.loading import Dataset
from milbench.errors import InputError, WorkError, some, unknown_name
from milbench.evaluation.execution import scheduling
from milbench.evaluation.execution.jobs import Job
from milbench.identities import DatasetId
from milbench.models.checking import easy_bags, placed
from milbench.models.contract import TrainingSet
from milbench.models.diagnosis import Diagnosis, diagnose
from milbench.models.specs.spec import Spec
from milbench.tasks import TASKS, Task

BAGS = 36
FEATURES = 96  # every usual number of attention heads divides it
USUAL_BAGS = range(20, 41)  # their numbers of instances
LARGE_BAGS = range(256, 300)


def try_model(spec: Spec, task_name: str | None = None) -> Diagnosis:
    task = _chosen_task(spec, task_name)
    with _workers_for(spec) as workers:
        diagnosis = _try_on(USUAL_BAGS, spec, task, workers)
        if diagnosis.runs:
            return diagnosis
        # A model for slides may pick its top 100 instances, say.
        on_large_bags = _try_on(LARGE_BAGS, spec, task, workers)
    if not on_large_bags.runs:
        return diagnosis
    on_large_bags.warnings.append(
        f"it needs large bags, and failed on those of {_span(USUAL_BAGS)} instances. {diagnosis.failures[0]}"
    )
    return on_large_bags


def _chosen_task(spec: Spec, name: str | None) -> Task:
    supported = spec.model.supported_tasks()
    if name is None:
        return TASKS[supported[0]]
    if name not in TASKS:
        raise unknown_name("task", name, TASKS)
    if name not in supported:
        raise InputError(f"{spec.name} does not take {name}. It takes {some(supported)}.")
    return TASKS[name]


def _workers_for(spec: Spec) -> scheduling.Workers:
    """Only a separate process can be outlived when a user's code crashes."""
    if spec.is_built_in:
        return scheduling.Workers()
    return scheduling.LocalWorkers(1, False, spec.model.uses_torch)


def _try_on(sizes: range, spec: Spec, task: Task, workers: scheduling.Workers) -> Diagnosis:
    arrays, y = easy_bags(BAGS, np.random.default_rng(0), FEATURES, sizes, task)
    halves = np.array_split(np.arange(BAGS), 2)
    folds = [TrainingSet(half, y[half], seed=seed, shared_seed=0) for seed, half in enumerate(halves)]
    job = Job(_diagnose, spec.code.pickled(spec.model), task.name, [], folds, {}, None, spec.code.shipment)

    workers.prepare(job, waiting=1)
    future = workers.submit(job, Dataset(DatasetId("made-up"), placed(arrays)))
    try:
        answer = future.result()
        (diagnosis,) = answer.results  # it has the notes already, in their order
        diagnosis.warnings[:0] = sorted(answer.warnings)
    except WorkError as error:
        diagnosis = Diagnosis(task.name, failures=[str(error)])
    except BrokenExecutor:
        diagnosis = Diagnosis(task.name, failures=["Its process crashed or was killed."])
    workers.release(future)
    diagnosis.notes.insert(0, f"Tried on made-up bags of {_span(sizes)} instances and {FEATURES} features.")
    return diagnosis


def _diagnose(job: Job, model: Any, bags: Bags) -> list[Diagnosis]:
    return [diagnose(model, bags, job.folds)]


def _span(sizes: range) -> str:
    return f"{sizes[0]} to {sizes[-1]}"
