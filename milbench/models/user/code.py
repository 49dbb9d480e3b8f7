"""A user's own code: importing it, finding the files it is made of, and carrying it to a worker."""

import ast
import hashlib
import io
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from milbench.errors import InputError, WorkError, describe, source_file

_FILE_MODULE = "_milbench_file_"
_PLAIN_TYPES = (bool, int, float, str, type(None))
_PACKAGE = Path(__file__).resolve().parents[2]
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_LIBRARIES = [_PACKAGE, *(Path(folder).resolve() for folder in _INSTALLED)]
# For each imported module: its spec, which a reload replaces, and its source when it was first seen.
_FIRST_SEEN: dict[str, tuple[ModuleSpec | None, bytes]] = {}


@contextmanager
def contained() -> Iterator[None]:
    """For a user's code in this process: no change of folder lasts, and all that it prints goes to standard error."""
    sys.stdout.flush()
    standard_output = os.dup(1)  # at the level of files, which a C library writes to directly
    os.dup2(2, 1)
    try:
        with chdir(os.getcwd()), redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(standard_output, 1)
        os.close(standard_output)


@contextmanager
def guarded(name: str) -> Iterator[None]:
    """`contained`, and what a model raises becomes one line that names it."""
    try:
        with contained():
            yield
    except (InputError, WorkError, MemoryError):
        raise
    except Exception as error:
        raise WorkError(f"{name} failed. {located(error)}") from error


def import_class(location: str, name: str) -> type:
    """The class `name` from a .py file or a module."""
    path = Path(location).expanduser()
    is_file = location.endswith(".py")
    if is_file and not path.is_file():
        raise InputError(f"There is no file {location}. Give a model as path/to/file.py:ClassName.")
    folder = str(path.resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a neighbouring file cannot replace a library
    try:
        with contained():
            module = _run_file(path.resolve()) if is_file else import_module(location)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {location} failed. {located(error)}") from error
    found = getattr(module, name, None)
    if not isinstance(found, type):
        candidates = ", ".join(key for key, value in vars(module).items() if _could_be_model(value))
        raise InputError(f"{location} has no class {name!r}. Its classes with fit or forward: {candidates or 'none'}.")
    return found


def _could_be_model(value: object) -> bool:
    return isinstance(value, type) and (hasattr(value, "fit") or hasattr(value, "forward"))


def _run_file(path: Path) -> ModuleType:
    # A name of its own: two users' files may both be called model.py.
    name = _FILE_MODULE + hashlib.sha256(bytes(path)).hexdigest()[:12]
    source = path.read_bytes()
    for imported in _imports(source, ""):
        beside = path.with_name(f"{imported}.py")
        found = _locate(imported)
        if beside.is_file() and found and found != beside and not _is_library(found):
            raise InputError(f"{path} imports {imported}, but that name is taken by {found}. Rename one of the two.")
    spec = spec_from_file_location(name, path)
    assert spec is not None
    module = module_from_spec(spec)
    sys.modules[name] = module
    exec(compile(source, path, "exec"), vars(module))  # never from a .pyc, which can miss an edit within a second
    cloudpickle.register_pickle_by_value(module)
    return module


@dataclass
class UserCode:
    """The user's modules that a model is made of."""

    sources: dict[str, bytes] = field(default_factory=dict)  # by path relative to the import root
    files: list[Path] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)  # those that a worker imports by name
    complete: bool = True  # False when some source cannot be found, or is not what is running

    def settings(self) -> dict[str, dict[str, Any]]:
        """Each module's plain variables. The caller may have changed some, which a worker's import would undo."""
        return {name: _plain_variables(sys.modules[name]) for name in self.modules if name in sys.modules}

    def digest(self) -> str:
        """It covers the files' contents alone, so moving or renaming them orphans no result."""
        digests = sorted(hashlib.sha256(text).digest() for text in self.sources.values())
        return hashlib.sha256(b"".join(digests)).hexdigest()


def _plain_variables(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("__") and _is_plain(value)}


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return type(value) in _PLAIN_TYPES


