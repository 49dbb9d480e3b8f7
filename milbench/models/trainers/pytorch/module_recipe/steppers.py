"""Two ways to give a bag to every fold that trains on it: in turn, or as one stacked module.

Every step has its own seed, so what one fold or bag draws never moves what another does.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from milbench.errors import InputError, describe
from milbench.models.trainers.pytorch.devices import reseed, reseed_torch
from milbench.models.trainers.pytorch.module_recipe.inputs import Bag, Scaling
from milbench.models.trainers.pytorch.module_recipe.learner import Learner, Readings
from milbench.models.trainers.pytorch.module_recipe.reach import Reach
from milbench.models.trainers.pytorch.optimiser import AdamSettings
from milbench.models.trainers.pytorch.replay import Replayed
from milbench.models.trainers.pytorch.steps import SideBySideError, Single, Stack

KEEPS_STATE = "it keeps something from one call to the next, outside its parameters and buffers"
# vmap raises a plain RuntimeError whatever the cause, so only its words tell a branch from other failures.
_VMAP_ON_BRANCHES = ("data-dependent", ".item()", "dynamic shape")


class InTurn:
    """Works for any module. Each fold ends, bit for bit, as it would have alone."""

    def __init__(self, learners: Sequence[Learner], settings: AdamSettings, max_instances: int | None) -> None:
        self.learners = learners
        self.max_instances = max_instances
        # Frozen parameters are included, since the module may thaw them later.
        self.singles = [Single(learner.module.parameters(), settings) for learner in learners]
        self.task_losses = [Readings(len(learner.training.targets)) for learner in learners]
        # Our own modules draw from torch alone.
        self._reseed = reseed if learners[0].caller.is_users else reseed_torch

    def step(self, folds: list[int], place: int, bag: Bag, step_number: int) -> None:
        for fold in folds:
            learner = self.learners[fold]
            self._reseed(learner.seed + step_number, bag.x.device)
            own_bag = learner.scaled(bag.sampled(self.max_instances))
            objective, task_loss = learner.losses(learner.module, own_bag, learner.training.targets[place])
            if not objective.requires_grad:
                raise InputError(
                    f"{learner.caller.name}'s logits do not depend on its parameters. Is something detached?"
                )
            weight = learner.training.weights[place]
            if weight != 1:
                objective = weight * objective
            self.singles[fold].step([objective])
            self.task_losses[fold].put(place, task_loss)

    def set_rate(self, lr: float) -> None:
        for single in self.singles:
            single.optimiser.lr = lr

    def finish_epoch(self) -> None:
        """Descend the unfinished batches, and hand each fold its losses."""
        for single in self.singles:
            single.finish_batch()
        for learner, losses in zip(self.learners, self.task_losses, strict=True):
            for place, loss in losses.take().items():
                learner.training.add_loss(place, loss)


class Stacked:
    """Every fold is computed at every step, and the results of those that hold the bag out are then dropped.

    Leaving those out would be quicker, but a fold's rounding and dropout would then depend on the others, which train
    on its test bags.

    A step raises `SideBySideError` if the module does anything that the stack would not pass on to each fold.
    """

    def __init__(self, learners: Sequence[Learner], settings: AdamSettings, max_instances: int | None) -> None:
        self.learners = learners
        self.max_instances = max_instances
        self.stack = Stack([learner.module for learner in learners], settings)
        self.reach = Reach(self.stack.template)
        self.scaling = Scaling.stacked([learner.scaling for learner in learners])
        places = sorted({place for learner in learners for place in learner.training.targets})
        # Sent now, since a copy to the device within an epoch would wait for it.
        weights = [[learner.training.weights.get(place, 0.0) for learner in learners] for place in places]
        self._weights = dict(zip(places, self.scaling.means.new_tensor(weights), strict=True))
        self._targets: dict[int, Tensor] = {}
        self.task_losses = Readings(len(places))
        self._folds_that_trained: dict[int, list[int]] = {}  # by place
        # vmap hides the values of the bag and of the weights from the module, and `Reach` shows that it keeps no
        # state. So the bag's size alone decides which kernels run, unless the module looks at the coordinates.
        self._takes_coords = "coords" in learners[0].caller.optional_arguments
        self._replayed_gradient = Replayed(self._find_gradient, self.stack.lasting_tensors())

    def step(self, folds: list[int], place: int, bag: Bag, step_number: int) -> None:
        reseed_torch(self.learners[0].seed + step_number, bag.x.device)
        targets, weights = self.targets_and_weights(place)
        idle = [fold for fold in range(len(self.learners)) if fold not in folds]
        try:
            with self.stack.keeping_buffers(idle):
                x, coords = bag.sampled(self.max_instances)
                if self._takes_coords:
                    (task_losses,) = self._find_gradient(self.scaling.apply(x), targets, weights, coords)
                else:
                    (task_losses,) = self._replayed_gradient(self.scaling.apply(x), targets, weights)
                self.stack.use_gradient(idle)
        except (SideBySideError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # if the fault is the module's own, it will show again without the stack
            if any(words in str(error) for words in _VMAP_ON_BRANCHES):
                raise SideBySideError("it branches on its data, or turns a tensor into a Python number") from error
            raise SideBySideError(f"torch.vmap cannot run it ({describe(error)[:200]})") from error
        self.task_losses.put(place, task_losses)
        self._folds_that_trained[place] = folds

    def _find_gradient(
        self, scaled_x: Tensor, targets: Tensor, weights: Tensor, coords: Tensor | None = None
    ) -> tuple[Tensor]:
        """The stack keeps the gradient. The folds' task losses are returned."""
        objectives, task_losses = self.losses(scaled_x, coords, targets)
        self.stack.find_gradient(objectives, weights)
        if self.reach.has_changed():
            raise SideBySideError(KEEPS_STATE)
        return (task_losses,)

    def set_rate(self, lr: float) -> None:
        self.stack.optimiser.lr = lr

    def finish_epoch(self) -> None:
        """Descend the unfinished batches, and hand each fold its losses."""
        self.stack.finish_batches()
        for place, loss_by_fold in self.task_losses.take().items():
            for fold in self._folds_that_trained[place]:
                self.learners[fold].training.add_loss(place, loss_by_fold[fold])

    def losses(self, scaled_x: Tensor, coords: Tensor | None, targets: Tensor) -> tuple[Tensor, Tensor]:
        """`Learner.losses` in every fold. Each is (folds,)."""

        def in_one_fold(module: nn.Module, own_x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
            return self.learners[0].losses(module, Bag(own_x, coords), target)

        return self.stack.map(in_one_fold, scaled_x, targets)

    def targets_and_weights(self, place: int) -> tuple[Tensor, Tensor]:
        """A bag's (folds, 2) targets and (folds,) weights. Both are zero in a fold that does not train on it."""
        if place not in self._targets:
            subsets = [learner.training for learner in self.learners]
            no_target = self.scaling.means.new_zeros(2)
            self._targets[place] = torch.stack([subset.targets.get(place, no_target) for subset in subsets])
        return self._targets[place], self._weights[place]
