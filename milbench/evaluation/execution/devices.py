"""Which of several devices a job runs on. A worker keeps to one, since each that it touches costs memory there."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from milbench.data.loading import Dataset
from milbench.evaluation.execution.jobs import Answer, Job
from milbench.evaluation.execution.workers import Workers


class DeviceWorkers(Workers):
    """Each device has its own workers, and a job goes to the device that has the fewest."""

    def __init__(self, by_device: Mapping[str, Workers]) -> None:
        self.by_device = by_device
        self.in_background = all(workers.in_background for workers in by_device.values())
        self.running: dict[Future[Answer], str] = {}

    def capacity(self) -> int:
        return sum(workers.capacity() for workers in self.by_device.values())

    def _with_room(self) -> list[str]:
        """The least busy first."""
        busy = list(self.running.values())
        free = [device for device, workers in self.by_device.items() if busy.count(device) < workers.capacity()]
        return sorted(free, key=busy.count)

    def prepare(self, job: Job, waiting: int) -> None:
        """All at once, since a worker takes seconds to start."""
        devices = self._with_room()[:waiting]
        waiting_each = waiting // len(devices)
        with ThreadPoolExecutor(len(devices)) as threads:
            starts = [threads.submit(self.by_device[device].prepare, job, waiting_each) for device in devices]
        for start in starts:
            start.result()

    def submit(self, job: Job, dataset: Dataset) -> Future[Answer]:
        device = self._with_room()[0]
        future = self.by_device[device].submit(replace(job, device=device), dataset)
        self.running[future] = device
        return future

    def release(self, future: Future[Answer]) -> None:
        self.by_device[self.running.pop(future)].release(future)


def device_in_turn(devices: Sequence[str], turn: int) -> str:
    """The device of a machine's worker with this number. Plain `cuda` stands for all the GPUs that it can see."""
    import torch

    from milbench.models.trainers.pytorch.devices import check_device

    visible = torch.cuda.device_count()
    if list(devices) == ["cuda"] and visible:
        return f"cuda:{turn % visible}"
    device = devices[turn % len(devices)]
    check_device(device)
    return device
