"""Calling a torch module on one bag, and making sense of what it returns."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from milbench.errors import InputError

_KEYS = ("logits", "instance_scores", "loss")


class Answer(NamedTuple):
    logits: Tensor
    instance_scores: Tensor | None = None
    loss: Tensor | None = None  # added to the task's


class Caller:
    """Knows which of the optional arguments a module's `forward` names."""

    def __init__(self, module: nn.Module, outputs: int) -> None:
        self.name, self.outputs = type(module).__name__, outputs
        code = getattr(module.forward, "__code__", None)
        self.place = f"{self.name}.forward ({code.co_filename}, line {code.co_firstlineno})" if code else self.name
        self.named = dict(list(inspect.signature(module.forward).parameters.items())[1:])

    def __call__(
        self,
        forward: Callable[..., Any],
        x: Tensor,
        coords: Tensor | None,
        label: Tensor | None = None,
        criterion: Callable[[Tensor], Tensor] | None = None,
    ) -> Answer:
        offered = {"coords": coords, "label": label, "criterion": criterion}
        arguments = {name: value for name, value in offered.items() if name in self.named}
        if coords is None and "coords" in self.named and self.named["coords"].default is inspect.Parameter.empty:
            raise InputError(f"{self.place} takes coords, but these bags have no coordinates. Give it a default.")
        return self._understand(forward(x, **arguments), len(x))

    def _understand(self, returned: Any, instances: int) -> Answer:
        if isinstance(returned, Mapping):
            if "logits" not in returned:
                raise self._wrong(f"a dict with the keys {list(returned)}", instances)
            logits, scores, loss = (returned.get(key) for key in _KEYS)
        else:
            logits, *others = returned if isinstance(returned, tuple | list) and returned else [returned]
            others = [other for other in others if other is not None]
            losses = [other for other in others if _is_one_number(other, instances)]
            others = [other for other in others if not _is_one_number(other, instances)]
            if len(losses) > 1 or len(others) > 1:
                raise self._wrong(f"{len(returned)} values", instances)
            scores, loss = next(iter(others), None), next(iter(losses), None)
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

    def _per_instance(self, scores: Any, logits: Tensor, instances: int) -> Tensor:
        """Of one score per output, that of the highest output is taken."""
        if isinstance(scores, Tensor) and scores.numel() == instances:
            return scores.reshape(instances)
        if isinstance(scores, Tensor) and scores.numel() == instances * self.outputs:
            by_instance = scores.shape[-1] == self.outputs
            table = scores.reshape(instances, -1) if by_instance else scores.reshape(-1, instances).T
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


def allow_single_rows(module: nn.Module) -> None:
    """Batch normalisation cannot train on one row, such as a bag of one instance. There it uses its running figures."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.LazyBatchNorm1d):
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
