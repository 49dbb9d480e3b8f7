"""What a benchmark relies on in any model, as a test that a user can run on their own."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from milbench.models.parsing import choose_models


def _easy_bags(count: int, rng: np.random.Generator, features: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Half of a positive bag's instances lie far out along every feature."""
    labels = np.arange(count) % 2
    bags = [rng.normal(size=(rng.integers(4, 9), features)) for _ in labels]
    for bag, label in zip(bags, labels, strict=True):
        bag[::2] += 4 * label
    return bags, labels


def check_model(model: Any, features: int = 6) -> None:
    """Raise AssertionError unless `model` (a name, class or estimator) keeps the contract. It is fitted a few times.

    scikit-learn can clone and cross-validate it; a seed repeats; a score above 0 means positive; a bag's score depends
    neither on the order of its instances nor on the bags scored with it; and bags of one instance work.
    """
    rng = np.random.default_rng(0)
    (train, y), (test, _) = _easy_bags(30, rng, features), _easy_bags(12, rng, features)
    for spec in choose_models([model]):
        fitted = clone(spec.model).fit(train, y)
        scores = fitted.decision_function(test)
        lone = [bag[:1] for bag in train]

        def same(others: np.ndarray, scores: np.ndarray = scores) -> bool:
            return bool(np.allclose(others, scores, rtol=1e-3, atol=1e-3 * np.abs(scores).max()))

        clauses = {
            "its scores must be finite": np.isfinite(scores).all(),
            "a score above 0 must mean positive, on easy training bags": fitted.score(train, y) > 0.5,
            "the same seed must give the same scores": np.array_equal(
                clone(spec.model).fit(train, y).decision_function(test), scores
            ),
            "a bag's score must not depend on the order of its instances": same(
                fitted.decision_function([rng.permutation(bag) for bag in test])
            ),
            "a bag's score must not depend on the bags scored with it": same(
                np.concatenate([fitted.decision_function([bag]) for bag in test])
            ),
            "bags of one instance must work": np.isfinite(
                [fitted.decision_function(lone), clone(spec.model).fit(lone, y).decision_function(train)]
            ).all(),
            "cross_val_score must work": np.isfinite(
                cross_val_score(spec.model, train, y, cv=2, scoring="roc_auc", error_score="raise")
            ).all(),
        }
        if broken := [clause for clause, holds in clauses.items() if not holds]:
            raise AssertionError(f"{spec.name} breaks the contract: {'; '.join(broken)}.")
