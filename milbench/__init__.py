"""Benchmarks for multiple-instance learning. The names in `__all__` are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"
__all__ = [
    "Bags",
    "InputError",
    "PoolingNetwork",
    "check_model",
    "evaluate",
    "load",
    "load_model",
    "make_model",
    "save_model",
]

if TYPE_CHECKING:
    from milbench.bags import Bags
    from milbench.data.api import load
    from milbench.errors import InputError
    from milbench.evaluation.api import evaluate
    from milbench.models.checking import check_model
    from milbench.models.saving import load_model, save_model
    from milbench.models.specs.parsing import make_model
    from milbench.models.user.pooling import PoolingNetwork

# Imported on first use, so that `milbench --help` loads no numerical library.
_HOMES = {
    "Bags": "bags",
    "InputError": "errors",
    "PoolingNetwork": "models.user.pooling",
    "check_model": "models.checking",
    "evaluate": "evaluation.api",
    "load": "data.api",
    "load_model": "models.saving",
    "make_model": "models.specs.parsing",
    "save_model": "models.saving",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'milbench' has no attribute {name!r}")
    return getattr(import_module(f"milbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
