"""Patients of high and low predicted risk, and how they fared."""

from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import stats

from milbench.results.assessment.chance import SMALLEST_P, folds_must_agree, p_across_folds
from milbench.results.assessment.held_out import HeldOut, fits
from milbench.results.assessment.records import RiskGroups, SurvivalCurve
from milbench.results.assessment.regressions import event_order
from milbench.results.cell import Cell
from milbench.results.evidence import evidence_of
from milbench.results.intervals import NORMAL_QUANTILE

ROUNDING = 1e-9


def lacks_training_median(cell: Cell) -> bool:
    """Whether the cell must be trained again to have risk groups, as one from 0.2.0 must."""
    is_needed = cell.task.has_risks and cell.dataset_id.external is not None
    return is_needed and any(fold.training_median is None for fold in fits(cell))


def risk_groups_of(held: HeldOut) -> RiskGroups:
    if lacks_training_median(held.cell):
        lack = "the stored result lacks the training cohort's median risk; --force trains the model again and keeps it"
        return RiskGroups("training", lack=lack)
    is_external = held.cell.dataset_id.external is not None
    cut: Literal["fold", "training"] = "training" if is_external else "fold"
    medians = np.array([fold.median_risk() for fold in fits(held.cell)])
    is_high = held.scores[0] > medians[held.folds[0]]
    groups = {"low risk": held.y[~is_high], "high risk": held.y[is_high]}
    curves = [_curve(name, y) for name, y in groups.items() if len(y)]
    if len(curves) == 1:
        return RiskGroups(cut, curves, lack=f"every patient is of {curves[0].name}")

    z = _log_rank(held.y, is_high)
    if np.isnan(z):
        return RiskGroups(cut, curves, lack="no event was seen while both groups were followed")
    found = RiskGroups(cut, curves, p=_two_sided(z), statistic=z**2)
    low, high = groups.values()
    if _has_event_beside(low, high) and _has_event_beside(high, low):
        ratio, lowest, highest = _hazard_ratio(held.y, is_high)
        found = replace(found, hazard_ratio=ratio, low=lowest, high=highest)
    else:
        found = replace(found, lack="one group had no event while the other was followed, so there is no hazard ratio")
    return found if held.cell.has_fixed_test_set() else _corrected(found, held, z)


def _corrected(found: RiskGroups, held: HeldOut, z: float) -> RiskGroups:
    """With the p-value and the bounds that allow for the folds. The usual ones are too confident."""
    evidence = evidence_of(held.cell)
    if evidence.method is None:
        return _uncorrected(found, evidence.lack)
    widening = np.sqrt(held.inflation)
    p = _two_sided(z / widening)
    if folds_must_agree(held.cell, evidence):
        by_fold = [
            _log_rank(held.cell.labels[fold.test], fold.scores > fold.median_risk()) for fold in held.cell.ordered()
        ]
        between_folds = p_across_folds(np.sign(z) * np.array(by_fold), evidence)
        if between_folds is None:
            return _uncorrected(found, "fewer than two distinct test sets have a log-rank test")
        return replace(found, corrected_p=min(max(p, 2 * between_folds), 1.0))
    if found.hazard_ratio is None or found.high is None:
        return replace(found, corrected_p=p)
    factor = float((found.high / found.hazard_ratio) ** widening)
    return replace(
        found, corrected_p=p, corrected_low=found.hazard_ratio / factor, corrected_high=found.hazard_ratio * factor
    )


def _uncorrected(found: RiskGroups, reason: str) -> RiskGroups:
    lack = f"these figures are too confident, and cannot be corrected for the folds, since {reason}"
    return replace(found, lack="; ".join(filter(None, [found.lack, lack])))


def _log_rank(y: np.ndarray, is_high: np.ndarray) -> float:
    """Its z, which is above 0 where those of high risk fare worse. NaN if there is none."""
    if is_high.all() or not is_high.any():
        return np.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        z = float(stats.logrank(_censored(y[is_high]), _censored(y[~is_high])).statistic)
    return z if np.isfinite(z) else np.nan


def _two_sided(z: float) -> float:
    return max(float(2 * stats.norm.sf(abs(z))), SMALLEST_P)


def _has_event_beside(group: np.ndarray, other: np.ndarray) -> bool:
    return bool((group["time"][group["event"]] <= other["time"].max()).any())


def _hazard_ratio(y: np.ndarray, is_high: np.ndarray) -> list[float]:
    """With Wald's bounds."""
    from statsmodels.duration.hazard_regression import PHReg

    fit = PHReg(event_order(y), is_high[:, None].astype(float), y["event"], ties="efron").fit()
    return np.exp([fit.params[0], *fit.conf_int()[0]]).tolist()


def _censored(y: np.ndarray) -> stats.CensoredData:
    return stats.CensoredData.right_censored(y["time"], ~y["event"])


def _curve(name: str, y: np.ndarray) -> SurvivalCurve:
    from statsmodels.duration.survfunc import SurvfuncRight

    estimate = SurvfuncRight(y["time"], y["event"].astype(int))
    times = np.append(0, estimate.surv_times)
    survival = np.append(1, estimate.surv_prob)
    errors = np.append(0, estimate.surv_prob_se)
    # Greenwood's error on the log-log scale, where the band stays between 0 and 1. At 0 and 1 it has no width.
    is_between = (survival > 0) & (survival < 1)
    between = survival[is_between]
    power = np.ones(len(times))
    power[is_between] = np.exp(NORMAL_QUANTILE * errors[is_between] / -(between * np.log(between)))

    follow_up = np.sort(y["time"])
    steps = np.column_stack([times, survival, survival**power, survival ** (1 / power)])
    if follow_up[-1] > times[-1]:
        steps = np.vstack([steps, [follow_up[-1], *steps[-1, 1:]]])
    censor_times = np.sort(y["time"][~y["event"]])
    past_half = times[survival <= 0.5 + ROUNDING]
    return SurvivalCurve(
        name=name,
        patients=len(y),
        events=int(y["event"].sum()),
        median=float(past_half[0]) if len(past_half) else None,
        times=steps[:, 0].tolist(),
        survival=steps[:, 1].tolist(),
        low=steps[:, 2].tolist(),
        high=steps[:, 3].tolist(),
        censor_times=censor_times.tolist(),
        censor_survival=survival[np.searchsorted(times, censor_times, side="right") - 1].tolist(),
        follow_up=follow_up.tolist(),
    )
