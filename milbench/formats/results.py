"""What keeps the results of 0.1.0 (version 1) and 0.2.0 (version 2) readable, and reused without training."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import PurePath
from typing import Any

from milbench.identities import DatasetId, ModelId, read_model_name

# Version 1 keyed on every parameter, so its files cannot be found by today's key. Their names hold 16 of its digits.
FIRST_VERSION_FILES = "*." + 16 * "[0-9a-f]" + ".json"
_BASELINE_CLASSES = ("SizeOnly", "NormOnly")


def upgrade_result(record: dict[str, Any], version: int) -> dict[str, Any]:
    """A stored result, in the shape of the present version."""
    if version < 2:
        record = record | {
            "task": "binary",
            "parameters": record["identity"]["parameters"],
            "groups": None,
            "class_names": None,
        }
    if version < 3:
        record = with_identities(record)
    return record


def with_identities(record: dict[str, Any]) -> dict[str, Any]:
    """Before version 3, a model and a dataset were stored as their names alone."""
    model = _model_id(record["model"], record["identity"])
    dataset = _dataset_id(record["dataset"], record["source"], record["family"])
    return record | {"model_id": asdict(model), "dataset_id": asdict(dataset)}


def _model_id(name: str, identity: Mapping[str, Any]) -> ModelId:
    # The name may be a label of the user's, so only the class says whether this is a baseline.
    is_built_in = not identity["source"]
    return replace(read_model_name(name), baseline=is_built_in and identity["method"] in _BASELINE_CLASSES)


def _dataset_id(name: str, source: str, family: str) -> DatasetId:
    external = None
    if " -> " in name and " -> " in source:
        name, _, external_name = name.partition(" -> ")
        source, _, external_source = source.partition(" -> ")
        external = _dataset_id(external_name, external_source, "")
    cohort, _, choices = name.partition(":")
    if not (cohort and choices):
        return DatasetId(name, source, family, external=external)
    # A path may hold spaces, so the options in an old source cannot be told from it. The source stays whole.
    return DatasetId(cohort, source, family, tuple(choices.split(",")), external=external)


def grouped_by_patients(dataset: DatasetId, target_words: Iterable[str]) -> bool:
    """Whether the groups of a result from before version 3 are sure to be patients, and not hospitals.

    They are in the catalogue, and wherever --group-column was not given. An old source lists the values of options
    without their names, so each of its words must be known as a path, a part of the dataset's name, a task or a class.
    """
    if dataset.source == dataset.cohort:
        return True
    if not PurePath(dataset.origin).is_absolute():  # a Python object, whose groups may be anything
        return False
    known = {*target_words, *dataset.choices}
    known |= {part for choice in dataset.choices for part in choice.split("=")}
    words = [*dataset.origin.split(" "), *dataset.reading]
    return all(word in known or PurePath(word).is_absolute() for word in words)


def agree(first: Mapping[str, Any], second: Mapping[str, Any], fields: Iterable[str]) -> bool:
    """Whether two cells' identities agree in these fields. One that version 1 lacked is no difference."""
    return all(first[field] == second[field] for field in fields if field in first and field in second)


def agree_but_for_parameters(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Version 1 keyed on every parameter and later ones on the changed ones, so those are compared by value."""
    return first.get("code") == second.get("code") and agree(first, second, first.keys() - {"parameters"})


def keeps_earlier_key(files: list[bytes], *, is_module: bool, calibrates_own_fit: bool) -> bool:
    """Whether 0.2.0 is sure to have run a user's class as it was written, so that its results still hold.

    Any other class has the field `code` in its identity, which no result of 0.1.0 or 0.2.0 has.
    """
    if is_module or calibrates_own_fit or len(files) != 1:
        return False
    try:
        return all(map(_only_defines, ast.parse(files[0]).body))
    except (SyntaxError, ValueError):  # compiled code
        return False


def is_module_of_second_release(identity: Mapping[str, Any], parameters: Mapping[str, Any]) -> bool:
    """Whether the result is that of a user's torch module, from before `keeps_earlier_key` set those apart."""
    has_recipe = {"lr", "weight_decay", "epochs", "patience", "max_instances"} <= parameters.keys()
    return bool(identity["source"]) and "code" not in identity and has_recipe


def _only_defines(statement: ast.AST) -> bool:
    """Workers of 0.2.0 did not run a file's top level, so whatever else it did, such as a patch, was lost."""
    match statement:
        case ast.Assign(targets=targets):
            return not any(_reaches_into_another(target) for target in targets)
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            return not _reaches_into_another(target)
        case ast.If(test=test) if ast.unparse(test) == "__name__ == '__main__'":
            return True
        case ast.If() | ast.Try() | ast.ExceptHandler():
            parts = [part for part in ast.iter_child_nodes(statement) if not isinstance(part, ast.expr)]
            return all(map(_only_defines, parts))
        case ast.Expr(value=value):
            return isinstance(value, ast.Constant)
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.ClassDef | ast.FunctionDef | ast.Pass)


def _reaches_into_another(target: ast.expr) -> bool:
    return any(isinstance(node, ast.Attribute | ast.Subscript) for node in ast.walk(target))


def first_version_name(dataset: DatasetId) -> str:
    """The name that 0.1.0 stored a dataset's results under, which had no choice of labels."""
    return dataset.name if dataset.external else dataset.cohort
