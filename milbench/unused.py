"""The one way to say that something was asked for and has no effect."""

import logging
from collections.abc import Sequence

log = logging.getLogger(__name__)


def warn_unused(options: Sequence[str], reason: str) -> None:
    """Nothing is said if there are no options. It is about the call and not the figure, so no result stores it."""
    if options:
        verb = "has" if len(options) == 1 else "have"
        log.warning("%s %s no effect: %s.", ", ".join(options), verb, reason)
