"""Whether each value of a column says that the event was seen."""

import numpy as np

from milbench.errors import some
from milbench.spelling import canonical
from milbench.tasks.labels import UnknownLabels, natural_order
from milbench.tasks.target_rows import Column, Remedies, TargetRows

MOST_CODES = 6

# A flag means what its column says. A status says itself whether the event was seen, as do cBioPortal's 1:DECEASED.
FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "no", "n"), False),
}
STATUSES = {
    **dict.fromkeys(("dead", "deceased", "died", "death", "event", "1:"), True),
    **dict.fromkeys(("alive", "living", "censored", "0:"), False),
}


def says_event(text: str, flag_means_event: bool) -> bool | None:
    word = _word(text)
    if word in FLAGS:
        return FLAGS[word] == flag_means_event
    return STATUSES.get(word)


def events_seen(rows: TargetRows, column: Column, flag_means_event: bool) -> np.ndarray:
    """Whether each row's event was seen."""
    meanings = {text: says_event(text, flag_means_event) for text in column.texts}
    unknown = np.array([meanings[text] is None for text in column.texts])[column.codes]
    if not unknown.any():
        return np.array([meanings[text] for text in column.texts])[column.codes]
    remedy = "Name a column of 1 and 0, true and false, yes and no, dead and alive, or deceased and living."
    if column.remedies and len(column.texts) <= MOST_CODES:
        remedy = _readings(meanings, column.remedies, int(flag_means_event))
    raise UnknownLabels(
        f"{rows.named(column, unknown)} in {column.name!r}, which does not say whether the event was seen. {remedy}"
    )


def _word(text: str) -> str:
    """Of a status such as 1:DECEASED, the 1 and the colon count."""
    return "".join(canonical(text).partition(":")[:2])


def _readings(meanings: dict[str, bool | None], remedies: Remedies, event_code: int) -> str:
    """Every reading, with none preferred: beside a 2, a 1 is the event in some sheets and censored in R's."""
    values = sorted(meanings, key=natural_order)

    def option(events: list[str], known: list[str]) -> str:
        censored = [value for value in known if value not in events]
        return remedies.recoding({event_code: events, 1 - event_code: censored})

    sure_events = [value for value in values if STATUSES.get(_word(value))]
    choices = [[*sure_events, value] for value in values if _word(value) not in STATUSES]
    if sure_events:
        choices.insert(0, sure_events)
    sentences = [
        f"If the event is {' or '.join(map(repr, events))}, add {option(events, values)}." for events in choices
    ]

    known = [value for value in values if meanings[value] is not None]
    events = [value for value in known if meanings[value]]
    if 0 < len(events) < len(known):
        others = some(repr(value) for value in values if value not in known)
        sentences.append(
            f"If {others} means that it is not known, add {option(events, known)}, and --skip-missing leaves those out."
        )
    if len(values) > 2:
        sentences.append("Several values can be listed as the event.")
    return " ".join(sentences)
