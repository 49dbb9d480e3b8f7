"""A step of training, from losses to new weights: for a single module, or for the folds of one module at once."""

import operator
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from milbench.models.trainers.pytorch.optimiser import AdamSettings, AdamW
from milbench.models.trainers.pytorch.state import copy_module, tensors_of, trained_parameters

Result = TypeVar("Result")


class SideBySideError(Exception):
    """Folds that are being trained side by side might not end as they would alone. Its text says why."""


class Single:
    """The plain step, which works for any module."""

    def __init__(self, parameters: Iterable[nn.Parameter], settings: AdamSettings) -> None:
        self.parameters = list(parameters)
        penalised = [settings.penalises(parameter) for parameter in self.parameters]
        self.optimiser = AdamW(self.parameters, penalised, settings)
        self.settings = settings
        self._forget_gradients()

    def step(self, losses: Iterable[Tensor]) -> None:
        """Add the sum of the losses to the batch, and descend if that fills it.

        Given a generator, it holds only one bag's graph at a time.
        """
        for loss in losses:
            loss.backward()
        self._in_batch += 1
        if self._in_batch == self.settings.batch_size:
            self.finish_batch()

    def finish_batch(self) -> None:
        """Descend the batch's mean gradient, however few it has."""
        if self._in_batch > 1:
            for parameter in self.parameters:
                if parameter.grad is not None:
                    parameter.grad /= self._in_batch
        if self.settings.clip is not None:
            nn.utils.clip_grad_norm_(self.parameters, self.settings.clip)
        self.optimiser.step([parameter.grad for parameter in self.parameters])
        self._forget_gradients()

    def _forget_gradients(self) -> None:
        self._in_batch = 0
        for parameter in self.parameters:
            parameter.grad = None


