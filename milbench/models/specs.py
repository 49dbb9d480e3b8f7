"""From what a user types, such as `dpminn:routing=1` or `mine.py:Net:lr=0.1`, to a model."""

import ast
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import entry_points
from typing import Any

import joblib
import numpy as np

from milbench.errors import InputError, unknown_name
from milbench.models.base import Model
from milbench.models.parameters import find_rule, rules
from milbench.models.registry import name_of, registry
from milbench.models.user.code import UserCode, find_user_code, import_class
from milbench.models.user.estimators import UserModel, as_model

# In the literature these two differ only in case.
_SVM_SPELLINGS = {"misvm": "misvm", "mi-SVM": "misvm", "miSVM": "misvm", "MI-SVM": "misvm-bag", "MISVM": "misvm-bag"}
_USER_CLASS = re.compile(r"(?P<location>.+?\.py|[\w.]+):(?P<name>[^\W\d]\w*)(?::(?P<settings>.*))?")


@dataclass
class ModelChoice:
    """A model as the user asked for it."""

    name: str
    model: Model
    given: frozenset[str] = field(default_factory=frozenset)  # parameters that neither a preset nor tuning may change
    takes_preset: bool = False

    def preset_among(self, *presets: str) -> str | None:
        """The first of these presets that applies to the model."""
        return next((name for name in presets if self.takes_preset and name in self.model.presets), None)

    def for_dataset(self, *presets: str) -> Model:
        found = self.preset_among(*presets)
        return _with_preset(self.model, found, self.given) if found else self.model

    def grid(self) -> dict[str, list[Any]]:
        return {name: list(values) for name, values in self.model._search_grid().items() if name not in self.given}

    @property
    def own_class(self) -> type:
        return self.model._own_class() if isinstance(self.model, UserModel) else type(self.model)

    @cached_property
    def code(self) -> UserCode:
        return UserCode() if is_built_in(self.model) else find_user_code(self.model, self.own_class)

    @cached_property
    def source(self) -> str:
        """What stands for a user's code in a result's key. Where it cannot be known, it matches nothing stored."""
        return "" if is_built_in(self.model) else self.code.digest() if self.code.complete else uuid.uuid4().hex


def is_built_in(model: Any) -> bool:
    return type(model) in {entry.model for entry in registry().values()}


