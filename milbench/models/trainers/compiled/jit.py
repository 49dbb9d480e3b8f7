"""How the kernels are compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from milbench.models.modules import architecture

_njit: Any = numba.njit  # its stubs know only some of the options
# Without numba's runtime (`_nrt`) an array costs no reference counting; in return, kernels allocate nothing.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True, "_nrt": False, "no_cfunc_wrapper": True}
# numba freezes global constants into the code, so the file that holds the networks' constants counts too.
SOURCE_FILES = [*sorted(Path(__file__).parent.glob("*.py")), Path(architecture.__file__)]
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in SOURCE_FILES))


def kernel(function: Callable[..., Any]) -> Any:
    """A function that only other compiled functions call."""
    return _njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel with so many arguments that calling it would cost more than a small bag's arithmetic."""
    return _njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def entry(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It is cached beside the package or, if that is read-only, for the user."""
    # numba watches only the function's own file. The digest in the name covers the kernels that it calls too.
    function.__qualname__ += "_" + _SOURCES.hexdigest()[:8]
    compiled = _njit(cache=True, **_OPTIONS)(function)
    event.register("numba:compile", _Announcer(compiled, function.__name__))
    return compiled


class _Announcer(event.Listener):
    """Explains the wait. numba sends this event only when the cache has no answer."""

    def __init__(self, compiled: object, name: str) -> None:
        self.compiled = compiled
        self.name = name

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] is self.compiled:
            logging.getLogger(__name__).info("Compiling %s for this processor; this happens once.", self.name)

    def on_end(self, ended: event.Event) -> None:
        pass
