"""Cross-validation folds. They are shuffled by SHA-256, so no library's version can move them."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milbench.errors import InputError

MAX_FITS = 100_000
NO_BAGS = np.empty(0, np.int64)


@dataclass(frozen=True, order=True)
class Protocol:
    folds: int = 10
    repeats: int = 5
    seed: int = 0

    def check(self) -> None:
        if self.folds < 2 or self.repeats < 1 or self.folds * self.repeats > MAX_FITS:
            raise InputError(f"Use at least 2 folds and 1 repeat, and at most {MAX_FITS:,} fits a cell.")

    def __str__(self) -> str:
        return f"{self.repeats} x {self.folds} folds, seed {self.seed}"


class Split(NamedTuple):
    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray = NO_BAGS  # for choosing an epoch or a parameter; neither trained on nor tested


def draw(*key: object) -> int:
    """A 64-bit random number that depends on `key` alone."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, key)).encode()).digest()[:8], "big")


def make_splits(labels: np.ndarray, protocol: Protocol, groups: np.ndarray | None = None) -> list[Split]:
    """Stratified folds. With `groups`, a group's bags share a fold, and the classes are as even as that allows."""
    protocol.check()
    for label, name in enumerate(("negative", "positive")):
        if (count := int((labels == label).sum())) < protocol.folds:
            remedy = f"Use --folds {count} or fewer." if count > 1 else "Cross-validation needs at least 2."
            raise InputError(f"There are {count} {name} bags, fewer than the {protocol.folds} folds. {remedy}")
    splits = []
    for repeat in range(protocol.repeats):
        order = np.argsort(np.array([draw(protocol.seed, repeat, bag) for bag in range(len(labels))], np.uint64))
        if groups is None:
            fold_of = np.empty(len(labels), int)
            # Dealt like cards, one class after the other, so that the folds' sizes are even too.
            fold_of[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % protocol.folds
        else:
            fold_of = _deal_groups(labels, groups, order, protocol.folds)
        for fold in range(protocol.folds):
            splits.append(Split(repeat, fold, np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)))
            if len(set(labels[splits[-1].train])) < 2:
                raise InputError("One group holds every bag of a class, so its fold has none to train on.")
    return splits


def _deal_groups(labels: np.ndarray, groups: np.ndarray, order: np.ndarray, folds: int) -> np.ndarray:
    """Largest group first, each to the fold that has least of the classes that it brings."""
    members: dict[str, list[int]] = {}
    for bag in order:
        members.setdefault(groups[bag], []).append(bag)
    if len(members) < folds:
        raise InputError(f"There are {len(members)} groups, fewer than the {folds} folds. Use fewer --folds.")
    fold_of, held, totals = np.empty(len(labels), int), np.zeros((folds, 2), np.int64), np.bincount(labels)
    for bags in sorted(members.values(), key=len, reverse=True):
        brought = np.bincount(labels[bags], minlength=2)
        fold = np.lexsort((held.sum(axis=1), held @ (brought * totals[::-1] ** 2)))[0]
        fold_of[bags] = fold
        held[fold] += brought
    return fold_of


def splits_digest(splits: list[Split], groups: np.ndarray | None) -> str:
    """Covers the groups too, since they shape any inner folds."""
    digest = hashlib.sha256(
        b"" if groups is None else np.unique(groups, return_inverse=True)[1].astype("<i8").tobytes()
    )
    for split in splits:
        digest.update(
            np.concatenate([[split.repeat, split.fold, len(split.train)], split.train, split.test]).astype("<i8").data
        )
        if len(split.validation):
            digest.update(b"validation" + split.validation.astype("<i8").tobytes())
    return digest.hexdigest()
