"""Running a user's files in this process: always from their source, and with a record of what that did."""

import ast
import csv
import hashlib
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import ClassVar, TypeGuard
from weakref import WeakKeyDictionary

import cloudpickle

from milbench.errors import InputError, WorkError, describe, source_file
from milbench.models.numerics.randomness import OwnRandomness
from milbench.models.user.variables import Place, fingerprints

_FILE_MODULE = "_milbench_file_"
_IMPORTERS = {"import_module", "__import__", "spec_from_file_location", "run_module", "run_path"}
_PACKAGE = Path(__file__).resolve().parents[2]
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_LIBRARIES = [_PACKAGE, *(Path(folder).resolve() for folder in _INSTALLED)]
# Each run of a file makes a new module under the same name, so a class must remember its own.
FILE_OF_CLASS: WeakKeyDictionary[type, ModuleType] = WeakKeyDictionary()
# The variables that importing models has set in each module. A value that differs from these is the caller's.
SET_BY_IMPORTS: WeakKeyDictionary[ModuleType, dict[Place, str]] = WeakKeyDictionary()


class SourceLoader(SourceFileLoader):
    """Runs the given bytes. A .pyc can miss an edit, and the file can change at any time."""

    _is_within_another: ClassVar[bool] = False

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self.source = source

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self.source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        """The generators are seeded, so that what a top level draws is the same in every process."""
        if SourceLoader._is_within_another:
            super().exec_module(module)
            return
        if "torch" in imports(self.source, ""):
            import_module("torch")  # its generator must exist to be seeded
        SourceLoader._is_within_another = True
        try:
            with OwnRandomness(0):
                super().exec_module(module)
        finally:
            SourceLoader._is_within_another = False


class RecordingLoader(SourceLoader):
    own_variables: dict[Place, str]  # as the module itself left them

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        self.own_variables = fingerprints([module])
        SET_BY_IMPORTS[module] = dict(self.own_variables)


class _UsersFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and _is_users_file(spec.origin):
            spec.loader = RecordingLoader(name, spec.origin, Path(spec.origin).read_bytes())
        return spec


@contextmanager
def _from_source() -> Iterator[None]:
    finder = _UsersFinder()
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def _recorded() -> Iterator[None]:
    """What one model's file sets in another module must not pass for the caller's wish, and reach other models."""
    modules = [module for module in list(sys.modules.values()) if _is_users_module(module)]
    before = fingerprints(modules)
    try:
        yield
    finally:
        for module in {*modules, *SET_BY_IMPORTS}:
            if module not in modules and not _is_users_module(module):
                continue
            record = SET_BY_IMPORTS.setdefault(module, {})
            earlier = before if module in modules else dict(record)
            for place, value in fingerprints([module]).items():
                if earlier.get(place) != value:
                    record[place] = value


def _is_users_module(module: object) -> bool:
    if type(module) is not ModuleType or sys.modules.get(module.__name__) is not module:
        return False
    is_importable = module.__name__ != "__main__" and not is_file_module(module.__name__)
    return is_importable and _is_users_file(str(vars(module).get("__file__")))


def has_run_users_code() -> bool:
    """If so, any library in this process may have been patched."""
    return bool(SET_BY_IMPORTS)


@contextmanager
def contained() -> Iterator[None]:
    """For a user's code in this process: no change of folder lasts, and all that it prints goes to standard error."""
    sys.stdout.flush()
    standard_output = os.dup(1)  # at the level of files, which a C library writes to directly
    os.dup2(2, 1)
    try:
        with chdir(os.getcwd()), redirect_stdout(sys.stderr), _from_source():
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
    if not is_file:
        _add_to_path([Path.cwd()])
    try:
        with contained(), _recorded():
            module = _run_file(path.resolve()) if is_file else import_module(location)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {location} failed. {located(error)}") from error
    found = getattr(module, name, None)
    if not isinstance(found, type):
        candidates = ", ".join(key for key, value in vars(module).items() if _could_be_model(value))
        raise InputError(f"{location} has no class {name!r}. Its classes with fit or forward: {candidates or 'none'}.")
    if is_file:
        FILE_OF_CLASS[found] = module
    else:
        FILE_OF_CLASS.pop(found, None)
    return found


def _could_be_model(value: object) -> bool:
    return isinstance(value, type) and (hasattr(value, "fit") or hasattr(value, "forward"))


def _add_to_path(folders: list[Path]) -> None:
    """Last, so that a neighbouring file cannot replace a library."""
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]


def _is_relative(node: ast.AST) -> TypeGuard[ast.ImportFrom]:
    return isinstance(node, ast.ImportFrom) and node.level > 0


