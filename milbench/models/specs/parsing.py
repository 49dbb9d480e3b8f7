"""From what a user types, such as `dpminn:routing=1` or `mine.py:Net:lr=0.1`, to a model."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from milbench.errors import InputError, unknown_name
from milbench.identities import BASELINES, ModelId
from milbench.models.base import Model
from milbench.models.contract import configured
from milbench.models.specs.registry import canonical_name, groups, is_built_in, name_of, plugins, registry
from milbench.models.specs.spec import Spec, with_preset
from milbench.models.user import as_model
from milbench.models.user.importing import import_class, imports

_USER_CLASS = re.compile(r"(?P<location>.+?\.py|[\w.]+):(?P<name>[^\W\d]\w*)(?::(?P<settings>.*))?")


def make_model(spec: object, **parameters: Any) -> Model:
    """Make an unfitted scikit-learn estimator of bags.

    Parameters
    ----------
    spec : str, class or estimator
        A name that `milbench models` lists, with any parameters, such as "dpminn:routing=3". Your own class, such as
        a torch module's, may stand in its place, either itself or as "file.py:ClassName".
    **parameters : any
        Values of the model's parameters. They replace those in the name.

    Returns
    -------
    Model
        The model, ready for `fit`.

    Examples
    --------
    >>> import milbench
    >>> model = milbench.make_model("dpminn:routing=1", steps=200)
    >>> model.routing, model.steps
    (1, 200)
    """
    model = parse_model(spec).model if isinstance(spec, str) else as_model(spec)
    model = configured(model, **parameters)
    model._check_parameters()
    return model


def choose_models(models: Iterable[object]) -> list[Spec]:
    """Names, groups, estimators, or (label, either) pairs; each once, and each under a name of its own."""
    chosen: dict[str, Spec] = {}
    typed: set[ModelId] = set()
    for item, from_group in _expand_groups(models):
        label = None
        if isinstance(item, tuple):
            label, item = item
        spec = parse_model(item) if isinstance(item, str) else _from_object(item)
        spec.from_group = from_group
        if label:
            spec.id = replace(spec.id, label=str(label))
        # A name that is typed twice is one model, whereas two objects may differ in ways that no name shows.
        if isinstance(item, str):
            if spec.id in typed:
                continue
            typed.add(spec.id)
        while spec.name in chosen:
            spec.id = replace(spec.id, copy=spec.id.copy + 1)
        chosen[spec.name] = spec
    return list(chosen.values())


def _expand_groups(items: Iterable[object]) -> Iterator[tuple[object, bool]]:
    """Each model, and whether a group brought it in. A group's settings go to all its members."""
    for item in items:
        if not isinstance(item, str):
            yield item, False
            continue
        name, colon, settings = item.partition(":")
        members = groups().get(name.strip().lower(), [])
        for member in members:
            yield member + colon + settings, True
        if not members:
            yield item, False


def _from_object(estimator: object) -> Spec:
    model = as_model(estimator)
    model._check_parameters()
    if not is_built_in(model):
        return Spec(ModelId(model._own_class().__name__), model)
    defaults = model.declared_defaults()
    changed = {name: str(value) for name, value in model.get_params().items() if value != defaults[name]}
    method = name_of(model._own_class())
    model_id = ModelId(method, settings=tuple(changed.items()), baseline=method in BASELINES)
    return Spec(model_id, model, frozenset(changed))


def _is_registered(name: str) -> bool:
    return name in registry() or name in plugins()


def users_location(text: str) -> str:
    """The file or module that holds the class, if the text names one of the user's."""
    name = canonical_name(text.partition(":")[0].strip())
    match = _USER_CLASS.fullmatch(text.strip())
    return match["location"] if match and not _is_registered(name) else ""


def names_file_with_torch(text: str) -> bool:
    """Whether the text names a user's file that imports torch. The file is not run."""
    location = users_location(text)
    if not location.endswith(".py"):
        return False
    try:
        return "torch" in imports(Path(location).expanduser().read_bytes(), "")
    except (OSError, SyntaxError, ValueError):  # importing it will say what is wrong
        return False


