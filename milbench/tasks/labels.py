"""How labels are spelt, and which of two classes is the positive one."""

import re
from collections.abc import Sequence

import numpy as np

from milbench.errors import InputError, TargetOptionError, some
from milbench.spelling import canonical
from milbench.text import MISSING

# (negative, positive)
KNOWN_PAIRS = [("0", "1"), ("-1", "1"), ("1", "2"), ("false", "true"), ("no", "yes"), ("negative", "positive")]
KNOWN_LABELS = {label for pair in KNOWN_PAIRS for label in pair}
# What GDC, TCGA, SAS and a spreadsheet's failed formulas leave where there is no value.
NO_TARGET = MISSING | {
    *("'--", "--", "[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "[discrepancy]"),
    *(".", "n.a.", "#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!"),
}


class UnknownLabels(InputError):
    """The labels cannot be read as the task or the model needs. Bags that are only to be scored can do without."""


class UnknownPositive(UnknownLabels, TargetOptionError):
    """The labels might be read with another --positive, or with none."""


def natural_order(label: str) -> tuple[float, list[str | int]]:
    """A sort key that puts -1 before 2 before 10, and G2 before G10, whatever the letter case."""
    text = canonical(label)
    number = float(text.replace(",", ".")) if re.fullmatch(r"[+-]?\d+([.,]\d+)?", text) else np.inf
    parts = re.split(r"(\d{1,18})", text)  # every second one is digits
    return number, [int(part) if index % 2 else part for index, part in enumerate(parts)]


def spellings(labels: Sequence[str]) -> dict[str, str]:
    """By its canonical form, each label as the user first spelt it, but 1.0 as 1."""
    return {canonical(label): re.sub(r"^([+-]?\d+)[.,]0*$", r"\1", label.strip()) for label in reversed(labels)}


def known_positive(classes: set[str]) -> str | None:
    return next((pair[1] for pair in KNOWN_PAIRS if classes == set(pair)), None)


def missing_labels(values: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Whether each of these distinct labels stands for no label, given some that are known to be classes."""
    spelt = [canonical(value) for value in values]
    missing = NO_TARGET - {canonical(name) for name in classes if name}
    # Beside words such as Mild and Severe, None is a finding. Beside 0 and 1, it is a gap that Python wrote.
    if any(label not in NO_TARGET | KNOWN_LABELS and not re.fullmatch(r"[+-]?[\d.,]+", label) for label in spelt):
        missing -= {"none"}
    if any(label.startswith("+") for label in spelt):  # a stain's grades, from -- to ++
        missing -= {"--"}
    return np.array([label in missing for label in spelt], bool)


def choose_positive(
    values: Sequence[str], given: str | None, known_classes: Sequence[str] = (), known_labels: Sequence[str] = ()
) -> tuple[np.ndarray, list[str]]:
    """Whether each of these distinct labels is positive, and the (negative, positive) names in the user's spelling.

    A trained model has `known_classes`, and `known_labels` are all the labels that were merged into those two.
    """
    spelling = spellings(values)
    found = set(spelling)
    listed = some(sorted(spelling.values()))
    if known_classes:
        positive: str | None = _positive_for_model(spelling, given, known_classes, known_labels)
    else:
        positive = known_positive(found) if given is None else canonical(given)
        if given is not None and positive not in found:
            raise InputError(f"No bag has the label {given!r}. The labels are {listed}.")
        if len(found) == 1:
            raise InputError(f"Every bag has the label {values[0]!r}. Two classes are needed.")
    if positive is None:
        ending = "; the others are then negative." if len(found) > 2 else "."
        raise TargetOptionError(f"The labels are {listed}. Say which is positive with --positive CLASS{ending}")
    name = spelling.get(positive, positive)
    others = [spelling[other] for other in found - {positive}]
    is_positive = np.array([canonical(value) == positive for value in values])
    return is_positive, [others[0] if len(others) == 1 else f"not {name}", name]


def _positive_for_model(
    spelling: dict[str, str], given: str | None, classes: Sequence[str], labels: Sequence[str]
) -> str:
    """Which of the labels found stands for the positive class of a trained model."""
    found = set(spelling)
    negative, positive = map(canonical, classes)
    known = {negative, *map(canonical, labels)}
    if given is not None and canonical(given) != positive:  # the user says how this data spells the positive class
        if canonical(given) not in found:
            raise UnknownLabels(f"No bag has the label {given!r}. The labels are {some(sorted(spelling.values()))}.")
        if canonical(given) in known - KNOWN_LABELS:
            raise UnknownPositive(
                f"The model takes {given!r} for negative, and {classes[1]!r} for positive. Leave out --positive."
            )
        return canonical(given)
    unknown = found - known - {positive}
    # A model that doesn't list the labels behind "not X" takes any for negative, if X shows the spelling to be its own.
    if not unknown or (not labels and negative == f"not {positive}" and positive in found):
        return positive
    # No and yes mean what 0 and 1 do, but 1 and 2 don't: the label 1 would change sides.
    usual = known_positive(found) if known_positive({negative, positive}) == positive else None
    if usual and usual != negative and positive not in found - {usual}:
        return usual
    raise UnknownPositive(
        f"The model doesn't know the label {some(sorted(repr(spelling[label]) for label in unknown), 10)}; its own are "
        f"{some(map(repr, labels or classes), 10)}. Use its spelling, or name the positive one with --positive."
    )
