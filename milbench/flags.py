"""How an option for reading data is declared, as a dataclass field from which all its other forms are derived."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any

from milbench.errors import unknown_name

Value = str | bool | tuple[str, ...] | None
StoredValue = str | bool | list[str]  # as TOML and JSON have it


class Panel(Enum):
    """The headings of `--help`, in their order."""

    WHAT_TO_RUN = "What to run"
    PROTOCOL = "Protocol"
    READING = "Reading the data"
    TARGETS = "Targets and patients"
    OUTPUT = "Output"
    MACHINE = "Where it runs"


@dataclass(frozen=True)
class Flag:
    """One option. Its default gives its kind: None for a text, False for a switch, and () for a text that repeats."""

    help: str
    panel: Panel = Panel.READING
    default: Value = None
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    # A text that may be given several times. A single value stays a text, as keys, studies and saved models have it.
    one_or_more: bool = False

    # These three follow from the field's name, unless they are given.
    name: str = ""
    spelling: str = ""  # on the command line
    keyword: str = ""  # of `load`, and in a study

    is_path: bool = False  # so a study has it relative to its own file
    names_column: bool = False
    names_patients: bool = False  # so another cohort's usual column of patients may stand in for it
    # It chooses among what the files hold, and does not only say how they are laid out. So it is part of the dataset's
    # key, and a dataset of the catalogue has no use for it.
    chooses_data: bool = True
    changes_instances: bool = False  # so it is part of the key of a folder's copy in the cache
    remembered: bool = False  # a saved model keeps it, and reads new data by it
    rival: str | None = None  # an option that says the same thing another way: giving it displaces the remembered one
    per_cohort: bool = False  # the cohort of --test may be laid out so that it does not apply

    @property
    def is_switch(self) -> bool:
        return self.default is False

    @property
    def repeats(self) -> bool:
        return self.default == ()

    @property
    def takes_several(self) -> bool:
        return self.repeats or self.one_or_more

    def stored_type(self, value: object) -> type:
        """The type that this value must have in a file."""
        if self.is_switch:
            return bool
        are_several = self.one_or_more and isinstance(value, list | tuple)
        return list if self.repeats or are_several else str

    def stored(self, value: Value) -> StoredValue:
        return self.stored_type(value)(value)

    def parse(self, given: object) -> Value:
        """The field's value, from whatever the command line, a file or a caller gave."""
        if given is None:
            return self.default
        if self.is_switch:
            return bool(given)
        if self.repeats:
            return as_several(given)
        if self.one_or_more:
            distinct = tuple(dict.fromkeys(as_several(given)))
            return distinct if len(distinct) > 1 else next(iter(distinct), None)
        if self.choices and given not in self.choices:
            raise unknown_name(self.keyword, str(given), self.choices)
        return str(given)


def as_several(given: object) -> tuple[str, ...]:
    """No value, one or several, each as a text."""
    if given is None:
        return ()
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(str(item) for item in given)
    return (str(given),)


def declare(flag: Flag) -> Any:
    """The field for this option. Like any field, it stands for a value of the annotated type."""
    return field(default=flag.default, metadata={"flag": flag})


def declared_flags(options_class: type) -> dict[str, Flag]:
    """By field name: the class's own flags, and then those that it inherits."""
    own = vars(options_class)
    flags = {}
    for declared in sorted(fields(options_class), key=lambda declared: declared.name not in own):
        if "flag" not in declared.metadata:
            continue
        flag: Flag = declared.metadata["flag"]
        name = declared.name
        flags[name] = replace(
            flag,
            name=name,
            spelling=flag.spelling or "--" + name.replace("_", "-"),
            keyword=flag.keyword or name,
        )
    return flags
