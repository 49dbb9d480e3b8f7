"""A user's torch module, behind the trainer that the slide-level models use."""

import inspect
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from numpy.typing import ArrayLike

from milbench.errors import InputError, some
from milbench.models.base import Examples
from milbench.models.contract import BagsLike, Validation
from milbench.models.trainers.module_model import ModuleModel
from milbench.models.user.adapter import OUR_PREFIX, THEIR_PREFIX, Adapter, declared_names
from milbench.models.user.sizes import IN_FEATURES, OUT_FEATURES, Size, find_sizes, names_a_size, possible_sizes
from milbench.notes import state
from milbench.tasks import TASKS

if TYPE_CHECKING:
    from torch import nn

    from milbench.models.user.trials import Trial

_LIGHTNING_METHODS = ("configure_optimizers", "training_step")


class Usage(NamedTuple):
    """How a fitted module was built and called."""

    arguments: dict[str, object]  # all that its constructor was given
    sizes: list[Size]  # which of them came from the data
    bag_shape: tuple[int | str, ...]  # such as (1, "instances", 512)
    forward_arguments: list[str]  # what it gets besides the bag
    outputs: dict[str, str]  # such as {"output[0]": "logits", "output[1]": "ignored"}
    two_logits: bool  # whether the difference of two logits is taken
    notes: list[str]  # what a fit states about that


def is_bare_module(estimator: object) -> bool:
    """A class or object of torch's Module, without a `fit` of its own."""
    torch = sys.modules.get("torch")
    if torch is None:  # no module can exist, and importing torch takes seconds
        return False
    own_class = estimator if isinstance(estimator, type) else type(estimator)
    return issubclass(own_class, torch.nn.Module) and not hasattr(own_class, "fit")


