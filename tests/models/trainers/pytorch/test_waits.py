"""Nothing in a pass over the bags would wait for a GPU, and seeding touches only the GPU in use."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from milbench import make_model
from milbench.models.contract import TrainingSet
from milbench.models.numerics.randomness import OwnRandomness
from milbench.models.specs.registry import groups
from milbench.models.trainers.pytorch.devices import reseed
from milbench.models.trainers.pytorch.module_recipe import feeding, fitting
from milbench.models.trainers.pytorch.module_recipe.learner import Readings
from milbench.notes import holding_back
from milbench.tasks import TASKS
from tests.models.sample_modules import Normalised, Small
from tests.samples import witness_bags

# `lift_fresh` makes a tensor of Python's numbers, which then needs a blocking copy to the device.
WAITING_OPERATORS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2", "bincount", "lift_fresh"}
WAITING_METHODS = {"tolist", "numpy", "cpu"}
OPTIONS = {"max_instances": 5, "clip": 0.3, "batch_size": 3, "class_weight": "balanced", "label_smoothing": 0.1}
SLIDE_MODELS = groups()["slide"]
TINY = {"hidden": 8, "attention": 2, "heads": 2, "landmarks": 4}


class Operators(TorchDispatchMode):
    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        name = operator.overloadpacket.__name__
        indices = arguments[1] if name in ("index", "index_put", "index_put_") else ()
        if name in WAITING_OPERATORS or any(index is not None and index.dtype == torch.bool for index in indices):
            self.waits.append(name)
        return operator(*arguments, **keywords or {})


class Methods(TorchFunctionMode):
    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if getattr(function, "__name__", "") in WAITING_METHODS:
            self.waits.append(function.__name__)
        return function(*arguments, **keywords or {})


@contextmanager
def noting(waits):
    with Methods(waits), Operators(waits):
        yield


@pytest.fixture
def waits(monkeypatch):
    """Those made while a bag from the feed is in use."""
    found = []
    bags_of = feeding.Feed._bags

    def watched(feed, places):
        for item in bags_of(feed, places):
            with noting(found):
                yield item

    monkeypatch.setattr(feeding.Feed, "_bags", watched)
    return found


def fit_two_folds(model, stack, task="binary", **parameters):
    bags = witness_bags(12, sizes=(3, 9))
    y, _ = TASKS[task].example(np.arange(12) % 6)
    folds = []
    for train, validation in [(np.r_[0:6], np.r_[6:12]), (np.r_[4:12], np.r_[0:4])]:
        folds.append(TrainingSet(train, y[train], None)._replace(validation=validation, validation_y=y[validation]))
    models = [make_model(model, **{"epochs": 1} | parameters) for _ in folds]
    with holding_back() as notes:
        fitting.fit_in_step(models, bags, folds, stack)
    assert not notes
    models[0].decision_function(bags[:2])


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x[0].item(),
        lambda x: x.tolist(),
        lambda x: float(x[0]),
        lambda x: bool(x[0]),
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: x.__setitem__(x > 0, x[0]),
        lambda x: x[[0, 1]],
        lambda x: x.new_tensor([1.0]),
        lambda x: x.cpu(),
        lambda x: torch.equal(x, x),
    ],
)
def test_each_kind_of_wait_is_seen(wait):
    x = torch.ones(3)
    found = []
    with noting(found):
        wait(x)
    assert found


def test_a_wait_in_a_module_is_seen_at_every_step_validation_and_score(waits):
    class Waiting(Small):
        def forward(self, x):
            return super().forward(x * x.max().item())

    fit_two_folds(Waiting, stack=False)
    assert waits == ["_local_scalar_dense"] * (2 * 12 + 2)


@pytest.mark.parametrize("stack", [True, False])
def test_the_recipes_options_do_not_wait(stack, waits):
    fit_two_folds(Normalised, stack, monitor="auc", **OPTIONS)
    assert waits == []


@pytest.mark.parametrize("stack", [True, False])
@pytest.mark.parametrize("task", TASKS)
def test_no_tasks_loss_waits(task, stack, waits):
    fit_two_folds(Small, stack, task)
    assert waits == []


@pytest.mark.parametrize("name", SLIDE_MODELS)
def test_no_slide_model_waits(name, waits):
    sizes = {key: value for key, value in TINY.items() if key in make_model(name).get_params()}
    fit_two_folds(name, False, "multiclass", **sizes)
    assert waits == []


@pytest.mark.parametrize(("stack", "per_epoch"), [(True, 1 + 2), (False, 2 + 2)])
def test_an_epochs_losses_are_read_once(stack, per_epoch, monkeypatch):
    reads = []
    take = Readings.take

    def noted(readings):
        with noting(reads):
            return take(readings)

    monkeypatch.setattr(Readings, "take", noted)
    fit_two_folds(Small, stack, epochs=2)
    assert reads == ["tolist"] * 2 * per_epoch  # for training, and for each fold's validation


def test_only_the_gpu_in_use_is_seeded(monkeypatch):
    states = {"cuda:0": "the first's", "cuda:1": "the second's"}
    current = ["cuda:0"]

    @contextmanager
    def on_gpu(device):
        current.append(device)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device", on_gpu)
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda seed: states.update({current[-1]: seed}))
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: states[device])
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: states.update({device: state}))
    before = dict(states)
    with OwnRandomness(3, "cpu"):
        assert states == before
    randomness = OwnRandomness(3, "cuda:1")
    with randomness:
        assert states == before | {"cuda:1": 3}
        reseed(4, torch.device("cuda:1"))
    assert states == before
    with randomness:
        assert states == before | {"cuda:1": 4}
