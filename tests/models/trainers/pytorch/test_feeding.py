"""How bags reach a device. The CPU plays its part, behind a link that records what crosses."""

import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from milbench import load, make_model
from milbench.models.fitting import fit_folds
from milbench.models.trainers.pytorch.module_recipe import feeding, steppers
from milbench.models.trainers.pytorch.module_recipe.feeding import BAGS_AHEAD, CudaLink, Feed, Link
from tests.models.sample_modules import Small
from tests.models.trainers.pytorch.test_module_recipe import assert_same_weights, folds_of
from tests.samples import witness_bags, write_folder

PLENTY = 10**9
BAG_BYTES = 4 * 5 * 4  # of four instances


class RecordingLink(Link):
    reads_ahead = True

    def __init__(self):
        super().__init__("cpu")
        self.free = 0
        self.sent = []
        self.on_send = lambda values: None

    def free_bytes(self):
        return self.free

    def send(self, values):
        self.on_send(values)
        self.sent.append(values)
        return super().send(values)

    def copies(self):
        """How often each bag has crossed."""
        return list(Counter(values.tobytes() for values in self.sent).values())


@pytest.fixture
def link(monkeypatch):
    link = RecordingLink()
    monkeypatch.setattr(feeding, "link_to", lambda device: link)
    yield link
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("milbench-feed")]


def streamed(bags, monkeypatch):
    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", 100)
    return load(write_folder(bags, Path("slides")))


class Scribbling(Small):
    def forward(self, x, coords=None):
        answer = super().forward(x + coords.mean())
        x.zero_()
        coords.zero_()
        return answer


@pytest.mark.parametrize("stack", [True, False])
@pytest.mark.parametrize("kept", [0, 5, 18])
def test_a_bag_crosses_once_if_it_is_kept_and_else_once_an_epoch_for_all_folds(stack, kept, link, monkeypatch):
    bags = streamed(witness_bags(18, sizes=(4, 5)), monkeypatch)
    link.free = kept * BAG_BYTES / feeding.KEPT_SHARE
    fit_folds(make_model(Small, epochs=3, stack=stack), bags, folds_of(bags))
    copies = sorted(link.copies())
    assert copies[:kept] == [1] * kept and len(copies) == 18
    # The last epoch's validation has no later pass to share.
    assert set(copies[kept:]) == ({3, 4} if kept < 18 else set())


def test_folds_that_are_not_in_step_each_need_their_own_copies(link):
    bags = witness_bags(18)
    fit_folds(make_model(Small, epochs=3, stack=False), bags, folds_of(bags))
    assert link.copies() == [2 * 3] * 18


def test_on_a_device_the_folds_of_a_large_module_go_in_step(monkeypatch):
    bags = witness_bags(18)
    monkeypatch.setattr("milbench.models.trainers.module_model.STREAMED_BYTES", 100)
    monkeypatch.setattr("milbench.models.trainers.module_model.STACK_BYTES", 1)
    monkeypatch.setattr("milbench.models.trainers.module_model.SMALL_STEP", 1)
    model = make_model("abmil")
    assert model.folds_together(bags) == 1
    model.use_device("cuda:1")
    assert model.folds_together(bags) == 10


@pytest.mark.parametrize("stack", [True, False])
def test_where_the_bags_stay_changes_no_bit_even_if_the_module_writes_into_them(stack, monkeypatch):
    bags = witness_bags(18, sizes=(4, 5))
    bags.coords = np.random.default_rng(0).random((bags.n_instances, 2))
    model = make_model(Scribbling, epochs=4, lr=0.05, patience=1, max_instances=4, scale="none", stack=stack)
    plain = fit_folds(model, bags, folds_of(bags))
    scores = [own.decision_function(bags).tolist() for own in plain]
    link = RecordingLink()
    monkeypatch.setattr(feeding, "link_to", lambda device: link)
    for link.free in (0, 15 * BAG_BYTES, PLENTY):
        for fold, own in enumerate(fit_folds(model, bags, folds_of(bags))):
            assert_same_weights(own, plain[fold])
            assert own.curves_ == plain[fold].curves_
            assert own.decision_function(bags).tolist() == scores[fold]
    assert link.sent


def test_a_single_fit_and_its_scores_use_the_feed_too(link):
    bags = witness_bags(14)
    link.free = PLENTY
    model = make_model(Small, epochs=3).fit(bags, bags.labels)
    assert link.copies() == [1] * 14
    model.decision_function(bags)
    assert link.copies() == [2] * 14


def test_the_next_bags_are_read_while_one_is_in_use_but_only_a_few(link):
    bags = witness_bags(20)
    arrived = threading.Semaphore(0)
    link.on_send = lambda values: arrived.release()
    with Feed([bags], "cpu").through(range(20)) as fed:
        next(fed)
        assert all(arrived.acquire(timeout=30) for _ in range(1 + BAGS_AHEAD))
        assert not arrived.acquire(timeout=0.05)
        assert [bag.x.tolist() for _, bag in fed] == [bag.tolist() for bag in bags[1:]]


