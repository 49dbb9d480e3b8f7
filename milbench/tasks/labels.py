"""Deciding which class is positive. It is never guessed from the alphabet."""

import re
from collections.abc import Sequence

import numpy as np

from milbench.errors import InputError, some

# (negative, positive)
KNOWN_PAIRS = [("0", "1"), ("-1", "1"), ("1", "2"), ("false", "true"), ("no", "yes"), ("negative", "positive")]


def canonical(label: object) -> str:
    """One spelling for Yes and yes, and for 1, +1, 1. and 1,0."""
    text = str(label).strip().casefold().replace("\N{MINUS SIGN}", "-")
    whole = re.fullmatch(r"([+-]?\d{1,15})([.,]0*)?(e[+-]?0+)?", text)
    return str(int(whole[1])) if whole else text


def known_positive(classes: set[str]) -> str | None:
    return next((pair[1] for pair in KNOWN_PAIRS if classes == set(pair)), None)


def choose_positive(
    values: Sequence[str], given: str | None, known_classes: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """Whether each of these distinct labels is positive, and the (negative, positive) names in the user's spelling."""
    spelling = {canonical(value): re.sub(r"^([+-]?\d+)[.,]0*$", r"\1", value.strip()) for value in reversed(values)}
    found, known = set(spelling), [canonical(name) for name in known_classes]
    if given is not None:
        positive: str | None = canonical(given)
        if positive not in found and not known:
            raise InputError(f"No bag has the label {given!r}. The labels are {some(sorted(spelling.values()))}.")
    elif known and (found <= set(known) or (known[0] == f"not {known[1]}" and not known_positive(found))):
        positive = known[1]
    elif not known or known_positive(set(known)) == known[1]:
        positive = known_positive(found)
    else:
        positive = None
    if len(found) == 1 and not (known and positive):
        raise InputError(f"Every bag has the label {values[0]!r}. Two classes are needed.")
    if positive is None:
        raise InputError(
            f"The labels are {some(sorted(spelling.values()))}. Say which is positive with --positive CLASS"
            + ("; the others are then negative." if len(found) > 2 else ".")
        )
    name, others = spelling.get(positive, positive), [spelling[other] for other in found - {positive}]
    is_positive = np.array([canonical(value) == positive for value in values])
    return is_positive, [others[0] if len(others) == 1 else f"not {name}", name]
