"""Calling a torch module on one bag, and making sense of what it returns."""

import copy
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from milbench.bags import Bags
from milbench.errors import InputError, some, source_file

_KEYS = ("logits", "instance_scores", "loss")


class Answer(NamedTuple):
    logits: Tensor
    instance_scores: Tensor | None = None
    loss: Tensor | None = None  # added to the task's


class Caller:
    """Knows which of the optional arguments a module's `forward` names, and learns how it lays out its answer."""

    def __init__(self, module: nn.Module, outputs: int) -> None:
        self.name, self.outputs = type(module).__name__, outputs
        function = inspect.unwrap(getattr(module.forward, "__func__", module.forward))
        self.place = self.name
        if code := getattr(function, "__code__", None):
            self.place += f".forward ({source_file(code, function.__globals__)}, line {code.co_firstlineno})"
        self.named = dict(list(inspect.signature(module.forward).parameters.items())[1:])
        self.place_of_scores: int | None = None  # in a tuple
        self.row_per_instance = True

    def rehearse(self, module: nn.Module, bags: Bags, device: str) -> None:
        """A bag of one instance, or of as many as there are outputs, leaves the layout open. A larger one shows it."""
        if np.isin(bags.sizes, (1, self.outputs)).any():
            with torch.no_grad(), suppress(Exception):  # a real bag will show any fault
                self(twin(module).eval(), *noise_bag(self.outputs + 7, bags.n_features, device))

    def __call__(
        self,
        forward: Callable[..., Any],
        x: Tensor,
        coords: Tensor | None,
        label: Tensor | None = None,
        criterion: Callable[[Tensor], Tensor] | None = None,
    ) -> Answer:
        if coords is not None and "coords" in self.named:
            coords = coords.clone()  # the module may write into them, and other folds use them too
        offered = {"coords": coords, "label": label, "criterion": criterion}
        arguments = {name: value for name, value in offered.items() if name in self.named}
        if coords is None and "coords" in self.named and self.named["coords"].default is inspect.Parameter.empty:
            raise InputError(f"{self.place} takes coords, but these bags have no coordinates. Give it a default.")
        return self._understand(forward(x, **arguments), len(x))

    def _understand(self, returned: Any, instances: int) -> Answer:
        if isinstance(returned, Mapping):
            logits, scores, loss = self._from_dict(returned, instances)
        elif isinstance(returned, tuple | list) and returned:
            logits, scores, loss = self._from_tuple(returned, instances)
        else:
            logits, scores, loss = returned, None, None
        if (
            not isinstance(logits, Tensor)
            or logits.numel() != self.outputs
            or logits.shape[-1:] not in ((), (self.outputs,))
        ):
            raise self._wrong(f"logits of {_kind(logits)}", instances)
        if isinstance(loss, Tensor) and loss.numel() != 1:
            raise self._wrong(f"a loss of {_kind(loss)}", instances)
        logits = logits.reshape(self.outputs)
        scores = None if scores is None else self._per_instance(scores, logits, instances)
        return Answer(logits, scores, None if loss is None else torch.as_tensor(loss).reshape(()))

    def _from_dict(self, returned: Mapping[str, Any], instances: int) -> list[Any]:
        if "logits" not in returned:
            raise self._wrong(f"a dict with the keys {list(returned)}", instances)
        if unused := [repr(key) for key in returned if key not in _KEYS]:
            warnings.warn(f"its answer's {some(unused)} is not used. Only {some(_KEYS)} are.", stacklevel=1)
        return [returned.get(key) for key in _KEYS]

    def _from_tuple(self, returned: Sequence[Any], instances: int) -> list[Any]:
        logits, others = (
            returned[0],
            {place: value for place, value in enumerate(returned) if place and value is not None},
        )
        known = self.place_of_scores if instances == 1 else None
        losses = [value for place, value in others.items() if place != known and _is_one_number(value, instances)]
        scores = [place for place, value in others.items() if place == known or not _is_one_number(value, instances)]
        if len(losses) > 1 or len(scores) > 1:
            raise self._wrong(f"{len(returned)} values", instances)
        if scores:
            self.place_of_scores = scores[0]
        if losses and _kind(losses[0]) == _kind(logits):
            warnings.warn(
                "it returns a second value of the logits' shape, which is added to the loss. If that is a probability "
                "or another output, leave it out; if it is a loss, return a dict with the keys logits and loss.",
                stacklevel=1,
            )
        return [logits, others[scores[0]] if scores else None, losses[0] if losses else None]

    def _per_instance(self, scores: Any, logits: Tensor, instances: int) -> Tensor:
        """Of one score per output, that of the highest output is taken."""
        if isinstance(scores, Tensor) and scores.numel() == instances:
            return scores.reshape(instances)
        if isinstance(scores, Tensor) and scores.numel() == instances * self.outputs:
            if instances not in (1, self.outputs):
                self.row_per_instance = scores.shape[-1] == self.outputs
            table = scores.reshape(instances, -1) if self.row_per_instance else scores.reshape(-1, instances).T
            return table.index_select(1, logits.argmax()[None])[:, 0]
        raise self._wrong(f"instance scores of {_kind(scores)}", instances)

    def _wrong(self, found: str, instances: int) -> InputError:
        return InputError(
            f"{self.place} returned {found} for a bag of {instances} instances. Expected logits of shape "
            f"({self.outputs},), which is (out_features,), and optionally instance scores of shape ({instances},) and "
            f"one extra loss term: as a tuple, or as a dict with the keys {', '.join(_KEYS)}."
        )


def _is_one_number(value: Any, instances: int) -> bool:
    if isinstance(value, Tensor):
        return value.ndim == 0 or (value.numel() == 1 and instances > 1)
    return isinstance(value, int | float)


def _kind(value: Any) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"type {type(value).__name__}"


def noise_bag(instances: int, features: int, device: Any = "cpu") -> tuple[Tensor, Tensor]:
    """Instances and their coordinates, drawn without touching the generator that training uses."""
    generator = torch.Generator().manual_seed(0)
    x, coords = torch.randn(instances, features, generator=generator), torch.rand(instances, 2, generator=generator)
    return x.to(device), coords.to(device)


def allow_single_rows(module: nn.Module) -> None:
    """Batch normalisation cannot train on one row, such as a bag of one instance. There it uses its running figures."""
    for layer in module.modules():
        if isinstance(layer, _BatchNorm):
            layer.register_forward_pre_hook(_pause_on_one_row)
            layer.register_forward_hook(_resume)


def _pause_on_one_row(layer: Any, inputs: tuple[Tensor, ...]) -> None:
    layer.was_training = layer.training
    layer.training &= inputs[0].numel() > inputs[0].shape[1]


def _resume(layer: Any, inputs: Any, output: Any) -> None:
    layer.training = vars(layer).pop("was_training")


def twin(module: nn.Module) -> nn.Module:
    """A deep copy, even where it keeps a tensor that is part of a graph, such as its last attention weights."""
    kept = [value for layer in module.modules() for value in vars(layer).values() if isinstance(value, Tensor)]
    return copy.deepcopy(module, {id(value): value.detach().clone() for value in kept})