def as_json(value: Any) -> Any:
    """A parameter as a JSON value; one that has no such form is stood for by its hash."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    try:
        return f"<{type(value).__name__} {joblib.hash(value)}>"
    except Exception:  # such as a lambda: it then matches nothing stored
        return f"<{type(value).__name__} {uuid.uuid4().hex}>"


def resolved_parameters(model: Model) -> dict[str, Any]:
    parameters = model.get_params(deep=False)
    if isinstance(model, UserModel):
        template, arguments = parameters.pop("template"), parameters.pop("arguments")
        del parameters["class_weight"]
        own = arguments if isinstance(template, type) else vars(template) | arguments
        parameters |= {f"own_{name}" if name in parameters else name: value for name, value in own.items()}
    return {name: as_json(value) for name, value in sorted(parameters.items())}


@cache
def plugins() -> dict[str, Any]:
    return {point.name: point for point in entry_points(group="milbench.models") if point.name not in registry()}


def groups() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, entry in registry().items():
        for group in entry.groups:
            found.setdefault(group, []).append(name)
    found["all"] += plugins()
    return found


def make_model(spec: str, **parameters: Any) -> Model:
    """An unfitted scikit-learn estimator from a name with optional parameters, such as "dpminn:routing=3"."""
    model = parse_model(spec).model._with(**parameters)
    model._check_parameters()
    return model


def expand_groups(specs: Iterable[Any]) -> list[Any]:
    expanded: list[Any] = []
    for spec in specs:
        name, colon, settings = spec.partition(":") if isinstance(spec, str) else ("", "", "")
        members = groups().get(name.strip().lower())
        expanded += [member + colon + settings for member in members] if members else [spec]
    return expanded


def choose_models(models: Iterable[Any]) -> list[ModelChoice]:
    """Names, groups, estimators, or (label, either) pairs; each once, and each under a name of its own."""
    chosen: dict[str, ModelChoice] = {}
    for item in expand_groups(models):
        label, item = item if isinstance(item, tuple) else (None, item)
        choice = parse_model(item) if isinstance(item, str) else _from_object(item)
        choice.name = name = label or choice.name
        copies = 1
        while choice.name in chosen and not isinstance(item, str):
            choice.name = f"{name}#{(copies := copies + 1)}"
        chosen[choice.name] = choice
    return list(chosen.values())


def _from_object(estimator: Any) -> ModelChoice:
    choice = ModelChoice("", as_model(estimator))
    choice.model._check_parameters()
    choice.name = choice.own_class.__name__
    if is_built_in(choice.model):
        name = name_of(choice.own_class)
        defaults = choice.own_class().get_params()
        changed = {key: value for key, value in choice.model.get_params().items() if value != defaults[key]}
        choice.name = name + ":" * bool(changed) + ",".join(f"{key}={value}" for key, value in changed.items())
        choice.given = frozenset(changed)
    return choice


def parse_model(spec: str) -> ModelChoice:
    spec = spec.strip()
    name, _, settings = spec.partition(":")
    name, fixed = canonical_name(name.strip()), dict[str, Any]()
    if name in registry():
        model, fixed = registry()[name].model(), registry()[name].fixed
    elif name in plugins():
        model = as_model(import_class(plugins()[name].module, plugins()[name].attr))
    elif match := _USER_CLASS.fullmatch(spec):
        name, settings = f"{match['location'].removeprefix('./')}:{match['name']}", match["settings"] or ""
        model = as_model(import_class(match["location"], match["name"]))
    elif name in groups():
        raise InputError(f"{name} is a group of models. Name one of them, such as {groups()[name][0]}.")
    else:
        raise unknown_name("model", name, [*registry(), *plugins(), *groups()], "Your own is file.py:ClassName.")
    typed = _split_settings(settings)
    label = name + ":" * bool(typed) + ",".join(f"{key}={text}" for key, text in typed.items())
    preset = typed.pop("preset").lower() if "preset" in typed and model.presets else None
    given = dict(_parse_setting(model, key, text) for key, text in typed.items())
    if clash := [key for key in given if key in fixed and given[key] != fixed[key]]:
        raise InputError(f"The name {name} already sets {clash[0]}. Use {name.split('-')[0]}:{clash[0]}=... instead.")
    model = model._with(**fixed | given)
    if preset is not None:
        if preset not in model.presets:
            raise unknown_name("preset", preset, model.presets)
        model = _with_preset(model, preset, given)
    model._check_parameters()
    return ModelChoice(label, model, frozenset(fixed | given), takes_preset=preset is None)


def canonical_name(name: str) -> str:
    if name.lower().replace("-", "") == "misvm" and name not in _SVM_SPELLINGS:
        raise InputError(f"{name} could be either of two methods. Use misvm for mi-SVM, or misvm-bag for MI-SVM.")
    return _SVM_SPELLINGS.get(name) or (name.lower() if name.lower() in registry() else name)


def _split_settings(settings: str) -> dict[str, str]:
    typed: dict[str, str] = {}
    # A comma inside brackets belongs to its value.
    for setting in filter(str.strip, re.split(r",(?![^(\[]*[)\]])", settings)):
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not (key and equals and text) or key in typed:
            raise InputError(f"Cannot read {setting!r}. Give each parameter once, as in dpminn:routing=1,steps=2000.")
        typed[key] = text
    return typed


def _parse_setting(model: Model, key: str, text: str) -> tuple[str, Any]:
    if isinstance(model, UserModel):
        free = key not in ("scale", "impute", "random_state")
    else:
        free = key in model.get_params(deep=False) and key not in rules(type(model))
    if not free:
        rule = find_rule(type(model), key)
        return rule.name, rule.parse(text)
    try:
        return key, ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return key, text


def _with_preset(model: Model, preset: str, given: Iterable[str]) -> Model:
    return model._with(**{name: value for name, value in model.presets[preset].items() if name not in given})
