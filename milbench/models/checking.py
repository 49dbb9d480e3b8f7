"""What a benchmark relies on in any model, as a test that a user can run on their own."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from milbench.bags import Bags
from milbench.errors import unknown_name
from milbench.models.specs.parsing import choose_models
from milbench.tasks import TASKS, Task

LEVELS = 6


def _easy_bags(count: int, rng: np.random.Generator, features: int, task: Task) -> tuple[list[np.ndarray], np.ndarray]:
    """Half of a bag's instances lie far out along every feature, the further the higher its target.

    The last two columns are the coordinates.
    """
    y, heights = task.example(np.arange(count) % LEVELS)
    bags = [rng.normal(size=(rng.integers(4, 9), features)) for _ in y]
    for bag, height in zip(bags, heights, strict=True):
        bag[::2] += 4 * height
    return [np.column_stack([bag, rng.random((len(bag), 2))]) for bag in bags], y


def _placed(arrays: list[np.ndarray]) -> Bags:
    return Bags.from_arrays([bag[:, :-2] for bag in arrays], coords=np.concatenate(arrays)[:, -2:])


def check_model(model: Any, features: int = 6, task: str | None = None) -> None:
    """Raise AssertionError unless `model` (a name, class or estimator) keeps the contract. It is fitted a few times.

    scikit-learn can clone and cross-validate it; a seed repeats; its scores point the right way; a bag's score depends
    neither on the order of its instances nor on the bags scored with it; and bags of one instance work.
    `task` defaults to the first that the model takes.
    """
    if task is not None and task not in TASKS:
        raise unknown_name("task", task, TASKS)
    for spec in choose_models([model]):
        clauses = _clauses(spec.model, features, TASKS[task or spec.model.supported_tasks()[0]])
        if broken := [clause for clause, holds in clauses.items() if not holds]:
            raise AssertionError(f"{spec.name} breaks the contract: {'; '.join(broken)}.")


def _clauses(model: Any, features: int, task: Task) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    (arrays, y), (test_arrays, _) = _easy_bags(30, rng, features, task), _easy_bags(12, rng, features, task)
    train, test, lone = _placed(arrays), _placed(test_arrays), _placed([bag[:1] for bag in arrays])
    fitted = clone(model).fit(train, y)
    scores = fitted.decision_function(test)
    if not np.isfinite(scores).all():
        return {"its scores must be finite": False}

    def same(others: np.ndarray) -> bool:
        return bool(np.allclose(others, scores, rtol=1e-3, atol=1e-3 * np.abs(scores).max()))

    trivial = np.array([task.trivial_score(y)] * len(y))
    merits = [task.merit(y, own, np.ones(len(y)))[0] for own in (fitted.decision_function(train), trivial)]
    return {
        f"{task.meaning_of_scores}, on easy training bags": merits[0] > merits[1],
        "the same seed must give the same scores": np.array_equal(
            clone(model).fit(train, y).decision_function(test), scores
        ),
        "a bag's score must not depend on the order of its instances": model.order_matters
        or same(fitted.decision_function(_placed([rng.permutation(bag) for bag in test_arrays]))),
        "a bag's score must not depend on the bags scored with it": same(
            np.concatenate([fitted.decision_function(_placed([bag])) for bag in test_arrays])
        ),
        "bags of one instance must work": np.isfinite(
            [fitted.decision_function(lone), clone(model).fit(lone, y).decision_function(train)]
        ).all(),
        "cross_val_score must work": np.isfinite(
            cross_val_score(
                make_pipeline(FunctionTransformer(_placed), model), arrays, y, cv=KFold(2), error_score="raise"
            )
        ).all(),
    }