def read_model(text: str) -> ModelId:
    """What the text asks for. None of the user's code is imported."""
    name, _, settings = text.strip().partition(":")
    name = canonical_name(name.strip())
    if _is_registered(name):
        return ModelId(name, settings=_split_settings(settings), baseline=name in BASELINES)
    match = _USER_CLASS.fullmatch(text.strip())
    if match:
        return ModelId(match["name"], match["location"].removeprefix("./"), _split_settings(match["settings"] or ""))
    if name in groups():
        raise InputError(f"{name} is a group of models. Name one of them, such as {groups()[name][0]}.")
    raise unknown_name("model", name, [*registry(), *plugins(), *groups()], "Your own is file.py:ClassName.")


def parse_model(text: str) -> Spec:
    return build_spec(read_model(text))


def build_spec(model_id: ModelId) -> Spec:
    method = model_id.method
    model, fixed = _unconfigured(model_id)
    typed = dict(model_id.settings)
    preset = None
    if "preset" in typed and model.presets:
        preset = typed.pop("preset").lower()
    given = dict(_parse_setting(model, name, text) for name, text in typed.items())
    for name, value in given.items():
        if name in fixed and value != fixed[name]:
            general = method.split("-")[0]
            raise InputError(f"The name {method} already sets {name}. Use {general}:{name}=... instead.")
    model = configured(model, **fixed | given)
    if preset is not None:
        if preset not in model.presets:
            raise unknown_name("preset", preset, model.presets)
        model = with_preset(model, preset, given)
    model._check_parameters()
    return Spec(model_id, model, frozenset(fixed | given), takes_preset=preset is None)


def class_and_settings(named: object) -> tuple[Model, dict[str, object]]:
    """A model with its defaults, and what its name sets. Neither is checked, since more settings are to come."""
    if not isinstance(named, str):
        return as_model(named), {}
    model_id = read_model(named)
    model, _ = _unconfigured(model_id)
    return model, dict(_parse_setting(model, name, text) for name, text in model_id.settings)


def source_files(text: str) -> list[Path]:
    """The user's files that a name brings in. It may lack the settings that a saved model will supply."""
    model_id = read_model(text)
    model, _ = _unconfigured(model_id)
    return Spec(model_id, model).code.files


def _unconfigured(model_id: ModelId) -> tuple[Model, dict[str, Any]]:
    """The method with its defaults, and the parameters that its name stands for."""
    if model_id.location:
        return as_model(import_class(model_id.location, model_id.method)), {}
    if model_id.method in registry():
        entry = registry()[model_id.method]
        return entry.model(), entry.fixed
    plugin = plugins()[model_id.method]
    return as_model(import_class(plugin.module, plugin.attr)), {}


def split_values(text: str) -> list[str]:
    """At commas, except those inside brackets, which belong to their value."""
    return [part.strip() for part in re.split(r",(?![^(\[]*[)\]])", text) if part.strip()]


def _split_settings(settings: str) -> tuple[tuple[str, str], ...]:
    typed: dict[str, str] = {}
    for setting in split_values(settings):
        name, _, text = (part.strip() for part in setting.partition("="))
        if not (name and text) or name in typed:
            raise InputError(f"Cannot read {setting!r}. Give each parameter once, as in dpminn:routing=1,steps=2000.")
        typed[name] = text
    return tuple(typed.items())


def _parse_setting(model: Model, name: str, text: str) -> tuple[str, object]:
    rules = model._parameter_rules()
    if name not in rules and model._takes_parameter(name):
        return name, _literal(text)
    by_lower_case = {known.lower(): rule for known, rule in rules.items()}
    rule = by_lower_case.get(name.lower())
    if rule is None:
        raise unknown_name("parameter", name, rules, "`milbench models NAME` lists a model's parameters.")
    return rule.name, rule.parse(text)


def _literal(text: str) -> object:
    """A user's class declares no types, so its values are read as Python's, or else kept as text."""
    if text.lower() in ("true", "false", "none"):
        text = text.capitalize()
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
