"""Users' code draws from the global generators. It gets seeded ones, and the caller's are put back afterwards."""

import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np


class OwnRandomness:
    """A context that can be entered again and again: each time, its streams go on from where they were.

    Given a device, it touches no other GPU. Without one, it covers every GPU, since the code may choose its own.
    """

    def __init__(self, seed: int, device: str | None = None) -> None:
        self.seed = seed
        self.device = device
        self.own_states: dict[str, object] = {}
        self.callers_states: dict[str, object] = {}

    def __enter__(self) -> None:
        generators = _generators(self.device)
        self.callers_states = {name: generator.get_state() for name, generator in generators.items()}
        for name, generator in generators.items():
            if name in self.own_states:
                generator.set_state(self.own_states[name])
            else:
                generator.seed(self.seed)

    def __exit__(self, *exception: object) -> None:
        for name, generator in _generators(self.device).items():
            self.own_states[name] = generator.get_state()
            if name in self.callers_states:  # torch may have been imported in the meantime
                generator.set_state(self.callers_states[name])


def seed_gpu(seed: int, device: str) -> None:
    import torch

    with torch.cuda.device(device):  # `manual_seed` is for the current GPU alone
        torch.cuda.manual_seed(seed)


class _Generator(NamedTuple):
    get_state: Callable[[], object]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]


def _generators(device: str | None) -> dict[str, _Generator]:
    """The global generators that are in use. Looking for torch's does not import it."""
    found = {
        "python": _Generator(random.getstate, random.setstate, random.seed),
        "numpy": _Generator(np.random.get_state, np.random.set_state, np.random.seed),
    }
    torch = sys.modules.get("torch")
    if torch:
        found["torch"] = _Generator(torch.get_rng_state, torch.set_rng_state, torch.default_generator.manual_seed)
        cuda = torch.cuda
        if device and device.startswith("cuda"):
            found["cuda"] = _Generator(
                get_state=partial(cuda.get_rng_state, device),
                set_state=partial(cuda.set_rng_state, device=device),
                seed=partial(seed_gpu, device=device),
            )
        elif device is None and cuda.is_initialized():
            found["cuda"] = _Generator(cuda.get_rng_state_all, cuda.set_rng_state_all, cuda.manual_seed_all)
    return found
