"""Any class with `fit` and `decision_function` or `predict_proba`, behind our interface and scaling."""

import copy
import inspect
import random
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from milbench.bags import Bags
from milbench.errors import InputError, describe
from milbench.models.base import Model, resident_bytes

OUR_PARAMETERS = ("scale", "impute")


class UserModel(Model):
    """`template` is a class, built anew for each fit, or an object without `get_params`, copied for each fit."""

    template: Any = None
    arguments: Any = None

    def _own_class(self) -> type:
        return self.template if isinstance(self.template, type) else type(self.template)

    def _build(self) -> Any:
        arguments = {name: clone(value, safe=False) for name, value in self.arguments.items()}
        if isinstance(self.template, type):
            if "random_state" in inspect.signature(self.template).parameters:
                arguments["random_state"] = self.random_state
            return self.template(**arguments)
        model = copy.deepcopy(self.template)
        vars(model).update(arguments | ({"random_state": self.random_state} if hasattr(model, "random_state") else {}))
        return model

    def _check_parameters(self) -> None:
        super()._check_parameters()
        name = self._own_class().__name__
        scores = hasattr(self.template, "decision_function") or hasattr(self.template, "predict_proba")
        if not (hasattr(self.template, "fit") and scores):
            raise InputError(f"{name} needs fit(bags, y), and decision_function(bags) or predict_proba(bags).")
        if isinstance(self.template, type):
            try:
                inspect.signature(self.template).bind(**self.arguments)
            except TypeError as error:
                raise InputError(
                    f"{name}{inspect.signature(self.template)} cannot be built. {describe(error)}"
                ) from None

    def _fit(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> None:
        # For a class that takes no seed, and draws from the global generators.
        random.seed(seed := self._seed())
        np.random.seed(seed)
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(seed)
        self.model_ = self._build()
        self.model_.fit(bags, y)

    def _score(self, bags: Bags) -> np.ndarray:
        method = "decision_function" if hasattr(self.model_, "decision_function") else "predict_proba"
        answer = getattr(self.model_, method)(bags)
        scores = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer, dtype=np.float64)
        if scores.shape not in [(len(bags),), (len(bags), 1)] + [(len(bags), 2)] * (method == "predict_proba"):
            raise InputError(f"{method} returned shape {scores.shape} for {len(bags)} bags. Return one score a bag.")
        return scores.reshape(len(bags), -1)[:, -1] - (0.5 if method == "predict_proba" else 0)

    def _memory(self, bags: Bags) -> float:
        return 5 * resident_bytes(bags)

    def _with(self, **parameters: Any) -> Self:
        ours = {name: parameters.pop(name) for name in (*OUR_PARAMETERS, "random_state") if name in parameters}
        return type(self)(**self.get_params(deep=False) | ours | {"arguments": self.arguments | parameters})

    def _search_grid(self) -> Mapping[str, Sequence[Any]]:
        return getattr(self.template, "grid", {})


def as_model(estimator: Any) -> Model:
    """One of ours as it is; anything else, class or object, wrapped."""
    if isinstance(estimator, type):
        return estimator() if issubclass(estimator, Model) else UserModel(template=estimator, arguments={})
    if isinstance(estimator, Model):
        return estimator
    if not hasattr(estimator, "get_params"):
        return UserModel(template=estimator, arguments={})
    arguments = estimator.get_params(deep=False)
    seed = arguments.pop("random_state", None)
    return UserModel(template=type(estimator), arguments=arguments, random_state=seed if isinstance(seed, int) else 0)
