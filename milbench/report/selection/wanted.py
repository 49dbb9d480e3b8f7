"""From the names that a user asks a report for to the stored ones. A suite or group stands for its known members."""

from collections.abc import Sequence
from pathlib import Path

from milbench.data.catalogue.entries import catalogue, suites
from milbench.errors import InputError, some, unknown_name
from milbench.identities import DatasetId, ModelId, read_model_name
from milbench.report.selection.naming import same_but_for_folders


def wanted_models(asked: Sequence[str], known: Sequence[ModelId]) -> list[str]:
    """In the order asked for or, if none is, all."""
    names = list(dict.fromkeys(model.name for model in known))
    chosen = []
    for typed in asked or names:
        members = [typed] if typed in names else _models_meant(typed, known)
        members = [member for member in members if member in names]
        if not members:
            raise unknown_name("model among these results", typed, names)
        chosen += members
    return list(dict.fromkeys(chosen))


def _models_meant(typed: str, known: Sequence[ModelId]) -> list[str]:
    if typed.lower() == "all":
        return [model.name for model in known]
    from milbench.models.specs.registry import canonical_name, groups  # scikit-learn is slow to import

    if typed.lower() in groups():
        return groups()[typed.lower()]
    return [same_but_for_folders(read_model_name(typed), known) or canonical_name(typed.removeprefix("./"))]


def wanted_datasets(asked: Sequence[str], known: Sequence[DatasetId]) -> list[str]:
    """In the order asked for or, if none is, all."""
    names = list(dict.fromkeys(dataset.name for dataset in known))
    chosen = []
    for typed in asked or names:
        members = [typed] if typed in names else _datasets_meant(typed, known)
        if not members and typed.lower() in catalogue() | suites():
            raise InputError(f"There are no results on {typed}. There are some on {some(names, 12)}.")
        if not members:
            raise unknown_name("dataset among these results", typed, names)
        chosen += members
    return list(dict.fromkeys(chosen))


def _datasets_meant(typed: str, known: Sequence[DatasetId]) -> list[str]:
    names = [dataset.name for dataset in known]
    if typed.lower() == "all":
        return names
    last_part = Path(typed).name
    candidates = suites().get(typed.lower(), [typed.lower(), last_part])
    members = [name for name in candidates if name in names]
    return members or [dataset.name for dataset in known if last_part in dataset.cohort_names()]
