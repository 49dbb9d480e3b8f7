"""The variables of a user's modules and classes, in a form that two processes can compare."""

import hashlib
import pickle
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

Place = tuple[str, ...]  # a module's name, the names of any classes within it, and the variable's

UNKNOWN = "<cannot be compared>"
_PLAIN_TYPES = (bool, int, float, str, bytes, type(None))
_DEEPEST = 12


def is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(map(is_plain, value.items()))
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    return type(value) in _PLAIN_TYPES


def variables(modules: Iterable[ModuleType]) -> dict[Place, Any]:
    """The modules' variables, and the attributes of the classes that they define."""
    found: dict[Place, Any] = {}
    for module in modules:
        found.update(variables_of(module, (module.__name__,)))
    return found


def variables_of(owner: object, owners_place: Place) -> Iterator[tuple[Place, Any]]:
    for name, value in list(vars(owner).items()):
        place = (*owners_place, name)
        is_pythons_own = (name.startswith("__") and not isinstance(value, FunctionType)) or name == "_abc_impl"
        is_submodule = isinstance(value, ModuleType) and value.__name__ == ".".join(place)
        if is_pythons_own or is_submodule or not name.isidentifier():  # import hooks add such names
            continue
        yield place, value
        if isinstance(value, type) and is_defined_at(value, place):
            yield from variables_of(value, place)


def is_defined_at(value: type | FunctionType, place: Place) -> bool:
    return (value.__module__, *value.__qualname__.split(".")) == place


def library_patches(authors: list[ModuleType]) -> dict[Place, FunctionType]:
    """Functions of these modules that now stand in others, as after `torch.Tensor.cuda = lambda self: self`."""
    namespaces = {id(vars(module)) for module in authors}
    patches: dict[Place, FunctionType] = {}
    for name, module in list(sys.modules.items()):
        if type(module) is not ModuleType or module.__name__ != name or id(vars(module)) in namespaces:
            continue
        if name.split(".")[0] not in sys.stdlib_module_names:  # a hook such as sys.excepthook is no part of a model
            patches |= {place: value for place, value in _functions_in(module) if id(value.__globals__) in namespaces}
    return patches


def _functions_in(module: ModuleType) -> Iterator[tuple[Place, FunctionType]]:
    for name, value in list(vars(module).items()):
        if type(value) is FunctionType:
            yield (module.__name__, name), value
        elif issubclass(type(value), type) and vars(value).get("__module__") == module.__name__:
            for inner, attribute in list(vars(value).items()):
                if type(attribute) is FunctionType:
                    yield (module.__name__, name, inner), attribute


def globals_used(code: CodeType) -> set[str]:
    """Every name that the code could look up in its module."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= globals_used(constant)
    return names


def fingerprints(modules: Iterable[ModuleType]) -> dict[Place, str]:
    return {place: fingerprint(value) for place, value in variables(modules).items()}


def fingerprint(value: object) -> str:
    """Equal for values that are alike, in any process. It ends in UNKNOWN where a part could not be looked into."""
    text = _describe(value, {}, 0)
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return digest + UNKNOWN if UNKNOWN in text else digest


def _describe(value: Any, visited: dict[int, tuple[object, str]], depth: int) -> str:
    if type(value) in _PLAIN_TYPES:
        return repr(value)
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, ModuleType):
        return value.__name__
    if id(value) in visited:
        return visited[id(value)][1]
    kind = type(value).__qualname__
    if depth > _DEEPEST:
        return kind + UNKNOWN
    visited[id(value)] = value, "itself"  # the value is held, so that no other can take its id
    try:
        parts = [_describe(part, visited, depth + 1) for part in _parts(value)]
    except Exception:  # such as a lock or an open file
        parts = [UNKNOWN]
    if isinstance(value, set | frozenset):
        parts.sort()
    text = f"{kind}({','.join(parts)})"
    short = hashlib.sha256(text.encode(errors="replace")).hexdigest() + (UNKNOWN if UNKNOWN in text else "")
    visited[id(value)] = value, short
    return short


def _parts(value: Any) -> Iterable[object]:
    if type(value) is dict:
        return value.items()
    if type(value) in (list, tuple, set, frozenset):
        return value
    if isinstance(value, FunctionType):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        written_at = (value.__module__, value.__code__.co_qualname, value.__code__.co_firstlineno)
        return [written_at, value.__defaults__, value.__kwdefaults__, closure]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if hasattr(type(value), "detach") and hasattr(type(value), "numpy"):  # a tensor, whose pickle holds an address
        return [value.detach().cpu().numpy()]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]
    reduced = value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
