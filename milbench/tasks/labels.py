"""How labels are spelt, and which of two classes is the positive one."""

import re
from collections.abc import Sequence

import numpy as np

from milbench.errors import InputError, TargetOptionError, some
from milbench.spelling import canonical
from milbench.tasks.target_rows import TargetRows
from milbench.text import NO_VALUE

# (negative, positive)
KNOWN_PAIRS = [("0", "1"), ("-1", "1"), ("1", "2"), ("false", "true"), ("no", "yes"), ("negative", "positive")]
KNOWN_LABELS = {label for pair in KNOWN_PAIRS for label in pair}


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
    missing = NO_VALUE - {canonical(name) for name in classes if name}
    # Beside words such as Mild and Severe, None is a finding. Beside 0 and 1, it is a gap that Python wrote.
    if any(label not in NO_VALUE | KNOWN_LABELS and not re.fullmatch(r"[+-]?[\d.,]+", label) for label in spelt):
        missing -= {"none"}
    if any(label.startswith("+") for label in spelt):  # a stain's grades, from -- to ++
        missing -= {"--"}
    return np.array([label in missing for label in spelt], bool)


def doubtful_labels(values: Sequence[str]) -> list[str]:
    """Those of these distinct labels that may only say that there is no finding. They are still read as classes."""
    words = {value: canonical(value).replace("_", " ") for value in values}
    found = set(words.values())
    has_usual_pair = any(found.issuperset(pair) for pair in KNOWN_PAIRS)
    doubtful = []
    for value, word in words.items():
        # TCGA puts its marks in brackets, where GDC and others have the same words without.
        is_mark = f"[{word}]" in NO_VALUE or bool(re.fullmatch(r"\[[a-z ]+\]", word))
        # "Not amplified" is a finding beside "amplified", and "not reported" is none beside "yes" and "no".
        denied = word.removeprefix("not ")
        denies_no_class = denied != word and len(found) > 2 and not any(denied in other for other in found - {word})
        is_beside_pair = has_usual_pair and word not in KNOWN_LABELS and word.replace(" ", "").isalpha()
        if is_mark or denies_no_class or is_beside_pair:
            doubtful.append(value)
    return doubtful


def choose_positive(rows: TargetRows) -> tuple[np.ndarray, list[str]]:
    """Whether each distinct label is positive, and the (negative, positive) names in the user's spelling."""
    values = rows.columns["label"].texts
    spelling = spellings(values)
    choose = _positives_for_model if rows.known_classes else _positives_for_training
    positives = choose(spelling, rows)
    names = sorted((spelling.get(label, label) for label in positives), key=natural_order)
    others = [spelling[other] for other in spelling.keys() - positives]
    if len(others) == 1:
        negative = others[0]
    elif len(names) == 1:
        negative = f"not {names[0]}"
    else:
        negative = "neither " + " nor ".join(names)
    is_positive = np.array([canonical(value) in positives for value in values])
    return is_positive, [negative, " or ".join(names)]


def _positives_for_training(spelling: dict[str, str], rows: TargetRows) -> set[str]:
    found = set(spelling)
    listed = some(sorted(spelling.values()))
    for given in rows.positives:
        if canonical(given) not in found:
            raise InputError(f"No bag has the label {given!r}. The labels are {listed}.")
    if len(found) == 1:
        raise InputError(f"Every bag has the label {rows.columns['label'].texts[0]!r}. Two classes are needed.")
    positives = set(map(canonical, rows.positives))
    if positives == found:
        raise InputError(f"--positive names every label ({listed}), so no bag is negative. Leave one out.")
    if positives:
        return positives
    usual = known_positive(found)
    if usual is None:
        ending = "; the others are then negative." if len(found) > 2 else "."
        raise TargetOptionError(f"The labels are {listed}. Say which is positive with --positive CLASS{ending}")
    return {usual}


def _positives_for_model(spelling: dict[str, str], rows: TargetRows) -> set[str]:
    """Which of the labels found stand for the positive class of a trained model."""
    found = set(spelling)
    labels = rows.known_labels
    negative, positive = map(canonical, rows.known_classes)
    merged = set(map(canonical, rows.known_positives))
    # Bags that were labelled before hold the very name of a merged class.
    own = merged if len(merged) > 1 and positive not in found else {positive}
    known = {negative, *map(canonical, labels)}
    given = set(map(canonical, rows.positives))
    if given and given not in (own, merged):
        return _respelt_positives(spelling, rows, own, known - own)
    unknown = found - known - own
    # A model that doesn't list the labels behind "not X" takes any for negative, if X shows the spelling to be its own.
    if not unknown or (not labels and negative == f"not {positive}" and positive in found):
        return own
    # No and yes mean what 0 and 1 do, but 1 and 2 don't: the label 1 would change sides.
    usual = known_positive(found) if known_positive({negative, positive}) == positive else None
    if usual and usual != negative and positive not in found - {usual}:
        return {usual}
    raise _unknown_to_model(rows, unknown, own)


def _unknown_to_model(rows: TargetRows, unknown: set[str], positives: set[str]) -> UnknownPositive:
    column = rows.columns["label"]
    texts = sorted(text for text in column.texts if canonical(text) in unknown)
    known = rows.known_labels or rows.known_classes
    message = (
        f"The model doesn't know the label {some(map(repr, texts), 10)}; its own are {some(map(repr, known), 10)}."
    )
    has_positives = any(canonical(text) in positives for text in column.texts)
    if not has_positives and (rows.positives_are_recalled or not rows.positives):
        return UnknownPositive(f"{message} Name the positive one with --positive.")
    if len(texts) < len(column.texts):
        message += column.how_to_leave_out(texts)
    for side, is_positive in (("negative", False), ("positive", True)):
        examples = [label for label in known if (canonical(label) in positives) == is_positive]
        for text in texts[:2] if examples else ():
            message += column.how_to_respell([text], examples[0], f"{text!r} is {side}")
    return UnknownPositive(message)


def _respelt_positives(spelling: dict[str, str], rows: TargetRows, own: set[str], negatives: set[str]) -> set[str]:
    """The user says how this data spells the model's positive class."""
    for label in rows.positives:
        if canonical(label) not in {*spelling, *own}:
            raise UnknownLabels(f"No bag has the label {label!r}. The labels are {some(sorted(spelling.values()))}.")
        if canonical(label) in negatives - KNOWN_LABELS:
            raise UnknownPositive(
                f"The model takes {label!r} for negative, and {rows.known_classes[1]!r} for positive. Leave out "
                "--positive."
            )
    given = set(map(canonical, rows.positives))
    omitted = sorted(own.intersection(spelling) - given - KNOWN_LABELS)
    if omitted and len(own) > 1:
        raise UnknownPositive(f"The model takes {spelling[omitted[0]]!r} for positive too. Add it with --positive.")
    return given
