"""What is said about a dataset or a result, as a record. Its text is for display, and is never searched."""

import logging
from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    text: str
    is_warning: bool = False  # it casts doubt on a figure, where a plain note only says how something was understood

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.is_warning else self.text

    @property
    def log_level(self) -> int:
        return logging.WARNING if self.is_warning else logging.INFO


def warning(text: str) -> Note:
    return Note(text, is_warning=True)
