"""Two ways to take a step in every fold that trains on a bag: in turn, or as one stacked module."""

import copy
import random
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from milbench.errors import InputError, describe
from milbench.models.trainers.learner import AdamW, Learner, scaled
from milbench.models.trainers.module_calls import twin


def reseed(seed: int, device: torch.device) -> None:
    """Every step has its own seed, so what one fold or bag draws never moves what another does."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        getattr(torch, device.type).manual_seed(seed)


def sample(x: Tensor, coords: Tensor | None, most: int | None) -> tuple[Tensor, Tensor | None]:
    if most is None or len(x) <= most:
        return x, coords
    rows = torch.randperm(len(x))[:most].sort().values.to(x.device)
    return x[rows], None if coords is None else coords[rows]


def _trained(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: values for name, values in module.named_parameters() if values.requires_grad}


class InTurn:
    """Works for any module. Each fold ends, bit for bit, as it would have alone."""

    def __init__(self, learners: Sequence[Learner], lr: float, weight_decay: float, most: int | None) -> None:
        self.learners, self.most = learners, most
        self.parameters = [list(_trained(learner.module).values()) for learner in learners]
        self.optimisers = [AdamW(own, lr, weight_decay) for own in self.parameters]

    def step(self, folds: list[int], place: int, x: Tensor, coords: Tensor | None, salt: int) -> None:
        for fold in folds:
            learner, weight = self.learners[fold], self.learners[fold].training.weights[place]
            reseed(learner.seed + salt, x.device)
            own_x, own_coords = sample(x, coords, self.most)
            whole, loss = learner.losses(
                learner.module, learner.scale(own_x), own_coords, learner.training.targets[place]
            )
            if not whole.requires_grad:
                raise InputError(
                    f"{learner.caller.name}'s logits do not depend on its parameters. Is something detached?"
                )
            whole = whole if weight == 1 else weight * whole
            self.optimisers[fold].step(torch.autograd.grad(whole, self.parameters[fold], allow_unused=True))
            learner.training.add(place, float(loss))


class Stacked:
    """The folds' weights are the rows of one matrix, and `vmap` runs them all at once.

    Every row is computed at every step, and the rows of folds that hold the bag out are then dropped. Leaving those out
    would be quicker, but a fold's rounding and dropout would then depend on the others, which train on its test bags.
    """

    def __init__(self, learners: Sequence[Learner], lr: float, weight_decay: float, most: int | None) -> None:
        self.learners, self.most, self.first = learners, most, learners[0]
        # torch asks for a bug report wherever vmap falls back on a loop, as it does for attention layers.
        warnings.filterwarnings("ignore", "There is a performance drop")
        modules = [learner.module for learner in learners]
        self.template = twin(modules[0]).train()  # the folds' own modules go in and out of training mode
        matrix = torch.stack([torch.cat([p.detach().flatten() for p in _trained(m).values()]) for m in modules])
        shapes = {name: values.shape for name, values in _trained(self.template).items()}
        parts = zip(shapes.items(), matrix.split([shape.numel() for shape in shapes.values()], dim=1), strict=True)
        self.weights = {name: part.unflatten(1, (1, *shape))[:, 0].requires_grad_() for (name, shape), part in parts}
        others = [dict(m.named_buffers()) | dict(m.named_parameters()) for m in modules]
        self.fixed = {
            name: torch.stack([own[name].detach() for own in others]) for name in others[0] if name not in shapes
        }
        for fold, own in enumerate(others):  # each fold's module now lives in its row
            for name, stack in (self.weights | self.fixed).items():
                own[name].data = stack.detach()[fold]
        self.gradient = torch.empty_like(matrix)
        self.optimiser, self.rows = AdamW(matrix.unbind(), lr, weight_decay), self.gradient.unbind()
        scalings = [learner.scaling for learner in learners]
        self.scaling = [
            None
            if getattr(scalings[0], name) is None
            else torch.stack([getattr(own, name) for own in scalings])[:, None]
            for name in ("medians", "means", "deviations")
        ]
        self.known: dict[int, tuple[Tensor, Tensor]] = {}

    def _targets_and_weights(self, place: int) -> tuple[Tensor, Tensor]:
        if place not in self.known:
            blank, roles = self.gradient.new_zeros(2), [learner.training for learner in self.learners]
            targets = torch.stack([role.targets.get(place, blank) for role in roles])
            self.known[place] = targets, targets.new_tensor([role.weights.get(place, 0.0) for role in roles])
        return self.known[place]

    def losses(self, x: Tensor, coords: Tensor | None, targets: Tensor) -> tuple[Tensor, Tensor]:
        def one_fold(state: dict[str, Tensor], own_x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
            def forward(*arguments: Any, **keywords: Any) -> Any:
                return functional_call(self.template, state, arguments, keywords)

            return self.first.losses(forward, own_x, coords, target)

        return vmap(one_fold, randomness="different")(self.weights | self.fixed, scaled(x, *self.scaling), targets)  # type: ignore[arg-type]

    def step(self, folds: list[int], place: int, x: Tensor, coords: Tensor | None, salt: int) -> None:
        reseed(self.first.seed + salt, x.device)
        before = {name: stack.clone() for name, stack in self.fixed.items()}
        targets, weights = self._targets_and_weights(place)
        whole, losses = self.losses(*sample(x, coords, self.most), targets)
        gradients = torch.autograd.grad(whole, list(self.weights.values()), weights, materialize_grads=True)
        torch.cat([gradient.reshape(len(weights), -1) for gradient in gradients], dim=1, out=self.gradient)
        self.optimiser.step([row if fold in folds else None for fold, row in enumerate(self.rows)])
        idle = [fold for fold in range(len(weights)) if fold not in folds] if before else []
        for name, stack in before.items():  # batch normalisation has seen the bag in every fold
            self.fixed[name][idle] = stack[idle]
        values = losses.tolist()
        for fold in folds:
            self.learners[fold].training.add(place, values[fold])


def obstacle_to_stacking(learners: Sequence[Learner], coords: bool, largest_bag: int) -> str | None:
    """Why the module cannot be stacked, if it can't. It is tried on copies, and on noise in place of a bag."""
    if any(values._backward_hooks for values in learners[0].module.parameters()):
        return "it has a hook on a parameter's gradient"
    copies = [copy.copy(learner) for learner in learners[:2]]
    means = copies[0].scaling.means
    try:
        for learner in copies:
            learner.module, learner.training = twin(learner.module), replace(learner.training, so_far=[])
        stack, place = Stacked(copies, 1e-3, 0, None), next(iter(copies[0].training.targets))
        for size in (2, 1, largest_bag, 37):
            x, xy = means + torch.randn(size, len(means)).to(means), torch.rand(size, 2).to(means) if coords else None
            before = _attributes(stack.template)
            with warnings.catch_warnings(action="ignore"):
                stack.step([0], place, x, xy, 0)
            if _attributes(stack.template) != before:
                return "it keeps something from one call to the next, outside its parameters and buffers"
        if _replaces_a_tensor(copies[0], x, xy, copies[0].training.targets[place]):
            return "it replaces a buffer or a parameter, instead of changing it in place"
        stack.template.eval()
        targets = stack._targets_and_weights(place)[0]
        alone = [own.losses(own.module.eval(), own.scale(x), xy, t)[1] for own, t in zip(copies, targets, strict=True)]
        if not torch.allclose(stack.losses(x, xy, targets)[1], torch.stack(alone), rtol=1e-2, atol=1e-4):
            return "its output depends on something other than its parameters and buffers"
    except Exception as error:
        if "data-dependent" in str(error) or ".item()" in str(error) or "dynamic shape" in str(error):
            return "it branches on its data, or turns a tensor into a Python number"
        return f"torch.vmap cannot run it ({describe(error)[:200]})"
    return None


def _replaces_a_tensor(learner: Learner, x: Tensor, coords: Tensor | None, target: Tensor) -> bool:
    """As `self.count = self.count + 1` does. A stack would go on with the old one."""
    module = twin(learner.module).train()
    before = [values.data for values in (*module.buffers(), *module.parameters())]
    learner.losses(module, learner.scale(x), coords, target)
    return [old.data_ptr() for old in before] != [new.data_ptr() for new in (*module.buffers(), *module.parameters())]


def _attributes(module: nn.Module) -> list[Any]:
    """Enough to see that one was replaced, grew or was written to."""

    def mark(value: Any) -> Any:
        if isinstance(value, Tensor):
            return id(value), value._version
        return len(value) if isinstance(value, list | dict | set) else id(value)

    return [(name, mark(value)) for layer in module.modules() for name, value in vars(layer).items()]
