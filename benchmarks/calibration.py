"""How often a 95% interval misses the truth, and how often a 5% test finds a difference that is not there.

    python benchmarks/calibration.py [--seed N] [--scale SHARE] [--only TEXT]

Cohorts are simulated, a linear learner is fitted on milbench's own folds, and milbench's own code gives the intervals
and p-values. A bag's features are its signal plus Gaussian effects of its hospital, its patient and itself, so each
fitted model's true figure on new hospitals and patients is known. The truth of a cell is the mean over its fits.

The two models of a test see two independent copies of the features, and so are equally good. On a fixed test set the
question is about two fitted models, so there they have the same weights too.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from milbench.errors import InputError
from milbench.folds import CrossValidation, Split, make_splits
from milbench.identities import DatasetId, ModelId
from milbench.report.statistics.comparisons import p_value
from milbench.results.cell import Cell, FoldResult
from milbench.results.evidence import Evidence, evidence_of, lack_of_evidence, samples_of, sampling_errors
from milbench.results.uncertainty import interval_of
from milbench.tasks import METRICS, TASKS
from milbench.tasks.survival import concordance, outcomes

FEATURES = 10
SIGNALS = (0.0, 0.6, 1.2)  # true AUCs of 0.5, and of about 0.75 and 0.95
COHORTS_PER_LAYOUT = 4  # making folds is slow, so this many cohorts share their targets and folds
TRAINING_PATIENTS = 100  # beside a fixed test set
MEASURED = {"binary": ("accuracy", "auc"), "regression": ("rmse", "mae"), "survival": ("c-index",)}


class Design(NamedTuple):
    splitting: str  # "folds", "drawn" or "fixed"
    patients: int = 120  # for a fixed test set, those in it
    bags_each: int = 1
    hospitals: int = 0
    folds: int = 1
    repeats: int = 1
    task: str = "binary"
    least_squares: bool = False  # in place of the cheap learner, whose predictions are not to scale
    cohorts: int = 600  # for each strength of signal

    def __str__(self) -> str:
        unit = f"{self.patients} patients" if self.bags_each > 1 else f"{self.patients} bags"
        if self.hospitals:
            unit = f"{self.hospitals} hospitals"
        splits = {"folds": f"{self.repeats} x {self.folds} folds", "drawn": f"{self.repeats} drawn splits"}
        learner = ", least squares" if self.least_squares else ""
        return f"{self.task}{learner} | {unit} | {splits.get(self.splitting, 'fixed test set')}"


class Layout(NamedTuple):
    """All of a cohort but its features."""

    y: np.ndarray
    latent: np.ndarray  # what the features carry of each bag's target
    patients: np.ndarray
    hospitals: np.ndarray
    groups: np.ndarray | None
    splits: list[Split]


def designs() -> Iterator[Design]:
    for repeats in (1, 5):
        for folds in (2, 5, 10):
            yield Design("folds", folds=folds, repeats=repeats)
            yield Design("folds", 60, 3, folds=folds, repeats=repeats)
        for hospitals, folds in ((3, 2), (3, 3), (5, 5), (10, 2), (10, 5), (10, 10), (20, 2), (20, 5), (20, 10)):
            yield Design("folds", 200, 2, hospitals, folds, repeats)
    for repeats in (10, 50):
        yield Design("drawn", repeats=repeats)
        yield Design("drawn", 60, 3, repeats=repeats)
    yield Design("fixed", 30, cohorts=300)
    yield Design("fixed", 30, 3, cohorts=300)
    yield Design("fixed", 300, cohorts=100)
    for task in ("regression", "survival"):
        yield Design("folds", folds=5, task=task, cohorts=300)
        yield Design("folds", folds=10, repeats=5, task=task, cohorts=300)
        yield Design("fixed", 30, task=task, cohorts=200)
    yield Design("fixed", 60, task="regression", cohorts=300)
    yield Design("folds", folds=5, task="regression", least_squares=True, cohorts=300)
    yield Design("folds", folds=10, repeats=5, task="regression", least_squares=True, cohorts=300)


def draw_layout(design: Design, rng: np.random.Generator) -> Layout:
    count = design.patients + (TRAINING_PATIENTS if design.splitting == "fixed" else 0)
    # Hospitals differ in size and in their share of positives, and patients in their number of bags.
    sites = max(design.hospitals, 1)
    hospital = rng.choice(sites, count, p=rng.dirichlet(np.full(sites, 4.0)))
    prevalence = rng.beta(5, 5, sites) if design.hospitals else np.array([0.5])
    patients = np.repeat(np.arange(count), rng.integers(1, 2 * design.bags_each, count))
    if design.task == "binary":
        y = (rng.random(count) < prevalence[hospital]).astype(int)
        latent = 2.0 * y - 1
    else:
        latent = rng.normal(size=count)
        y = latent if design.task == "regression" else censored_times(latent, rng)
    groups = patients if design.bags_each > 1 else None
    if design.hospitals:
        groups = hospital[patients]
    try:
        splits = draw_splits(design, y[patients], patients, groups, rng)
    except InputError:  # a hospital without patients, for which milbench refuses so many folds
        return draw_layout(design, rng)
    return Layout(y[patients], latent[patients], patients, hospital[patients], groups, splits)


def censored_times(risk: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    event = np.exp(-risk)
    end = np.exp(rng.normal(0.5, 1, len(risk)))
    return outcomes(event < end, np.minimum(event, end))


def draw_splits(
    design: Design, y: np.ndarray, patients: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator
) -> list[Split]:
    if design.splitting == "folds":
        protocol = CrossValidation(design.folds, design.repeats, int(rng.integers(2**31)))
        return make_splits(y, protocol, groups, TASKS[design.task])
    if design.splitting == "fixed":
        is_test = patients < design.patients
        return [Split(0, 0, np.flatnonzero(~is_test), np.flatnonzero(is_test))]
    splits = []
    for fold in range(design.repeats):
        # As CLAM draws them: a tenth of the patients to test, a tenth to validate and the rest to train.
        tenth = (rng.permutation(design.patients) * 10 // design.patients)[patients]
        splits.append(Split(0, fold, np.flatnonzero(tenth > 1), np.flatnonzero(tenth == 0)))
    return splits


def draw_features(design: Design, layout: Layout, signal: float, rng: np.random.Generator) -> np.ndarray:
    """(bags, features), with a variance of 1 around the signal, which is in the first feature."""
    of_hospital = 0.15 if design.hospitals else 0
    of_patient = 0.4 if design.bags_each > 1 else 0
    # A hospital shifts each class in its own way, so a model really is better at some hospitals than at others.
    hospital_and_class = 2 * layout.hospitals + (layout.latent > 0)
    features = np.sqrt(1 - of_hospital - of_patient) * rng.normal(size=(len(layout.y), FEATURES))
    for variance, owners in ((of_hospital, hospital_and_class), (of_patient, layout.patients)):
        if variance:
            features += np.sqrt(variance) * rng.normal(size=(owners.max() + 1, FEATURES))[owners]
    features[:, 0] += signal * layout.latent
    return features


def fit(features: np.ndarray, targets: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For all splits at once, each feature's covariance with the target as its weight, and an intercept.

    `training` is (splits, bags), and each row sums to 1 over its training bags.
    """
    centres = training @ features
    mean_targets = training @ targets
    weights = (training * targets) @ features - mean_targets[:, None] * centres
    return weights, mean_targets - (weights * centres).sum(axis=1)


