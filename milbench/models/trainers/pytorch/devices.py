"""Which devices are present, and the global settings that training changes on them."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from milbench.errors import InputError
from milbench.models.numerics.randomness import seed_gpu


def check_device(name: str) -> str:
    """The kind of a torch device, which must be present."""
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"Unknown device {name!r}. Use cpu, cuda, cuda:N or mps.") from None
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present.get(device.type, 0):
        raise InputError(f"torch {torch.__version__} finds no device {name!r} here. Use --device cpu.")
    return device.type


def reseed(seed: int, device: torch.device) -> None:
    """Seed every global generator that a module on this device may draw from."""
    random.seed(seed)
    np.random.seed(divmod(seed % 2**64, 2**32))  # fits differ in the upper bits, and numpy takes 32 at a time
    reseed_torch(seed, device)


def reseed_torch(seed: int, device: torch.device) -> None:
    """It is many times quicker, and enough for a module that is known to draw from torch alone."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        seed_gpu(seed, str(device))
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def without_denormals() -> Iterator[None]:
    """Adam's moments for a switched-off unit decay into denormal numbers, on which some processors crawl."""
    # torch has no way to read the setting, but 1e-40 is a denormal number in float32.
    was_flushing = bool(torch.tensor(1e-20, device="cpu").square() == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