def import_roots(path: Path, levels: int = 0) -> list[Path]:
    """The file's folder and, if it is in a package or goes up so many levels, the folder that holds that package."""
    root = path.parents[min(levels, len(path.parents) - 1)]
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return list(dict.fromkeys([path.parent, root]))


def _refuse_taken_names(path: Path, names: Iterable[str], roots: list[Path]) -> None:
    """Two projects may both have a `utils` or a `models`, and one process can hold only one of them."""
    for name in names:
        stems = [root.joinpath(*name.split(".")) for root in roots]
        own = [
            file.resolve() for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py") if file.is_file()
        ]
        found = locate(name) if own else None
        if found and found not in own and not is_library(found):
            raise InputError(f"{path} imports {name}, but that name is taken by {found}. Run the two models apart.")


def is_file_module(name: str) -> bool:
    return name.rpartition(".")[2].startswith(_FILE_MODULE)


def _run_file(path: Path) -> ModuleType:
    # A name of its own: two users' files may both be called model.py.
    name = _FILE_MODULE + hashlib.sha256(bytes(path)).hexdigest()[:12]
    source = path.read_bytes()
    levels = max((node.level for node in ast.walk(ast.parse(source, path)) if _is_relative(node)), default=0)
    roots = import_roots(path, levels)
    _add_to_path(roots)
    # Only a file that needs its package is run as a part of it, since the package may import much else.
    package = ".".join(path.parent.relative_to(roots[-1]).parts) if levels else ""
    _refuse_taken_names(path, imports(source, package), roots)
    if package:
        import_module(package)
        name = f"{package}.{name}"
    loader = RecordingLoader(name, str(path), source)
    spec = spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = module_from_spec(spec)
    sys.modules[name] = module
    loader.exec_module(module)
    cloudpickle.register_pickle_by_value(module)
    return module


def located(error: BaseException) -> str:
    """The error on one line, with the last line of the user's own code that it passed through."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = source_file(frame.f_code, frame.f_globals)
        if _is_users_file(file):
            place = f" ({file}, line {line})"
    return describe(error) + place


@cache
def _is_users_file(name: str) -> bool:
    return name.endswith(".py") and Path(name).is_absolute() and not is_library(Path(name).resolve())


def is_library(path: Path) -> bool:
    """Whether the file was installed: into this Python, or anywhere else, as by `pip install --target`."""
    if any(path.is_relative_to(folder) for folder in _LIBRARIES):
        return True
    return any(path.relative_to(folder).as_posix() in _installed_in(folder) for folder in path.parents)


@cache
def _installed_in(folder: Path) -> set[str]:
    """An installer lists what it has copied. An editable project's own files are not among that."""
    files = set()
    for record in folder.glob("*.dist-info/RECORD"):
        lines = record.read_text(encoding="utf-8", errors="replace").splitlines()
        files |= {row[0] for row in csv.reader(lines) if row}
    return files


def locate(name: str) -> Path | None:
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


def imports(source: bytes, package: str) -> Iterator[str]:
    """Every name that an import, at any depth, could bring in as a module, with its parents."""
    for node in ast.walk(ast.parse(source)):
        for name in _named_by(node, package):
            parts = name.split(".")
            for depth in range(1, len(parts) + 1):
                yield ".".join(parts[:depth])


def has_computed_imports(source: bytes) -> bool:
    """Whether it can bring in code that `imports` does not find."""
    nodes = list(ast.walk(ast.parse(source)))
    understood = {node.func for node in nodes if isinstance(node, ast.Call) and _spelled_out_import(node)}
    is_renamed = any(isinstance(node, ast.alias) and node.asname and node.name in _IMPORTERS for node in nodes)
    return is_renamed or any(_last_name(node) in _IMPORTERS and node not in understood for node in nodes)


def _last_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else None


def _spelled_out_import(call: ast.Call) -> list[str]:
    """The name in a call such as `import_module("layers")`."""
    if _last_name(call.func) not in ("import_module", "__import__") or len(call.args) != 1 or call.keywords:
        return []
    (argument,) = call.args
    name = str(argument.value) if isinstance(argument, ast.Constant) else ""
    return [name] if all(part.isidentifier() for part in name.split(".")) else []


def _named_by(node: ast.AST, package: str) -> list[str]:
    if isinstance(node, ast.Call):
        return _spelled_out_import(node)
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    package_depth = len(package.split(".")) if package else 0
    if node.level > package_depth:  # a relative import that cannot succeed
        return []
    base = resolve_name("." * node.level + (node.module or ""), package)
    return [f"{base}.{alias.name}" for alias in node.names]
