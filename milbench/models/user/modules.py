"""A user's torch module, behind the trainer that the slide-level models use."""

import inspect
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from milbench.errors import InputError
from milbench.models.trainers.module_model import ModuleModel
from milbench.models.user.adapter import Adapter

if TYPE_CHECKING:
    from torch import nn

SIZES = ("in_features", "out_features")
_OUTPUTS = re.compile(r"((n|num|d|dim)_?)?(class(es)?|out(puts?)?|targets|labels)(_?(features|dim|size|channels))?")
_WIDTH = re.compile("hid|width|units|emb|latent|^dim$")


def is_bare_module(estimator: object) -> bool:
    """A class or object of torch's Module, without a `fit` of its own."""
    torch = sys.modules.get("torch")
    if torch is None:  # no module can exist, and importing torch takes seconds
        return False
    own_class = estimator if isinstance(estimator, type) else type(estimator)
    return issubclass(own_class, torch.nn.Module) and not hasattr(own_class, "fit")


class UserModule(Adapter, ModuleModel):  # type: ignore[override]
    @property
    def supplied(self) -> tuple[str, ...]:  # type: ignore[override]
        """The constructor's names for the two sizes: the usual ones, or else its first and the likeliest other."""
        parameters = inspect.signature(self.template).parameters
        if set(SIZES) <= parameters.keys():
            return SIZES
        required = []
        for parameter in list(parameters.values())[:2]:
            if parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                required.append(parameter.name)
        if not required:
            return SIZES
        outputs = [name for name in list(parameters)[1:] if _OUTPUTS.fullmatch(name)]
        outputs += [name for name in required[1:] if not _WIDTH.search(name)]
        return (required[0], outputs[0]) if outputs else SIZES

    def _ours(self) -> list[str]:
        return list(ModuleModel.declared_defaults())

    def _own_tasks(self) -> Sequence[str]:
        return self._declared_tasks() or self.tasks

    def _check_parameters(self) -> None:
        name = self._own_class().__name__
        parameters = inspect.signature(self._own_class()).parameters
        if not isinstance(self.template, type):
            raise InputError(f"Pass the class {name}, not an object of it: each fold builds its own, with new weights.")
        if self.supplied[0] not in parameters:
            raise InputError(f"{name} must be built as {name}(in_features, out_features, ...). Add those parameters.")
        fixed = set(self.supplied) & self.arguments.keys()
        if fixed:
            raise InputError(f"{name}'s {fixed.pop()} comes from the data. Leave it out.")
        super()._check_parameters()

    def _construct(self, in_features: int, out_features: int) -> "nn.Module":
        in_name, out_name = self.supplied
        return self._instantiate(**{in_name: in_features, out_name: out_features})