class _Holder(nn.Module):
    """`functional_call` runs only `forward`. With this around a module, it runs any function of that module."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, function: Callable[..., Result], *inputs: Tensor) -> Result:
        return function(self.module, *inputs)


class Stack:
    """The folds' weights are the rows of one matrix, and `vmap` runs them all at once. No gradient crosses rows.

    The modules must have the same shapes. From then on each lives in its row, so a step of the stack trains it.
    """

    def __init__(self, modules: Sequence[nn.Module], settings: AdamSettings) -> None:
        # torch asks for a bug report wherever vmap falls back on a loop, as it does for attention layers.
        warnings.filterwarnings("ignore", "There is a performance drop")
        self.folds = len(modules)
        # A copy, since the folds' own modules go in and out of training mode.
        self.template = copy_module(modules[0]).train()
        self._holder = _Holder(self.template)
        self._may_be_unused = {
            name
            for prefix, layer in self.template.named_modules()
            if getattr(layer, "stacks_while_unused", False)
            for name, _ in layer.named_parameters(prefix)
        }

        # With the penalised weights first, a row is at most two tensors to the optimiser, which is much quicker.
        trained = trained_parameters(self.template)
        penalised = [name for name in trained if settings.penalises(trained[name])]
        spared = [name for name in trained if name not in penalised]
        names = penalised + spared
        fold_tensors = [tensors_of(module) for module in modules]
        rows = [torch.cat([tensors[name].detach().flatten() for name in names]) for tensors in fold_tensors]
        matrix = torch.stack(rows)  # (folds, weights)
        self._matrix = matrix

        sizes = [trained[name].numel() for name in names]
        blocks = matrix.split(sizes, dim=1)
        self._trained = {
            name: block.view(self.folds, *trained[name].shape).requires_grad_()
            for name, block in zip(names, blocks, strict=True)
        }
        self._untrained = {
            name: torch.stack([tensors[name].detach() for tensors in fold_tensors])
            for name in fold_tensors[0]
            if name not in trained
        }
        stacked = self._trained | self._untrained  # each is (folds, *its shape in a module)
        for fold, tensors in enumerate(fold_tensors):
            for name, values in stacked.items():
                tensors[name].data = values.detach()[fold]
        self._state = {f"module.{name}": values for name, values in stacked.items()}

        self._gradient = torch.empty_like(matrix)
        self._gradient_blocks = [
            block.view_as(values)
            for block, values in zip(self._gradient.split(sizes, dim=1), self._trained.values(), strict=True)
        ]
        self._gradient_parts: list[tuple[int, Tensor]] = []  # each with its fold
        parts = []
        parts_penalised = []
        boundary = sum(trained[name].numel() for name in penalised)
        for fold in range(self.folds):
            for columns, is_penalised in ((slice(boundary), True), (slice(boundary, None), False)):
                if matrix[fold, columns].numel():
                    parts.append(matrix[fold, columns])
                    parts_penalised.append(is_penalised)
                    self._gradient_parts.append((fold, self._gradient[fold, columns]))
        self.optimiser = AdamW(parts, parts_penalised, settings)
        self.settings = settings
        # Folds hold different bags out, so each fills its own batches.
        self._in_batch = [0] * self.folds
        self._batch_sums = torch.zeros_like(matrix) if settings.batch_size > 1 else matrix.new_empty(0)

    def map(self, function: Callable[..., Result], *inputs: Tensor) -> Result:
        """`function(module, *inputs)` in every fold. The folds are the first axis of each input and each result."""

        def in_one_fold(state: dict[str, Tensor], *own_inputs: Tensor) -> Result:
            given = list(state.values())
            result = functional_call(self._holder, state, (function, *own_inputs))
            # `functional_call` writes back what the module has put in a tensor's place.
            if not all(map(operator.is_, state.values(), given)):
                raise SideBySideError("it replaces a buffer or a parameter, instead of changing it in place")
            return result

        version = self._matrix._version  # its views share this count of writes
        results = vmap(in_one_fold, randomness="different")(self._state, *inputs)
        if self._matrix._version != version:
            raise SideBySideError("it writes into its own parameters")
        return results

    def step(self, losses: Tensor, importance: Tensor, idle: Collection[int] = ()) -> None:
        """Add the weighted losses from `map` to the batches, and descend in the folds whose batch that fills.

        The batches, weights and moments of the idle folds stand still.
        """
        self.find_gradient(losses, importance)
        self.use_gradient(idle)

    def find_gradient(self, losses: Tensor, importance: Tensor) -> None:
        """The first half of `step`. It writes only into `lasting_tensors`."""
        total = (losses * importance).sum()
        found = torch.autograd.grad(total, list(self._trained.values()), allow_unused=True)
        for name, block, gradient in zip(self._trained, self._gradient_blocks, found, strict=True):
            block.copy_(self._gradient_of_unused(name) if gradient is None else gradient)

    def use_gradient(self, idle: Collection[int]) -> None:
        """The second half of `step`."""
        active = [fold for fold in range(self.folds) if fold not in idle]
        if self.settings.batch_size == 1:
            self._descend(active)
            return
        for fold in active:
            self._batch_sums[fold].add_(self._gradient[fold])
            self._in_batch[fold] += 1
        self.finish_batches(at_least=self.settings.batch_size)

    def lasting_tensors(self) -> list[Tensor]:
        """All that `map` and `find_gradient` touch, besides their arguments."""
        return [*self._state.values(), *self._gradient_blocks]

    def _gradient_of_unused(self, name: str) -> Tensor:
        """AdamW would leave such a weight out of the step, undecayed, which a row of the matrix cannot do."""
        if name not in self._may_be_unused:
            raise SideBySideError(f"its {name} is not used at every step")
        return torch.zeros_like(self._trained[name])

    def finish_batches(self, at_least: int = 1) -> None:
        """Descend the mean gradient in each fold whose batch has so many."""
        folds = [fold for fold, count in enumerate(self._in_batch) if count >= at_least]
        for fold in folds:
            torch.div(self._batch_sums[fold], self._in_batch[fold], out=self._gradient[fold])
            self._batch_sums[fold].zero_()
            self._in_batch[fold] = 0
        if folds:
            self._descend(folds)

    def _descend(self, folds: list[int]) -> None:
        if self.settings.clip is not None:
            # As `clip_grad_norm_` does, but by each fold's own norm.
            norms = torch.linalg.vector_norm(self._gradient, dim=1, keepdim=True)
            self._gradient *= (self.settings.clip / (norms + 1e-6)).clamp(max=1)
        self.optimiser.step([part if fold in folds else None for fold, part in self._gradient_parts])

    @contextmanager
    def keeping_buffers(self, idle: list[int]) -> Iterator[None]:
        """Undo what a pass writes into these folds' buffers, such as the running means of batch normalisation."""
        before = {name: values.clone() for name, values in self._untrained.items()}
        yield
        for name, values in before.items():
            for fold in idle:  # indexing by a list would wait for the device
                self._untrained[name][fold] = values[fold]
