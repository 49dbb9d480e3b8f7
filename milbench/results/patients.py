"""A cell's scores, patient by patient."""

from dataclasses import replace

import numpy as np

from milbench.results.cell import Cell


def by_patient(cell: Cell) -> Cell | None:
    """The cell with one bag for each patient, in the order of their numbers. None if no patient has several bags.

    A patient's score is the mean of their test bags'. A patient whose bags differ in their targets is never tested, and
    a fold that holds no other patient is left out.
    """
    if cell.seeds:
        runs = [run for run in map(by_patient, cell.runs()) if run]
        seeds = {seed: run.folds for seed, run in zip(cell.seeds, runs, strict=False)}
        return replace(runs[0], seeds=seeds) if runs else None
    if cell.patients is None:
        return None
    numbers, first_bag, owner = np.unique(cell.patients, return_index=True, return_inverse=True)
    if len(numbers) == len(owner):
        return None
    labels = cell.labels[first_bag]
    is_mixed = np.bincount(owner, cell.labels != labels[owner]) > 0
    folds = {}
    for place, fold in cell.folds.items():
        tested, scores = patient_means(owner[fold.test], fold.scores)
        kept = ~is_mixed[tested]
        if not kept.any():
            continue
        trained = np.flatnonzero(np.bincount(owner[fold.train(len(owner))]))
        aside = np.delete(np.arange(len(numbers)), np.concatenate([trained, tested[kept]]))
        folds[place] = replace(fold, test=tested[kept], scores=scores[kept], train_size=len(trained), aside=aside)
    groups = None if cell.groups is None else cell.groups[first_bag]
    return replace(
        cell, labels=labels, groups=groups, patients=numbers, folds=folds, planned=len(folds), explanation=""
    )


def patient_means(patients: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct patients, sorted, and the mean of each one's scores or rows of them."""
    distinct, places = np.unique(patients, return_inverse=True)
    sums = np.zeros((len(distinct), *scores.shape[1:]))
    np.add.at(sums, places, scores)
    return distinct, (sums.T / np.bincount(places)).T


def count_tested(cell: Cell) -> int:
    """How many patients have a test bag."""
    if cell.patients is None or not cell.folds:
        return 0
    return len(np.unique(cell.patients[np.concatenate([fold.test for fold in cell.ordered()])]))
