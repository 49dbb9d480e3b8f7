"""The options that leave out or recode some values of a column, for messages to print."""

from collections.abc import Iterable, Mapping, Sequence

from milbench.tables.sql.pasting import pasted, sql_name, sql_text

MOST_LISTED = 30  # values in one option


class ColumnRemedies:
    def __init__(self, column: str) -> None:
        self._name = sql_name(column)

    def leaving_out(self, values: Iterable[str]) -> str:
        return pasted("--where", f"{self._name} not in ({_listed(values)})")

    def replacing(self, values: Iterable[str], new: str | None) -> str:
        """Other values stay as they are. None makes these missing."""
        result = "null" if new is None else sql_text(new)
        return self._cases(f"when {self._name} in ({_listed(values)}) then {result} else {self._name}")

    def recoding(self, values_by_code: Mapping[int, Sequence[str]]) -> str:
        """Other values become missing, so that none falls into a class unseen."""
        cases = [
            f"when {self._name} in ({_listed(values)}) then {code}" for code, values in values_by_code.items() if values
        ]
        return self._cases(" ".join(cases))

    def _cases(self, cases: str) -> str:
        return pasted("--column", f"{self._name}=case {cases} end")


def _listed(values: Iterable[str]) -> str:
    return ", ".join(sql_text(value) for value in list(dict.fromkeys(values))[:MOST_LISTED])
