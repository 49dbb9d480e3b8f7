"""The direction of imports, and what may know of a model's inside."""

import ast
from functools import cache
from pathlib import Path

import pytest

import milbench

PACKAGE = Path(milbench.__file__).parent
# A layer may import from those on lower levels, but not from another on its own.
# Plumbing, such as errors.py, is below them all.
LEVELS = [
    ["bags"],
    ["tasks", "tables"],
    ["folds"],
    ["models", "data"],
    ["results"],
    ["report", "evaluation"],
    ["cli"],
]
LEVEL_OF = {layer: level for level, layers in enumerate(LEVELS, start=1) for layer in layers}
ENTRY_POINTS = ["__init__", "__main__"]
INSIDE_OF_MODELS = ["models.base", "models.methods", "models.modules", "models.trainers.network_model"]
# A part, and what it may not import.
KEPT_APART = [
    ("tables", "bags"),
    ("report.statistics", "report.selection"),
    ("report.statistics", "report.content"),
    ("report.statistics", "report.rendering"),
    ("report.selection", "report.content"),
    ("report.selection", "report.rendering"),
    ("report.content", "report.rendering"),
]


@cache
def package_modules():
    """By dotted name. As a variable, these trees would be fingerprinted whenever a test imports a user's model."""
    return {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in PACKAGE.rglob("*.py")
    }


def layer_of(name):
    return name.split(".")[0]


def is_within(name, part):
    return f"{name}.".startswith(f"{part}.")


def modules_within(part):
    modules = {name: tree for name, tree in package_modules().items() if is_within(name, part)}
    assert modules, f"There is no {part}, so a check of it could not fail."
    return modules


def imports(tree):
    """The dotted names within the package that a module imports, even inside a function."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "A relative import would escape these checks."
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return [name.removeprefix("milbench.") for name in names if name.startswith("milbench.")]


def forbidden_layers(layer, tree):
    others = {layer_of(name) for name in imports(tree)} - {layer}
    return {other for other in others if other in LEVEL_OF and LEVEL_OF[other] >= LEVEL_OF.get(layer, 0)}


def imports_between(part, other):
    assert modules_within(other)
    modules = modules_within(part)
    return [(module, name) for module, tree in modules.items() for name in imports(tree) if is_within(name, other)]


def private_attributes(tree):
    """Those used on another object than `self`, or than two modules of libraries."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.Attribute) or not node.attr.startswith("_"):
            continue
        is_public = node.attr.endswith("__") or node.attr in ("_replace", "_asdict")
        if not is_public and ast.unparse(node.value) not in ("self", "os", "process_executor"):
            yield ast.unparse(node)


def prints(tree):
    return any(isinstance(node, ast.Call) and ast.unparse(node.func) == "print" for node in ast.walk(tree))


@pytest.mark.parametrize(
    ("layer", "source", "expected"),
    [
        ("data", "def f():\n from milbench.models import base", {"models"}),
        ("report", "from milbench.evaluation.planning import Plan", {"evaluation"}),
        ("evaluation", "import milbench.report.content", {"report"}),
        ("errors", "from milbench import bags", {"bags"}),
        ("report", "from milbench.results import cell", set()),
    ],
)
def test_a_forbidden_import_is_seen(layer, source, expected):
    assert forbidden_layers(layer, ast.parse(source)) == expected


def test_imports_point_one_way():
    assert all(modules_within(layer) for layer in LEVEL_OF)
    for name, tree in package_modules().items():
        if name not in ENTRY_POINTS:
            assert not forbidden_layers(layer_of(name), tree), name


@pytest.mark.parametrize(("part", "other"), KEPT_APART)
def test_parts_are_kept_apart(part, other):
    assert not imports_between(part, other)


@pytest.mark.parametrize("layer", ["evaluation", "report", "cli"])
def test_only_models_know_a_models_class_or_private_names(layer):
    for inside in INSIDE_OF_MODELS:
        assert not imports_between(layer, inside)
    for name, tree in modules_within(layer).items():
        assert not list(private_attributes(tree)), name


def test_only_the_command_line_prints():
    assert {layer_of(name) for name, tree in package_modules().items() if prints(tree)} == {"cli"}
