"""Whether a module trains in a stack as it would alone. It is tried on copies, and on noise in place of a bag."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from milbench.errors import describe
from milbench.models.trainers.pytorch.module_recipe.inputs import Bag
from milbench.models.trainers.pytorch.module_recipe.learner import Learner
from milbench.models.trainers.pytorch.module_recipe.steppers import Stacked
from milbench.models.trainers.pytorch.optimiser import AdamSettings
from milbench.models.trainers.pytorch.state import copy_module, tensors_of

# vmap raises a plain RuntimeError whatever the cause, so only its words tell a branch from other failures.
_VMAP_ON_BRANCHES = ("data-dependent", ".item()", "dynamic shape")


def obstacle_to_stacking(learners: Sequence[Learner], has_coords: bool, largest_bag: int) -> str | None:
    """Why the module cannot be stacked, if it can't."""
    if any(parameter._backward_hooks for parameter in learners[0].module.parameters()):
        return "it has a hook on a parameter's gradient"
    try:
        return _obstacle_in_trial([_copy_learner(learner) for learner in learners[:2]], has_coords, largest_bag)
    except Exception as error:
        if any(words in str(error) for words in _VMAP_ON_BRANCHES):
            return "it branches on its data, or turns a tensor into a Python number"
        return f"torch.vmap cannot run it ({describe(error)[:200]})"


def _copy_learner(learner: Learner) -> Learner:
    training = replace(learner.training, bag_losses=[])
    return replace(learner, module=copy_module(learner.module), training=training)


def _obstacle_in_trial(learners: Sequence[Learner], has_coords: bool, largest_bag: int) -> str | None:
    first = learners[0]
    stacked = Stacked(learners, AdamSettings(lr=1e-3), max_instances=None)
    template = stacked.stack.template
    place = next(iter(first.training.targets))
    # A module may take another path for a small or a large bag.
    for size in (2, 1, largest_bag, 37):
        bag = _noise_around(first.scaling.means, size, has_coords)
        before = _attribute_marks(template)
        with warnings.catch_warnings(action="ignore"):
            stacked.step([0], place, bag, step_number=0)
        if _attribute_marks(template) != before:
            return "it keeps something from one call to the next, outside its parameters and buffers"
    if _replaces_a_tensor(first, bag, first.training.targets[place]):
        return "it replaces a buffer or a parameter, instead of changing it in place"
    if not _agrees_with_each_fold_alone(stacked, bag, place):
        return "its output depends on something other than its parameters and buffers"
    return None


def _noise_around(means: Tensor, size: int, has_coords: bool) -> Bag:
    x = means + torch.randn(size, len(means)).to(means)
    coords = torch.rand(size, 2).to(means) if has_coords else None
    return Bag(x, coords)


def _attribute_marks(module: nn.Module) -> list[tuple[str, object]]:
    """Enough to see that an attribute was replaced, grew or was written to."""
    marks: list[tuple[str, object]] = []
    for layer in module.modules():
        for name, value in vars(layer).items():
            if isinstance(value, Tensor):
                marks.append((name, (id(value), value._version)))
            elif isinstance(value, list | dict | set):
                marks.append((name, len(value)))
            else:
                marks.append((name, id(value)))
    return marks


def _replaces_a_tensor(learner: Learner, bag: Bag, target: Tensor) -> bool:
    """As `self.count = self.count + 1` does. A stack would go on with the old one."""
    module = copy_module(learner.module).train()
    # The old tensors are held, so that no new one can be given the same address.
    before = [values.data for values in tensors_of(module).values()]
    learner.losses(module, learner.scaled(bag), target)
    after = tensors_of(module).values()
    return [values.data_ptr() for values in before] != [values.data_ptr() for values in after]


def _agrees_with_each_fold_alone(stacked: Stacked, bag: Bag, place: int) -> bool:
    # In evaluation mode, since dropout would differ.
    stacked.stack.template.eval()
    targets, _ = stacked.targets_and_weights(place)
    alone = []
    for learner, target in zip(stacked.learners, targets, strict=True):
        _, loss = learner.losses(learner.module.eval(), learner.scaled(bag), target)
        alone.append(loss)
    _, together = stacked.losses(bag, targets)
    return torch.allclose(together, torch.stack(alone), rtol=1e-2, atol=1e-4)