def test_reading_waits_for_a_device_that_has_fallen_behind(link):
    caught_up = threading.Event()
    with Feed([witness_bags(20)], "cpu").through(range(20)) as fed:
        next(fed)
        link.mark = lambda: caught_up.wait
        for _ in range(BAGS_AHEAD):
            next(fed)
        sent = len(link.sent)
        caught_up.set()
        assert sent == 1 + BAGS_AHEAD and len(list(fed)) == 20 - sent


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("place", ["reading", "training"])
def test_an_error_or_an_interrupt_ends_the_reading(error, place, link, monkeypatch):
    def fail(*arguments, **keywords):
        raise error("cut short")

    if place == "reading":
        link.on_send = fail
    else:
        monkeypatch.setattr(steppers.InTurn, "step", fail)
    bags = witness_bags(40)
    with pytest.raises(error, match="cut short") as caught:
        make_model(Small, patience=0).fit(bags, bags.labels)
    # The traceback still holds the frames, so no collector has done this.
    assert caught.tb and not [thread for thread in threading.enumerate() if "milbench-feed" in thread.name]
    assert len(link.sent) <= 1 + BAGS_AHEAD


@pytest.mark.parametrize("stack", [True, False])
def test_kept_bags_give_way_when_training_runs_out_of_memory(stack, link, monkeypatch):
    bags = streamed(witness_bags(18), monkeypatch)
    model = make_model(Small, epochs=3, stack=stack)
    expected = fit_folds(model, bags, folds_of(bags))
    take_in = Feed._take_in

    def with_little_memory(feed, place, bag):
        take_in(feed, place, bag)
        if len(feed.kept) > most_kept:
            raise torch.OutOfMemoryError

    monkeypatch.setattr(Feed, "_take_in", with_little_memory)
    link.free = PLENTY
    most_kept = 10
    for own, same in zip(fit_folds(model, bags, folds_of(bags)), expected, strict=True):
        assert_same_weights(own, same)
    most_kept = -1
    with pytest.raises(torch.OutOfMemoryError):
        fit_folds(model, bags, folds_of(bags))


def test_float16_crosses_and_stays_as_it_is_and_is_widened_for_use(link, monkeypatch):
    monkeypatch.setattr("milbench.bags.STREAMED_BYTES", 100)
    arrays = [bag.astype(np.float16) for bag in witness_bags(12)]
    folder = write_folder(witness_bags(12), Path("slides"))
    for path in Path("slides").rglob("*.npy"):
        np.save(path, np.load(path).astype(np.float16))
    bags = load(folder)
    link.free = PLENTY
    feed = Feed([bags], "cpu", keep=True)
    for _ in range(2):
        with feed.through(range(12)) as fed:
            given = [bag.x for _, bag in fed]
        assert {x.dtype for x in given} == {torch.float32}
        assert sorted(x.tolist() for x in given) == sorted(bag.tolist() for bag in arrays)
    assert [values.dtype for values in link.sent] == [np.float16] * 12
    assert {bag.x.dtype for bag in feed.kept.values()} == {torch.float16}


def test_the_order_of_the_calls_to_cuda(monkeypatch):
    """Against a stand-in: it shows what is asked of torch, and not what a GPU then does."""
    calls = []
    gpu = torch.device("cuda:1")
    side_stream = SimpleNamespace(synchronize=lambda: calls.append("wait for the copy"))

    @contextmanager
    def entering(what):
        calls.append(("enter", what))
        yield
        calls.append("leave")

    def allocate(shape, dtype, pin_memory):
        calls.append(("allocate", dtype, pin_memory))
        return torch.zeros(shape, dtype=dtype)

    def copy(values, device, non_blocking):
        calls.append(("copy", device, non_blocking))
        return values.clone()

    monkeypatch.setattr(torch.cuda, "Stream", {gpu: side_stream}.get)
    monkeypatch.setattr(torch.cuda, "device", entering)
    monkeypatch.setattr(torch.cuda, "stream", entering)
    monkeypatch.setattr(torch.cuda, "current_stream", {gpu: "the training's stream"}.get)
    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "to", copy)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda values, stream: calls.append(("in use on", stream)))
    link = feeding.link_to("cuda:1")
    sent = link.send(np.array([[1.5, 2]], np.float16))
    link.receive(sent)
    assert isinstance(link, CudaLink) and sent.tolist() == [[1.5, 2]]
    assert calls == [
        ("enter", gpu),
        ("enter", side_stream),
        ("allocate", torch.float16, True),
        ("copy", gpu, True),
        "leave",
        "leave",
        "wait for the copy",
        ("in use on", "the training's stream"),
    ]
