"""Scoring many small bags of one size at once, for explanations. A cell's own scores never come this way."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from milbench.bags import Bags
from milbench.matrices import dense
from milbench.models.trainers.pytorch.module_recipe.calling import Caller
from milbench.models.trainers.pytorch.module_recipe.inputs import Bag
from milbench.models.trainers.pytorch.state import copy_module

BATCH_BYTES = 2**27  # of all the tensors that one batch makes
SMALLEST_BATCH = 4  # its check would cost a smaller one all that it gains
BAGS_PER_CHECK = 256


@torch.no_grad()
def logits_in_batches(module: nn.Module, outputs: int, bags: Bags, device: str) -> np.ndarray:
    """(bags, outputs). Some bags of every batch are also scored plainly, and one difference discards all batches."""
    scorer = _Scorer(module, outputs, bags, device)
    try:
        return scorer.logits(may_batch=True)
    except _NotThePlainPath:
        return scorer.logits(may_batch=False)


class _NotThePlainPath(Exception):
    """vmap refused the module, or gave other logits than it gives for a bag alone."""


class _Scorer:
    def __init__(self, module: nn.Module, outputs: int, bags: Bags, device: str) -> None:
        self.module = module
        self.bags = bags
        self.device = device
        self.caller = Caller(module, outputs)
        self.caller.learn_layout(module, bags, device)
        self.copy: nn.Module | None = None

    def logits(self, may_batch: bool) -> np.ndarray:
        logits = np.empty((len(self.bags), self.caller.outputs))
        for places in _alike(self.bags):
            group = self._stacked(places)
            rows = self._in_batches(group) if may_batch else self._one_by_one(group, range(len(places)))
            logits[places] = rows.cpu().double().numpy()
        return logits

    def _stacked(self, places: np.ndarray) -> Bag:
        """Its tensors have the bags as a first axis."""
        chosen = self.bags[places]
        shape = (len(places), int(chosen.sizes[0]), -1)
        x = torch.tensor(dense(chosen.instances), device=self.device).reshape(shape)
        if chosen.coords is None or np.isnan(chosen.coords).any():
            return Bag(x, None)
        return Bag(x, torch.tensor(chosen.coords.astype(np.float32), device=self.device).reshape(shape))

    def _in_batches(self, group: Bag) -> Tensor:
        count = len(group.x)
        if count < SMALLEST_BATCH:
            return self._one_by_one(group, range(count))
        # What a bag needs is measured, since a transformer may pad one instance to hundreds.
        with _MemoryMeter() as meter:
            first = self._one_by_one(group, [0])
        batch_size = BATCH_BYTES // max(meter.bytes, 1)
        if batch_size < SMALLEST_BATCH:
            return torch.cat([first, self._one_by_one(group, range(1, count))])
        starts = range(0, count, batch_size)
        return torch.cat([self._checked_batch(_part(group, slice(start, start + batch_size))) for start in starts])

    def _checked_batch(self, batch: Bag) -> Tensor:
        # From the end, since a module that remembers earlier calls would still get the first bag right.
        checked = list(range(len(batch.x) - 1, -1, -BAGS_PER_CHECK))
        plain = self._one_by_one(batch, checked)
        try:
            logits = self._vmapped(batch)
        except Exception as error:  # a branch on a value, a random number, or too little memory
            raise _NotThePlainPath from error
        if not torch.allclose(logits[checked], plain, rtol=1e-4, atol=1e-5, equal_nan=True):
            raise _NotThePlainPath
        return logits

    def _vmapped(self, batch: Bag) -> Tensor:
        # A module that keeps its last attention would be left with a tensor that is of no use outside vmap.
        if self.copy is None:
            self.copy = copy_module(self.module)
        module = self.copy

        def logits_of(x: Tensor, coords: Tensor | None) -> Tensor:
            return self.caller(module, Bag(x, coords)).logits

        axes = (0, None if batch.coords is None else 0)
        with warnings.catch_warnings(action="ignore"):  # of operations for which vmap itself loops
            return torch.vmap(logits_of, in_dims=axes)(*batch)

    def _one_by_one(self, group: Bag, places: Sequence[int]) -> Tensor:
        return torch.stack([self.caller(self.module, _part(group, place)).logits for place in places])


def _part(group: Bag, key: int | slice) -> Bag:
    """A copy, since a module may write into its input."""
    return Bag(group.x[key].clone(), None if group.coords is None else group.coords[key])


def _alike(bags: Bags) -> Iterator[np.ndarray]:
    """The places of bags that have one size, and that all have coordinates or all lack some."""
    lacks_coords = np.zeros(len(bags), bool)
    if bags.coords is not None:
        lacks_coords = np.logical_or.reduceat(np.isnan(bags.coords).any(axis=1), bags.offsets[:-1])
    kinds = 2 * bags.sizes + lacks_coords
    for kind in np.unique(kinds):
        yield np.flatnonzero(kinds == kind)


class _MemoryMeter(TorchFunctionMode):
    """Adds up the tensors that torch's functions make, as if none were ever freed."""

    def __init__(self) -> None:
        super().__init__()
        self.bytes = 0

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        for part in result if isinstance(result, tuple) else (result,):
            if isinstance(part, Tensor) and part._base is None:  # a view takes no memory
                self.bytes += part.numel() * part.element_size()
        return result
