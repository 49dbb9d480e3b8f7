"""What a user's model is made of: its files, and whatever the caller has changed in them since they ran."""

import hashlib
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from itertools import islice
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
from loky import ProcessPoolExecutor

from milbench.errors import InputError, describe
from milbench.models.user.importing import (
    SET_BY_IMPORTS,
    RecordingLoader,
    has_computed_imports,
    import_roots,
    imports,
    is_file_module,
    is_library,
    locate,
)
from milbench.models.user.shipping import Shipment, Source, find, fresh_variables
from milbench.models.user.variables import (
    UNKNOWN,
    Place,
    fingerprint,
    fingerprints,
    globals_used,
    is_defined_at,
    is_plain,
    library_patches,
    variables,
    variables_of,
)

SCRIPT = "__main__"  # it is never run again: what it defines travels by value
MOST_NEARBY_FILES = 2000
# For each imported module: its spec, which a reload replaces, and its source when it was first seen.
_FIRST_SEEN: dict[str, tuple[ModuleSpec | None, bytes]] = {}
_FRESH_VARIABLES: dict[str, dict[Place, str]] = {}  # by the files that were run, since finding them takes seconds


@dataclass
class UserCode:
    """The user's modules that a model is made of."""

    sources: dict[str, Source] = field(default_factory=dict)  # by module
    names: list[Place] = field(default_factory=list)  # of the user's classes and functions that the model holds
    changed: dict[Place, str] = field(default_factory=dict)  # the fingerprints of what the caller has set
    nearby: set[bytes] = field(default_factory=set)  # the digests of files that a computed import might bring in
    complete: bool = True  # False when a key cannot cover all that is running
    shipment: Shipment = field(default_factory=Shipment)
    file_module: ModuleType | None = None

    @property
    def files(self) -> list[Path]:
        return [source.path for source in self.sources.values()]

    def digest(self) -> str:
        """It covers the files' contents alone, so moving or renaming them orphans no result."""
        digests = sorted(hashlib.sha256(source.text).digest() for source in self.sources.values())
        return hashlib.sha256(b"".join(digests + sorted(self.nearby))).hexdigest()

    def arrangement(self) -> str:
        """What `digest` leaves open: which file is which module, which class is meant, and the caller's values."""
        entries: list[tuple[Place, str]] = []
        entries += [((name,), fingerprint(source.text)) for name, source in self.sources.items()]
        entries += [(place, "used") for place in self.names]
        entries += self.changed.items()
        # A file's module is named after its path, which must not matter.
        movable = [("" if is_file_module(place[0]) else place[0], *place[1:], value) for place, value in entries]
        return fingerprint(sorted(movable))

    def pickled(self, value: object) -> bytes:
        """For a worker that has installed the shipment."""
        file = io.BytesIO()
        with _in_place(self.file_module):
            _ByName(file, self.sources).dump(value)
        return file.getvalue()


@contextmanager
def _in_place(module: ModuleType | None) -> Iterator[None]:
    """A later run of the same file may have taken the module's name."""
    if module is None:
        yield
        return
    latest = sys.modules.get(module.__name__, module)
    sys.modules[module.__name__] = module
    try:
        yield
    finally:
        sys.modules[module.__name__] = latest


def _place_of(value: type | FunctionType) -> Place:
    return (value.__module__, *value.__qualname__.split("."))


def _has_its_name(value: type | FunctionType) -> bool:
    """False for what a factory made, and for what has been replaced since."""
    module, *names = _place_of(value)
    found: object = sys.modules.get(module)
    for name in names:
        found = getattr(found, name, None)
    return found is value


class _ByName(cloudpickle.Pickler):
    """What a file defines is looked up in the worker's own run of that file."""

    def __init__(self, file: io.BytesIO, sources: dict[str, Source]) -> None:
        super().__init__(file)
        self.file_modules = {name for name in sources if is_file_module(name)}

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__ in self.file_modules and _has_its_name(value):
            return find, _place_of(value)
        return super().reducer_override(value)


