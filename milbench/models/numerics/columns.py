"""Matching new data's columns with those that a model was trained on."""

import numpy as np

from milbench.bags import Bags, mapped
from milbench.errors import InputError, some
from milbench.matrices import as_matrix


def match_columns(bags: Bags, names: list[str]) -> Bags:
    """The bags with their features in the order of `names`, whatever their letter case."""
    found = bags.feature_names or []
    # Letter case counts only where the model has names that differ in nothing else.
    case_matters = len({name.casefold() for name in names}) < len(names)
    key = str if case_matters else str.casefold
    places = {key(name): index for index, name in enumerate(found)}
    missing = [name for name in names if key(name) not in places]
    if missing or len(found) != len(names):
        expected = {key(name) for name in names}
        extra = [name for name in found if key(name) not in expected]
        # Leaving columns out cannot make up for a missing one, so it is offered only where it is enough.
        remedy = "Leave the unknown ones out with --ignore-column."
        if missing:
            remedy = "The model can score only data that has every feature that it was trained on."
        raise InputError(
            f"The columns differ from the model's. Missing: {some(missing) or 'none'}. "
            f"Unknown: {some(extra) or 'none'}. {remedy}"
        )
    order = np.array([places[key(name)] for name in names])
    matched = mapped(bags, lambda matrix: as_matrix(matrix[:, order]))
    matched.feature_names = names
    return matched
