"""Work on one device. Where its memory runs out, fewer folds train together, and then a remedy is named."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from milbench.errors import WorkError
from milbench.notes import state


def current_gpu(device: str | None) -> AbstractContextManager[None]:
    """Within this, whatever names no GPU, such as a user's `.cuda()`, goes to this one and not to the first."""
    if device is None or not device.startswith("cuda"):
        return nullcontext()
    import torch

    return torch.cuda.device(device)


def in_stacks_that_fit(fit: Callable[[slice], list[Any]], folds: int, model: Any, device: str) -> list[Any]:
    """The results of `fit` for all the folds: at once, or else half as many at a time, again and again."""
    import torch

    results: list[Any] = []
    size = folds
    while len(results) < folds:
        stack = slice(len(results), min(len(results) + size, folds))
        try:
            results += fit(stack)
            continue
        except torch.OutOfMemoryError:
            tried = stack.stop - stack.start
            if tried == 1:
                raise WorkError(f"{device} ran out of memory with one fold. {_remedy(model)}") from None
        # Only now has the error let go of its frames, and so of their tensors.
        gc.collect()
        torch.cuda.empty_cache()
        size = (tried + 1) // 2
    if size < folds:
        state(
            f"the device ran out of memory, so its folds were trained {size} at a time. A smaller stack can change "
            "random draws, such as dropout's, so a larger device may give other scores."
        )
    return results


@contextmanager
def explaining_memory(device: str | None, model: Any = None) -> Iterator[None]:
    """For work that cannot be divided. Give the model if it is being trained."""
    if device is None:
        yield
        return
    import torch

    try:
        yield
    except (torch.OutOfMemoryError, WorkError) as error:
        if not isinstance(error.__cause__ if isinstance(error, WorkError) else error, torch.OutOfMemoryError):
            raise
        raise WorkError(f"{device} ran out of memory. {_remedy(model)}") from None


def _remedy(model: Any) -> str:
    if not hasattr(model, "max_instances"):
        return "Use a device with more memory, or --device cpu."
    if model.max_instances is None:
        change = "Give the model max_instances, such as max_instances=4096, to train on a sample of each bag"
    else:
        change = f"Lower max_instances from {model.max_instances}"
    return f"{change}. Scoring takes whole bags; if they are what does not fit, use --device cpu."
