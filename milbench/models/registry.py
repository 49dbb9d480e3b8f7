"""The built-in models by name. A module in `methods` registers its own."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from milbench.models import methods
from milbench.models.base import Model

ModelType = TypeVar("ModelType", bound=type[Model])


class Entry(NamedTuple):
    model: type[Model]
    fixed: dict[str, Any]  # the parameters that the name stands for
    groups: tuple[str, ...]


_ENTRIES: dict[str, Entry] = {}


def register(name: str, groups: tuple[str, ...] = ("all",), **fixed: Any) -> Callable[[ModelType], ModelType]:
    def add(model: ModelType) -> ModelType:
        _ENTRIES[name] = Entry(model, fixed, groups)
        return model

    return add


@cache
def registry() -> dict[str, Entry]:
    for module in pkgutil.iter_modules(methods.__path__):
        import_module(f"{methods.__name__}.{module.name}")
    return dict(sorted(_ENTRIES.items()))


def name_of(model: type) -> str:
    """A class's shortest name, which is the one that fixes no parameter."""
    return min((name for name, entry in registry().items() if entry.model is model), key=len)
