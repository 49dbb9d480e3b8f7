"""What every model shares: parameters, input checks, scaling and the scikit-learn interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted

from milbench.bags import Bags, anonymous, as_bags, as_matrix, is_sparse, is_streamed, mapped, stored_values
from milbench.errors import InputError, WorkError, some
from milbench.folds import Split
from milbench.memory import available_memory
from milbench.models.parameters import Seed, rules
from milbench.models.scaling import Scaler


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Declared:
    """Annotated class attributes become constructor parameters, which the constructor only stores."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(cls, kw_only=True, eq=False, repr=False)


class Model(_Declared, ClassifierMixin, BaseEstimator):
    """A subclass implements `_fit` and `_score` on scaled bags. Its fitted state is arrays, so that it can be saved."""

    scale: Literal["auto", "standard", "none"] = "auto"
    impute: Literal["median"] | None = None
    class_weight: Literal["balanced"] | None = None
    random_state: Seed | None = 0

    paper: ClassVar[str] = ""
    departures: ClassVar[str] = ""
    grid: ClassVar[Mapping[str, Sequence[Any]]] = {}
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    # Raised whenever the same parameters would give other scores, so that stored results go stale.
    revision: ClassVar[int] = 1

    def fit(self, bags: Any, y: Any) -> Self:
        """Learn from `bags` (Bags, or a list of 2-D arrays) and their two classes. The greater class is positive."""
        self._fit(*self._prepare(bags, y))
        return self

    def decision_function(self, bags: Any) -> np.ndarray:
        """One score a bag; above 0 means positive."""
        return np.asarray(self._score(self._scaled(bags)), dtype=np.float64)

    def predict(self, bags: Any) -> np.ndarray:
        positive = self.decision_function(bags) > 0
        return self.classes_[positive.astype(int)]

    def instance_scores(self, bags: Any) -> np.ndarray:
        """Each instance's weight or score, bag after bag, for the models that have one."""
        return np.asarray(self._score_instances(self._scaled(bags)), dtype=np.float64)

    def _fit(self, bags: Bags, y: np.ndarray, weight: np.ndarray) -> None:
        raise NotImplementedError

    def _score(self, bags: Bags) -> np.ndarray:
        raise NotImplementedError

    def _score_instances(self, bags: Bags) -> np.ndarray:
        raise InputError("This model scores whole bags only. dpminn, attention and misvm score instances too.")

    def _canonical(self) -> Self:
        """Of several settings that are one function, the one under which results are trained and stored."""
        return self

    def _memory(self, bags: Bags) -> float:
        """Bytes that a fit needs, roughly."""
        return 5 * data_bytes(bags)

    def _cost(self, bags: Bags) -> float:
        """Multiplications in a fit, roughly: long cells are started first."""
        return 100.0 * bags.n_instances * bags.n_features

    def _fit_grouped(self, bags: Bags, y: np.ndarray, groups: np.ndarray | None) -> Self:
        """`fit`, for a model with inner folds of its own, which must keep each group together."""
        return self.fit(bags, y)

    def _inner_scores(self, bags: Bags, y: np.ndarray, splits: list[Split], memo: dict[str, Any]) -> np.ndarray:
        """Out-of-fold scores within the training bags. `memo` may keep work for later calls on the same bags."""
        scores = np.empty(len(y))
        for split in splits:
            scores[split.test] = self._with().fit(bags[split.train], y[split.train]).decision_function(bags[split.test])
        return scores

    def _fit_after_inner(self, bags: Bags, y: np.ndarray, memo: dict[str, Any]) -> Self:
        """`fit`, after this same object's `_inner_scores`."""
        return self.fit(bags, y)

    def _choices(self) -> dict[str, Any]:
        """What the fit decided that is worth storing and showing."""
        return {}

    def _compile(self) -> None:
        """Have any kernels compiled now, so that the workers find them in the cache."""

    def _warm_up(self, **shortest: Any) -> None:
        """Fit and score two tiny bags, which calls every kernel that the model uses."""
        bags = [np.ones((1, 1)), np.zeros((1, 1))]
        self._with(**shortest).fit(bags, [1, 0]).decision_function(bags)

    def _reseeded(self, seed: int) -> Self:
        """For one fit. The model's own `random_state` is added, so that it still tells two models apart."""
        return self._with(random_state=(seed + (self.random_state or 0)) % 2**32)

    def _with(self, **parameters: Any) -> Self:
        return clone(self).set_params(**parameters)

    def _search_grid(self) -> Mapping[str, Sequence[Any]]:
        return self.grid

    def _check_parameters(self) -> None:
        for name, rule in rules(type(self)).items():
            rule.check(getattr(self, name))

    def _check_memory(self, bags: Bags) -> None:
        if (needed := self._memory(bags)) > (free := available_memory()):
            raise WorkError(
                f"A fit would need about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. "
                "dpminn fits: it works on one bag at a time."
            )

    def _prepare(self, bags: Any, y: Any) -> tuple[Bags, np.ndarray, np.ndarray]:
        self._check_parameters()
        bags, y = as_bags(bags), np.asarray(y)
        if y.shape != (len(bags),):
            raise InputError(f"There are {len(bags)} bags, but the labels have shape {y.shape}. Give one label a bag.")
        self.classes_, binary = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2 or (y != y).any():
            raise InputError(f"Training needs two classes, but the labels are {self.classes_[:5].tolist()}.")
        self._check_memory(bags)
        self.n_features_in_, self.feature_names_ = bags.n_features, bags.feature_names
        self.class_names_ = bags.class_names if self.classes_.tolist() == [0, 1] else None
        self.scaler_ = Scaler.fit(bags, self.scale, self.impute)
        return self.scaler_.transform(anonymous(bags)), binary, compute_sample_weight(self.class_weight, binary)

    def _scaled(self, bags: Any) -> Bags:
        check_is_fitted(self)
        bags = as_bags(bags)
        if self.feature_names_ and bags.feature_names and bags.feature_names != self.feature_names_:
            bags = match_columns(bags, self.feature_names_)
        if bags.n_features != self.n_features_in_:
            raise InputError(f"The model was trained on {self.n_features_in_} features; these have {bags.n_features}.")
        return self.scaler_.transform(anonymous(bags))

    def _seed(self) -> int:
        """A seed in the range that every library takes."""
        return int(np.random.default_rng(self.random_state).integers(2**31))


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


def data_bytes(bags: Bags) -> float:
    return 3.0 * stored_values(bags.instances).nbytes if is_sparse(bags) else dense_bytes(bags)


def dense_bytes(bags: Bags) -> float:
    return 4.0 * bags.n_instances * bags.n_features


def resident_bytes(bags: Bags) -> float:
    """The data that a model which takes a bag at a time holds in memory."""
    return 4.0 * float(bags.sizes.max()) * bags.n_features if is_streamed(bags) else data_bytes(bags)
