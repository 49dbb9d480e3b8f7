"""The optimiser of everything that torch trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw


@dataclass(frozen=True)
class AdamSettings:
    lr: float
    decoupled: float = 0.0  # AdamW's weight decay
    l2: float = 0.0
    l1: float = 0.0
    matrices_only: bool = False  # whether biases and other vectors are spared the three penalties
    batch_size: int = 1  # so many gradients are averaged for each update
    clip: float | None = None  # the largest norm of that average

    def penalises(self, parameter: Tensor) -> bool:
        return parameter.ndim > 1 or not self.matrices_only


class _State(NamedTuple):
    values: Tensor
    first_moment: Tensor
    second_moment: Tensor
    steps: Tensor
    penalised: bool


def _can_be_fused(state: _State, gradient: Tensor) -> bool:
    """The fused kernel walks the tensors' memory side by side, and takes no notice of their strides."""
    return (
        state.values.is_contiguous()
        and gradient.is_contiguous()
        and state.first_moment.is_contiguous()
        and state.values.dtype is torch.float32  # one call takes one type
    )


class AdamW:
    """torch's AdamW with its default moments. Its `Optimizer` class costs more per step than a small network.

    As there, a tensor without a gradient sits the step out: nothing of it changes, and its own count stands still.
    """

    def __init__(self, tensors: Sequence[Tensor], penalised: Sequence[bool], settings: AdamSettings) -> None:
        self.settings = settings
        self.lr = settings.lr  # a recipe may change it between steps
        self.states = [
            _State(
                values=values,
                first_moment=torch.zeros_like(values),
                second_moment=torch.zeros_like(values),
                steps=torch.zeros((), device=values.device),
                penalised=is_penalised,
            )
            for values, is_penalised in zip(tensors, penalised, strict=True)
        ]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor | None]) -> None:
        groups: dict[tuple[bool, bool], tuple[list[_State], list[Tensor]]] = {}
        for state, gradient in zip(self.states, gradients, strict=True):
            if gradient is None:
                continue
            dense = gradient.to_dense() if gradient.is_sparse else gradient
            states, their_gradients = groups.setdefault((state.penalised, _can_be_fused(state, dense)), ([], []))
            states.append(state)
            their_gradients.append(dense)
        for (penalised, fused), (states, their_gradients) in groups.items():
            self._update(states, their_gradients, penalised, fused)

    def _update(self, states: list[_State], gradients: list[Tensor], penalised: bool, fused: bool) -> None:
        settings = self.settings
        tensors = [state.values for state in states]
        if penalised and settings.l2:
            torch._foreach_add_(gradients, tensors, alpha=settings.l2)
        if penalised and settings.l1:
            torch._foreach_add_(gradients, torch._foreach_sign(tensors), alpha=settings.l1)
        first_moments = [state.first_moment for state in states]
        second_moments = [state.second_moment for state in states]
        steps = [state.steps for state in states]
        options: dict[str, Any] = {
            "lr": self.lr,
            "weight_decay": settings.decoupled if penalised else 0.0,
            "beta1": 0.9,
            "beta2": 0.999,
            "eps": 1e-8,
            "amsgrad": False,
            "maximize": False,
        }
        if fused:
            # `adamw` ends in these two calls, after sorting the tensors by device and type, which takes as long.
            torch._foreach_add_(steps, 1)
            torch._fused_adamw_(tensors, gradients, first_moments, second_moments, [], steps, **options)
        else:
            adamw(tensors, gradients, first_moments, second_moments, [], steps, foreach=False, **options)