def fit_least_squares(features: np.ndarray, targets: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    design = np.column_stack([features, np.ones(len(features))])
    weighted = training[:, None, :] * design.T  # (splits, features + 1, bags)
    solutions = np.linalg.solve(weighted @ design, weighted @ targets[:, None])[..., 0]
    return solutions[:, :-1], solutions[:, -1]


@cache
def c_index_by_correlation() -> tuple[np.ndarray, np.ndarray]:
    """The C-index of a score that has a given correlation with the risk, on a large cohort."""
    rng = np.random.default_rng(0)
    risk, noise = rng.normal(size=(2, 3000))
    y = censored_times(risk, rng)
    angles = np.linspace(-np.pi / 2, np.pi / 2, 9)
    # With the noise taken both ways, its chance agreement with the risk cancels.
    scores = [[np.sin(angle) * risk + sign * np.cos(angle) * noise for sign in (1, -1)] for angle in angles]
    return angles, np.array([np.mean([concordance(y, score) for score in pair]) for pair in scores])


def true_figure(metric: str, weights: np.ndarray, intercepts: np.ndarray, signal: float) -> float:
    """The mean over the fits. A fit's score is `slope` times the latent target, plus its intercept and some noise."""
    slope = signal * weights[:, 0]
    noise = np.linalg.norm(weights, axis=1)
    if metric == "accuracy":
        return float(np.mean(ndtr((slope + intercepts) / noise) + ndtr((slope - intercepts) / noise)) / 2)
    if metric == "auc":
        return float(ndtr(np.sqrt(2) * slope / noise).mean())
    if metric == "c-index":
        return float(np.interp(np.arctan2(slope, noise), *c_index_by_correlation()).mean())
    spread = np.hypot(slope - 1, noise)
    if metric == "rmse":
        return float(np.hypot(spread, intercepts).mean())
    shift = intercepts / spread
    return float(np.mean(spread * (np.sqrt(2 / np.pi) * np.exp(-(shift**2) / 2) + shift * (2 * ndtr(shift) - 1))))


def blank_cell(design: Design, layout: Layout) -> Cell:
    cell = Cell(ModelId("linear"), DatasetId("simulated"), CrossValidation(), {}, layout.y, len(layout.splits))
    cell.task = TASKS[design.task]
    cell.groups = layout.groups
    cell.patients = layout.patients
    for split in layout.splits:
        cell.folds[split.repeat, split.fold] = FoldResult.of(split, len(layout.y), np.zeros(len(split.test)), 0, {})
    return cell


def judge_cohort(
    design: Design, layout: Layout, cell: Cell, evidence: Evidence, signal: float, rng: np.random.Generator
) -> Iterator[tuple[str, str, bool]]:
    """For each interval whether it missed, and for each test whether it fired."""
    training = np.zeros((len(layout.splits), len(layout.y)))
    for row, split in zip(training, layout.splits, strict=True):
        row[split.train] = 1 / len(split.train)
    targets = cell.task.numeric_targets(layout.y)[:, 0] if design.task == "survival" else layout.latent
    figures = []
    samples = []
    for model in range(2):
        features = draw_features(design, layout, signal, rng)
        if model == 0 or design.splitting != "fixed":
            learner = fit_least_squares if design.least_squares else fit
            weights, intercepts = learner(features, targets, training)
        scores = weights @ features.T + intercepts[:, None]
        for fold, row in zip(cell.ordered(), scores, strict=True):
            fold.scores = row[fold.test]
        samples.append(samples_of(cell, evidence))
        by_fold = cell.measure() if design.splitting == "fixed" else samples[-1]
        figures.append({name: float(np.nanmean(by_fold[name])) for name in MEASURED[design.task]})
        least_errors = sampling_errors(cell)
        for name, figure in figures[-1].items():
            bounds = interval_of(figure, samples[-1][name], METRICS[name], evidence, least_errors.get(name, 0)).bounds
            if bounds:
                yield "interval", name, not bounds[0] <= true_figure(name, weights, intercepts, signal) <= bounds[1]
    for name in MEASURED[design.task]:
        gaps = samples[0][name] - samples[1][name]
        if not lack_of_evidence(gaps, name, evidence):
            yield "test", name, p_value(figures[0][name] - figures[1][name], gaps, METRICS[name], evidence) <= 0.05


def simulate(design: Design, cohorts: int, seed: int) -> dict[tuple[str, str, float], list[bool]]:
    """The outcomes by kind ("interval" or "test"), metric and signal."""
    rng = np.random.default_rng([seed, *str(design).encode()])
    found = defaultdict(list)
    # A regression's figure rests mostly on its targets, so cohorts that shared them would count as one.
    alike = 1 if design.task == "regression" else COHORTS_PER_LAYOUT
    for _ in range(max(cohorts // alike, 1)):
        layout = draw_layout(design, rng)
        cell = blank_cell(design, layout)
        evidence = evidence_of(cell)
        if evidence.method is None:
            continue
        for signal in SIGNALS * alike:
            for kind, metric, failed in judge_cohort(design, layout, cell, evidence, signal, rng):
                found[kind, metric, signal].append(failed)
    return found


def table_row(design: Design, cohorts: int, found: dict[tuple[str, str, float], list[bool]]) -> str:
    """Each entry has a percentage for each strength of signal."""
    entries = [str(design), str(cohorts)]
    for kind in ("interval", "test"):
        by_metric = []
        for metric in MEASURED[design.task]:
            outcomes = [found[kind, metric, signal] for signal in SIGNALS]
            by_metric.append(" / ".join(f"{100 * np.mean(failed):.1f}" if failed else "none" for failed in outcomes))
        entries.append("; ".join(by_metric))
    return f"| {' | '.join(entries)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of cohorts")
    parser.add_argument("--only", action="append", help="only the designs whose row holds this text")
    arguments = parser.parse_args()
    print(
        "| task | cohort | splits | cohorts | intervals that miss, % | tests that fire, % |\n|---|---|---|---|---|---|"
    )
    for design in designs():
        if any(text in str(design) for text in arguments.only or [""]):
            cohorts = round(design.cohorts * arguments.scale)
            print(table_row(design, cohorts, simulate(design, cohorts, arguments.seed)), flush=True)
    print(f"\n{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
