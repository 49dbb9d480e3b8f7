"""Any class with `fit` and `decision_function` or `predict_proba`, behind our interface and scaling."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from milbench.bags import Bags
from milbench.errors import InputError
from milbench.models.base import Examples
from milbench.models.contract import (
    EstimatesCost,
    EstimatesMemory,
    Fold,
    ReportsChoices,
    offers,
)
from milbench.models.fitting import library_seed, on_device
from milbench.models.footprint import resident_bytes
from milbench.models.randomness import OwnRandomness, drawing_from
from milbench.models.user.adapter import Adapter, accepted


def _if_theirs(method: Callable[..., Any], name: str | None = None) -> Any:
    """A method that the adapter has only where the user's class has it."""

    def bound(adapter: "UserEstimator") -> Callable[..., Any]:
        getattr(adapter.template, name or method.__name__)
        return method.__get__(adapter)

    return property(bound)


class UserEstimator(Adapter):
    supplied: ClassVar = ("random_state",)

    def _ours(self) -> list[str]:
        return ["impute", "random_state", "scale"]

    def _check_parameters(self) -> None:
        scores = hasattr(self.template, "decision_function") or hasattr(self.template, "predict_proba")
        if not (hasattr(self.template, "fit") and scores):
            name = self._own_class().__name__
            raise InputError(f"{name} needs fit(bags, y), and decision_function(bags) or predict_proba(bags).")
        super()._check_parameters()

    def _build(self) -> Any:
        if isinstance(self.template, type):
            return on_device(self._instantiate(random_state=self.random_state), self._device)
        model = copy.deepcopy(self.template)
        vars(model).update(self.arguments)
        if hasattr(model, "random_state"):
            model.random_state = self.random_state
        return on_device(model, self._device)

    def _randomness(self) -> OwnRandomness:
        return OwnRandomness(library_seed(self))

    def _stages(self, train: Examples, checkpoints: int) -> Iterator[Self]:
        return drawing_from(self._randomness(), self._their_stages(train, checkpoints))

    def _their_stages(self, train: Examples, checkpoints: int) -> Iterator[Self]:
        self.model_ = model = self._build()
        held = train.validation and (train.validation.bags, train.validation.y)
        optional = {"groups": train.groups, "validation": held, "checkpoints": checkpoints}
        if checkpoints == 1:
            model.fit(train.bags, train.y, **accepted(model.fit, optional))
            yield self
            return
        for stage in model.fit_with_checkpoints(train.bags, train.y, **accepted(model.fit_with_checkpoints, optional)):
            self.model_ = model if stage is None else stage
            yield self
        self.model_ = model

    def _ask(self, method: str, bags: Bags) -> np.ndarray:
        with self._randomness():
            answer = getattr(self.model_, method)(bags)
        return np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer, dtype=np.float64)

    def _score(self, bags: Bags) -> np.ndarray:
        method = "decision_function" if hasattr(self.model_, "decision_function") else "predict_proba"
        scores, shapes = self._ask(method, bags), [(len(bags),), (len(bags), 1)]
        if method == "predict_proba":
            scores, shapes = scores - 0.5, [*shapes, (len(bags), 2)]
        if scores.shape not in shapes:
            raise InputError(f"{method} returned shape {scores.shape} for {len(bags)} bags. Return one score per bag.")
        return scores.reshape(len(bags), -1)[:, -1]

    def _their_instance_scores(self, bags: Bags) -> np.ndarray:
        scores = self._ask("instance_scores", bags)
        if scores.shape != (bags.n_instances,):
            raise InputError(f"instance_scores returned shape {scores.shape}. Return one score per instance, in a row.")
        return scores

    _score_instances = _if_theirs(_their_instance_scores, "instance_scores")

    @_if_theirs
    def fit_with_checkpoints(
        self, bags: Any, y: Any, groups: Any = None, validation: Any = None, checkpoints: int = 100
    ) -> Iterator[Self]:
        return self._stages(self._prepare(bags, y, groups, validation), checkpoints)

    @_if_theirs
    def use_device(self, device: str) -> None:
        self._device = device

    @_if_theirs
    def warm_up(self) -> None:
        self._build().warm_up()

    @_if_theirs
    def folds_together(self, bags: Bags) -> int:
        return int(self._build().folds_together(bags))

    @_if_theirs
    def fit_together(self, models: Sequence[Self], bags: Bags, folds: Sequence[Fold]) -> None:
        """Each fold has its own scaling, so the user's method gets a list of models and a list of `fit`'s arguments."""
        fits = []
        with self._randomness():
            for model, fold in zip(models, folds, strict=True):
                train = model._prepare(*fold.arguments(bags))
                model.model_ = model._build()
                held = train.validation and (train.validation.bags, train.validation.y)
                fits.append((train.bags, train.y, train.groups, held))
            models[0].model_.fit_together([model.model_ for model in models], fits)

    def fitted_choices(self) -> dict[str, Any]:
        return dict(self.model_.fitted_choices()) if offers(self.model_, ReportsChoices) else {}

    def estimate_memory(self, bags: Bags) -> float:
        if offers(self.template, EstimatesMemory):
            return float(self._build().estimate_memory(bags))
        return 5 * resident_bytes(bags)

    def estimate_cost(self, bags: Bags) -> float:
        if offers(self.template, EstimatesCost):
            return float(self._build().estimate_cost(bags))
        return super().estimate_cost(bags)
