"""Whether folds may train side by side, in a stack or in turn, and still end as each would alone.

A module must be shown fit: `Reach` must see all its state, and that state must not change. What is tried here, on
copies and on noise, only saves time. The same checks go on through the real training, which they may end.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from milbench.errors import describe
from milbench.models.trainers.pytorch.module_recipe.inputs import Bag
from milbench.models.trainers.pytorch.module_recipe.learner import Learner
from milbench.models.trainers.pytorch.module_recipe.reach import Reach
from milbench.models.trainers.pytorch.module_recipe.steppers import KEEPS_STATE, Stacked
from milbench.models.trainers.pytorch.optimiser import AdamSettings
from milbench.models.trainers.pytorch.state import copy_module, tensors_of
from milbench.models.trainers.pytorch.steps import SideBySideError


class Watch:
    """The folds' modules as they were before training."""

    def __init__(self, learners: Sequence[Learner]) -> None:
        self.modules = [learner.module for learner in learners]
        self.reaches = [Reach(module.eval()) for module in self.modules]

    def has_changed(self) -> bool:
        return any(reach.has_changed() for reach in self.reaches)

    def check(self) -> None:
        """Between epochs."""
        for module in self.modules:
            module.eval()
        if self.has_changed():
            raise SideBySideError(KEEPS_STATE)

    def restore(self) -> None:
        for reach in self.reaches:
            reach.restore()


class WatchedCopy:
    """A copy that validates in a module's place. It must not change, since the module would not follow it."""

    def __init__(self, module: nn.Module) -> None:
        self.module = copy_module(module).eval()
        self._reach = Reach(self.module)
        self._tensors = tensors_of(self.module)
        self._buffers = {name: values.clone() for name, values in self.module.named_buffers()}
        self._writes = [values._version for values in self.module.parameters()]

    def check(self) -> None:
        tensors = tensors_of(self.module)
        if any(tensors.get(name) is not values for name, values in self._tensors.items()):
            raise SideBySideError("it replaces a buffer or a parameter, instead of changing it in place")
        if self._reach.has_changed():
            raise SideBySideError(KEEPS_STATE)
        same_buffers = all(torch.equal(tensors[name], values) for name, values in self._buffers.items())
        if not same_buffers or [values._version for values in self.module.parameters()] != self._writes:
            raise SideBySideError("it changes a buffer or a parameter even in evaluation mode")


def obstacle_to_taking_turns(learners: Sequence[Learner], has_coords: bool) -> str | None:
    """Why folds cannot share each read of a bag, for which a copy of the module does the validation."""
    first = learners[0]
    obstacle = _obstacle_in_hooks(first.module) or _obstacle_in_reach(learners)
    if obstacle:
        return obstacle
    watch = Watch(learners[:1])
    try:
        copy = WatchedCopy(first.module)
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            first.caller(copy.module, first.scaled(_noise_around(first.scaling.means, 37, has_coords)))
        copy.check()
        return None
    except SideBySideError as error:
        return str(error)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        return f"it cannot be tried on noise ({describe(error)[:200]})"
    finally:
        watch.restore()


def obstacle_to_stacking(learners: Sequence[Learner], has_coords: bool, largest_bag: int) -> str | None:
    """Why the module cannot be stacked, if it can't."""
    obstacle = _obstacle_in_tensors(learners) or obstacle_to_taking_turns(learners, has_coords)
    if obstacle:
        return obstacle
    watch = Watch(learners)
    if any(reach.description != watch.reaches[0].description for reach in watch.reaches):
        return "its folds' modules differ in more than the values of their parameters and buffers"
    try:
        return _obstacle_in_trial([_copy_learner(learner) for learner in learners[:2]], has_coords, largest_bag)
    except SideBySideError as error:
        return str(error)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        return f"torch.vmap cannot run it ({describe(error)[:200]})"
    finally:
        watch.restore()


