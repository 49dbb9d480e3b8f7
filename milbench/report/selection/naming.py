"""The parts of a model's stored name, and the name that a report shows for it."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from milbench.errors import InputError, unknown_name
from milbench.results.experiments import ALIASES

TUNED = "+tuned"
BASELINES = ("size-only", "norm-only")


class Parts(NamedTuple):
    """`mine.py:Net:dim=8+tuned` is the method `mine.py:Net`, from the location `mine.py`, with one setting, tuned."""

    method: str
    location: str
    settings: dict[str, str]
    tuned: bool


def parts_of(model: str) -> Parts:
    method, settings = model.removesuffix(TUNED), dict[str, str]()
    if match := re.fullmatch(r"(.+?):([\w.]+=.*)", method):
        method, settings = match[1], dict(pair.split("=", 1) for pair in re.split(r",(?=[\w.]+=)", match[2]))
    code = re.fullmatch(r"(.+\.py|[\w.]+):[^\W\d]\w*(#\d+)?", method)
    return Parts(method, code[1] if code else "", settings, model.endswith(TUNED))


def is_baseline(model: str) -> bool:
    return parts_of(model).method in BASELINES


def shipped_name(model: str) -> str:
    """The name under which the reference results have this model."""
    untuned = model.removesuffix(TUNED)
    return ALIASES.get(untuned, untuned) + model.removeprefix(untuned)


@dataclass(frozen=True)
class Names:
    given: dict[str, str] = field(default_factory=dict)  # by stored name, as the user chose them
    short: dict[str, str] = field(default_factory=dict)  # by stored name, without a file's path
    inherited: dict[str, str] = field(default_factory=dict)  # of the variants of a method that was given a name

    def chosen(self) -> dict[str, str]:
        return self.inherited | self.given

    def shown(self, model: str) -> str:
        return self.given.get(model) or self.inherited.get(model) or self.short.get(model, model)

    def stored(self, name: str) -> str:
        return next((model for model, new in (self.short | self.chosen()).items() if new == name), name)


def choose_names(models: Collection[str], typed: Sequence[str], defaults: Mapping[str, str]) -> Names:
    """`typed` holds NEW=MODEL pairs. `defaults` maps new names to models, and may name some that are not here."""
    known = {*models, *(parts_of(model).method for model in models)}
    short, given = _short_names(known, ()), dict[str, str]()
    for text in typed:
        new, _, name = (part.strip() for part in text.partition("="))
        if not (new and name):
            raise InputError(f"Cannot read --name {text!r}. Give it as NEW=MODEL, such as Ours=mine.py:Net:dim=16.")
        if (model := _find(defaults.get(name) or Names(short=short).stored(name), known)) is None:
            raise unknown_name("model among these results", name, sorted(models), "--name takes NEW=MODEL.")
        if given.setdefault(model, new) != new:
            raise InputError(f"--name calls {model} both {given[model]} and {new}. Give it one name.")
    for new, name in defaults.items():
        if (model := _find(name, known)) and new not in given.values() and new not in set(models) - {model}:
            given.setdefault(model, new)
    given = {model + TUNED: new + TUNED for model, new in given.items() if model + TUNED in models} | given
    methods = {model: parts_of(model).method for model in models if model not in given}
    inherited = {model: given[own] + model.removeprefix(own) for model, own in methods.items() if own in given}
    chosen = given | inherited
    for name, count in Counter(chosen.get(model, model) for model in models).items():
        if count > 1:
            raise InputError(f"Two models would both be called {name}. Give each a name of its own with --name.")
    return Names(given, _short_names([model for model in models if model not in chosen], chosen.values()), inherited)


def _find(name: str, models: Collection[str]) -> str | None:
    spellings = name, name.removeprefix("./"), name.lower(), shipped_name(name), name + TUNED
    return next(
        (spelling for spelling in (*spellings, *same_but_for_folders(name, models)) if spelling in models), None
    )


def same_but_for_folders(name: str, models: Collection[str]) -> list[str]:
    """The one model, if there is just one, that is this user's model by another path to a file of the same name."""

    def without_folders(model: str) -> str:
        path = parts_of(model).location
        return re.split(r"[/\\]", path)[-1] + model.removeprefix(path)

    found = [model for model in models if without_folders(model) == without_folders(name)]
    return found if len(found) == 1 else []


def _short_names(models: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """A class's name alone or, where two classes share it, with as little of their paths as tells them apart."""
    methods = {parts.method: parts.location for parts in map(parts_of, models)}

    def shortened(method: str, depth: int) -> str:
        if not methods[method].endswith(".py"):
            return method
        folders = re.split(r"[/\\]", methods[method].removesuffix(".py"))[::-1][:depth][::-1]
        return (".".join(folders) + method.removeprefix(methods[method])).removeprefix(":")

    short = {}
    for model in models:
        method = parts_of(model).method
        for depth in range(len(method)):
            name = shortened(method, depth) + model.removeprefix(method)
            rivals = {shortened(other, depth) for other in methods if other != method}
            if shortened(method, depth) not in rivals and name not in taken:
                if name != model:
                    short[model] = name
                break
    return short
