"""Every combination of some parameters' values, for the models that have those parameters."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from milbench.errors import InputError, check_limit, unknown_name
from milbench.models.specs.parsing import build_spec, split_values
from milbench.models.specs.spec import Spec

MAX_COMBINATIONS = 1000


def swept(specs: Sequence[Spec], sweeps: Sequence[str]) -> list[Spec]:
    """`sweeps` are texts such as "lr=0.001,0.01". A parameter that a model's name already sets stays as it is."""
    values = _read_sweeps(sweeps)
    variants: dict[str, Spec] = {}
    used: set[str] = set()
    for spec in specs:
        free = {name.lower() for name in _free_parameters(spec)}
        own_values = {name: listed for name, listed in values.items() if name.lower() in free}
        used.update(own_values)
        for variant in _variants(spec, own_values):
            variants.setdefault(variant.name, variant)
    unused = [name for name in values if name not in used]
    if unused:
        known = sorted({name for spec in specs for name in _free_parameters(spec)})
        raise unknown_name("parameter to sweep", unused[0], known, "No model has it, other than set in its name.")
    return list(variants.values())


def _read_sweeps(sweeps: Sequence[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for sweep in sweeps:
        name, _, listed = (part.strip() for part in sweep.partition("="))
        if not (name and split_values(listed)) or name in values:
            raise InputError(f"Cannot read --sweep {sweep}. Give each parameter once, as in --sweep lr=0.001,0.01.")
        values[name] = list(dict.fromkeys(split_values(listed)))
    check_limit(math.prod(map(len, values.values())), MAX_COMBINATIONS, "combinations", "Sweep fewer values.")
    return values


def _free_parameters(spec: Spec) -> set[str]:
    return set(spec.model.get_params(deep=False)) - spec.given


def _variants(spec: Spec, values: dict[str, list[str]]) -> list[Spec]:
    if not values:
        return [spec]
    variants = []
    for combination in product(*values.values()):
        settings = (*spec.id.settings, *zip(values, combination, strict=True))
        variant = build_spec(replace(spec.id, settings=settings))
        variant.from_group = spec.from_group
        variants.append(variant)
    return variants
