"""Cross-validation folds. They are shuffled by SHA-256, so no library's version can move them."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milbench.errors import InputError
from milbench.tasks import Task, task_of

MAX_FITS = 100_000
NO_BAGS = np.empty(0, np.int64)


@dataclass(frozen=True, order=True)
class CrossValidation:
    """How many splits a cell has, and the seed of their draw and of every fit."""

    folds: int = 10
    repeats: int = 5
    seed: int = 0

    def check(self) -> None:
        if self.folds < 2 or self.repeats < 1 or self.folds * self.repeats > MAX_FITS:
            raise InputError(f"Use at least 2 folds and 1 repeat, and at most {MAX_FITS:,} fits per cell.")

    def __str__(self) -> str:
        if self.folds == self.repeats == 1:
            return f"one fixed test set, seed {self.seed}"
        return f"{self.repeats} x {self.folds} folds, seed {self.seed}"


class Split(NamedTuple):
    """The bags on each side of one fit, by their places in the dataset."""

    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray = NO_BAGS  # for choosing an epoch or a parameter; neither trained on nor tested


def draw(*key: object) -> int:
    """A 64-bit random number that depends on `key` alone."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, key)).encode()).digest()[:8], "big")


def make_splits(
    y: np.ndarray,
    protocol: CrossValidation,
    groups: np.ndarray | None = None,
    task: Task | None = None,
    class_names: Sequence[str] | None = None,
) -> list[Split]:
    """Stratified folds. With `groups`, a group's bags share a fold, and the strata are as even as that allows."""
    protocol.check()
    task = task or task_of(y)
    _check_enough_for_folds(y, protocol.folds, groups, task, class_names)
    strata = task.strata(y)
    splits = []
    for repeat in range(protocol.repeats):
        draws = np.array([draw(protocol.seed, repeat, bag) for bag in range(len(y))], np.uint64)
        order = np.argsort(draws)
        if groups is None:
            fold_of = _deal_bags(strata, order, protocol.folds)
        else:
            fold_of = _deal_groups(strata, groups, order, protocol.folds)
        for fold in range(protocol.folds):
            train = np.flatnonzero(fold_of != fold)
            lack = task.lack(y, train)
            if lack:
                raise InputError(f"A fit needs {lack}, but one fold holds them all, as one group or as too few bags.")
            splits.append(Split(repeat, fold, train, test=np.flatnonzero(fold_of == fold)))
    return splits


def _check_enough_for_folds(
    y: np.ndarray, folds: int, groups: np.ndarray | None, task: Task, class_names: Sequence[str] | None
) -> None:
    count, kind = task.scarcest(y, np.arange(len(y)), class_names)
    if count < folds:
        counted = f"{count} {kind}".strip()
        raise InputError(f"There are {counted} bags, fewer than the {folds} folds. {_fewer_folds(count)}")
    if groups is None or not task.every_fold_needs_the_scarcest:
        return
    count, kind = task.scarcest(y, groups, class_names)
    if count < folds:
        bags = f"{kind} bags".strip()
        raise InputError(
            f"The {bags} come from {count} patients or groups, fewer than the {folds} folds. {_fewer_folds(count)}"
        )


def _fewer_folds(count: int) -> str:
    return (
        f"Use --folds {count} or fewer."
        if count > 1
        else "Cross-validation needs at least 2, and --where leaves out a class."
    )


def inner_splits(y: np.ndarray, groups: np.ndarray | None, seed: int, task: Task, folds: int = 3) -> list[Split]:
    """Folds within the training bags; fewer of them where a class, or the groups, would not fill them."""
    count, kind = task.scarcest(y, np.arange(len(y)) if groups is None else groups)
    if count < 2:
        raise InputError(
            f"Inner cross-validation needs {f'two {kind}'.strip()} training bags, or groups, at least (classes count "
            "from 0). Leave out so rare a kind with --where, merge it with --column, or use a model that tunes "
            "nothing, such as stats-forest."
        )
    return make_splits(y, CrossValidation(min(folds, count), 1, seed), groups, task)


def validation_bags(y: np.ndarray, groups: np.ndarray | None, seed: int, task: Task, share: float) -> np.ndarray:
    """Whether each bag is in a stratified share of the groups. The rest keep a group of every stratum."""
    strata = task.strata(y)
    owner = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    members = np.split(np.argsort(owner, kind="stable"), np.bincount(owner).cumsum()[:-1])
    order = sorted(range(len(members)), key=lambda group: (strata[members[group][0]], draw("validation", seed, group)))
    count = round(share * len(members))
    held = np.zeros(len(y), bool)
    left = np.bincount(strata)
    # Evenly spaced places in an order that is sorted by stratum give each stratum its share.
    for place in (np.arange(count) + 0.5) * len(members) / max(count, 1):
        bags = members[order[int(place)]]
        taken = np.bincount(strata[bags], minlength=len(left))
        if (taken < left)[taken > 0].all():
            held[bags] = True
            left = left - taken
    return held


def _deal_bags(strata: np.ndarray, order: np.ndarray, folds: int) -> np.ndarray:
    """Each bag's fold. They are dealt like cards, one stratum after the other, so that the sizes are even too."""
    by_stratum = order[np.argsort(strata[order], kind="stable")]
    fold_of = np.empty(len(strata), int)
    fold_of[by_stratum] = np.arange(len(strata)) % folds
    return fold_of


def _deal_groups(strata: np.ndarray, groups: np.ndarray, order: np.ndarray, folds: int) -> np.ndarray:
    """Largest group first, each to the fold that has least of the strata that it brings."""
    members: dict[str, list[int]] = {}
    for bag in order:
        members.setdefault(groups[bag], []).append(bag)
    if len(members) < folds:
        remedy = (
            _fewer_folds(len(members))
            if len(members) > 1
            else "If that is no patient, use --patient-column none, or another --group-column."
        )
        raise InputError(f"There are {len(members)} groups, fewer than the {folds} folds. {remedy}")
    # A bag counts by the inverse square of its stratum's size, in whole numbers so that no rounding decides a tie.
    totals = Counter(strata.tolist())
    worth = {stratum: (math.prod(totals.values()) // total) ** 2 for stratum, total in totals.items()}
    fold_of = np.empty(len(strata), int)
    held = [Counter[int]() for _ in range(folds)]
    for bags in sorted(members.values(), key=len, reverse=True):
        brought = strata[bags].tolist()
        loads = [(sum(counts[stratum] * worth[stratum] for stratum in brought), counts.total()) for counts in held]
        fold = loads.index(min(loads))
        fold_of[bags] = fold
        held[fold].update(brought)
    return fold_of


def splits_digest(splits: list[Split], groups: np.ndarray | None) -> str:
    """Covers the groups too, since they shape any inner folds."""
    digest = hashlib.sha256()
    if groups is not None:
        group_numbers = np.unique(groups, return_inverse=True)[1]
        digest.update(group_numbers.astype("<i8").tobytes())
    for split in splits:
        numbers = np.concatenate([[split.repeat, split.fold, len(split.train)], split.train, split.test])
        digest.update(numbers.astype("<i8").tobytes())
        if len(split.validation):
            digest.update(b"validation" + split.validation.astype("<i8").tobytes())
    return digest.hexdigest()
