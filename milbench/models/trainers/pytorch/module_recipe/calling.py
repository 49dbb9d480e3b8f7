"""Calling a torch module on one bag, and making sense of what it returns."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from milbench.bags import Bags
from milbench.errors import InputError, some, source_file
from milbench.models.trainers.pytorch.module_recipe.inputs import Bag, noise_bag
from milbench.models.trainers.pytorch.state import copy_module

_KEYS = ("logits", "instance_scores", "loss")


class Answer(NamedTuple):
    logits: Tensor  # (outputs,)
    instance_scores: Tensor | None = None  # (instances,)
    loss: Tensor | None = None  # (), added to the task's


class _Unchecked(NamedTuple):
    """What a module returned, sorted into the parts of an `Answer`."""

    logits: object
    instance_scores: object = None
    loss: object = None


class Caller:
    """Knows which of the optional arguments a module's `forward` names, and learns how it lays out its answer."""

    def __init__(self, module: nn.Module, outputs: int) -> None:
        self.name = type(module).__name__
        self.location = _location_of_forward(module)
        self.outputs = outputs
        arguments = list(inspect.signature(module.forward).parameters.items())
        self.optional_arguments = dict(arguments[1:])  # the first is the bag
        # The layout, as the last bag that left no doubt showed it.
        self._position_of_scores: int | None = None  # in a tuple
        self._row_per_instance = True

    def learn_layout(self, module: nn.Module, bags: Bags, device: str) -> None:
        """A bag of one instance, or of as many as there are outputs, leaves the layout open. A larger one shows it."""
        if np.isin(bags.sizes, (1, self.outputs)).any():
            with torch.no_grad(), suppress(Exception):  # a real bag will show any fault
                self(copy_module(module).eval(), noise_bag(self.outputs + 7, bags.n_features, device))

    def __call__(
        self,
        module: nn.Module,
        bag: Bag,
        label: Tensor | None = None,
        criterion: Callable[[Tensor], Tensor] | None = None,
    ) -> Answer:
        offered = {"coords": self._coords_of(bag), "label": label, "criterion": criterion}
        arguments = {name: value for name, value in offered.items() if name in self.optional_arguments}
        returned = module(bag.x, **arguments)
        instances = len(bag.x)
        if isinstance(returned, Mapping):
            parts = self._from_dict(returned, instances)
        elif isinstance(returned, tuple | list) and returned:
            parts = self._from_tuple(returned, instances)
        else:
            parts = _Unchecked(returned)
        return self._checked(parts, instances)

    def _coords_of(self, bag: Bag) -> Tensor | None:
        argument = self.optional_arguments.get("coords")
        if argument is None:
            return None
        if bag.coords is not None:
            return bag.coords.clone()  # the module may write into them, and other folds use them too
        if argument.default is inspect.Parameter.empty:
            raise InputError(f"{self.location} takes coords, but these bags have no coordinates. Give it a default.")
        return None

    def _from_dict(self, returned: Mapping[str, object], instances: int) -> _Unchecked:
        if "logits" not in returned:
            raise self._refusal(f"a dict with the keys {list(returned)}", instances)
        unused = [repr(key) for key in returned if key not in _KEYS]
        if unused:
            warnings.warn(f"its answer's {some(unused)} is not used. Only {some(_KEYS)} are.", stacklevel=1)
        return _Unchecked(returned.get("logits"), returned.get("instance_scores"), returned.get("loss"))

    def _from_tuple(self, returned: Sequence[object], instances: int) -> _Unchecked:
        """The logits come first. After them, one number is a loss, and anything else is the instances' scores."""
        logits = returned[0]
        losses = []
        score_positions = []
        for position, value in enumerate(returned[1:], start=1):
            if value is None:
                continue
            # The score of a lone instance is one number too, so only its position tells it from a loss.
            is_lone_score = instances == 1 and position == self._position_of_scores
            if _is_one_number(value, instances) and not is_lone_score:
                losses.append(value)
            else:
                score_positions.append(position)
        if len(losses) > 1 or len(score_positions) > 1:
            raise self._refusal(f"{len(returned)} values", instances)

        scores = None
        if score_positions:
            self._position_of_scores = score_positions[0]
            scores = returned[score_positions[0]]
        loss = losses[0] if losses else None
        if isinstance(loss, Tensor) and isinstance(logits, Tensor) and loss.shape == logits.shape:
            warnings.warn(
                "it returns a second value of the logits' shape, which is added to the loss. If that is a probability "
                "or another output, leave it out; if it is a loss, return a dict with the keys logits and loss.",
                stacklevel=1,
            )
        return _Unchecked(logits, scores, loss)

    def _checked(self, parts: _Unchecked, instances: int) -> Answer:
        logits, scores, loss = parts
        if not isinstance(logits, Tensor) or not self._has_shape_of_logits(logits):
            raise self._refusal(f"logits of {_shape_or_type(logits)}", instances)
        if isinstance(loss, Tensor) and loss.numel() != 1:
            raise self._refusal(f"a loss of {_shape_or_type(loss)}", instances)
        logits = logits.reshape(self.outputs)
        return Answer(
            logits=logits,
            instance_scores=None if scores is None else self._one_score_per_instance(scores, logits, instances),
            loss=None if loss is None else torch.as_tensor(loss).reshape(()),
        )

    def _has_shape_of_logits(self, values: Tensor) -> bool:
        """(outputs,), after any number of axes of length one. A single output may be a bare number."""
        return values.numel() == self.outputs and values.shape[-1:] in ((), (self.outputs,))

    def _one_score_per_instance(self, scores: object, logits: Tensor, instances: int) -> Tensor:
        """Of one score per output, that of the highest output is taken."""
        if not isinstance(scores, Tensor) or scores.numel() not in (instances, instances * self.outputs):
            raise self._refusal(f"instance scores of {_shape_or_type(scores)}", instances)
        if scores.numel() == instances:
            return scores.reshape(instances)
        if instances not in (1, self.outputs):
            self._row_per_instance = scores.shape[-1] == self.outputs
        # (instances, outputs)
        table = scores.reshape(instances, -1) if self._row_per_instance else scores.reshape(-1, instances).T
        # Indexing with the tensor itself would turn it into a Python number, which vmap refuses.
        return table.index_select(1, logits.argmax()[None])[:, 0]

    def _refusal(self, found: str, instances: int) -> InputError:
        return InputError(
            f"{self.location} returned {found} for a bag of {instances} instances. Expected logits of shape "
            f"({self.outputs},), which is (out_features,), and optionally instance scores of shape ({instances},) and "
            f"one extra loss term: as a tuple, or as a dict with the keys {', '.join(_KEYS)}."
        )


def _location_of_forward(module: nn.Module) -> str:
    name = type(module).__name__
    function = inspect.unwrap(getattr(module.forward, "__func__", module.forward))
    code = getattr(function, "__code__", None)
    if code is None:
        return name
    return f"{name}.forward ({source_file(code, function.__globals__)}, line {code.co_firstlineno})"


def _is_one_number(value: object, instances: int) -> bool:
    if isinstance(value, Tensor):
        return value.ndim == 0 or (value.numel() == 1 and instances > 1)
    return isinstance(value, int | float)


def _shape_or_type(value: object) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"type {type(value).__name__}"
