"""A user's class inside one of our models, with its parameters and ours side by side."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from sklearn.base import clone

from milbench.errors import InputError, describe
from milbench.models.base import Model
from milbench.models.parameters import Rule
from milbench.tasks import TASKS


class Adapter(Model):
    """`template` is a class, built anew for each fit with `arguments`, or an object, copied for each fit.

    Where the user's class has a parameter of a name that is ours, it is known as `own_NAME`.
    """

    template: Any = None
    arguments: Any = None

    supplied: ClassVar[tuple[str, ...]] = ()  # the constructor's parameters that each fit fills in

    def _ours(self) -> list[str]:
        """The names of the parameters that milbench adds to those of the user's class."""
        raise NotImplementedError

    def _own_class(self) -> type:
        return self.template if isinstance(self.template, type) else type(self.template)

    def _own_defaults(self) -> dict[str, Any]:
        defaults = {}
        for name, parameter in inspect.signature(self._own_class()).parameters.items():
            if parameter.default is not parameter.empty and name not in self.supplied:
                defaults[name] = parameter.default
        return defaults

    def _beside_ours(self, own: dict[str, Any]) -> dict[str, Any]:
        ours = self._ours()
        return {f"own_{name}" if name in ours else name: value for name, value in own.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = self._own_defaults() if isinstance(self.template, type) else vars(self.template)
        ours = {name: getattr(self, name) for name in self._ours()}
        return ours | self._beside_ours(own | self.arguments)

    def set_params(self, **parameters: Any) -> Self:
        ours = self._ours()
        for name, value in parameters.items():
            if name in ours:
                setattr(self, name, value)
            elif name == "arguments" and name not in self.get_params():  # all of them at once, as 0.1.0 took them
                self.arguments = dict(value)
            else:
                shadowed = name.removeprefix("own_")
                own_name = shadowed if shadowed in ours else name
                self.arguments = self.arguments | {own_name: value}  # a new dict, since clones share the old one
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**{name: getattr(self, name) for name in self.declared_defaults()})

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        parameters = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{self._own_class().__name__}({parameters})"

    @property
    def grid(self) -> Mapping[str, Sequence[Any]]:  # type: ignore[override]
        return getattr(self.template, "grid", super().grid)

    @property
    def order_matters(self) -> bool:  # type: ignore[override]
        return getattr(self.template, "order_matters", False) is True

    def _declared_tasks(self) -> list[str]:
        listed = getattr(self.template, "tasks", None)
        if not isinstance(listed, list | tuple | set):  # the class means something else by the name
            return []
        return [name for name in TASKS if name in listed]

    def _defaults(self) -> dict[str, Any]:
        ours = {name: self.declared_defaults()[name] for name in self._ours()}
        return ours | self._beside_ours(self._own_defaults())

    def _parameter_rules(self) -> dict[str, Rule]:
        return {name: self._rules[name] for name in self._ours()}

    def _takes_parameter(self, name: str) -> bool:
        return True  # the constructor is the judge, in `_check_parameters`

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if isinstance(self.template, type):
            signature = inspect.signature(self.template)
            placeholders = accepted(self.template, dict.fromkeys(self.supplied, 1))
            try:
                signature.bind(**self.arguments | placeholders)
            except TypeError as error:
                raise InputError(f"{self.template.__name__}{signature} cannot be built. {describe(error)}") from None

    def _instantiate(self, **supplied: object) -> Any:
        arguments = {name: clone(value, safe=False) for name, value in self.arguments.items()}
        return self.template(**arguments | accepted(self.template, supplied))


def accepted(function: Callable[..., object], arguments: Mapping[str, object]) -> dict[str, object]:
    """Those of the arguments that the function names."""
    names = inspect.signature(function).parameters
    return {name: value for name, value in arguments.items() if name in names}