class UserModule(Adapter, ModuleModel):  # type: ignore[override]
    batch_axis: Literal[False, True] = False
    two_logits: Literal[False, True] = False
    output: int | str | None = None

    @property
    def supplied(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(size.parameter for size in self._sizes())

    @property
    def revision(self) -> int:  # type: ignore[override]
        """Results from before a guess by position was checked may be those of another model."""
        was_unchecked = any(size.takes == OUT_FEATURES and size.guessed_by == "position" for size in self._sizes())
        return ModuleModel.revision + was_unchecked

    def _sizes(self) -> list[Size]:
        return find_sizes(self._own_class(), self.arguments)

    def _ours(self) -> list[str]:
        return [name for name in self.declared_defaults() if name not in ("template", "arguments")]

    def _own_tasks(self) -> Sequence[str]:
        return self._declared_tasks() or self.tasks

    def _check_parameters(self) -> None:
        name = self._own_class().__name__
        if not isinstance(self.template, type):
            raise InputError(f"Pass the class {name}, not an object of it: each fold builds its own, with new weights.")
        for size in (IN_FEATURES, OUT_FEATURES):
            if size in self.arguments and not names_a_size(self.arguments[size]) and not self._is_told(size):
                raise InputError(f"{name}'s {size} comes from the data. Leave it out.")
        if not any(size.takes == IN_FEATURES for size in self._sizes()):
            raise self._no_input_size()
        if isinstance(self.output, bool) or not isinstance(self.output, int | str | None):
            raise InputError(f"output must be the logits' position, counted from 0, or their key, not {self.output!r}.")
        super()._check_parameters()

    def _is_told(self, size: str) -> bool:
        return any(names_a_size(value) and value == size for value in self.arguments.values())

    def _no_input_size(self) -> InputError:
        name = self._own_class().__name__
        candidates = possible_sizes(self.template)
        if not candidates:
            return InputError(
                f"{name} must be built as {name}(in_features, out_features, ...). Add those parameters, or name the "
                f"one that takes the number of features, as NAME={IN_FEATURES}."
            )
        return InputError(
            f"{name}'s number of features comes from the data. Name the parameter that takes it, as in "
            f"{name}:{candidates[0]}={IN_FEATURES}. It could be {some(candidates, 8)}."
        )

    def _trial(self, in_features: int, out_features: int) -> "Trial":
        from milbench.models.trainers.pytorch.module_recipe.convention import Convention
        from milbench.models.user.trials import Trial

        # Before a fit the task is unknown, and only the module's size is of interest.
        task = getattr(self, "task_", None)
        has_two_classes = out_features == 1 and (task is None or TASKS[task].has_classes)
        two_logits = bool(self.two_logits) and has_two_classes
        convention = Convention(bool(self.batch_axis), two_logits, self.output, has_two_classes)
        outputs = 2 if two_logits else out_features
        trial = Trial(self.template.__name__, self._instantiate, self._sizes(), convention, in_features, outputs)

        # 0.2.0 left every default of Net(in_features=512, out_dim=64) alone. One that is no output size stays so.
        first = next(iter(inspect.signature(self.template).parameters.values()))
        if first.name == IN_FEATURES and first.default is not first.empty:
            known = [size for size in trial.sizes if not size.guessed_by]
            with self._randomness():
                if known != trial.sizes and replace(trial, outputs=outputs + 2).count_logits() != outputs + 2:
                    as_written = replace(trial, sizes=known)
                    return as_written if as_written.count_logits() == outputs else trial
        return trial

    def _construct(self, in_features: int, out_features: int) -> "nn.Module":
        return self._trial(in_features, out_features).build()

    def _prepare(
        self, bags: BagsLike, y: ArrayLike, groups: ArrayLike | None = None, validation: Validation | None = None
    ) -> Examples:
        examples = super()._prepare(bags, y, groups, validation)
        if not self.one_against_rest(self.task_):  # or else each part is checked as it is fitted
            trial = self._trial(self.n_features_in_, self._task.outputs(examples.y))
            for doubt in self._warnings_on_settings():
                warnings.warn(doubt, stacklevel=1)
            with self._randomness():
                self._try_on_noise(trial)
            for note in self._notes_on_sizes(trial) + self._notes_on_names():
                state(note)
        return examples

    def _try_on_noise(self, trial: "Trial") -> None:
        from milbench.models.user.trials import (
            check_input_size,
            check_output_size,
            check_own_weights,
            doubt_about_logits,
        )

        taken = self.arguments.keys() | set(self.supplied)
        candidates = [name for name in possible_sizes(self.template) if name not in taken]
        defaults = inspect.signature(self.template).parameters
        for size in trial.sizes:
            if size.guessed_by is None:
                continue
            if size.takes == OUT_FEATURES:
                check_output_size(trial, size, candidates)
            elif defaults[size.parameter].default is not inspect.Parameter.empty:
                check_input_size(trial, size, candidates + [name for name in self.arguments if name in defaults])
        check_own_weights(trial)
        doubt = doubt_about_logits(trial, softmax_follows=self._task.has_classes and trial.outputs > 1)
        if doubt:
            warnings.warn(doubt, stacklevel=1)

    def _notes_on_sizes(self, trial: "Trial") -> list[str]:
        guessed = [size for size in trial.sizes if size.guessed_by]
        if not guessed:
            return []
        values = trial.values()
        meanings = {IN_FEATURES: "features", OUT_FEATURES: "outputs"}
        stated = [
            f"{size.parameter} to {values[size.parameter]}, the number of {meanings[size.takes]}" for size in guessed
        ]
        confirmed = ",".join(f"{size.parameter}={size.takes}" for size in guessed)
        note = f"milbench set {', and '.join(stated)}. To confirm that, set {confirmed}."
        has_one_logit = trial.convention.may_take_two_logits and trial.outputs == 1
        if has_one_logit and any(size.takes == OUT_FEATURES for size in guessed):
            note += " If it is written for a logit per class, two_logits=true builds it with 2."
        return [note]

    def _is_set(self, name: str) -> bool:
        return bool(getattr(self, name) != self.declared_defaults()[name])

    def _notes_on_names(self) -> list[str]:
        notes = []
        for name, listed in self._our_names().items():
            if listed != name and name in self.arguments and not self._is_set(name):
                notes.append(f"{name} is its constructor's parameter. milbench's is set as {OUR_PREFIX}{name}.")
        return notes

    def _warnings_on_settings(self) -> list[str]:
        found = []
        named = inspect.signature(self.template).parameters
        swallowed = [name for name in self.arguments if name not in named]
        if swallowed:
            found.append(
                f"{', '.join(swallowed)} went into its constructor's **kwargs, and not to milbench's trainer. "
                "Unless the class reads that, it has no effect."
            )
        declared = declared_names(self.template)
        for name, listed in self._our_names().items():
            if listed == name or not self._is_set(name):
                continue
            # No constructor of 0.2.0 was given the parameters that say how to call it.
            if name not in declared | self.arguments.keys() and name in ModuleModel.declared_defaults():
                found.append(
                    f"{name} went to milbench's trainer, and not into its constructor's **kwargs, as "
                    f"{THEIR_PREFIX}{name} would."
                )
        unused = [name for name in _LIGHTNING_METHODS if hasattr(self.template, name)]
        if unused:
            verb = "is" if len(unused) == 1 else "are"
            found.append(f"its {' and '.join(unused)} {verb} not used: milbench trains its forward by its own recipe.")
        return found

    def usage(self) -> Usage:
        """Of a fitted model."""
        from milbench.models.user.trials import roles_of_outputs

        if self.parts_:
            return self.parts_[0].usage()
        features = self.n_features_in_
        trial = self._trial(features, self.outputs_)
        module = self._module()
        named = inspect.signature(module.forward).parameters
        with self._randomness():
            outputs = roles_of_outputs(module, features, self.outputs_, self._task.has_classes)
        return Usage(
            arguments=self.arguments | trial.values(),
            sizes=list(trial.sizes),
            bag_shape=(1, "instances", features) if self.batch_axis else ("instances", features),
            forward_arguments=[name for name in ("coords", "label", "criterion") if name in named],
            outputs=outputs,
            two_logits=trial.convention.two_logits,
            notes=self._notes_on_sizes(trial) + self._notes_on_names(),
        )
