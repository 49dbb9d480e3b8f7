"""What every model shares: parameters, input checks, scaling and the scikit-learn interface."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from milbench.bags import Bags, anonymous, as_bags, as_matrix, mapped
from milbench.errors import InputError, some
from milbench.models.contract import Fold, NotOffered, configured
from milbench.models.footprint import check_memory, data_bytes
from milbench.models.parameters import Declared, Rule, Seed
from milbench.models.scaling import Scaler
from milbench.tasks import TASKS, Task, task_of


class Examples(NamedTuple):
    """What a method learns from: scaled bags, and targets in their task's own form."""

    bags: Bags
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None = None
    validation: "Examples | None" = None

    def as_fold(self) -> Fold:
        return Fold(np.arange(len(self.y)), self.y, self.groups)


class Model(Declared, ClassifierMixin, BaseEstimator):
    """A subclass implements `_fit` and `_score` on scaled bags, and names its fitted state in `saved`."""

    scale: Literal["auto", "standard", "none"] = "auto"
    impute: Literal["median"] | None = None
    class_weight: Literal["balanced"] | None = None
    random_state: Seed | None = 0

    paper: ClassVar[str] = ""
    departures: ClassVar[str] = ""
    grid: ClassVar[Mapping[str, Sequence[Any]]] = {}
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    # Raised whenever the same parameters would give other scores, or a default changes, so that results go stale.
    revision: ClassVar[int] = 1
    # The fitted attributes that a saved file holds, without their final underscore. Each name is part of the format.
    saved: ClassVar[tuple[str, ...]] = ()
    uses_torch: ClassVar[bool] = False  # its threads can be limited only once it is imported
    instance_quantity: ClassVar[str] = "instance score"

    _device = cast(
        str | None, None
    )  # set by `use_device`, for the models that have it; it is no parameter, and no copy inherits it

    def fit(self, bags: Any, y: Any, groups: Any = None, validation: Any = None) -> Self:
        """Learn from `bags` (Bags, or a list of 2-D arrays) and their targets. Of two classes, the greater is positive.

        Bags that share a value in `groups` stay together in any inner folds. `validation` is a pair (bags, y) on which
        an epoch or a parameter may be chosen; it is never trained on.
        """
        for _ in self._stages(self._prepare(bags, y, groups, validation), 1):
            pass
        return self

    def decision_function(self, bags: Any) -> np.ndarray:
        """One score per bag; above 0 means positive."""
        return np.asarray(self._score(self._scaled(bags)), dtype=np.float64)

    def predict(self, bags: Any) -> np.ndarray:
        scores = self.decision_function(bags)
        if len(bad := np.flatnonzero(~np.isfinite(scores.reshape(len(scores), -1)).all(axis=1))):
            ids = getattr(bags, "ids", None)
            raise InputError(f"The score of bag {some(bad if ids is None else ids[bad])} is NaN or infinite.")
        answers = self._task.predict(scores)
        return answers if self.classes_ is None else self.classes_[answers]

    @property
    def instance_scores(self) -> Callable[[Any], np.ndarray]:
        """A function from bags to each instance's weight or score, bag after bag, for the models that have one."""
        if not hasattr(self, "_score_instances"):
            raise NotOffered("This model scores whole bags only. dpminn, attention and misvm score instances too.")
        return lambda bags: np.asarray(self._score_instances(self._scaled(bags)), dtype=np.float64)

    def estimate_memory(self, bags: Bags) -> float:
        return 5 * data_bytes(bags)

    def estimate_cost(self, bags: Bags) -> float:
        return 100.0 * bags.n_instances * bags.n_features

    def canonical(self) -> Self:
        """Of several settings that are one function, the one under which results are trained and stored."""
        return self

    def _fit(self, train: Examples) -> None:
        raise NotImplementedError

    def _stages(self, train: Examples, checkpoints: int) -> Iterator[Self]:
        """Train, yielding the model at most so many times. Only a method that learns in steps has more than one."""
        self._fit(train)
        yield self

    def _score(self, bags: Bags) -> np.ndarray:
        raise NotImplementedError

    @property
    def _task(self) -> Task:
        return TASKS[self.task_]

    def _own_class(self) -> type:
        """The class that the user would name."""
        return type(self)

    def _defaults(self) -> dict[str, Any]:
        return self.declared_defaults()

    def _parameter_rules(self) -> dict[str, Rule]:
        return self._rules

    def _takes_parameter(self, name: str) -> bool:
        return name in self.get_params(deep=False)

    def _check_parameters(self) -> None:
        for name, rule in self._parameter_rules().items():
            rule.check(getattr(self, name))

    def _fit_tiny(self, **shortest: Any) -> None:
        """Fit and score two tiny bags, which calls every kernel that the model uses."""
        bags = [np.ones((1, 1)), np.zeros((1, 1))]
        configured(self, **shortest).fit(bags, [1, 0]).decision_function(bags)

    def _prepare(self, bags: Any, y: Any, groups: Any = None, validation: Any = None) -> Examples:
        self._check_parameters()
        bags = as_bags(bags)
        y = _one_per_bag(y, bags, "label")
        self.task_ = task_of(y, bags.task).name
        y, self.classes_ = self._task.encode(y)
        check_memory(self, bags)
        self.n_features_in_, self.feature_names_ = bags.n_features, bags.feature_names
        numbered = self.classes_ is not None and self.classes_.tolist() == list(range(len(bags.class_names or ())))
        self.class_names_ = bags.class_names if numbered else None
        self.scaler_ = Scaler.fit(bags, self.scale, self.impute)
        if groups is not None:
            groups = np.unique(_one_per_bag(groups, bags, "group"), return_inverse=True)[1]
        if validation is not None:
            held, held_y = (validation, validation.labels) if isinstance(validation, Bags) else validation
            held = self._scaled(held)
            held_y = self._task.encode(_one_per_bag(held_y, held, "validation label"), self.classes_)[0]
            validation = Examples(held, held_y, self._task.weights(held_y, self.class_weight))
        return Examples(self._scaled(bags), y, self._task.weights(y, self.class_weight), groups, validation)

    def _scaled(self, bags: Any) -> Bags:
        check_is_fitted(self)
        bags = as_bags(bags)
        if self.feature_names_ and bags.feature_names and bags.feature_names != self.feature_names_:
            bags = match_columns(bags, self.feature_names_)
        if bags.n_features != self.n_features_in_:
            raise InputError(f"The model was trained on {self.n_features_in_} features; these have {bags.n_features}.")
        scaled = self.scaler_.transform(anonymous(bags))
        scaled.task = self.task_
        return scaled


def _one_per_bag(values: Any, bags: Bags, what: str) -> np.ndarray:
    values = np.asarray(values)
    if values.shape != (len(bags),):
        raise InputError(
            f"There are {len(bags)} bags, but the {what}s have shape {values.shape}. Give one {what} per bag."
        )
    return values


def match_columns(bags: Bags, names: list[str]) -> Bags:
    """The bags with their features in the order of `names`, whatever their letter case."""
    found = bags.feature_names or []
    fold = str.casefold if len({name.casefold() for name in names}) == len(names) else str
    places = {fold(name): index for index, name in enumerate(found)}
    missing = [name for name in names if fold(name) not in places]
    expected = set(map(fold, names))
    if missing or len(found) != len(names):
        extra = [name for name in found if fold(name) not in expected]
        raise InputError(
            f"The columns differ from the model's. Missing: {some(missing) or 'none'}. "
            f"Unknown: {some(extra) or 'none'}. Rename them, or leave the unknown ones out with --ignore-column."
        )
    order = np.array([places[fold(name)] for name in names])
    matched = mapped(bags, lambda matrix: as_matrix(matrix[:, order]))
    matched.feature_names = names
    return matched
