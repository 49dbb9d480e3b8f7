"""benchmarks/gpu.py works, as far as a CPU can show, and its checks can fail."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.gpu_checks import check_network, networks
from milbench.models.specs.registry import groups
from milbench.models.trainers.module_model import ModuleModel
from milbench.models.trainers.network_model import NeuralModel


def test_the_quick_command():
    script = Path(__file__).parents[1] / "benchmarks/gpu.py"
    command = [sys.executable, script, "--device", "cpu", "--quick"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    checked = [line.split()[0] for line in result.stdout.splitlines() if " audit " in line]
    assert checked == networks() and {*groups()["slide"], "dpminn", "embedded"} <= set(checked)
    assert result.stdout.count("times as long") == 4


@pytest.mark.parametrize(("name", "base"), [("abmil", ModuleModel), ("dpminn", NeuralModel)])
def test_a_device_that_trains_and_scores_wrongly_fails_every_check(name, base, monkeypatch, tmp_path):
    score = base._score

    def use_device(self, device):
        self._device = device
        self.lr = 0.001

    monkeypatch.setattr(base, "use_device", use_device)
    monkeypatch.setattr(base, "_score", lambda self, bags: score(self, bags) * (1.1 if self._device else 1))
    shares = check_network(name, "cpu:0", tmp_path)
    assert [command for command, share in shares.items() if share > 1] == ["run", "train", "predict", "audit"]
