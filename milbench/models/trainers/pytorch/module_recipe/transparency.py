"""Which libraries, classes and methods hide no state from `Reach`."""

import logging
import sys
from collections import OrderedDict, defaultdict, deque
from types import FunctionType, MemberDescriptorType, SimpleNamespace

import numpy as np
import torch
from torch import Tensor, nn

# These libraries compute from their arguments alone, apart from the parts below, so their code is not read.
LIBRARIES = {
    *("torch", "numpy", "einops", "math", "operator", "_operator", "functools", "_functools", "itertools"),
    *("builtins", "collections", "copy", "contextlib", "dataclasses", "enum", "abc", "numbers", "typing", "types"),
    *("warnings", "_warnings", "argparse", "logging"),
}
_PARTS_WITH_STATE = ("numpy.random", "torch.random", "torch.utils.checkpoint", "torch.optim")
CONTAINERS = (dict, OrderedDict, defaultdict, list, deque, set, tuple, frozenset, torch.Size)
_WITHOUT_HIDDEN_FIELDS = (object, SimpleNamespace, *CONTAINERS)
_WRITTEN_IN_PYTHON = 1 << 9  # a flag of a class: with it, and without the next, a `class` statement made it
_IMMUTABLE_CLASS = 1 << 8


def is_standard(module_name: str) -> bool:
    """A user's file may be named as a module of the standard library is, but then it lies elsewhere."""
    package = module_name.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None)
    return package in sys.stdlib_module_names and (file is None or file.startswith(sys.base_prefix))


def is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in LIBRARIES and not module_name.startswith(_PARTS_WITH_STATE)


def is_library_function(value: object) -> bool:
    """Such as `np.mean` or `torch.Tensor.sum`, which are neither Python functions nor built-in ones."""
    return type(value) in (type(np.mean), type(Tensor.sum), type(object.__repr__))


def shows_its_fields(own_class: type) -> bool:
    if own_class in _WITHOUT_HIDDEN_FIELDS:
        return True
    is_python = own_class.__flags__ & (_WRITTEN_IN_PYTHON | _IMMUTABLE_CLASS) == _WRITTEN_IN_PYTHON
    return is_python and not own_class.__module__.startswith(("torch._C", "pybind11"))


def is_logger(value: object) -> bool:
    """A model only writes to it, as it does to `print`."""
    return type(value) in (logging.Logger, logging.RootLogger)


def slots_of(value: object) -> list[MemberDescriptorType]:
    classes = [base for base in type(value).__mro__ if vars(base).get("__slots__")]
    return [slot for base in classes for slot in vars(base).values() if isinstance(slot, MemberDescriptorType)]


def runs_only_when_named(own_class: type, name: str) -> bool:
    """Whether this is a module's method that Python would not call by itself."""
    is_method = isinstance(vars(own_class)[name], FunctionType | property | staticmethod | classmethod)
    return is_method and issubclass(own_class, nn.Module) and not name.startswith("__")


def library_names(own_class: type) -> set[str]:
    """The attributes that a class inherits from libraries, whose code may call them."""
    return {name for base in own_class.__mro__ if is_library(base.__module__) for name in vars(base)}
