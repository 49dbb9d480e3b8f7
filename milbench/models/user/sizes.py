"""Which of a user's constructor's parameters take the number of features and the number of outputs."""

import inspect
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

IN_FEATURES = "in_features"
OUT_FEATURES = "out_features"

# The guesses of 0.2.0, on which commands rely. They gain no word: a user who needs another says `NAME=out_features`.
_OUTPUTS = re.compile(r"((n|num|d|dim)_?)?(class(es)?|out(puts?)?|targets|labels)(_?(features|dim|size|channels))?")
_WIDTH = re.compile("hid|width|units|emb|latent|^dim$")

Parameters = Mapping[str, inspect.Parameter]


class Size(NamedTuple):
    """A parameter that each fit fills in."""

    parameter: str
    takes: str  # IN_FEATURES or OUT_FEATURES
    guessed_by: Literal["name", "position"] | None = None


def find_sizes(own_class: type, arguments: Mapping[str, object]) -> list[Size]:
    """Those that the user has named, as in `embed_dim=in_features`, or else the usual names, or else a guess."""
    parameters = inspect.signature(own_class).parameters
    inputs = _known(IN_FEATURES, parameters, arguments)
    outputs = _known(OUT_FEATURES, parameters, arguments)
    taken = arguments.keys() | {size.parameter for size in inputs + outputs}
    free = {name: parameter for name, parameter in parameters.items() if name not in taken}
    names = list(parameters)

    if not inputs and names and names[0] in free and _could_be_size(free[names[0]]):
        inputs = [Size(names[0], IN_FEATURES, "position")]
        del free[names[0]]
    if not outputs:
        # After a required first parameter, 0.2.0 went by the name alone.
        first_is_required = bool(names) and _is_required(parameters[names[0]])
        for name, parameter in free.items():
            if _OUTPUTS.fullmatch(name) and (
                first_is_required or _could_be_size(parameter) or parameter.default is None
            ):
                outputs = [Size(name, OUT_FEATURES, "name")]
                break
    if not outputs and len(names) > 1:
        second = names[1]
        if second in free and _is_required(free[second]) and not _WIDTH.search(second):
            outputs = [Size(second, OUT_FEATURES, "position")]
    return inputs + outputs


def possible_sizes(own_class: type) -> list[str]:
    """The parameters that could take a size: the required ones, then whole numbers from the largest default down."""
    parameters = inspect.signature(own_class).parameters.values()
    required = [parameter for parameter in parameters if _is_required(parameter)]
    numbers = [parameter for parameter in parameters if type(parameter.default) is int]
    numbers.sort(key=lambda parameter: -parameter.default)
    return [parameter.name for parameter in required + numbers]


def names_a_size(value: object) -> bool:
    return isinstance(value, str) and value in (IN_FEATURES, OUT_FEATURES)


def _known(size: str, parameters: Parameters, arguments: Mapping[str, object]) -> list[Size]:
    names = [name for name, value in arguments.items() if names_a_size(value) and value == size]
    if size in parameters and size not in arguments:
        names.append(size)
    return [Size(name, size) for name in names]


def _is_required(parameter: inspect.Parameter) -> bool:
    by_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    return by_keyword and parameter.default is parameter.empty


def _could_be_size(parameter: inspect.Parameter) -> bool:
    return _is_required(parameter) or type(parameter.default) is int
