"""How a user's module is called, where that differs from how ours are."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import nn

_ATTRIBUTE = "_milbench_convention"


class Convention(NamedTuple):
    batch_axis: bool = False  # it takes (1, instances, features)
    two_logits: bool = False  # the difference of its two logits is the task's one
    output: int | str | None = None  # the position or key of the logits in its answer
    may_take_two_logits: bool = False  # the task has two classes

    def attach(self, module: "nn.Module") -> "nn.Module":
        """The module carries it, so that every copy is called alike. A wrapper would rename its weights."""
        object.__setattr__(module, _ATTRIBUTE, self)
        return module


def convention_of(module: "nn.Module") -> Convention | None:
    """None for one of our own modules."""
    return vars(module).get(_ATTRIBUTE)
