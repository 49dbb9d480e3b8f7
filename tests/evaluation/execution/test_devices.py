"""Several devices, and one that runs out of memory. torch takes `cpu:0` and `cpu:1`, so they stand in for GPUs."""

import logging
import os
import weakref
from concurrent.futures import Future
from pathlib import Path

import pytest
import torch

from milbench import InputError, evaluate
from milbench.evaluation.execution import scheduling
from milbench.evaluation.execution.devices import device_in_turn
from milbench.evaluation.execution.workers import Workers
from milbench.evaluation.settings import Settings
from milbench.models.modules.abmil import ABMIL
from milbench.models.trainers.module_model import ModuleModel
from milbench.results.store import read_folders
from tests.samples import witness_bags

BAGS = witness_bags(16, sizes=(2, 6))
TWO = "cpu:0,cpu:1"
MODULE = "abmil:epochs=2,hidden=4,attention=2,dropout=0"
ONE_BY_ONE = MODULE + ",calibrate=sigmoid"  # each fold is then a job
FOUR_FOLDS = {"folds": 2, "repeats": 2}


@pytest.fixture(autouse=True)
def any_cpu_number_is_present(monkeypatch):
    from milbench.models.trainers.pytorch import devices

    check = devices.check_device
    monkeypatch.setattr(devices, "check_device", lambda name: "cpu" if name.startswith("cpu:") else check(name))


@pytest.fixture
def pools(monkeypatch):
    """Each pool of workers that is opened, on a machine of six cores."""
    opened = []

    class Recording(Workers):
        def __init__(self, count, *options):
            self.count = count
            self.devices = []
            self.busy = 0
            self.most_at_once = 0
            opened.append(self)

        def capacity(self):
            return self.count

        def submit(self, job, dataset):
            self.devices.append(job.device)
            self.busy += 1
            self.most_at_once = max(self.most_at_once, self.busy)
            return super().submit(job, dataset)

        def release(self, future: Future):
            self.busy -= 1

    monkeypatch.setattr(scheduling, "LocalWorkers", Recording)
    monkeypatch.setattr(scheduling, "cpu_count", lambda: 6)
    monkeypatch.setattr(scheduling, "available_memory", lambda: 1e12)
    return opened


def stored(folder="results"):
    return {cell.key: [fold.scores.tolist() for fold in cell.ordered()] for cell in read_folders([Path(folder)])}


@pytest.mark.parametrize(
    ("device", "jobs", "expected"),
    [
        ("cpu:0", None, {"cpu:0": 1, None: 6}),
        (TWO, None, {"cpu:0": 1, "cpu:1": 1, None: 6}),
        (TWO, 1, {"cpu:0": 1, "cpu:1": 1, None: 1}),
        (TWO, 3, {"cpu:0": 2, "cpu:1": 1, None: 3}),
    ],
)
def test_each_device_has_its_workers_and_the_cpu_keeps_its_cores(pools, device, jobs, expected):
    model = "dpminn:steps=2,calibrate=sigmoid"
    rows = evaluate([model, "size-only"], BAGS, folds=2, repeats=4, device=device, jobs=jobs)
    assert rows["error"].isna().all()
    assert [len(set(pool.devices)) for pool in pools] == [1] * len(expected)
    assert {pool.devices[0]: pool.most_at_once for pool in pools} == expected


def test_keys_and_scores_do_not_depend_on_which_device(pools):
    models = [MODULE, ONE_BY_ONE, "dpminn:steps=3"]
    for folder, device in (("first", "cpu:0"), ("second", "cpu:1"), ("both", TWO)):
        evaluate(models, BAGS, device=device, results=folder, folds=2, repeats=1)
    assert {device for pool in pools for device in pool.devices} == {"cpu:0", "cpu:1"}
    assert [len(folds) for folds in stored("first").values()] == [2] * 3
    assert stored("first") == stored("second") == stored("both")


@pytest.mark.workers
def test_a_real_worker_keeps_to_its_device(tmp_path):
    log = str(tmp_path / "fits")

    class Telling:
        def use_device(self, device):
            self.device = device

        def fit(self, bags, y):
            with Path(log).open("a") as fits:
                print(self.device, os.getpid(), file=fits)

        def decision_function(self, bags):
            return [bag.max() for bag in bags]

    assert evaluate(Telling, BAGS, device=TWO, **FOUR_FOLDS)["error"].isna().all()
    devices, processes = zip(*(line.split() for line in set(Path(log).read_text().splitlines())), strict=True)
    assert sorted(devices) == ["cpu:0", "cpu:1"] and len(set(processes)) == 2


