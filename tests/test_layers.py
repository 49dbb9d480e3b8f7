"""The direction of imports, and what may know of a model's inside."""

import ast
from pathlib import Path

import pytest

import milbench

PACKAGE = Path(milbench.__file__).parent
# A module may import from its own layer and from lower levels. Plumbing, such as errors.py, is at level 0.
LEVELS = {
    "bags": 1,
    "tasks": 2,
    "tables": 2,
    "folds": 3,
    "models": 4,
    "data": 4,
    "results": 5,
    "evaluation": 6,
    "report": 7,
    "cli": 8,
}
MODULES = {path.relative_to(PACKAGE): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")}


def layer(path):
    return path.parts[0].removesuffix(".py")


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def upward_imports(own, tree):
    others = {name.split(".")[1] for name in imported(tree) if name.startswith("milbench.")} - {own}
    return {other for other in others if other in LEVELS and LEVELS[other] >= LEVELS.get(own, 0)}


def test_imports_point_one_way():
    assert upward_imports("data", ast.parse("def f():\n from milbench.models import base")) == {"models"}
    found = {path: upward_imports(layer(path), tree) for path, tree in MODULES.items() if path.name != "__main__.py"}
    del found[Path("__init__.py")]
    assert not {path: layers for path, layers in found.items() if layers}


def test_tables_know_nothing_of_bags():
    assert not [n for path, tree in MODULES.items() if layer(path) == "tables" for n in imported(tree) if ".bags" in n]


@pytest.mark.parametrize("outside", ["evaluation", "report", "cli"])
def test_only_models_know_a_models_class_or_private_names(outside):
    for path, tree in MODULES.items():
        if layer(path) == outside:
            inner = ("milbench.models.base", "milbench.models.methods", "milbench.models.trainers.network_model")
            assert not [name for name in imported(tree) if name.startswith(inner)], path
            for node in ast.walk(tree):
                if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__"):
                    assert ast.unparse(node.value) in ("self", "os") or node.attr in ("_replace", "_asdict"), (
                        path,
                        node.attr,
                    )


def test_only_the_command_line_prints():
    calls = [(path, node) for path, tree in MODULES.items() for node in ast.walk(tree) if isinstance(node, ast.Call)]
    assert {layer(path) for path, call in calls if ast.unparse(call.func) == "print"} == {"cli"}
