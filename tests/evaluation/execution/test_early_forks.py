"""Workers that are forked before a user's file runs."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from milbench.models.specs.parsing import names_file_with_torch

NETWORK = """
import os
from pathlib import Path

import psutil
import torch

torch.times_run = getattr(torch, "times_run", 0) + 1


class Net(torch.nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = torch.nn.Linear(in_features, out_features)
        is_fork = psutil.Process().cmdline() == psutil.Process().parent().cmdline()
        Path(f"{os.getpid()}.worker").write_text(f"{is_fork} {torch.times_run} {os.environ['OMP_NUM_THREADS']}")

    def forward(self, x):
        return self.linear(torch.nn.functional.dropout(x, training=self.training)).mean(dim=0)
"""
RUN = "run -m net.py:Net:epochs=2 -d bags.csv --folds 3 --repeats 1 --jobs 2 --json --force"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_they_inherit_nothing_from_the_file_and_score_as_any_other(cli, table, monkeypatch):
    Path("net.py").write_text(NETWORK)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    done = subprocess.run([sys.executable, "-m", "milbench", *RUN.split()], capture_output=True, text=True, check=True)
    reports = {int(file.stem): file.read_text() for file in Path().glob("*.worker")}
    assert set(reports.values()) == {"True 1 1"}
    assert not any(map(psutil.pid_exists, reports))

    monkeypatch.setattr("torch.times_run", 0, raising=False)
    (forked,) = json.loads(done.stdout)
    (here,) = json.loads(cli(RUN).out)
    assert (forked["auc"], forked["accuracy"]) == (here["auc"], here["accuracy"])


def test_only_a_file_that_imports_torch_calls_for_them():
    Path("net.py").write_text("from torch import nn")
    Path("forest.py").write_text("import sklearn  # not torch")
    Path("broken.py").write_text("import torch(")
    assert names_file_with_torch("net.py:Net:lr=0.1")
    for text in ("forest.py:Forest", "broken.py:Net", "absent.py:Net", "abmil", "package.net:Net"):
        assert not names_file_with_torch(text)
