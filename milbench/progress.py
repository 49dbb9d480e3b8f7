"""How long work tells whoever is watching. The command line draws bars; a library call stays quiet."""


class Progress:
    def start(self, label: str, total: int | None, unit: str) -> None:
        pass

    def advance(self, amount: int = 1) -> None:
        pass

    def finish(self) -> None:
        pass
