"""Every combination of some parameters' values, for the models that have those parameters."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from milbench.errors import InputError, check_limit, unknown_name
from milbench.models.specs.parsing import parse_model, split_values
from milbench.models.specs.spec import Spec

MAX_COMBINATIONS = 1000


def swept(specs: Sequence[Spec], sweeps: Sequence[str]) -> list[Spec]:
    """`sweeps` are texts such as "lr=0.001,0.01". A parameter that a model's name already sets stays as it is."""
    values: dict[str, list[str]] = {}
    for sweep in sweeps:
        name, _, listed = (part.strip() for part in sweep.partition("="))
        if not (name and split_values(listed)) or name in values:
            raise InputError(f"Cannot read --sweep {sweep}. Give each parameter once, as in --sweep lr=0.001,0.01.")
        values[name] = list(dict.fromkeys(split_values(listed)))
    check_limit(math.prod(map(len, values.values())), MAX_COMBINATIONS, "combinations", "Sweep fewer values.")
    variants, used = dict[str, Spec](), set[str]()
    for spec in specs:
        free = {name.lower() for name in spec.model.get_params(deep=False).keys() - spec.given}
        own = {name: listed for name, listed in values.items() if name.lower() in free}
        used |= own.keys()
        for combination in product(*own.values()):
            settings = ",".join(f"{name}={value}" for name, value in zip(own, combination, strict=True))
            variant = parse_model(spec.name + ("," if "=" in spec.name else ":") + settings) if own else spec
            variants.setdefault(variant.name, replace(variant, from_group=spec.from_group))
    if unused := [name for name in values if name not in used]:
        known = sorted({name for spec in specs for name in spec.model.get_params(deep=False).keys() - spec.given})
        raise unknown_name("parameter to sweep", unused[0], known, "No model has it, other than set in its name.")
    return list(variants.values())
