"""What a benchmark relies on in any model, as a test that a user can run on their own."""

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from milbench.bags import Bags
from milbench.errors import unknown_name
from milbench.models.base import Model
from milbench.models.specs.parsing import choose_models
from milbench.tasks import TASKS, Task

LEVELS = 6  # of the targets; a multiple of each example's number of classes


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
    """The coordinates travel as columns, so that they follow their instances through shuffles and folds."""
    return Bags.from_arrays([bag[:, :-2] for bag in arrays], coords=np.concatenate(arrays)[:, -2:])


def check_model(model: object, features: int = 6, task: str | None = None) -> None:
    """Check that a model keeps the contract. It is fitted a few times, on small bags.

    scikit-learn can clone and cross-validate it; a seed repeats; its scores point the right way; a bag's score depends
    neither on the order of its instances nor on the bags scored with it; and bags of one instance work.

    Args:
        model: A name such as "mine.py:Net:epochs=5", a class or an estimator.
        features: The number of features of the bags.
        task: The task's name. By default, the first that the model takes.

    Returns:
        Nothing, if all is well.

    Raises:
        AssertionError: It names each clause that the model breaks.

    Example:
        >>> import milbench
        >>> milbench.check_model("probe:C=1", task="regression")
    """
    if task is not None and task not in TASKS:
        raise unknown_name("task", task, TASKS)
    for spec in choose_models([model]):
        clauses = _clauses(spec.model, features, TASKS[task or spec.model.supported_tasks()[0]])
        broken = [clause for clause, holds in clauses.items() if not holds]
        if broken:
            raise AssertionError(f"{spec.name} breaks the contract: {'; '.join(broken)}.")


def _clauses(model: Model, features: int, task: Task) -> dict[str, bool]:
    """Each clause of the contract, and whether it holds."""
    rng = np.random.default_rng(0)
    train_arrays, y = _easy_bags(30, rng, features, task)
    test_arrays, _ = _easy_bags(12, rng, features, task)
    train = _placed(train_arrays)
    test = _placed(test_arrays)

    fitted = clone(model).fit(train, y)
    scores = fitted.decision_function(test)
    if not _finite(scores):
        return {"its scores must be finite": False}
    clauses = {}

    weights = np.ones(len(y))
    merit = task.merit(y, fitted.decision_function(train), weights)[0]
    trivial_merit = task.merit(y, np.array([task.trivial_score(y)] * len(y)), weights)[0]
    clauses[f"{task.meaning_of_scores}, on easy training bags"] = merit > trivial_merit

    repeated = clone(model).fit(train, y).decision_function(test)
    clauses["the same seed must give the same scores"] = np.array_equal(repeated, scores)

    if not model.order_matters:
        shuffled = fitted.decision_function(_placed([rng.permutation(bag) for bag in test_arrays]))
        clauses["a bag's score must not depend on the order of its instances"] = _close(shuffled, scores)

    one_by_one = np.concatenate([fitted.decision_function(_placed([bag])) for bag in test_arrays])
    clauses["a bag's score must not depend on the bags scored with it"] = _close(one_by_one, scores)

    singletons = _placed([bag[:1] for bag in train_arrays])
    of_singletons = fitted.decision_function(singletons)
    after_singletons = clone(model).fit(singletons, y).decision_function(train)
    clauses["bags of one instance must work"] = _finite(of_singletons) and _finite(after_singletons)

    pipeline = make_pipeline(FunctionTransformer(_placed), model)
    by_fold = cross_val_score(pipeline, train_arrays, y, cv=KFold(2), error_score="raise")
    clauses["cross_val_score must work"] = _finite(by_fold)
    return clauses


def _finite(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all())


def _close(others: np.ndarray, scores: np.ndarray) -> bool:
    """Within what float32 sums in another order can explain."""
    return bool(np.allclose(others, scores, rtol=1e-3, atol=1e-3 * np.abs(scores).max()))
