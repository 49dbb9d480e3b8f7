"""All the Python state that a module's code can reach, so that it can be shown not to change.

Only kinds of object whose whole state is in view are accepted. Any other, such as an iterator or a generator of random
numbers, is an obstacle.
"""

import dis
import enum
import functools
import operator
import sys
from collections import defaultdict, namedtuple
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from milbench.models.trainers.pytorch.module_recipe.transparency import (
    CONTAINERS,
    LIBRARIES,
    is_library,
    is_library_function,
    is_logger,
    is_standard,
    library_names,
    runs_only_when_named,
    shows_its_fields,
    slots_of,
)

# Through these, code reaches what its own names do not show.
_OPEN_DOORS = {"globals", "eval", "exec", "open", "input", "__import__"}
# Through these, code calls methods that it does not name.
_LOOKUPS = {"getattr", "__getattribute__", "attrgetter", "methodcaller", "vars", "__dict__"}
# In a stack, a parameter is a stand-in that answers these differently.
_ABOUT_GRADIENTS = {"grad", "grad_fn", "requires_grad", "requires_grad_", "is_leaf", "register_hook", "backward"}

_TUPLE_FIELD = type(vars(namedtuple("Sample", "field"))["field"])
_CONSTANTS = (
    _TUPLE_FIELD,
    *(type(None), type(...), bool, int, float, complex, str, bytes, range, slice, PurePath, MemberDescriptorType),
    *(np.number, np.bool_, np.dtype, np.ufunc, torch.dtype, torch.device, torch.layout, torch.memory_format),
)
_HOOK_TABLES = {name for name in vars(nn.Module()) if "_hooks" in name}
_MOST_OBJECTS = 50_000
_UNSET = object()


