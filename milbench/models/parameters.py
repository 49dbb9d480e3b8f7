"""A model's parameters: their annotations say what is allowed, for typed text and Python values alike."""

import dataclasses
import math
from contextlib import suppress
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from milbench.errors import InputError, unknown_name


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
        return " or ".join([f"{kind} from {low} to {high}"] * bool(self.number) + [show(c) for c in self.choices])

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
    return "none" if value is None else str(value)


def rules(model: Any) -> dict[str, Rule]:
    """The rule of each parameter of a model class whose annotation states one."""
    return _rules(model)


@cache
def _rules(model: type) -> dict[str, Rule]:
    hints, found = get_type_hints(model, include_extras=True), {}
    for field in dataclasses.fields(model):
        hint, rule = hints[field.name], Rule(field.name, [])
        for option in get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]:
            if get_origin(option) is Literal:
                rule.choices += get_args(option)
            elif option is NoneType:
                rule.choices.append(None)
            elif get_origin(option) is Annotated and isinstance(get_args(option)[1], Between):
                rule.number, rule.bounds = get_args(option)
            else:
                break
        else:
            found[field.name] = rule
    return found


def find_rule(model: type, name: str) -> Rule:
    by_lower_case = {known.lower(): rule for known, rule in rules(model).items()}
    if name.lower() not in by_lower_case:
        raise unknown_name("parameter", name, rules(model), "`milbench models NAME` lists a model's parameters.")
    return by_lower_case[name.lower()]
