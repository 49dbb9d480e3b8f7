"""How long work tells whoever is watching. The command line draws bars; a library call stays quiet."""

from collections.abc import Iterator
from contextlib import contextmanager


class Progress:
    @contextmanager
    def during(self, label: str, total: int | None, unit: str) -> Iterator[None]:
        self.start(label, total, unit)
        try:
            yield
        finally:
            self.finish()

    def start(self, label: str, total: int | None, unit: str) -> None:
        pass

    def advance(self, amount: int = 1) -> None:
        pass

    def finish(self) -> None:
        pass