def _obstacle_in_hooks(module: nn.Module) -> str | None:
    """Neither a stack nor a copy would run these as the module itself does."""
    everywhere = vars(torch.nn.modules.module)
    if any(hooks for name, hooks in everywhere.items() if name.startswith("_global_") and name.endswith("_hooks")):
        return "a hook is registered for all modules"
    if any(values._backward_hooks or values._post_accumulate_grad_hooks for values in module.parameters()):
        return "it has a hook on a parameter's gradient"
    for layer in module.modules():
        if layer._backward_hooks or layer._backward_pre_hooks:
            return "it has a hook on a layer's gradient"
        for name in ("train", "eval"):
            if getattr(getattr(layer, name), "__func__", None) is not getattr(nn.Module, name):
                return f"{type(layer).__name__} has its own {name}()"
    return None


def _obstacle_in_reach(learners: Sequence[Learner]) -> str | None:
    modules = [learner.module for learner in learners]
    for module in modules:
        obstacle = Reach(module).obstacle
        if obstacle:
            return obstacle
    addresses = [values.untyped_storage().data_ptr() for module in modules for values in _filled_tensors(module)]
    if len(set(addresses)) < len(addresses):
        return "two of its tensors, or two of its folds, share memory"
    try:
        copy = copy_module(modules[0])
    except Exception as error:
        return f"it cannot be copied ({describe(error)[:200]})"
    if Reach(copy).description != Reach(modules[0]).description:
        return "a copy of it would differ from it, as when a function that it holds refers to it"
    return None


def _filled_tensors(module: nn.Module) -> list[Tensor]:
    """Its unregistered tensors are included, since one may be a view of a parameter."""
    attributes = [value for layer in module.modules() for value in vars(layer).values() if isinstance(value, Tensor)]
    tensors = {id(values): values for values in [*tensors_of(module).values(), *attributes]}
    return [values for values in tensors.values() if values.layout == torch.strided and values.numel()]


def _obstacle_in_tensors(learners: Sequence[Learner]) -> str | None:
    for name, values in tensors_of(learners[0].module).items():
        is_plain = type(values) in (Tensor, nn.Parameter) and values.layout == torch.strided
        if not is_plain or not values.is_contiguous() or (values.requires_grad and values.dtype != torch.float32):
            return f"its {name} is not a plain, contiguous tensor"
    return None


def _copy_learner(learner: Learner) -> Learner:
    training = replace(learner.training, bag_losses=[])
    return replace(learner, module=copy_module(learner.module), training=training)


def _obstacle_in_trial(learners: Sequence[Learner], has_coords: bool, largest_bag: int) -> str | None:
    first = learners[0]
    stacked = Stacked(learners, AdamSettings(lr=1e-3), max_instances=None)
    place = next(iter(first.training.targets))
    # A module may take another path for a small or a large bag.
    for size in (2, 1, largest_bag, 37):
        bag = _noise_around(first.scaling.means, size, has_coords)
        with warnings.catch_warnings(action="ignore"):
            stacked.step([0], place, bag, step_number=0)
    if not _agrees_with_each_fold_alone(stacked, bag, place):
        return "its output depends on something other than its parameters and buffers"
    return None


def _noise_around(means: Tensor, size: int, has_coords: bool) -> Bag:
    x = means + torch.randn(size, len(means)).to(means)
    coords = torch.rand(size, 2).to(means) if has_coords else None
    return Bag(x, coords)


def _agrees_with_each_fold_alone(stacked: Stacked, bag: Bag, place: int) -> bool:
    # In evaluation mode, since dropout would differ.
    stacked.stack.template.eval()
    targets, _ = stacked.targets_and_weights(place)
    alone = []
    for learner, target in zip(stacked.learners, targets, strict=True):
        _, loss = learner.losses(learner.module.eval(), learner.scaled(bag), target)
        alone.append(loss)
    _, together = stacked.losses(stacked.scaling.apply(bag.x), bag.coords, targets)
    return torch.allclose(together, torch.stack(alone), rtol=1e-2, atol=1e-4)
