"""What a fitted model says of each instance: its own scores, or its score for a bag of that instance alone."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from milbench.bags import Bags, offsets_of, pieces
from milbench.errors import InputError
from milbench.matrices import Matrix, stack
from milbench.models.contract import NotOffered, ScoresInBatches, ScoresInstances, offers
from milbench.tasks import TASKS

Kind = Literal["own", "single"]

# One call of the model gets at most so many bags, and so many values as if they were dense, unless one bag has more.
BAGS_PER_CALL = 4096
VALUES_PER_CALL = 2**23


class CannotExplain(InputError):
    """The model has no explanation of this kind for these bags. Its bag scores are not in doubt."""


class Explanation(NamedTuple):
    values: np.ndarray  # one per instance, bag after bag
    # A higher signed value speaks for the positive class, a higher target or a higher risk; of several classes, for the
    # one that its bag is given. A higher unsigned value only says that the instance counts for more.
    is_signed: bool


def explain(model: Any, bags: Bags, kind: Kind, bag_scores: np.ndarray) -> Explanation:
    """`bag_scores` are the model's `decision_function` of these bags."""
    if kind == "own":
        return own_scores(model, bags)
    scores = single_scores(model, bags)
    if scores.ndim == 2:
        bag_classes = TASKS[model.task_].predict(bag_scores)
        scores = lead_of_class(scores, np.repeat(bag_classes, bags.sizes))
    return Explanation(scores, is_signed=True)


def lead_of_class(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each row of (rows, classes), how far its own class is ahead of the best other. Above 0, it is the answer."""
    is_own = np.arange(scores.shape[1]) == classes[:, None]
    return scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)


def check_own_scores(model: Any) -> None:
    """As far as that can be known without bags: a torch module shows it only by what it returns."""
    if not offers(model, ScoresInstances):
        raise CannotExplain(
            "This model scores whole bags only. --explain single scores each instance as a bag of its own."
        )


def own_scores(model: Any, bags: Bags) -> Explanation:
    check_own_scores(model)
    try:
        values = model.instance_scores(bags)
    except NotOffered as error:
        raise CannotExplain(f"{error} Or use --explain single.") from error
    return Explanation(values, model.instance_scores_are_signed)


def single_scores(model: Any, bags: Bags) -> np.ndarray:
    """The `decision_function` of a bag of each instance alone, with its coordinates. Several classes give rows."""
    scorer = _batch_scorer(model)
    scores = np.concatenate([_scores_alone(scorer, model, bags, singles) for singles in _single_bags(bags)])
    rows = scores.reshape(len(scores), -1)
    undefined = int((~np.isfinite(rows).all(axis=1)).sum())
    if undefined:
        raise _cannot_score_one(model, f"its score is NaN or infinite for {undefined:,} of these {len(rows):,}")
    is_constant = (np.ptp(rows, axis=0) <= 1e-6 * np.abs(rows).max(axis=0)).all()  # but for rounding
    if is_constant and len(rows) > 1:
        raise _cannot_score_one(model, f"it gives each of these {len(rows):,} the same score")
    return scores


def subset_scores(model: Any, bags: Bags, subsets: Iterable[tuple[int, np.ndarray]]) -> np.ndarray:
    """The `decision_function` of each subset: a bag's place, and the places within it of the instances that it keeps.

    It is quickest where the subsets of one bag follow each other, and many have one size.
    """
    scorer = _batch_scorer(model)
    return np.concatenate([scorer.decision_function(reduced) for reduced in _reduced_bags(bags, subsets)])


def _batch_scorer(model: Any) -> Any:
    return model.in_batches() if offers(model, ScoresInBatches) else model


def _scores_alone(scorer: Any, model: Any, bags: Bags, singles: Bags) -> np.ndarray:
    try:
        return scorer.decision_function(singles)
    except MemoryError:
        raise
    except Exception as error:
        model.decision_function(bags[:1])  # a fault that a whole bag has too is not one of single instances
        message = " ".join(str(error).split()).rstrip(".")  # without its notes, whose remedies are for other faults
        raise _cannot_score_one(model, f"it fails with {type(error).__name__}: {message}") from error


def _cannot_score_one(model: Any, cause: str) -> CannotExplain:
    remedy = " If it has instance scores of its own, use --explain own." if offers(model, ScoresInstances) else ""
    return CannotExplain(f"The model cannot score an instance alone, as --explain single needs: {cause}.{remedy}")


def _single_bags(bags: Bags) -> Iterator[Bags]:
    per_call = int(np.clip(VALUES_PER_CALL // bags.n_features, 1, BAGS_PER_CALL))
    first_row = 0
    for piece in pieces(bags):
        for start in range(0, piece.shape[0], per_call):
            instances = piece[start : start + per_call]
            count = instances.shape[0]
            yield _like(bags, instances, np.arange(count + 1), first_row + np.arange(count))
            first_row += count


def _reduced_bags(bags: Bags, subsets: Iterable[tuple[int, np.ndarray]]) -> Iterator[Bags]:
    offsets = bags.offsets
    matrices: list[Matrix] = []
    rows: list[np.ndarray] = []
    values = 0
    last_read = None
    for place, kept in subsets:
        needed = len(kept) * bags.n_features
        if rows and (len(rows) == BAGS_PER_CALL or values + needed > VALUES_PER_CALL):
            yield _joined(bags, matrices, rows)
            matrices = []
            rows = []
            values = 0
        if place != last_read:
            instances = bags[[place]].instances  # unlike bags[place], it stays sparse
            last_read = place
        matrices.append(instances[kept])
        rows.append(offsets[place] + kept)
        values += needed
    if rows:
        yield _joined(bags, matrices, rows)


def _joined(bags: Bags, matrices: list[Matrix], rows: list[np.ndarray]) -> Bags:
    return _like(bags, stack(matrices), offsets_of([len(own) for own in rows]), np.concatenate(rows))


def _like(bags: Bags, instances: Matrix, offsets: np.ndarray, rows: np.ndarray) -> Bags:
    """New bags of these `rows` of the old ones, with only what a model may see."""
    return Bags(
        instances,
        offsets,
        coords=None if bags.coords is None else bags.coords[rows],
        feature_names=bags.feature_names,
        class_names=bags.class_names,
        task=bags.task,
    )
