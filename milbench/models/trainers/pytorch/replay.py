"""Running a function's kernels again without the function, as a CUDA graph does, but on any device.

For a small module, Python, `vmap` and autograd take several times as long as the kernels that they end in.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

MOST_CALLS = 200_000  # in all the recordings of one function, which bounds their memory


class _Slot(NamedTuple):
    """Stands for an input, or for a tensor that is computed anew in each replay."""

    number: int


@dataclass(slots=True)
class _Call:
    kernel: Callable[..., Any]
    arguments: list[Any]
    keywords: dict[str, Any]
    outputs: list[int | None]
    is_view: bool
    single_inputs: list[tuple[int, int]] = field(default_factory=list)  # each an argument's position, and its slot
    listed_inputs: list[int] = field(default_factory=list)  # the positions of lists that hold slots
    reads: set[int] = field(default_factory=set)
    last_uses: list[int] = field(default_factory=list)  # these slots are emptied afterwards, to free their memory


def _steers(kernel: Any, arguments: Any) -> bool:
    """Whether the values in a tensor may decide what Python does next."""
    if kernel is torch.ops.aten.index.Tensor:  # only a mask leaves the result's shape open
        return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in arguments[1])
    return torch.Tag.data_dependent_output in kernel.tags or torch.Tag.dynamic_output_shape in kernel.tags


class _Recording(TorchDispatchMode):
    """While it is entered, it notes each kernel that runs. It is faithful if they alone lead to the results."""

    def __init__(self, inputs: Iterable[Tensor], lasting: Iterable[Tensor]) -> None:
        super().__init__()
        self.calls: list[_Call] = []
        self.is_faithful = True
        self._results: list[int] = []
        self._slot_count = 0
        # By id. Each tensor is held, so that its id stays its own.
        self._lasting = {id(values): values for values in lasting}
        self._slots: dict[int, tuple[int, Tensor]] = {}
        self._first_bases: dict[int, int] = {}  # by the slot of a view
        for values in inputs:
            self._new_slot(values)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else torch takes a second to import its compiler

    def __torch_dispatch__(self, kernel: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        keywords = kwargs or {}
        returned = kernel(*args, **keywords)
        results = returned if isinstance(returned, tuple | list) else [returned]
        has_plain_results = all(result is None or type(result) is Tensor for result in results)
        has_tensor_keyword = any(isinstance(value, Tensor) for value in keywords.values())
        if _steers(kernel, args) or not has_plain_results or has_tensor_keyword:
            self.is_faithful = False
        elif kernel.is_view and id(args[0]) in self._lasting:
            self._lasting |= {id(view): view for view in results}  # it follows its base, so once is enough
        elif torch.Tag.inplace_view in kernel.tags and id(args[0]) in self._lasting:
            self.is_faithful = False
        elif kernel.is_view and self._starts_where_its_base_does(returned, args[0]):
            self._note_view(returned, args[0])
        else:
            self._note(kernel._op, [self._stand_in(value) for value in args], keywords, results, kernel.is_view)
        return returned

    def _starts_where_its_base_does(self, view: object, base: Tensor) -> bool:
        if not isinstance(view, Tensor) or id(base) not in self._slots or view.dtype != base.dtype:
            return False
        is_in_place = view.layout == torch.strided and view.numel() > 0 and view.data_ptr() == base.data_ptr()
        return is_in_place and not view.is_complex() and view.is_neg() == base.is_neg()

    def _note_view(self, view: Tensor, base: Tensor) -> None:
        """Half of all kernels are such views. Each is taken straight from the first base, so most are never read."""
        slot = self._slots[id(base)][0]
        first_base = self._first_bases.get(slot, slot)
        self._note(Tensor.as_strided, [_Slot(first_base), view.shape, view.stride()], {}, [view], is_view=True)
        self._first_bases[self._slots[id(view)][0]] = first_base

    def _new_slot(self, values: Tensor) -> int:
        self._slots[id(values)] = (self._slot_count, values)
        self._slot_count += 1
        return self._slot_count - 1

    def _stand_in(self, value: object) -> object:
        if isinstance(value, tuple | list):
            return [self._stand_in(item) for item in value]
        if id(value) in self._slots:
            return _Slot(self._slots[id(value)][0])
        if isinstance(value, Tensor) and id(value) not in self._lasting:
            self.is_faithful = False  # it was made out of sight, so its values might differ next time
        return value

    def _note(
        self, kernel: Any, arguments: list[Any], keywords: dict[str, Any], results: Iterable[Any], is_view: bool
    ) -> None:
        outputs = [
            None if result is None or id(result) in self._lasting else self._new_slot(result) for result in results
        ]
        call = _Call(kernel, arguments, keywords, outputs, is_view)
        for position, argument in enumerate(arguments):
            if isinstance(argument, _Slot):
                call.single_inputs.append((position, argument.number))
                call.reads.add(argument.number)
            elif isinstance(argument, list) and any(isinstance(item, _Slot) for item in argument):
                call.listed_inputs.append(position)
                call.reads |= {item.number for item in argument if isinstance(item, _Slot)}
        self.calls.append(call)

    def conclude(self, results: Iterable[Tensor]) -> None:
        """Drop the views that nothing reads, and find where each slot is last used."""
        for values in results:
            if id(values) in self._slots:
                self._results.append(self._slots[id(values)][0])
            else:
                self.is_faithful = False
        read_later = set(self._results)
        kept = []
        for call in reversed(self.calls):
            if call.is_view and read_later.isdisjoint(call.outputs):
                continue
            written = {slot for slot in call.outputs if slot is not None}
            call.last_uses = list((call.reads | written) - read_later)
            read_later |= call.reads
            kept.append(call)
        self.calls = kept[::-1]
        self._slots.clear()
        self._lasting.clear()

    def replay(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        slots: list[Any] = [*inputs] + [None] * (self._slot_count - len(inputs))
        with torch.inference_mode():
            for call in self.calls:
                arguments = call.arguments.copy()
                for position, slot in call.single_inputs:
                    arguments[position] = slots[slot]
                for position in call.listed_inputs:
                    items = arguments[position]
                    arguments[position] = [slots[item.number] if type(item) is _Slot else item for item in items]
                returned = call.kernel(*arguments, **call.keywords)
                results = returned if type(returned) in (tuple, list) else (returned,)
                for output, result in zip(call.outputs, results, strict=True):
                    if output is not None:
                        slots[output] = result
                for slot in call.last_uses:
                    slots[slot] = None
        return tuple(slots[slot] for slot in self._results)


class Replayed:
    """A function that runs once for each layout of its inputs. After that, only its kernels run.

    The caller must know that its Python code keeps no state and sees no tensor's values. Besides its inputs it may
    read and write the `lasting` tensors. If it touches any other, it is simply called each time.
    """

    def __init__(self, function: Callable[..., tuple[Tensor, ...]], lasting: Iterable[Tensor]) -> None:
        self.function = function
        self.lasting = list(lasting)
        self._recordings: dict[object, _Recording] = {}
        self._room = MOST_CALLS

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        layout = tuple((values.shape, values.stride(), values.dtype) for values in inputs)
        if layout in self._recordings:
            return self._recordings[layout].replay(inputs)
        if self._room <= 0:
            return self.function(*inputs)
        recording = _Recording(inputs, self.lasting)
        with recording:
            results = self.function(*inputs)
        recording.conclude(results)
        if recording.is_faithful:
            self._recordings[layout] = recording
            self._room -= len(recording.calls)
        else:
            self._room = 0
        return results
