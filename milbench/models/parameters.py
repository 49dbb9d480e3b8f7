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
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import joblib
import numpy as np

from milbench.errors import InputError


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
    name: str
    choices: list[Any]
    number: type | None = None
    bounds: Between = Between(-math.inf, math.inf)  # noqa: RUF009 (immutable)

    def __str__(self) -> str:
        kind = "a whole number" if self.number is int else "a number"
        low, high = (f"{bound:,}" if self.number is int else f"{bound:g}" for bound in self.bounds)
        numbers = [f"{kind} from {low} to {high}"] if self.number else []
        return " or ".join([*numbers, *map(show, self.choices)])

    def check(self, value: Any) -> Any:
        numeric = isinstance(value, Integral if self.number is int else Real) and not isinstance(value, bool)
        if not (value in self.choices or (self.number and numeric and self.bounds.low <= value <= self.bounds.high)):
            raise InputError(f"{self.name} must be {self}, not {value!r}.")
        return value

    def parse(self, text: str) -> Any:
        for choice in self.choices:
            if show(choice) == text.lower():
                return choice
        value: Any = text
        with suppress(ValueError):
            value = float(text)
        return self.check(
            int(value) if self.number is int and isinstance(value, float) and value.is_integer() else value
        )


def show(value: Any) -> str:
    """A value as it is typed on the command line."""
    return str(value).lower() if isinstance(value, bool | None) else str(value)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Declared:
    """Annotated class attributes become constructor parameters, which the constructor only stores."""

    _rules: ClassVar[dict[str, Rule]] = {}  # of each parameter whose annotation states one

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)
        # Read now: on a worker, the module in which a postponed annotation has its meaning may not exist.
        own = inspect.get_annotations(cls)
        rules = {name: rule for base in cls.__mro__[:0:-1] for name, rule in vars(base).get("_rules", {}).items()}
        rules = {name: rule for name, rule in rules.items() if name not in own}
        for name in own.keys() & {field.name for field in dataclasses.fields(cls)}:  # type: ignore[arg-type]
            with suppress(NameError):  # a type that is imported only for type checkers
                rules |= _rule(name, _evaluated(own[name], cls))
        cls._rules = rules

    @classmethod
    def declared_defaults(cls) -> dict[str, Any]:
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        return {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}


def _evaluated(hint: Any, owner: type) -> Any:
    holder = type("Holder", (), {"__annotations__": {"hint": hint}, "__module__": owner.__module__})
    return get_type_hints(holder, include_extras=True)["hint"]


def _rule(name: str, hint: Any) -> dict[str, Rule]:
    rule = Rule(name, [])
    for option in get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]:
        if get_origin(option) is Literal:
            rule.choices += get_args(option)
        elif option is NoneType:
            rule.choices.append(None)
        elif get_origin(option) is Annotated and isinstance(get_args(option)[1], Between):
            rule.number, rule.bounds = get_args(option)
        else:
            return {}
    return {name: rule}


def as_json(value: Any) -> Any:
    """A parameter as a JSON value; one that has no such form is stood for by its hash."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    try:
        return f"<{type(value).__name__} {joblib.hash(value)}>"
    except Exception:  # such as a lambda: it then matches nothing stored
        return f"<{type(value).__name__} {uuid.uuid4().hex}>"
