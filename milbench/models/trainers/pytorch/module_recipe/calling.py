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
from milbench.models.trainers.pytorch.module_recipe.convention import Convention, convention_of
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
    returned: object = None  # the tuple or dict that held them


class Caller:
    """Knows which of the optional arguments a module's `forward` names, and learns how it lays out its answer."""

    def __init__(self, module: nn.Module, outputs: int) -> None:
        self.name = type(module).__name__
        self.location = _location_of_forward(module)
        self.outputs = outputs
        self.is_users = convention_of(module) is not None
        self.convention = convention_of(module) or Convention()
        self.returned_logits = 2 if self.convention.two_logits else outputs
        self.roles: dict[str, str] = {}  # what each part of the last answer was taken for
        arguments = list(inspect.signature(module.forward).parameters.items())
        self.optional_arguments = dict(arguments[1:])  # the first is the bag
        # The layout, as the last bag that left no doubt showed it.
        self._position_of_scores: int | None = None  # in a tuple
        self._row_per_instance = True

    def learn_layout(self, module: nn.Module, bags: Bags, device: str) -> None:
        """A bag of one instance, or of as many as there are outputs, leaves the layout open. A larger one shows it."""
        if np.isin(bags.sizes, (1, self.returned_logits)).any():
            with torch.no_grad(), suppress(Exception):  # a real bag will show any fault
                self(copy_module(module).eval(), noise_bag(self.outputs + 7, bags.n_features, device))

    def __call__(
        self,
        module: nn.Module,
        bag: Bag,
        label: Tensor | None = None,
        criterion: Callable[[Tensor], Tensor] | None = None,
    ) -> Answer:
        returned = self.forward(module, bag, label, criterion)
        instances = len(bag.x)
        return self._checked(self._sorted(returned, instances), instances)

    def unchecked_logits(self, module: nn.Module, bag: Bag) -> Tensor:
        return torch.as_tensor(self._sorted(self.forward(module, bag), len(bag.x)).logits)

    def forward(
        self,
        module: nn.Module,
        bag: Bag,
        label: Tensor | None = None,
        criterion: Callable[[Tensor], Tensor] | None = None,
    ) -> object:
        """What the module returns, as it is."""
        x = self._batched(bag.x)
        offered = {
            "coords": self._batched(self._coords_of(bag)),
            "label": self._batched(label),
            "criterion": None if criterion is None else lambda logits: criterion(self._for_the_task(logits)),
        }
        arguments = {name: value for name, value in offered.items() if name in self.optional_arguments}
        try:
            return module(x, **arguments)
        except Exception as error:
            error.add_note(self._note_on_failure(bag, error))
            raise

    def _batched(self, values: Tensor | None) -> Tensor | None:
        return values[None] if values is not None and self.convention.batch_axis else values

    def _for_the_task(self, logits: Tensor) -> Tensor:
        if self.convention.two_logits and logits.numel() == 2:
            pair = logits.reshape(2)
            return pair[1:] - pair[:1]
        return logits

    def _note_on_failure(self, bag: Bag, error: Exception) -> str:
        instances, features = bag.x.shape
        if self.convention.batch_axis:
            note = f"(Its bag had shape (1, {instances}, {features}), which is (1, instances, features)."
            remedy = "If it takes no batch axis, leave out batch_axis."
        else:
            note = f"(Its bag had shape ({instances}, {features}), which is (instances, features)."
            remedy = "If it takes (1, instances, features), as from x[None], set batch_axis=true."
        if isinstance(error, MemoryError | torch.cuda.OutOfMemoryError):
            remedy = "max_instances makes bags smaller in training."
        elif self.convention.may_take_two_logits and not self.convention.two_logits:
            remedy += " If it needs a logit for each of two classes, set two_logits=true."
        return f"{note} {remedy})" if self.is_users else f"{note})"

    def _sorted(self, returned: object, instances: int) -> _Unchecked:
        if self.convention.output is not None:
            return self._from_named_output(returned, self.convention.output)
        if isinstance(returned, Mapping):
            return self._from_dict(returned, instances)
        if isinstance(returned, tuple | list) and returned:
            return self._from_tuple(returned, instances)
        self.roles = {"output": "logits"}
        return _Unchecked(returned)

    def _from_named_output(self, returned: object, output: int | str) -> _Unchecked:
        parts = _parts_of(returned)
        if output in getattr(returned, "_fields", ()):  # a named tuple answers to positions and to names
            output = returned._fields.index(output)  # type: ignore[attr-defined]
        elif isinstance(output, int) and output < 0:
            output += len(parts)
        if output not in parts:
            found = some([f"output={key} has {_shape_or_type(value)}" for key, value in parts.items()], most=12)
            raise InputError(f"{self.location} returned no output={self.convention.output}. Counting from 0, {found}.")
        self.roles = {f"output[{key!r}]": "logits" if key == output else "ignored" for key in parts}
        return _Unchecked(parts[output])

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
            raise self._refusal(f"a dict with the keys {list(returned)}", instances, returned)
        unused = [repr(key) for key in returned if key not in _KEYS]
        if unused:
            warnings.warn(f"its answer's {some(unused)} is not used. Only {some(_KEYS)} are.", stacklevel=1)
        self.roles = {f"output[{key!r}]": key.replace("_", " ") if key in _KEYS else "ignored" for key in returned}
        return _Unchecked(returned.get("logits"), returned.get("instance_scores"), returned.get("loss"), returned)

    def _from_tuple(self, returned: Sequence[object], instances: int) -> _Unchecked:
        """The logits come first. After them, one number is a loss, and anything else is the instances' scores."""
        logits = returned[0]
        loss_positions = []
        score_positions = []
        for position, value in enumerate(returned[1:], start=1):
            if value is None:
                continue
            # The score of a lone instance is one number too, so only its position tells it from a loss.
            is_lone_score = instances == 1 and position == self._position_of_scores
            if _is_one_number(value, instances) and not is_lone_score:
                loss_positions.append(position)
            else:
                score_positions.append(position)
        if len(loss_positions) > 1 or len(score_positions) > 1:
            raise self._refusal(f"{len(returned)} values", instances, returned)

        self.roles = {"output[0]": "logits"}
        scores = None
        if score_positions:
            self._position_of_scores = score_positions[0]
            scores = returned[score_positions[0]]
            self.roles[f"output[{score_positions[0]}]"] = "instance scores"
        loss = None
        if loss_positions:
            loss = returned[loss_positions[0]]
            self.roles[f"output[{loss_positions[0]}]"] = "loss"
            if self.is_users:
                _warn_of_loss(loss_positions[0])
        return _Unchecked(logits, scores, loss, returned)

    def _checked(self, parts: _Unchecked, instances: int) -> Answer:
        logits, scores, loss, returned = parts
        if not isinstance(logits, Tensor) or not self._has_shape_of_logits(logits):
            remedy = self._remedy_for_logits(logits, instances)
            raise self._refusal(
                f"logits of {_shape_or_type(logits)}", instances, logits if returned is None else returned, remedy
            )
        if isinstance(loss, Tensor) and loss.numel() != 1:
            raise self._refusal(f"a loss of {_shape_or_type(loss)}", instances, returned)
        logits = logits.reshape(self.returned_logits)
        fitting_counts = (instances, instances * self.returned_logits)
        if scores is not None and not (isinstance(scores, Tensor) and scores.numel() in fitting_counts):
            raise self._refusal(f"instance scores of {_shape_or_type(scores)}", instances, returned)
        return Answer(
            logits=self._for_the_task(logits),
            instance_scores=None if scores is None else self._one_score_per_instance(scores, logits, instances),
            loss=None if loss is None else torch.as_tensor(loss).reshape(()),
        )

    def _has_shape_of_logits(self, values: Tensor) -> bool:
        """(outputs,), after any number of axes of length one. A single output may be a bare number."""
        return values.numel() == self.returned_logits and values.shape[-1:] in ((), (self.returned_logits,))

    def _one_score_per_instance(self, scores: Tensor, logits: Tensor, instances: int) -> Tensor:
        """Of one score per output, that of the highest output is taken; of two logits, the positive class's."""
        if scores.numel() == instances:
            return scores.reshape(instances)
        if instances not in (1, self.returned_logits):
            self._row_per_instance = scores.shape[-1] == self.returned_logits
        # (instances, outputs)
        table = scores.reshape(instances, -1) if self._row_per_instance else scores.reshape(-1, instances).T
        if self.convention.two_logits:
            return table[:, 1]
        # Indexing with the tensor itself would turn it into a Python number, which vmap refuses.
        return table.index_select(1, logits.argmax()[None])[:, 0]

    def _remedy_for_logits(self, logits: object, instances: int) -> str:
        if not isinstance(logits, Tensor):
            return ""
        if self.convention.may_take_two_logits and logits.numel() == 2 and not self.convention.two_logits:
            return " If they are those of the two classes, set two_logits=true."
        if self.convention.two_logits and logits.numel() == 1:
            return " If it has a single logit, leave out two_logits."
        if instances in logits.shape and not self.convention.batch_axis:
            return " If it takes (1, instances, features), set batch_axis=true."
        return " If a parameter of its constructor is the number of outputs, set NAME=out_features."

    def _refusal(self, found: str, instances: int, returned: object, remedy: str = "") -> InputError:
        parts = {key: value for key, value in _parts_of(returned).items() if isinstance(value, Tensor)}
        fitting = [
            key for key, value in parts.items() if self._has_shape_of_logits(value) and value.is_floating_point()
        ]
        pairs = [key for key, value in parts.items() if value.numel() == 2]
        if fitting:
            remedy = f" To name the logits and ignore the rest, set {' or '.join(f'output={key}' for key in fitting)}."
        elif pairs and self.convention.may_take_two_logits and not isinstance(returned, Tensor):
            remedy = f" If output {pairs[0]} holds the logits of both classes, set two_logits=true,output={pairs[0]}."
        return InputError(
            f"{self.location} returned {found} for a bag of {instances} instances. Expected logits of shape "
            f"({self.returned_logits},), which is (out_features,), and optionally instance scores of shape "
            f"({instances},) and one extra loss term: as a tuple, or as a dict with the keys {', '.join(_KEYS)}."
            + (remedy if self.is_users else "")
        )


def _parts_of(returned: object) -> Mapping[object, object]:
    """By what `output` may call them."""
    if isinstance(returned, Mapping):
        return returned
    if isinstance(returned, tuple | list):
        return dict(enumerate(returned))
    if isinstance(returned, Tensor) or not hasattr(returned, "__dict__"):
        return {0: returned}
    return dict(vars(returned).items())


def _warn_of_loss(position: int) -> None:
    value = "a second value" if position == 1 else "a later value"
    warnings.warn(
        f"it returns {value}, at position {position} of its tuple, which is added to the loss. If that is a "
        "probability or another output, set output=0; if it is a loss, return a dict with the keys logits and loss.",
        stacklevel=1,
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
