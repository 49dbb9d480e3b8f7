"""A model as it was asked for, and what of it goes into a result's key."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any

from milbench.formats.results import keeps_earlier_key
from milbench.identities import ModelId
from milbench.models.base import Model
from milbench.models.contract import configured
from milbench.models.parameters import as_json
from milbench.models.specs.registry import is_built_in
from milbench.models.trainers.module_model import ModuleModel
from milbench.models.user.code import UserCode, find_user_code
from milbench.models.user.importing import FILE_OF_CLASS


@dataclass
class Spec:
    id: ModelId
    model: Model
    given: frozenset[str] = field(default_factory=frozenset)  # parameters that neither a preset nor tuning may change
    takes_preset: bool = False
    from_group: bool = False
    _file_module: ModuleType | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # Now, since the next model's file may import the same class, and patch it otherwise.
        self._file_module = FILE_OF_CLASS.get(self.own_class)

    @property
    def name(self) -> str:
        return self.id.name

    def preset_among(self, *presets: str) -> str | None:
        """The first of these presets that applies to the model."""
        return next((name for name in presets if self.takes_preset and name in self.model.presets), None)

    def for_dataset(self, *presets: str, impute: str | None = None) -> Model:
        found = self.preset_among(*presets)
        model = with_preset(self.model, found, self.given) if found else self.model
        return configured(model, impute=impute) if impute else model

    def grid(self) -> dict[str, list[Any]]:
        return {name: list(values) for name, values in self.model.grid.items() if name not in self.given}

    def allowed(self) -> dict[str, str]:
        return {name: str(rule) for name, rule in self.model._parameter_rules().items()}

    @property
    def own_class(self) -> type:
        return self.model._own_class()

    @property
    def is_built_in(self) -> bool:
        return is_built_in(self.model)

    @cached_property
    def code(self) -> UserCode:
        return UserCode() if self.is_built_in else find_user_code(self.model, self.own_class, self._file_module)

    @cached_property
    def source(self) -> str:
        """What stands for a user's code in a result's key. Where it cannot be known, it matches nothing stored."""
        if self.is_built_in:
            return ""
        return self.code.digest() if self.code.complete else uuid.uuid4().hex

    def code_identity(self) -> dict[str, str]:
        """The fields of a result's key that stand for a user's code."""
        if self.is_built_in or self._is_told_by_source():
            return {"source": self.source}
        return {"source": self.source, "code": self.code.arrangement()}

    def _is_told_by_source(self) -> bool:
        has_own_fit = not type(self.model).fit.__module__.startswith("milbench.")
        return not self.code.changed and keeps_earlier_key(
            [source.text for source in self.code.sources.values()],
            is_module=isinstance(self.model, ModuleModel),
            calibrates_own_fit=has_own_fit and bool(self.model.calibrate),
        )


def with_preset(model: Model, preset: str, given: Iterable[str]) -> Model:
    return configured(model, **{name: value for name, value in model.presets[preset].items() if name not in given})


def resolved_parameters(model: Model) -> dict[str, Any]:
    return {name: as_json(value) for name, value in sorted(model.get_params(deep=False).items())}


def changed_parameters(model: Model) -> dict[str, Any]:
    """Only these go into a key, so that a new parameter orphans no result."""
    defaults = model._defaults()
    rules = model._parameter_rules()
    changed = {}
    for name, value in sorted(model.get_params(deep=False).items()):
        if name not in defaults:
            same = False
        elif name in rules:
            same = value == defaults[name]
        else:  # to a user's class, 1 and 1.0 may mean different things
            same = value is defaults[name] or repr(as_json(value)) == repr(as_json(defaults[name]))
        if not same:
            changed[name] = as_json(value)
    return changed