@pytest.mark.parametrize(
    "device", ["cpu,cuda:0", "cuda:0,mps:0", "cuda,cuda:1", "cuda:0,cuda:0", "cuda:0,", "cuda:0,1"]
)
def test_a_list_that_could_not_be_one_kind_of_device_each_once(device):
    with pytest.raises(InputError, match="as in --device cuda:0,cuda:1"):
        Settings(device=device)


def test_every_device_of_a_list_must_be_present(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert Settings(device="cuda:1, cuda:0").devices == ["cuda:1", "cuda:0"]
    with pytest.raises(InputError, match="no device 'cuda:2'"):
        Settings(device="cuda:0,cuda:2")


def test_train_and_predict_say_that_they_use_one(cli, table):
    for command in (f"train -m {MODULE} -d bags.csv -o model.npz", "predict model.npz bags.csv"):
        result = cli(command, "--device", "cpu:1,cpu:0")
        assert result.code == 0 and f"{command.split()[0]} uses one device: cpu:1" in result.err
        assert "one device" not in cli(command, "--device", "cpu:0").err


def test_a_clusters_workers_take_their_machines_devices_in_turn(monkeypatch):
    pytest.importorskip("distributed")
    from milbench.evaluation.execution.cluster import turn_on_its_machine

    addresses = ["tcp://a:3", "tcp://b:1", "tcp://a:1", "tcp://a:2", "tcp://b:2"]  # only compared, as text
    turns = [turn_on_its_machine(address, addresses) for address in addresses]
    assert turns == [2, 0, 0, 1, 1]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    assert [device_in_turn(["cuda"], turn) for turn in range(4)] == ["cuda:0", "cuda:1", "cuda:2", "cuda:0"]
    assert [device_in_turn(["cuda:2", "cuda:1"], turn) for turn in range(3)] == ["cuda:2", "cuda:1", "cuda:2"]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(InputError, match="no device 'cuda'"):
        device_in_turn(["cuda"], 0)


@pytest.fixture
def room_for(monkeypatch):
    """Make a stack of more than so many folds run out of memory. The result lists the sizes that were tried."""

    def limit(folds):
        tried = []
        held = weakref.WeakSet()
        fit_together = ModuleModel.fit_together

        def limited(self, models, *arguments):
            assert not held, "the last attempt's memory was not freed"
            tried.append(len(models))
            if len(models) > folds:
                allocated = torch.nn.Linear(1, 1)
                allocated.cycle = [allocated]
                held.add(allocated)
                raise torch.OutOfMemoryError("CUDA out of memory.")
            fit_together(self, models, *arguments)

        monkeypatch.setattr(ModuleModel, "fit_together", limited)
        return tried

    return limit


def test_fewer_folds_train_together_when_memory_runs_out(room_for, caplog):
    options = {"folds": 5, "repeats": 1, "device": "cpu:0"}
    with caplog.at_level(logging.INFO):
        evaluate(MODULE, BAGS, results="roomy", **options)
        assert "out of memory" not in caplog.text
        tried = room_for(2)
        evaluate(MODULE, BAGS, **options)
    assert tried == [5, 3, 2, 2, 1]
    assert "2 at a time. A smaller stack can change random draws" in caplog.text
    ((key, folds),) = stored().items()
    for found, expected in zip(folds, stored("roomy")[key], strict=True):
        assert found == pytest.approx(expected, abs=1e-5)


def test_an_audit_is_retried_too(room_for, cli, table):
    command = f"audit -m {MODULE} -d bags.csv --folds 2 --repeats 1 --device cpu:0 --json"
    (roomy,) = cli(command).json()
    tried = room_for(1)
    assert cli(command).json() == [roomy] and tried[:2] == [2, 1]


def out_of_memory(*arguments):
    raise torch.OutOfMemoryError("CUDA out of memory.")


@pytest.mark.parametrize(
    ("setting", "remedy"), [("", "max_instances=4096"), (",max_instances=3", "Lower max_instances")]
)
def test_one_fold_that_does_not_fit_names_max_instances(monkeypatch, setting, remedy):
    monkeypatch.setattr(torch.Tensor, "backward", out_of_memory)
    monkeypatch.setattr(torch.autograd, "grad", out_of_memory)
    (error,) = evaluate(MODULE + setting, BAGS, device="cpu:0", **FOUR_FOLDS)["error"]
    assert "cpu:0 ran out of memory with one fold" in error and remedy in error


def test_train_and_predict_name_a_remedy(cli, table, monkeypatch):
    train = f"train -m {MODULE} -d bags.csv -o model.npz --device cpu:0"
    assert cli(train).code == 0
    monkeypatch.setattr(ABMIL, "forward", lambda self, x: out_of_memory())
    cli(train).refused("ran out of memory", "max_instances", code=1)
    cli("predict model.npz bags.csv --device cpu:0").refused("ran out of memory", "--device cpu", code=1)