def apply_settings(settings: dict[str, dict[str, Any]]) -> None:
    for name, variables in settings.items():
        vars(import_module(name)).update(variables)


class _ModuleCollector(cloudpickle.Pickler):
    """Pickling visits every class and function that an object refers to. This notes the modules that they come from."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.modules: set[str] = set()
        self.all_have_source = True

    def reducer_override(self, value: object) -> Any:
        if not (isinstance(value, type | FunctionType) and value.__module__):
            return super().reducer_override(value)
        self.modules.update(base.__module__ for base in getattr(value, "__mro__", [value]))
        path = _locate(value.__module__)
        if path is None:
            if value.__module__.split(".")[0] not in sys.stdlib_module_names:
                self.all_have_source = False
        elif not _is_library(path):
            if "<locals>" in value.__qualname__:
                self.all_have_source = False  # what it closes over is not in its file
            return str, ()  # its file speaks for it, so a placeholder is pickled
        return super().reducer_override(value)


def find_user_code(model: object, own_class: type) -> UserCode:
    """Follow the classes and functions in `model`, and what their modules import, up to installed libraries."""
    collector = _ModuleCollector()
    try:
        collector.dump((model, own_class))
    except Exception as error:
        raise InputError(f"The model cannot be copied to a worker. {describe(error)}") from error

    code = UserCode(complete=collector.all_have_source)
    own_package = own_class.__module__.split(".")[0]
    pending = set(collector.modules)
    seen = set()
    while pending:
        name = pending.pop()
        seen.add(name)
        path = _locate(name)
        # The package that holds the user's class counts as theirs even where it is installed.
        in_own_package = own_package != "milbench" and name.split(".")[0] == own_package
        if path is None or (_is_library(path) and not in_own_package):
            continue
        source = path.read_bytes()
        is_package = path.stem == "__init__"
        stem = f"{name}.__init__" if is_package else name
        code.sources[stem.replace(".", "/") + path.suffix] = source
        code.files.append(path)
        travels_by_value = name.startswith((_FILE_MODULE, "__main__"))
        if not (travels_by_value or _is_library(path)):
            code.modules.append(name)
        code.complete &= _is_running(name, source)
        if path.suffix == ".py":
            package = name if is_package else name.rpartition(".")[0]
            pending |= set(_imports(source, package)) - seen
    return code


def _is_running(name: str, source: bytes) -> bool:
    """False where the file was edited after it was imported."""
    if name not in sys.modules:
        return True
    spec = sys.modules[name].__spec__
    if name not in _FIRST_SEEN or _FIRST_SEEN[name][0] is not spec:
        _FIRST_SEEN[name] = spec, source
    return _FIRST_SEEN[name][1] == source


def located(error: BaseException) -> str:
    """The error on one line, with the last line of the user's own code that it passed through."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = source_file(frame.f_code, frame.f_globals)
        if _is_users_file(file):
            place = f" ({file}, line {line})"
    return describe(error) + place


def _is_users_file(name: str) -> bool:
    return name.endswith(".py") and Path(name).is_absolute() and not _is_library(Path(name).resolve())


def _is_library(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _LIBRARIES)


def _locate(name: str) -> Path | None:
    """A module's file, found without importing anything."""
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        top, *inner = name.split(".")
        spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)
        for part in inner:
            folders = spec and spec.submodule_search_locations
            spec = PathFinder.find_spec(part, list(folders)) if folders else None
        origin = spec.origin if spec else None
    return Path(origin).resolve() if origin and Path(origin).is_file() else None


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Every name that an import statement, at any depth, could bring in as a module, with its parents."""
    for node in ast.walk(ast.parse(source)):
        for name in _named_by(node, package):
            parts = name.split(".")
            for depth in range(1, len(parts) + 1):
                yield ".".join(parts[:depth])


def _named_by(node: ast.AST, package: str) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    package_depth = len(package.split(".")) if package else 0
    if node.level > package_depth:  # a relative import that cannot succeed
        return []
    base = resolve_name("." * node.level + (node.module or ""), package)
    return [f"{base}.{alias.name}" for alias in node.names]
