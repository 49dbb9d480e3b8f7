"""Users' code draws from the global generators. It gets seeded ones, and the caller's are put back afterwards."""

import random
import sys
from typing import Any

import numpy as np


class OwnRandomness:
    """A context that can be entered again and again: each time, its streams go on from where they were."""

    def __init__(self, seed: int) -> None:
        self.seed, self.own = seed, dict[str, Any]()

    def __enter__(self) -> None:
        self.callers = {name: get() for name, (get, _, _) in _generators().items()}
        for name, (_, put, seed) in _generators().items():
            if name in self.own:
                put(self.own[name])
            else:
                seed(self.seed)

    def __exit__(self, *exception: object) -> None:
        for name, (get, put, _) in _generators().items():
            self.own[name] = get()
            if name in self.callers:
                put(self.callers[name])


def _generators() -> dict[str, tuple[Any, Any, Any]]:
    """How to read, restore and seed each one."""
    found: dict[str, tuple[Any, Any, Any]] = {
        "python": (random.getstate, random.setstate, random.seed),
        "numpy": (np.random.get_state, np.random.set_state, np.random.seed),
    }
    if torch := sys.modules.get("torch"):
        found["torch"] = torch.get_rng_state, torch.set_rng_state, torch.default_generator.manual_seed
        if torch.cuda.is_initialized():
            found["cuda"] = torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all, torch.cuda.manual_seed_all
    return found
