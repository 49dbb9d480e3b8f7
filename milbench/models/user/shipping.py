"""A user's code as a worker gets it, and how the worker runs it."""

import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from milbench.models.user.importing import SourceLoader
from milbench.models.user.variables import Place, fingerprints, library_patches


class NeedsNewProcess(Exception):
    """An earlier job has changed this process in a way that cannot be undone."""


class Source(NamedTuple):
    path: Path
    text: bytes


@dataclass
class Shipment:
    """It changes a process for good, so a worker takes only jobs of one `signature`. Built-in models have none."""

    signature: str = ""
    sources: dict[str, Source] = field(default_factory=dict)  # by module
    entries: list[str] = field(default_factory=list)  # the modules to run, which import the others
    early: dict[Place, Any] = field(default_factory=dict)  # plain values, set as soon as their module has run
    late: bytes = b""  # values by place, pickled, and set once all modules have run
    _as_installed: dict[Place, str] = field(default_factory=dict)

    def install(self) -> None:
        """Run the files from the top, and set what the caller has set. Every job starts from that state."""
        if not self.signature:
            return
        installed = next((finder for finder in sys.meta_path if isinstance(finder, Shipment)), None)
        if installed and installed._is_untouched():
            return
        if installed:
            installed._remove()
        sys.meta_path.insert(0, self)
        try:
            for name in self.entries:
                import_module(name)
            for place, value in (cloudpickle.loads(self.late) if self.late else {}).items():
                _assign(place, value)
        except BaseException:
            self._as_installed = {("failed",): ""}  # the next job must not take it for installed
            raise
        self._as_installed = fingerprints(self._modules())

    def _modules(self) -> list[ModuleType]:
        return [sys.modules[name] for name in self.sources if name in sys.modules]

    def _is_untouched(self) -> bool:
        """A fit may have moved a counter or a generator, which would make scores depend on the order of work."""
        return fingerprints(self._modules()) == self._as_installed

    def _remove(self) -> None:
        if library_patches(self._modules()):  # running the files again would patch the patches
            raise NeedsNewProcess
        sys.meta_path.remove(self)
        for name in list(sys.modules):
            if any(f"{own}.".startswith(f"{name}.") for own in self.sources):
                del sys.modules[name]

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        """As an import hook, it answers for its own modules."""
        if name not in self.sources:
            return self._folder_without_init(name)
        file, text = self.sources[name]
        if file.suffix != ".py":  # compiled code can only be loaded from a file
            copy = Path(_scratch().name, name, file.name)
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(text)
            return spec_from_file_location(name, copy)
        folders = [str(file.parent)] if file.stem == "__init__" else None
        loader = _Loader(name, str(file), text)
        loader.early = {place: value for place, value in self.early.items() if place[0] == name}
        return spec_from_file_location(name, file, loader=loader, submodule_search_locations=folders)

    def _folder_without_init(self, name: str) -> ModuleSpec | None:
        for inner, (file, _) in self.sources.items():
            if inner.startswith(f"{name}."):
                levels_up = inner.count(".") - name.count(".") - (file.stem != "__init__")
                spec = ModuleSpec(name, None, is_package=True)
                spec.submodule_search_locations = [str(file.parents[levels_up])]
                return spec
        return None


class _Loader(SourceLoader):
    early: dict[Place, Any]

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for place, value in self.early.items():
            _assign(place, value)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="milbench-")


def find(module: str, *names: str) -> Any:
    return reduce(getattr, names, import_module(module))


def _assign(place: Place, value: object) -> None:
    setattr(find(*place[:-1]), place[-1], value)


def fresh_variables(shipment: Shipment, names: list[str], import_path: list[str]) -> dict[Place, str]:
    """For a new process: the named modules' variables, as the files alone set them."""
    sys.path[:] = import_path
    os.dup2(2, 1)
    shipment.install()
    found = fingerprints(sys.modules[name] for name in names if name in sys.modules)
    imported_later = [name for name in names if name not in sys.modules]
    return found | fingerprints(map(import_module, imported_later))
