"""Trying spare builds of a user's module on noise, to check what was assumed about it. No bag of the data is used."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from milbench.errors import InputError, describe, some
from milbench.models.trainers.pytorch.module_recipe.calling import Caller
from milbench.models.trainers.pytorch.module_recipe.convention import Convention
from milbench.models.trainers.pytorch.module_recipe.inputs import noise_bag
from milbench.models.trainers.pytorch.state import copy_module, tensors_of, trained_parameters
from milbench.models.user.sizes import IN_FEATURES, OUT_FEATURES, Size

INSTANCES = 37  # enough for a module that takes its top few
OTHER_WIDTH = 96  # most numbers of attention heads divide it
# The spreads of the random weights. If real logits are as often negative as positive, 2 in a million pass them all.
SPREADS = (1.0, 0.3, 3.0, 10.0) * 5


@dataclass(frozen=True)
class Trial:
    """One way to build and call a module."""

    name: str
    instantiate: Callable[..., nn.Module]  # takes the sizes, by their parameters' names
    sizes: Sequence[Size]
    convention: Convention
    features: int
    outputs: int  # as the module is built: 2 under `two_logits`

    def values(self) -> dict[str, int]:
        return {size.parameter: self.features if size.takes == IN_FEATURES else self.outputs for size in self.sizes}

    def build(self) -> nn.Module:
        return self.convention.attach(self.instantiate(**self.values()))

    def logits(self, module: nn.Module) -> Tensor | None:
        """What would be taken for the logits, flat, whatever their number. None if the module fails."""
        with suppress(Exception), torch.no_grad(), warnings.catch_warnings(action="ignore"):
            caller = Caller(module, self.outputs)
            return caller.unchecked_logits(module.float().eval(), noise_bag(INSTANCES, self.features)).flatten()
        return None

    def count_logits(self) -> int | None:
        with suppress(Exception):
            logits = self.logits(self.build())
            return None if logits is None else len(logits)
        return None

    def shapes(self) -> list[torch.Size] | None:
        """Those of its weights. None if it can't be built."""
        with suppress(Exception):
            weights = tensors_of(self.build()).values()
            return [values.shape for values in weights if not nn.parameter.is_lazy(values)]
        return None

    def with_size(self, parameter: str, takes: str) -> "Trial":
        others = [size for size in self.sizes if size.takes != takes and size.parameter != parameter]
        return replace(self, sizes=[*others, Size(parameter, takes)])


def check_input_size(trial: Trial, guess: Size, candidates: Sequence[str]) -> None:
    """Refuse a parameter that is not the width of a bag, and look among the candidates for the one that is."""
    if _takes_width(trial, guess.parameter):
        return
    refusal = f"{trial.name}'s first parameter, {guess.parameter}, does not take the number of features."
    for name in candidates:
        if _takes_width(trial, name):
            raise InputError(f"{refusal} Set {name}={IN_FEATURES}.")
    # A module that fails however it is built has another fault, which the fit will show.
    if _changes_only_widths(trial) and trial.count_logits() is None:
        return
    raise InputError(f"{refusal} Set NAME={IN_FEATURES} for the one that does, even if that is {guess.parameter}.")


def _takes_width(trial: Trial, parameter: str) -> bool:
    width = OTHER_WIDTH if trial.features != OTHER_WIDTH else 2 * OTHER_WIDTH
    other = replace(trial.with_size(parameter, IN_FEATURES), features=width)
    if not _changes_only_widths(other):
        return False
    # The user may not have said yet how it is called, and is told of one thing at a time.
    for batch_axis in (trial.convention.batch_axis, not trial.convention.batch_axis):
        with suppress(Exception), torch.no_grad(), warnings.catch_warnings(action="ignore"):
            module = replace(other, convention=Convention(batch_axis=batch_axis)).build()
            Caller(module, other.outputs).forward(module.float().eval(), noise_bag(INSTANCES, width))
            return True
    return False


def _changes_only_widths(trial: Trial) -> bool:
    """Tried on small sizes, since a thousand layers in the place of a thousand features would fill the memory."""
    narrow = replace(trial, features=8).shapes()
    wide = replace(trial, features=16).shapes()
    if narrow is None or wide is None:
        return True
    return len(narrow) == len(wide) and narrow != wide