class _Collector(cloudpickle.Pickler):
    """Pickling visits every class and function that an object refers to. This notes where they come from."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.modules: set[str] = set()
        self.names: set[Place] = set()
        self.script_variables: dict[Place, Any] = {}
        self.all_have_source = True

    def visit(self, value: object) -> None:
        try:
            self.dump(value)
        except Exception as error:
            raise InputError(f"The model cannot be copied to a worker. {describe(error)}") from error

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        if not (isinstance(value, type | FunctionType) and value.__module__):
            return super().reducer_override(value)
        self.modules.update(base.__module__ for base in getattr(value, "__mro__", [value]))
        path = locate(value.__module__)
        if path is None:
            if value.__module__.split(".")[0] not in sys.stdlib_module_names:
                self.all_have_source = False
        elif value.__module__ == SCRIPT:
            self._note_script(value)
        elif not is_library(path):
            self.names.add(_place_of(value))
            if _has_its_name(value):
                return str, ()  # its file speaks for it, so a placeholder is pickled
            self.all_have_source = False  # what it closes over is not in its file
        return super().reducer_override(value)

    def _note_script(self, value: type | FunctionType) -> None:
        if isinstance(value, type):
            self.script_variables.update(variables_of(value, _place_of(value)))
            self.all_have_source &= _has_its_name(value)
            return
        for name in globals_used(value.__code__) & value.__globals__.keys():
            if not name.startswith("__"):
                self.script_variables[SCRIPT, name] = value.__globals__[name]


def find_user_code(model: object, own_class: type, file_module: ModuleType | None) -> UserCode:
    """Follow the classes and functions in `model`, and what their modules import, up to installed libraries."""
    code = UserCode(file_module=file_module)
    with _in_place(code.file_module):
        collector = _Collector()
        collector.visit((model, own_class))
        if code.file_module:  # it may have imported the class, and patched it
            collector.modules.add(code.file_module.__name__)
        own_package = own_class.__module__.split(".")[0]
        _follow(code, collector.modules, own_package)
        code.names = sorted(collector.names | {_place_of(own_class)})
        code.changed = _not_as_written(collector.script_variables)
        code.complete &= not any(value.endswith(UNKNOWN) for value in code.changed.values())
        entries = _entries(code, collector.modules)

        changes = _callers_changes(code, entries) | _scripts_patches(collector.modules)
        code.changed |= {place: fingerprint(value) for place, value in changes.items()}
        collector.visit(changes)
        _follow(code, collector.modules, own_package)
        code.complete &= collector.all_have_source and all(map(is_plain, changes.values()))
        code.shipment = _shipment(code, entries, changes)
    return code


def _follow(code: UserCode, modules: set[str], own_package: str) -> None:
    pending = modules - code.sources.keys()
    seen = set(code.sources)
    while pending:
        name = pending.pop()
        seen.add(name)
        path = locate(name)
        # The package that holds the user's class counts as theirs even where it is installed.
        in_own_package = own_package != "milbench" and name.split(".")[0] == own_package
        if path is None or (is_library(path) and not in_own_package):
            continue
        loader = _loader_of(name)
        text = loader.source if loader and is_file_module(name) else path.read_bytes()
        code.sources[name] = Source(path, text)
        code.complete &= loader.source == text if loader else _is_running(name, text)
        if path.suffix == ".py":
            package = name if path.stem == "__init__" else name.rpartition(".")[0]
            pending |= {package, *imports(text, package)} - seen - {""}
            if not is_library(path) and has_computed_imports(text):
                levels = len(package.split(".")) if package else 0
                _cover_folder(code, import_roots(path, levels)[-1])


def _cover_folder(code: UserCode, folder: Path) -> None:
    """An import by a computed name may mean any file of the project, so an edit to any of them must change the key."""
    files = list(islice(folder.rglob("*.py"), MOST_NEARBY_FILES + 1))
    if len(files) > MOST_NEARBY_FILES:
        code.complete = False
        return
    code.nearby |= {hashlib.sha256(file.read_bytes()).digest() for file in files if os.access(file, os.R_OK)}


def _loader_of(name: str) -> RecordingLoader | None:
    """None for a module that the caller imported."""
    loader = getattr(sys.modules.get(name), "__loader__", None)
    return loader if isinstance(loader, RecordingLoader) else None


def _is_running(name: str, source: bytes) -> bool:
    """False where the file was edited after it was imported."""
    if name not in sys.modules:
        return True
    spec = sys.modules[name].__spec__
    if name not in _FIRST_SEEN or _FIRST_SEEN[name][0] is not spec:
        _FIRST_SEEN[name] = spec, source
    return _FIRST_SEEN[name][1] == source


def _shipped(code: UserCode) -> dict[str, Source]:
    return {name: source for name, source in code.sources.items() if name != SCRIPT and not is_library(source.path)}


def _entries(code: UserCode, used: set[str]) -> list[str]:
    """The modules that a worker runs before all else, in the order in which they ran here."""
    if code.file_module:
        return [code.file_module.__name__]
    wanted = set(used)
    if SCRIPT in code.sources:
        wanted |= set(imports(code.sources[SCRIPT].text, ""))
    wanted &= _shipped(code).keys()
    return [name for name in list(sys.modules) if name in wanted]


def _not_as_written(script_variables: dict[Place, Any]) -> dict[Place, str]:
    """A script's text does not say what its variables hold at the moment, except for plain definitions."""
    found = {}
    for place, value in script_variables.items():
        is_definition = isinstance(value, type | FunctionType) and is_defined_at(value, place)
        is_import = isinstance(value, ModuleType) or (callable(value) and _is_imported_as(value, place[-1]))
        if not (is_definition or is_import):
            found[place] = fingerprint(value)
    return found


