"""The built-in models by name. A module in `methods` registers its own."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple, TypeVar

from milbench.errors import InputError
from milbench.models import methods
from milbench.models.base import Model

ModelType = TypeVar("ModelType", bound=type[Model])
# In the literature these two differ only in case.
_SVM_SPELLINGS = {"misvm": "misvm", "mi-SVM": "misvm", "miSVM": "misvm", "MI-SVM": "misvm-bag", "MISVM": "misvm-bag"}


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


def is_built_in(model: object) -> bool:
    return type(model) in {entry.model for entry in registry().values()}


@cache
def plugins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="milbench.models") if point.name not in registry()}


def groups() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, entry in registry().items():
        for group in entry.groups:
            found.setdefault(group, []).append(name)
    found["all"] += plugins()
    return found


def canonical_name(name: str) -> str:
    if name.lower().replace("-", "") == "misvm" and name not in _SVM_SPELLINGS:
        raise InputError(f"{name} could be either of two methods. Use misvm for mi-SVM, or misvm-bag for MI-SVM.")
    if name in _SVM_SPELLINGS:
        return _SVM_SPELLINGS[name]
    return name.lower() if name.lower() in registry() else name