def check_output_size(trial: Trial, guess: Size, candidates: Sequence[str]) -> None:
    """Refuse a parameter that the number of logits does not follow."""
    # Two more, since a module may have a single logit for one class and for two.
    other = replace(trial, outputs=trial.outputs + 2)
    found = other.count_logits()
    if found == other.outputs:
        return
    as_built = trial.count_logits()
    if guess.guessed_by == "name":
        # Its name speaks for it, so it may insist on one value or ignore it.
        is_ignored = as_built == trial.outputs and trial.shapes() == other.shapes()
        if found is None or is_ignored:
            return
    if found != as_built and found is not None:
        return  # the logits follow it, in a shape that the fit will refuse
    refusal = f"{trial.name}'s {guess.parameter} was taken for the number of outputs, but"
    if found is None and as_built is None:
        try:
            other.build()
        except Exception as error:
            refusal += f" it cannot be built with {other.outputs} ({describe(error)})."
        else:
            return  # it fails whatever the size, and the fit will show why
    else:
        refusal += " the logits do not follow it."
    for name in candidates:
        if other.with_size(name, OUT_FEATURES).count_logits() == other.outputs:
            raise InputError(f"{refusal} Set {name}={OUT_FEATURES}.")
    raise InputError(
        f"{refusal} Give it a value, as {guess.parameter}=VALUE; or, if it is that number, set "
        f"{guess.parameter}={OUT_FEATURES}."
    )


def check_own_weights(trial: Trial) -> None:
    """Refuse trainable weights that every build shares. One fold would train them on another's test bags."""
    try:
        builds = [trial.build(), trial.build()]
    except Exception:  # the fit will say what is wrong
        return
    first, second = map(_addresses_of_trained, builds)
    shared = [name for name, address in first.items() if address in second.values()]
    if shared:
        raise InputError(
            f"Every {trial.name} shares the weights {some(shared)}, as those of a global variable or a default "
            "argument, so one fold would learn from another's test bags. Build or copy.deepcopy them in __init__, or "
            "freeze them."
        )


def _addresses_of_trained(module: nn.Module) -> dict[str, int]:
    addresses = {}
    for name, weights in trained_parameters(module).items():
        has_memory = not nn.parameter.is_lazy(weights) and weights.layout == torch.strided and weights.data_ptr()
        addresses[name] = weights.data_ptr() if has_memory else id(weights)
    return addresses


def doubt_about_logits(trial: Trial, softmax_follows: bool) -> str | None:
    """Logits can be given any value by some weights, however small they are at first. Probabilities can't."""
    try:
        module = trial.build()
        trial.logits(module)  # gives lazy layers their weights
        module = copy_module(module)  # its layers may be shared with the module that is trained
    except Exception:  # the fit will say what is wrong
        return None

    rows = []
    generator = torch.Generator().manual_seed(0)  # the module may seed the global one at every call
    for spread in SPREADS:
        for weights in module.parameters():
            if weights.is_floating_point() and not nn.parameter.is_lazy(weights):
                weights.data = spread * torch.randn(weights.shape, generator=generator)
        logits = trial.logits(module)
        if logits is None or len(logits) != trial.outputs or logits.isnan().any():
            continue
        rows.append(logits.float())
        seen = torch.stack(rows)  # (draws, outputs)
        if not (_are_probabilities(seen) or _are_probabilities(seen.exp())):
            return None
    if len(rows) < len(SPREADS) / 2:
        return None

    is_constant = bool((seen == seen[0]).all())
    if _are_probabilities(seen):
        if trial.outputs > 1 and _sum_to_one(seen):
            found = "are non-negative and sum to 1, as probabilities do"
        elif is_constant and not (seen == 1).all():  # a softmax over a single output is always 1
            return None
        else:
            found = "all lie in [0, 1], as probabilities or hazards do"
    elif is_constant or (softmax_follows and _sum_to_one(seen.exp())):
        return None  # a second log-softmax changes nothing
    else:
        found = "are never positive, as the logarithms of probabilities are"
    return (
        f"its outputs {found}, whatever its weights, but they are taken for logits. Return them from before the "
        "softmax or sigmoid, or name them with output=POSITION or output=KEY."
    )


def _are_probabilities(values: Tensor) -> bool:
    return bool(((values >= 0) & (values <= 1 + 1e-4)).all())


def _sum_to_one(rows: Tensor) -> bool:
    return torch.allclose(rows.sum(dim=1), torch.ones(len(rows)), atol=1e-3)


def roles_of_outputs(module: nn.Module, features: int, outputs: int, has_classes: bool) -> dict[str, str]:
    """What each part of its answer is taken for, in training or in scoring."""
    spare = copy_module(module).cpu()
    caller = Caller(spare, outputs)
    bag = noise_bag(INSTANCES, features)
    roles: dict[str, str] = {}
    with warnings.catch_warnings(action="ignore"):
        with suppress(Exception):  # a module may take no noise
            caller(spare.eval(), bag)
            roles |= caller.roles
        with suppress(Exception):
            caller(spare.train(), bag, torch.tensor(0) if has_classes else None, torch.sum)
            roles |= caller.roles
    return roles
