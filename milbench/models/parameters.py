"""A model's parameters: their annotations say what is allowed, for typed text and Python values alike."""

import dataclasses
import inspect
import math
import uuid
from contextlib import suppress
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import joblib
import numpy as np

from milbench.errors import InputError

Value = TypeVar("Value")


class Between(NamedTuple):
    low: float
    high: float


Count = Annotated[int, Between(1, 10_000)]
Steps = Annotated[int, Between(1, 10_000_000)]
Positive = Annotated[float, Between(1e-30, 1e30)]
Penalty = Annotated[float, Between(0, 1e6)]
Seed = Annotated[int, Between(0, 2**32 - 1)]


@dataclasses.dataclass
class Rule:
    """What one parameter allows: some listed values, and perhaps a range of numbers."""

    name: str
    choices: list[object]
    number: type | None = None
    bounds: Between = Between(-math.inf, math.inf)  # noqa: RUF009 (immutable)

    def __str__(self) -> str:
        allowed = [show(choice) for choice in self.choices]
        low, high = self.bounds
        if self.number is int:
            allowed.insert(0, f"a whole number from {low:,} to {high:,}")
        elif self.number:
            allowed.insert(0, f"a number from {low:g} to {high:g}")
        return " or ".join(allowed)

    def check(self, value: Value) -> Value:
        if not (value in self.choices or self._is_in_range(value)):
            raise InputError(f"{self.name} must be {self}, not {value!r}.")
        return value

    def _is_in_range(self, value: Any) -> bool:
        if self.number is None or isinstance(value, bool):
            return False
        is_number: bool = isinstance(value, Integral if self.number is int else Real)
        return is_number and bool(self.bounds.low <= value <= self.bounds.high)

    def parse(self, text: str) -> object:
        for choice in self.choices:
            if show(choice) == text.lower():
                return choice
        try:
            number = float(text)
        except ValueError:
            return self.check(text)
        if self.number is int and number.is_integer():
            return self.check(int(number))
        return self.check(number)


def show(value: object) -> str:
    """A value as it is typed on the command line."""
    return str(value).lower() if isinstance(value, bool | None) else str(value)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Declared:
    """Annotated class attributes become constructor parameters, which the constructor only stores."""

    _rules: ClassVar[dict[str, Rule]] = {}  # of each parameter whose annotation states one

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)
        annotations = inspect.get_annotations(cls)
        rules: dict[str, Rule] = {}
        for base in reversed(cls.__mro__[1:]):
            rules |= vars(base).get("_rules", {})
        # Read now: on a worker, the module in which a postponed annotation has its meaning may not exist.
        parameters = {field.name for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
        for name, annotation in annotations.items():
            rules.pop(name, None)
            if name not in parameters:
                continue
            with suppress(NameError):  # a type that is imported only for type checkers
                rule = _rule(name, _evaluated(annotation, cls))
                if rule is not None:
                    rules[name] = rule
        cls._rules = rules

    @classmethod
    def declared_defaults(cls) -> dict[str, Any]:
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        return {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}

    # A model that wraps a user's class answers the following for that class.

    def _own_class(self) -> type:
        """The class that the user would name."""
        return type(self)

    def _defaults(self) -> dict[str, Any]:
        return self.declared_defaults()

    def _parameter_rules(self) -> dict[str, Rule]:
        return self._rules

    def _check_parameters(self) -> None:
        for name, rule in self._parameter_rules().items():
            rule.check(getattr(self, name))


def _evaluated(hint: object, owner: type) -> object:
    """One annotation alone, so that another which cannot be evaluated does not hide it."""
    holder = type("Holder", (), {"__annotations__": {"hint": hint}, "__module__": owner.__module__})
    return get_type_hints(holder, include_extras=True)["hint"]


def _rule(name: str, hint: object) -> Rule | None:
    """None where the annotation allows something that a rule cannot state."""
    rule = Rule(name, [])
    is_union = get_origin(hint) in (Union, UnionType)
    for option in get_args(hint) if is_union else [hint]:
        if get_origin(option) is Literal:
            rule.choices += get_args(option)
        elif option is NoneType:
            rule.choices.append(None)
        elif get_origin(option) is Annotated and isinstance(get_args(option)[1], Between):
            rule.number, rule.bounds = get_args(option)
        else:
            return None
    return rule


def as_json(value: object) -> Any:
    """A parameter as a JSON value; one that has no such form is stood for by its hash."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    try:
        return f"<{type(value).__name__} {joblib.hash(value)}>"
    except Exception:  # such as a lambda: it then matches nothing stored
        return f"<{type(value).__name__} {uuid.uuid4().hex}>"
