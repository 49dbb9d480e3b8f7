"""What a benchmark relies on in any model, as a test that a user can run on their own."""

from collections.abc import Callable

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
SMALL_BAGS = range(4, 9)  # their numbers of instances

FINITE = "its scores must be finite"
SAME_SEED = "the same seed must give the same scores"
ANY_ORDER = "a bag's score must not depend on the order of its instances"
ANY_COMPANY = "a bag's score must not depend on the bags scored with it"
ONE_INSTANCE = "bags of one instance must work"
CROSS_VALIDATES = "cross_val_score must work"


def easy_bags(
    count: int, rng: np.random.Generator, features: int, sizes: range, task: Task
) -> tuple[list[np.ndarray], np.ndarray]:
    """Half of a bag's instances lie far out along every feature, the further the higher its target.

    The last two columns are the coordinates.
    """
    y, heights = task.example(np.arange(count) % LEVELS)
    bags = [rng.normal(size=(rng.integers(sizes.start, sizes.stop), features)) for _ in y]
    for bag, height in zip(bags, heights, strict=True):
        bag[::2] += 4 * height
    return [np.column_stack([bag, rng.random((len(bag), 2))]) for bag in bags], y


def placed(arrays: list[np.ndarray]) -> Bags:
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
    examination = Examination(model, features, SMALL_BAGS, task)
    if not examination.is_finite():
        return {FINITE: False}
    return {clause: holds() for clause, holds in examination.clauses().items()}


class Examination:
    """A model, fitted on easy bags, and a test of each clause of the contract."""

    def __init__(self, model: Model, features: int, sizes: range, task: Task) -> None:
        self.model = model
        self.task = task
        self.right_way = f"{task.meaning_of_scores}, on easy training bags"  # the one clause that depends on the task
        self.rng = np.random.default_rng(0)
        self.train_arrays, self.y = easy_bags(30, self.rng, features, sizes, task)
        self.test_arrays, _ = easy_bags(12, self.rng, features, sizes, task)
        self.train = placed(self.train_arrays)
        self.test = placed(self.test_arrays)
        self.fitted = clone(model).fit(self.train, self.y)
        self.scores = self.fitted.decision_function(self.test)

    def clauses(self) -> dict[str, Callable[[], bool]]:
        return {
            self.right_way: self.beats_the_trivial_answer,
            SAME_SEED: self.repeats,
            ANY_ORDER: self.ignores_order,
            ANY_COMPANY: self.scores_alike_alone,
            ONE_INSTANCE: self.takes_one_instance,
            CROSS_VALIDATES: self.cross_validates,
        }

    def is_finite(self) -> bool:
        return _finite(self.scores)

    def beats_the_trivial_answer(self) -> bool:
        weights = np.ones(len(self.y))
        merit = self.task.merit(self.y, self.fitted.decision_function(self.train), weights)[0]
        trivial_scores = np.array([self.task.trivial_score(self.y)] * len(self.y))
        return merit > self.task.merit(self.y, trivial_scores, weights)[0]

    def repeats(self) -> bool:
        repeated = clone(self.model).fit(self.train, self.y).decision_function(self.test)
        return np.array_equal(repeated, self.scores)

    def ignores_order(self) -> bool:
        if self.model.order_matters:
            return True
        shuffled = placed([self.rng.permutation(bag) for bag in self.test_arrays])
        return _close(self.fitted.decision_function(shuffled), self.scores)

    def scores_alike_alone(self) -> bool:
        one_by_one = [self.fitted.decision_function(placed([bag])) for bag in self.test_arrays]
        return _close(np.concatenate(one_by_one), self.scores)

    def ignores_other_bags_values(self) -> bool:
        """Every bag keeps its place and size, so a model that scores at random draws the same numbers for it."""
        altered = [bag if place % 2 else 2 * bag + 3 for place, bag in enumerate(self.test_arrays)]
        return _close(self.fitted.decision_function(placed(altered))[1::2], self.scores[1::2])

    def takes_one_instance(self) -> bool:
        singletons = placed([bag[:1] for bag in self.train_arrays])
        of_singletons = self.fitted.decision_function(singletons)
        after_singletons = clone(self.model).fit(singletons, self.y).decision_function(self.train)
        return _finite(of_singletons) and _finite(after_singletons)

    def cross_validates(self) -> bool:
        pipeline = make_pipeline(FunctionTransformer(placed), self.model)
        return _finite(cross_val_score(pipeline, self.train_arrays, self.y, cv=KFold(2), error_score="raise"))


def _finite(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all())


def _close(others: np.ndarray, scores: np.ndarray) -> bool:
    """Within what float32 sums in another order can explain."""
    return bool(np.allclose(others, scores, rtol=1e-3, atol=1e-3 * np.abs(scores).max()))
