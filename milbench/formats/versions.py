"""Every stored format with its present version, and the one check of a file against them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from milbench.errors import InputError


class NewerFormat(InputError):
    """A later milbench wrote the file. It is neither read nor replaced."""


@dataclass(frozen=True)
class Format:
    name: str
    version: int
    remedy: str = "Upgrade milbench."

    def header(self) -> dict[str, str | int]:
        """The fields with which a new file begins."""
        return {"format": self.name, "version": self.version}

    def check(self, header: object, path: Path | str) -> int:
        """The file's version. Raises ValueError if it is another kind of file, and NewerFormat if it is too new."""
        if not isinstance(header, Mapping) or header.get("format") != self.name:
            raise ValueError(f"it is not a {self.name} file")
        version = header.get("version")
        if not isinstance(version, int):
            raise ValueError("it has no format version")
        if version > self.version:
            raise NewerFormat(
                f"{path} is from a newer milbench: it has format version {version}, and this one reads up to "
                f"{self.version}. {self.remedy}"
            )
        return version


RESULT = Format("milbench-result", 3)
REFERENCE = Format("milbench-reference", 3)
NAMES = Format("milbench-names", 1)
STUDY = Format("milbench-study", 2)
MODEL = Format("milbench-model", 3)
BAGS = Format("milbench-bags", 3, "Upgrade milbench, or use another --cache.")
