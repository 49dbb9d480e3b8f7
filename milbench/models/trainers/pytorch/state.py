"""Reading, loading and copying the tensors of a module."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

from milbench.models.modules.architecture import Weights

Module = TypeVar("Module", bound=nn.Module)


def load_weights(module: Module, weights: Weights) -> Module:
    module.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return module


def weights_of(module: nn.Module) -> Weights:
    return {name: values.cpu().numpy().copy() for name, values in module.state_dict().items()}


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Its buffers and parameters themselves, by name."""
    return dict(module.named_buffers()) | dict(module.named_parameters())


def trained_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: values for name, values in module.named_parameters() if values.requires_grad}


def copy_module(module: Module) -> Module:
    """A deep copy, even where it keeps a tensor that is part of a graph, such as its last attention weights."""
    # deepcopy refuses such a tensor, unless its memo holds a copy already.
    memo = {}
    for layer in module.modules():
        for attribute in vars(layer).values():
            if isinstance(attribute, Tensor):
                memo[id(attribute)] = attribute.detach().clone()
    return copy.deepcopy(module, memo)
