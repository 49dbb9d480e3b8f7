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
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from milbench.errors import InputError, WorkError, describe, source_file

_FILE_MODULE = "_milbench_file_"
_PLAIN_TYPES = (bool, int, float, str, type(None))
_LIBRARIES = [
    Path(folder).resolve()
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
] + [Path(__file__).resolve().parents[2]]
# For each imported module: its spec, which a reload replaces, and its source when it was first seen.
_FIRST_SEEN: dict[str, tuple[Any, bytes]] = {}


@contextmanager
def contained() -> Iterator[None]:
    """For a user's code in this process: no change of folder lasts, and all that it prints goes to standard error."""
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with chdir(os.getcwd()), redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(results, 1)
        os.close(results)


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
    if location.endswith(".py") and not path.is_file():
        raise InputError(f"There is no file {location}. Give a model as path/to/file.py:ClassName.")
    folder = str(path.resolve().parent if location.endswith(".py") else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a neighbouring file cannot replace a library
    try:
        with contained():
            module = _run_file(path.resolve()) if location.endswith(".py") else import_module(location)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {location} failed. {located(error)}") from error
    if not isinstance(found := getattr(module, name, None), type):
        classes = [
            key
            for key, value in vars(module).items()
            if isinstance(value, type) and (hasattr(value, "fit") or hasattr(value, "forward"))
        ]
        raise InputError(
            f"{location} has no class {name!r}. Its classes with fit or forward: {', '.join(classes) or 'none'}."
        )
    return found


def _run_file(path: Path) -> ModuleType:
    # A name of its own: two users' files may both be called model.py.
    name, source = _FILE_MODULE + hashlib.sha256(bytes(path)).hexdigest()[:12], path.read_bytes()
    for imported in _imports(source, ""):
        beside, found = path.with_name(f"{imported}.py"), _locate(imported)
        if beside.is_file() and found and found != beside and not _is_library(found):
            raise InputError(f"{path} imports {imported}, but that name is taken by {found}. Rename one of the two.")
    spec = spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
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
        modules = {name: sys.modules[name] for name in self.modules if name in sys.modules}
        return {
            name: {key: value for key, value in vars(module).items() if not key.startswith("__") and _is_plain(value)}
            for name, module in modules.items()
        }

    def digest(self) -> str:
        return hashlib.sha256(
            b"".join(sorted(hashlib.sha256(text).digest() for text in self.sources.values()))
        ).hexdigest()


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    return all(map(_is_plain, value)) if type(value) in (list, tuple) else type(value) in _PLAIN_TYPES


def apply_settings(settings: dict[str, dict[str, Any]]) -> None:
    for name, variables in settings.items():
        vars(import_module(name)).update(variables)


def find_user_code(model: Any, own_class: type) -> UserCode:
    """Follow the classes and functions in `model`, and what their modules import, up to installed libraries."""
    code, own_package = UserCode(), own_class.__module__.split(".")[0]
    pending, seen = set[str](), set[str]()

    class Collector(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, type | FunctionType) and (home := value.__module__):
                path = _locate(home)
                if path is None and home.split(".")[0] not in sys.stdlib_module_names:
                    code.complete = False
                elif path and not _is_library(path) and value.__qualname__.count("<locals>"):
                    code.complete = False  # what it closes over is not in its file
                pending.update(base.__module__ for base in getattr(value, "__mro__", [value]))
                if path and not _is_library(path):
                    return str, ()  # its file speaks for it
            return super().reducer_override(value)

    try:
        Collector(io.BytesIO()).dump((model, own_class))
    except Exception as error:
        raise InputError(f"The model cannot be copied to a worker. {describe(error)}") from error
    while pending:
        seen.add(name := pending.pop())
        path = _locate(name)
        in_own_package = name.split(".")[0] == own_package != "milbench"
        if path is None or (_is_library(path) and not in_own_package):
            continue
        source, is_package = path.read_bytes(), path.stem == "__init__"
        stem = f"{name}.__init__" if is_package else name
        code.sources[stem.replace(".", "/") + path.suffix] = source
        code.files.append(path)
        if not (name.startswith((_FILE_MODULE, "__main__")) or _is_library(path)):
            code.modules.append(name)
        code.complete &= _is_running(name, source)
        if path.suffix == ".py":
            pending |= set(_imports(source, name if is_package else name.rpartition(".")[0])) - seen
    return code


def _is_running(name: str, source: bytes) -> bool:
    if name not in sys.modules:
        return True
    spec = sys.modules[name].__spec__
    if name not in _FIRST_SEEN or _FIRST_SEEN[name][0] is not spec:
        _FIRST_SEEN[name] = spec, source
    return _FIRST_SEEN[name][1] == source


def located(error: BaseException) -> str:
    """The error on one line, with the last line of the user's own code that it passed through."""
    places = [
        (source_file(frame.f_code, frame.f_globals), line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    own = [f" ({file}, line {line})" for file, line in places if _is_users_file(file)]
    return describe(error) + (own[-1] if own else "")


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
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            if node.level > (len(package.split(".")) if package else 0):
                continue
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{name}" for name in names]
        for parts in (name.split(".") for name in names):
            yield from (".".join(parts[: depth + 1]) for depth in range(len(parts)))
