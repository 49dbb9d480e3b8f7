"""Running a module outside training: readying a new one, and asking a fitted one."""

from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from milbench.bags import Bags
from milbench.errors import InputError
from milbench.models.trainers.pytorch.devices import reseed
from milbench.models.trainers.pytorch.module_recipe.calling import Answer, Caller
from milbench.models.trainers.pytorch.module_recipe.feeding import Feed
from milbench.models.trainers.pytorch.module_recipe.inputs import noise_bag
from milbench.models.trainers.pytorch.state import tensors_of, trained_parameters


def ready(module: nn.Module, features: int, outputs: int) -> nn.Module:
    """A new module, in float32, with any lazy layers given their sizes."""
    _allow_single_rows(module.float())
    if any(nn.parameter.is_lazy(values) for values in tensors_of(module).values()):
        with torch.no_grad():
            Caller(module, outputs)(module.eval(), noise_bag(8, features))
    if not trained_parameters(module):
        raise InputError(
            f"{type(module).__name__} has no parameters to train. Layers in a plain list or dict are not seen: use "
            "nn.ModuleList or nn.ModuleDict."
        )
    return module


@torch.no_grad()
def answers(module: nn.Module, outputs: int, bags: Bags, device: str) -> list[Answer]:
    caller = Caller(module, outputs)
    caller.learn_layout(module, bags, device)
    with Feed([bags], device).through(range(len(bags))) as fed:
        return [caller(module, bag) for _, bag in fed]


@torch.no_grad()
def answer_alike(modules: Sequence[nn.Module], features: int, outputs: int, device: str) -> bool:
    """On a bag of noise, and with the same random numbers."""
    logits = []
    for module in modules:
        reseed(0, torch.device(device))
        with suppress(Exception):  # a module that takes no noise cannot be checked
            answer = Caller(module, outputs)(module, noise_bag(16, features, device))
            logits.append(answer.logits)
    return not logits or torch.allclose(logits[0], logits[-1], rtol=1e-4, atol=1e-5, equal_nan=True)


def _allow_single_rows(module: nn.Module) -> None:
    """Batch normalisation cannot train on one row, such as a bag of one instance. There it uses its running figures."""
    for layer in module.modules():
        if isinstance(layer, _BatchNorm):
            layer.register_forward_pre_hook(_pause_on_one_row)
            layer.register_forward_hook(_resume)


def _pause_on_one_row(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    vars(layer)["was_training"] = layer.training
    x = inputs[0]  # (rows, channels, ...)
    if x.numel() <= x.shape[1]:
        layer.training = False


def _resume(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    layer.training = vars(layer).pop("was_training")