def _is_imported_as(value: object, name: str) -> bool:
    return getattr(value, "__name__", None) == name and getattr(value, "__module__", SCRIPT) != SCRIPT


def _callers_changes(code: UserCode, entries: list[str]) -> dict[Place, Any]:
    """The variables that hold something else than importing gave them."""
    sources = _shipped(code)
    modules = [sys.modules[name] for name in sorted(sources) if name in sys.modules]
    expected: dict[Place, str] = {}
    if not all(_loader_of(module.__name__) for module in modules):
        expected |= _run_elsewhere(sources, entries, [module.__name__ for module in modules])
    for module in modules:
        expected |= SET_BY_IMPORTS.get(module, {})
    values = variables(modules)
    return {place: values[place] for place, value in fingerprints(modules).items() if value != expected.get(place)}


def _run_elsewhere(sources: dict[str, Source], entries: list[str], names: list[str]) -> dict[Place, str]:
    """Nobody saw what the caller's own imports gave, so they are repeated in a new process."""
    signature = fingerprint([sorted(sources.items()), entries, names])
    if signature not in _FRESH_VARIABLES:
        with ProcessPoolExecutor(1) as process:
            answer = process.submit(fresh_variables, Shipment(signature, sources, entries), names, sys.path)
            error = answer.exception()
        if error:
            raise InputError(f"A worker cannot import {', '.join(names)}. {describe(error)}") from error
        _FRESH_VARIABLES[signature] = answer.result()
    return _FRESH_VARIABLES[signature]


def _scripts_patches(used: set[str]) -> dict[Place, Any]:
    """Functions that a script or notebook has put into a library, as in `torch.Tensor.cuda = lambda self: self`."""
    if SCRIPT not in used:
        return {}
    return library_patches([sys.modules[SCRIPT]])


def _shipment(code: UserCode, entries: list[str], changes: dict[Place, Any]) -> Shipment:
    sources = _shipped(code)
    early = {}
    late = dict(changes)
    if changes and any(map(_loader_of, entries)):
        # The model's file may have run after the changes, and read them. Modules that ran before them did not.
        early = {place: value for place, value in changes.items() if is_plain(value)}
        late = _unpatched_variables(sources) | changes
    pickled = code.pickled(late) if late else b""
    paths = sorted((name, str(source.path)) for name, source in sources.items())
    signature = fingerprint([code.arrangement(), paths, entries, pickled])
    return Shipment(signature, sources, entries, early, pickled)


def _unpatched_variables(sources: dict[str, Source]) -> dict[Place, Any]:
    """The plain variables, without those that some model's file has set from outside."""
    found: dict[Place, Any] = {}
    for name in sorted(sources.keys() & sys.modules.keys()):
        loader = _loader_of(name)
        module = sys.modules[name]
        own = loader.own_variables if loader else {}
        recorded = SET_BY_IMPORTS.get(module, {})
        for place, value in variables([module]).items():
            if len(place) == 2 and is_plain(value) and recorded.get(place) == own.get(place):
                found[place] = value
    return found
