"""From what a user types, such as `dpminn:routing=1` or `mine.py:Net:lr=0.1`, to a model."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from milbench.errors import InputError, unknown_name
from milbench.models.base import Model
from milbench.models.contract import configured
from milbench.models.specs.registry import canonical_name, groups, name_of, plugins, registry
from milbench.models.specs.spec import Spec, with_preset
from milbench.models.user import as_model
from milbench.models.user.code import import_class

_USER_CLASS = re.compile(r"(?P<location>.+?\.py|[\w.]+):(?P<name>[^\W\d]\w*)(?::(?P<settings>.*))?")


def make_model(spec: Any, **parameters: Any) -> Model:
    """An unfitted scikit-learn estimator from a name with optional parameters, such as "dpminn:routing=3".

    Your own class, such as a torch module's, may stand in place of the name.
    """
    model = configured(parse_model(spec).model if isinstance(spec, str) else as_model(spec), **parameters)
    model._check_parameters()
    return model


def choose_models(models: Iterable[Any]) -> list[Spec]:
    """Names, groups, estimators, or (label, either) pairs; each once, and each under a name of its own."""
    chosen: dict[str, Spec] = {}
    typed: set[tuple[str | None, str]] = set()
    for item, from_group in _expand_groups(models):
        label, item = item if isinstance(item, tuple) else (None, item)
        spec = parse_model(item) if isinstance(item, str) else _from_object(item)
        spec.from_group = from_group
        if isinstance(item, str):
            if (label, spec.name) in typed:
                continue
            typed.add((label, spec.name))
        spec.name = name = label or spec.name
        copies = 1
        while spec.name in chosen:
            copies += 1
            spec.name = f"{name}#{copies}"
        chosen[spec.name] = spec
    return list(chosen.values())


def _expand_groups(items: Iterable[Any]) -> list[tuple[Any, bool]]:
    expanded: list[tuple[Any, bool]] = []
    for item in items:
        name, colon, settings = item.partition(":") if isinstance(item, str) else ("", "", "")
        members = groups().get(name.strip().lower())
        expanded += [(member + colon + settings, True) for member in members] if members else [(item, False)]
    return expanded


def _label(name: str, settings: dict[str, Any]) -> str:
    listed = ",".join(f"{key}={value}" for key, value in settings.items())
    return f"{name}:{listed}" if listed else name


def _from_object(estimator: Any) -> Spec:
    spec = Spec("", as_model(estimator))
    spec.model._check_parameters()
    spec.name = spec.own_class.__name__
    if spec.is_built_in:
        defaults = spec.model.declared_defaults()
        changed = {key: value for key, value in spec.model.get_params().items() if value != defaults[key]}
        spec.name, spec.given = _label(name_of(spec.own_class), changed), frozenset(changed)
    return spec


def users_class(text: str) -> re.Match[str] | None:
    """The `location`, `name` and `settings` of a class of the user's, if that is what the text names."""
    name = canonical_name(text.strip().partition(":")[0].strip())
    return None if name in registry() or name in plugins() else _USER_CLASS.fullmatch(text.strip())


def parse_model(text: str) -> Spec:
    text = text.strip()
    name, _, settings = text.partition(":")
    name, fixed = canonical_name(name.strip()), dict[str, Any]()
    if name in registry():
        model, fixed = registry()[name].model(), registry()[name].fixed
    elif name in plugins():
        model = as_model(import_class(plugins()[name].module, plugins()[name].attr))
    elif match := users_class(text):
        name, settings = f"{match['location'].removeprefix('./')}:{match['name']}", match["settings"] or ""
        model = as_model(import_class(match["location"], match["name"]))
    elif name in groups():
        raise InputError(f"{name} is a group of models. Name one of them, such as {groups()[name][0]}.")
    else:
        raise unknown_name("model", name, [*registry(), *plugins(), *groups()], "Your own is file.py:ClassName.")
    typed = _split_settings(settings)
    label = _label(name, typed)
    preset = typed.pop("preset").lower() if "preset" in typed and model.presets else None
    given = dict(_parse_setting(model, key, value) for key, value in typed.items())
    if clash := [key for key in given if key in fixed and given[key] != fixed[key]]:
        raise InputError(f"The name {name} already sets {clash[0]}. Use {name.split('-')[0]}:{clash[0]}=... instead.")
    model = configured(model, **fixed | given)
    if preset is not None:
        if preset not in model.presets:
            raise unknown_name("preset", preset, model.presets)
        model = with_preset(model, preset, given)
    model._check_parameters()
    return Spec(label, model, frozenset(fixed | given), takes_preset=preset is None)


def split_values(text: str) -> list[str]:
    """At commas, except those inside brackets, which belong to their value."""
    return [part.strip() for part in re.split(r",(?![^(\[]*[)\]])", text) if part.strip()]


def _split_settings(settings: str) -> dict[str, str]:
    typed: dict[str, str] = {}
    for setting in split_values(settings):
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not (key and equals and text) or key in typed:
            raise InputError(f"Cannot read {setting!r}. Give each parameter once, as in dpminn:routing=1,steps=2000.")
        typed[key] = text
    return typed


def _parse_setting(model: Model, key: str, text: str) -> tuple[str, Any]:
    rules = model._parameter_rules()
    if key not in rules and model._takes_parameter(key):
        try:
            return key, ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
        except (ValueError, SyntaxError):
            return key, text
    by_lower_case = {name.lower(): rule for name, rule in rules.items()}
    if (rule := by_lower_case.get(key.lower())) is None:
        raise unknown_name("parameter", key, rules, "`milbench models NAME` lists a model's parameters.")
    return rule.name, rule.parse(text)