class Reach:
    """What a module could reach when this was made.

    `obstacle` says what is out of view, if anything is. Two modules with equal `description`s differ only in the values
    of their parameters and buffers.
    """

    def __init__(self, module: nn.Module) -> None:
        self.obstacle: str | None = None
        self.description: list[object] = []
        self._seen: dict[int, tuple[int, object]] = {}  # each object is held, so that its id stays its own
        self._containers: list[tuple[Any, Any]] = []  # each with a shallow copy
        self._classes: list[tuple[type, dict[str, object]]] = []
        self._variables: list[tuple[dict[str, object], str, object]] = []
        self._cells: list[tuple[CellType, object]] = []
        self._slots: list[tuple[object, MemberDescriptorType, object]] = []
        self._arrays: list[tuple[Any, Any]] = []  # arrays and unregistered tensors, each with a copy
        self._views: list[Collection[object]] = []  # they follow the changes to their containers
        self._mentioned: set[str] = set()  # by the code that has been read
        self._methods: list[tuple[str, object]] = []  # those that have not been read yet
        self._registries = {id(own) for layer in module.modules() for own in (layer._parameters, layer._buffers)}
        self._registered = {id(values) for values in chain(module.parameters(), module.buffers())}
        self._hook_tables = {
            id(table) for layer in module.modules() for name, table in vars(layer).items() if name in _HOOK_TABLES
        }
        try:
            self._visit(module)
            self._visit_mentioned_methods()
        except RecursionError:
            self._refuse("its code reaches too many objects to watch")
        self._lengths = list(map(len, self._views))
        self._items = list(chain.from_iterable(self._views))

    def has_changed(self) -> bool:
        """It is quick enough to be asked at every step."""
        return not (
            list(map(len, self._views)) == self._lengths
            and all(map(operator.is_, chain.from_iterable(self._views), self._items))
            and all(space.get(name, _UNSET) is value for space, name, value in self._variables)
            and all(_content_of(cell) is value for cell, value in self._cells)
            and all(_in_slot(owner, slot) is value for owner, slot, value in self._slots)
            and all(_bytes_of(values) == _bytes_of(before) for values, before in self._arrays)
        )

    def restore(self) -> None:
        """Undo the changes, since classes and global variables outlive the module that changed them."""
        for container, before in self._containers:
            if _differ(container, before):
                container.clear()
                refill = container.update if isinstance(container, dict | set) else container.extend
                refill(before)
        for own_class, attributes in self._classes:
            for name in vars(own_class).keys() - attributes.keys():
                delattr(own_class, name)
            for name, value in attributes.items():
                if vars(own_class).get(name, _UNSET) is not value:
                    setattr(own_class, name, value)
        for space, name, value in self._variables:
            if value is _UNSET:
                space.pop(name, None)
            else:
                space[name] = value
        for cell, value in self._cells:
            if value is not _UNSET:
                cell.cell_contents = value
        for owner, slot, value in self._slots:
            if value is not _UNSET:
                slot.__set__(owner, value)
            elif _in_slot(owner, slot) is not _UNSET:
                slot.__delete__(owner)
        for values, before in self._arrays:
            if values.shape == before.shape and _bytes_of(values) != _bytes_of(before):
                writable = values.detach() if isinstance(values, Tensor) else values
                writable[...] = before

    def _refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def _visit_mentioned_methods(self) -> None:
        """A method that nothing calls, such as one that saves the module or counts its parameters, is no obstacle."""
        while True:
            is_any_called = bool(self._mentioned & _LOOKUPS)
            due = [entry for entry in self._methods if is_any_called or entry[0] in self._mentioned]
            if not due:
                return
            self._methods = [entry for entry in self._methods if entry not in due]
            for _, method in due:
                self._visit(method)

    def _visit(self, value: object) -> None:
        if isinstance(value, _CONSTANTS) and not isinstance(value, enum.Enum):
            self.description.append(repr(value))
        elif id(value) in self._seen:
            self.description.append(self._seen[id(value)][0])
        elif len(self._seen) > _MOST_OBJECTS:
            self._refuse("its code reaches too many objects to watch")
        else:
            # An empty tuple, for one, is shared or not as the interpreter likes.
            if not isinstance(value, tuple | frozenset | MethodType):
                self._seen[id(value)] = (len(self._seen), value)
            self._visit_new(value)

    def _visit_new(self, value: object) -> None:
        if isinstance(value, Tensor | np.ndarray):
            self._visit_array(value)
        elif isinstance(value, ModuleType):
            self._visit_python_module(value, list(vars(value)) if not is_library(value.__name__) else [])
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            self._visit((value.__func__, value.__self__))
        elif isinstance(value, BuiltinFunctionType):
            self._visit_built_in(value)
        elif isinstance(value, staticmethod | classmethod):
            self._visit(value.__func__)
        elif isinstance(value, property):
            self._visit((value.fget, value.fset))
        elif isinstance(value, functools.partial):
            self._visit((value.func, value.args, value.keywords))
        elif isinstance(value, enum.Enum):
            self._visit((type(value), vars(value)))
        elif type(value).__module__ == "typing" or is_library_function(value) or is_logger(value):
            self.description.append(repr(value))
        else:
            self._visit_object(value)

    def _visit_array(self, values: Tensor | np.ndarray) -> None:
        self.description.append((tuple(values.shape), str(values.dtype)))
        if id(values) in self._registered:
            self._refuse("it holds a parameter or a buffer in a second place, such as a plain list")
        elif isinstance(values, Tensor) and (values.requires_grad or values.layout != torch.strided):
            self._refuse("it uses a sparse or trainable tensor that is not one of its parameters")
        elif isinstance(values, np.ndarray) and values.dtype.hasobject:
            self._refuse("it uses an array of Python objects")
        else:
            self._arrays.append((values, values.clone() if isinstance(values, Tensor) else values.copy()))
            self.description.append(_bytes_of(values))

    def _visit_object(self, value: Any) -> None:
        if not all(shows_its_fields(base) for base in type(value).__mro__):
            self._refuse(f"it uses an object of type {type(value).__name__}, whose state cannot be watched")
            return
        self._visit(type(value))
        if is_standard(type(value).__module__) and not is_library(type(value).__module__):
            return  # it has been refused, and may lead to half the interpreter
        if isinstance(value, CONTAINERS):
            self._visit_container(value)
        if isinstance(value, defaultdict):
            self._visit(value.default_factory)
        if hasattr(value, "__dict__") and id(value) not in self._hook_tables:
            self._visit(vars(value))
        for slot in slots_of(value):
            self._slots.append((value, slot, _in_slot(value, slot)))
            self._visit(_in_slot(value, slot))

    def _visit_container(self, container: Any) -> None:
        self.description.append(len(container))
        is_dict = isinstance(container, dict)
        views = [container.keys(), container.values()] if is_dict else [container]
        if not isinstance(container, tuple | frozenset):
            self._containers.append((container, dict(container) if is_dict else list(container)))
            self._views.extend(views if container else [container])
        if id(container) in self._registries:
            for name, values in container.items():
                self._visit_registered(name, values)
            return
        items = list(chain.from_iterable(views))
        if id(container) in self._hook_tables:
            items = list(container.values())  # the keys are serial numbers, which differ from module to module
        elif isinstance(container, set | frozenset):
            items.sort(key=repr)
        for item in items:
            self._visit(item)

    def _visit_registered(self, name: str, values: Tensor | None) -> None:
        self.description.append(name)
        if values is not None:
            self.description.append((tuple(values.shape), values.dtype, values.requires_grad))
            self._visit(vars(values))  # a tied weight shows here, as something seen before

    def _visit_class(self, own_class: type) -> None:
        self.description.append(own_class.__qualname__)
        self._mentioned.add(own_class.__name__)
        if own_class is torch.Generator:
            self._refuse("it makes its own generator of random numbers")
        if self._is_trusted(own_class.__module__):
            return
        self._classes.append((own_class, dict(vars(own_class))))
        self._views.append(vars(own_class).values())
        self._visit(own_class.__bases__)
        self._mentioned |= library_names(own_class) - _LOOKUPS
        for name, value in list(vars(own_class).items()):
            if name == "__init__" and issubclass(own_class, nn.Module):
                continue  # it has run, and often draws random numbers
            is_bookkeeping = name == "_abc_impl" or (name.startswith("__") and not isinstance(value, FunctionType))
            if runs_only_when_named(own_class, name):
                self._methods.append((name, value))
            elif not is_bookkeeping:
                self._visit(value)

    def _visit_built_in(self, function: BuiltinFunctionType) -> None:
        self.description.append(function.__qualname__)
        self._mentioned.add(function.__name__)  # it may have been reached under another name
        if function.__self__ is not None and not isinstance(function.__self__, ModuleType):
            self._visit(function.__self__)
        elif not self._is_trusted(function.__module__ or "torch"):
            self._refuse(f"it calls {function.__module__}.{function.__name__}, whose state cannot be watched")

    def _visit_function(self, function: FunctionType) -> None:
        self.description.append(function.__code__)
        for cell in function.__closure__ or ():
            self._cells.append((cell, _content_of(cell)))
        # A library's decorator, such as torch.no_grad, has the user's function in its closure.
        contents = [_content_of(cell) for cell in function.__closure__ or ()]
        if self._is_trusted(function.__globals__.get("__name__", "")):
            self._visit(tuple(value for value in contents if isinstance(value, FunctionType | nn.Module)))
            return
        self._visit((tuple(contents), function.__defaults__, function.__kwdefaults__, vars(function)))

        instructions = [instruction for code in _nested(function.__code__) for instruction in _names_in(code)]
        names = [name for _, name in instructions]
        self._mentioned.update(names)
        for operation, name in instructions:
            if name in _ABOUT_GRADIENTS and operation.endswith(("ATTR", "METHOD")):
                self._refuse(f"{function.__qualname__} uses .{name}")
            elif name in _OPEN_DOORS and "GLOBAL" in operation:
                self._refuse(f"{function.__qualname__} calls {name}")
            elif operation == "IMPORT_NAME" and not is_library(name):
                self._refuse(f"{function.__qualname__} imports {name}")
            elif operation == "IMPORT_NAME" and name in sys.modules:
                self._visit_python_module(sys.modules[name], names)
            elif "GLOBAL" in operation:
                self._visit_variable(function.__globals__, name, names)

    def _visit_variable(
        self, space: dict[str, object], name: str, names: list[str], path: tuple[str, ...] = ()
    ) -> None:
        """Of a Python module, only the `names` that the code mentions are followed."""
        value = space.get(name, _UNSET)
        self._variables.append((space, name, value))
        if not isinstance(value, ModuleType):
            self._visit(value)
        elif value.__name__ not in path:
            self._visit_python_module(value, names, path)

    def _visit_python_module(self, module: ModuleType, names: list[str], path: tuple[str, ...] = ()) -> None:
        trusted = self._is_trusted(module.__name__)
        if trusted and module.__name__.partition(".")[0] not in ("torch", "numpy"):
            return  # only these two have parts with state
        for name in dict.fromkeys(names):
            if not name.startswith("__") and (name in vars(module) or not trusted):
                self._visit_variable(vars(module), name, names, (*path, module.__name__))

    def _is_trusted(self, module_name: str) -> bool:
        """Whether there is no need to read the code in this Python module."""
        package = module_name.partition(".")[0]
        trusted = package in LIBRARIES or is_standard(package)
        if trusted and not is_library(module_name):
            self._refuse(f"it uses {module_name}, whose state cannot be watched")
        return trusted


def _bytes_of(values: Tensor | np.ndarray) -> bytes:
    if isinstance(values, Tensor):
        return values.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes()
    return values.tobytes()


def _content_of(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # its variable has not been assigned
        return _UNSET


def _in_slot(owner: object, slot: MemberDescriptorType) -> object:
    try:
        return slot.__get__(owner)
    except AttributeError:
        return _UNSET


def _differ(container: Any, before: Any) -> bool:
    if isinstance(container, dict):
        return list(map(id, chain(*container.items()))) != list(map(id, chain(*before.items())))
    return list(map(id, container)) != list(map(id, before))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> list[tuple[str, str]]:
    """Each global name, attribute or import that the code mentions, after the operation that does so."""
    return [(step.opname, step.argval) for step in dis.get_instructions(code) if step.opcode in dis.hasname]
