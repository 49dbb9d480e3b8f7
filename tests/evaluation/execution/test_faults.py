"""Real processes, really killed. Finished folds survive, the cause is named and no worker is left."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import psutil
import pytest

from milbench import evaluate
from milbench.evaluation.execution import scheduling
from milbench.evaluation.execution.workers import wait_for_end
from milbench.files import writing
from milbench.results.store import Store, read_folders

pytestmark = [pytest.mark.workers, pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")]

# It misbehaves as the file `trouble` says, once some folds are done; the file is no part of its source.
MODEL = """
import os, pathlib, time
import numpy as np
from helper import summarise

class Mine:
    def fit(self, bags, y):
        folder = pathlib.Path({folder!r})
        with (folder / "fits").open("a") as fits:
            print(os.getpid(), file=fits)
        self.noise = np.random.normal()
        if len((folder / "fits").read_text().split()) > 5:
            if (folder / "hang").exists():
                time.sleep(60)
            if (folder / "die").exists():
                os.kill(os.getpid(), 9)
            try:
                (folder / "die-once").unlink()
                os.kill(os.getpid(), 9)
            except FileNotFoundError:
                pass

    def decision_function(self, bags):
        return [summarise(bag) + self.noise for bag in bags]
"""
RUN = "run -m code/mine.py:Mine -d bags.csv --folds 4 --repeats 3 --json"


@pytest.fixture(autouse=True)
def model(table, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("code").mkdir()
    Path("code/mine.py").write_text(MODEL.format(folder=str(tmp_path)))
    Path("code/helper.py").write_text("def summarise(bag):\n    return bag.max()\n")
    yield
    sys.modules.pop("helper", None)


def scores(folder="results"):
    cells = read_folders([Path(folder)])
    return {(cell.model, place): fold.scores.tolist() for cell in cells for place, fold in cell.folds.items()}


def run_here(cli, command):
    with mock.patch.object(scheduling, "LocalWorkers", lambda *options: scheduling.Workers()):
        return cli(f"{command} --jobs 1")


def unbroken(cli, command=RUN):
    assert run_here(cli, f"{command} --results unbroken").code == 0
    return scores("unbroken")


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_no_worker_is_left():
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for(lambda: not any(map(alive, set(map(int, Path("fits").read_text().split())) - {os.getpid()})))


@contextmanager
def started(*arguments, **options):
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([sys.executable, "-m", *arguments], text=True, start_new_session=True, **options) as process:
        signal.signal(signal.SIGINT, previous)
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("stop", ["ctrl-c", "sigterm", "kill -9"])
def test_a_stopped_run_resumes_to_the_same_numbers(cli, stop):
    Path("hang").touch()
    Path("scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(Path("scratch").resolve())}
    with started("milbench", *RUN.split(), "--jobs", "2", stderr=subprocess.PIPE, env=environment) as process:
        wait_for(lambda: len(scores()) >= 4)
        assert list(Path("scratch").rglob("*.bags"))
        if stop != "kill -9":
            os.killpg(process.pid, signal.SIGINT if stop == "ctrl-c" else signal.SIGTERM)
            message = process.communicate(timeout=60)[1]
            assert process.returncode == 130 and "resumes" in message and "Traceback" not in message
    assert_no_worker_is_left()
    assert not list(Path("scratch").rglob("*.bags"))
    Path("hang").unlink()
    Path("fits").unlink()
    kept = len(scores())
    assert run_here(cli, RUN).json()[0]["folds"] == 12
    assert len(Path("fits").read_text().split()) == 12 - kept
    assert scores() == unbroken(cli)


def test_ctrl_c_under_force_keeps_the_stored_folds(cli):
    before = unbroken(cli)
    Path("fits").unlink()
    Path("hang").touch()
    with started("milbench", *RUN.split(), "--jobs", "1", "--force", "--results", "unbroken") as process:
        wait_for(lambda: Path("fits").exists() and len(Path("fits").read_text().split()) > 5)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    assert scores("unbroken") == before and len(before) == 12


def test_the_watchdog_sees_a_process_end_without_asking_for_its_own_parent(monkeypatch):
    monkeypatch.delattr(os, "getppid")
    with subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1)"]) as process:
        wait_for_end(psutil.Process(process.pid))
        assert process.poll() == 0


def test_jobs_and_a_shared_folder_change_no_number(cli):
    models = "-m dpminn:steps=500 -m embedded:steps=200 -m misvm -m dsmil:epochs=1 -m bag-forest:trees=9"
    command = f"run {models} -d bags.csv --folds 4"
    with started("milbench", *command.split(), "--jobs", "1", stdout=subprocess.DEVNULL) as other:
        assert cli(f"{command} --jobs 2").code == 0 == other.wait(120)
    assert scores() == unbroken(cli, command) and len(scores()) == 100


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux alone")
def test_forked_workers_can_be_killed_and_change_no_number(cli):
    command = "run -m dpminn:steps=1500 -m mivlad -d bags.csv --folds 4"
    with started("milbench", *command.split(), "--jobs", "2", stderr=subprocess.PIPE) as process:
        wait_for(scores)
        parent = psutil.Process(process.pid)
        forks = [child for child in parent.children() if child.cmdline() == parent.cmdline()]
        assert len(forks) == 2
        forks[0].kill()
        assert "A worker was killed" in process.communicate(timeout=120)[1] and process.returncode == 0
    assert not any(fork.is_running() for fork in forks)
    assert scores() == unbroken(cli, command)


def test_a_killed_worker_is_replaced(cli):
    Path("die-once").touch()
    result = cli(f"{RUN} --jobs 2")
    assert result.code == 0 and "A worker was killed" in result.err
    assert_no_worker_is_left()
    assert scores() == unbroken(cli)


@pytest.mark.parametrize(
    ("trouble", "flags", "status", "cause"),
    [("die", "", "failed", "killed"), ("hang", "--timeout 6", "timed out", "6")],
)
def test_a_cell_that_dies_or_hangs_keeps_its_folds(cli, trouble, flags, status, cause):
    Path(trouble).touch()
    result = cli(f"{RUN} -m mind --jobs 2 {flags}")
    stopped, other = json.loads(result.out)
    assert (result.code, stopped["status"], other["status"], stopped["accuracy"]) == (1, status, "finished", None)
    assert cause in stopped["error"] and 4 <= stopped["folds"] <= 5
    assert f"({status})" in " ".join(cli("report").out.split())
    assert_no_worker_is_left()


def test_a_full_disk(cli, monkeypatch):
    appended, real = [], Store.append

    def filling(store, cell, folds):
        real(store, cell, folds)
        appended.append(journal := store.path(cell).with_suffix(".folds"))
        if len(appended) > 2:
            os.truncate(journal, journal.stat().st_size - 20)
            with writing(journal):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Store, "append", filling)
        cli(f"{RUN} --jobs 2").refused("No space left", "results", code=1)
    assert len(scores()) == 3 and not list(Path("results").rglob("*.part"))
    assert_no_worker_is_left()
    assert run_here(cli, RUN).code == 0 and scores() == unbroken(cli)
    assert not list(Path("results").rglob("*.folds"))


def test_a_read_only_results_folder(cli, monkeypatch):
    before, real = unbroken(cli), os.open
    Path("fits").unlink()

    # Permission bits would not stop root, whom CI runs as.
    def refusing(path, flags, *more, **options):
        if "unbroken" in str(path) and flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return real(path, flags, *more, **options)

    monkeypatch.setattr(os, "open", refusing)
    assert cli(f"{RUN} --results unbroken").code == 0
    cli(f"{RUN} --results unbroken --seed 1").refused("Read-only", "unbroken", code=1)
    assert scores("unbroken") == before and not Path("fits").exists()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_a_cluster_gives_a_local_runs_numbers_though_a_worker_is_killed(cli, tmp_path):
    distributed = pytest.importorskip("distributed")
    address, quiet = f"tcp://127.0.0.1:{free_port()}", {"stderr": subprocess.DEVNULL}
    Path("node").mkdir()  # it has neither the data nor the model's files
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny", *loopback]
    with (
        started("distributed.cli.dask_scheduler", "--port", address.rpartition(":")[2], *loopback, **quiet),
        started(*worker, cwd="node", **quiet) as first,
        started(*worker, cwd="node", **quiet) as second,
        distributed.Client(address, timeout=90) as client,
    ):
        client.wait_for_workers(2, timeout=90)
        Path("die-once").touch()
        command = f"{RUN} -m dpminn:steps=300 -m mikernel"
        assert cli(f"{command} --scheduler {address}").code == 0
        assert not Path("die-once").exists()
        assert first.poll() is second.poll() is None  # a user's model dies alone, in a process of its own
        assert scores() == unbroken(cli, command)
        assert evaluate("mind", "bags.csv", folds=2, repeats=1, client=client)["status"][0] == "finished"
        on_cluster = {"folds": 2, "repeats": 1, "client": client, "results": "on-devices"}
        assert evaluate("dpminn:steps=2", "bags.csv", device="cpu:0", **on_cluster)["status"][0] == "finished"
        # A device is looked for on the worker, and not where the command runs.
        (error,) = evaluate("dpminn:steps=2", "bags.csv", device="cuda:98,cuda:99", **on_cluster)["error"]
        assert "On the worker at tcp://127.0.0.1" in error and "finds no device 'cuda:9" in error
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
        assert not [name for names in plugins.values() for name in names if name.startswith("milbench")]


def test_an_unreachable_scheduler(cli, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("milbench.evaluation.execution.cluster.CONNECT_SECONDS", 0.5)
    cli(f"{RUN} --scheduler tcp://127.0.0.1:{free_port()}").refused("No Dask scheduler answers", code=1)
