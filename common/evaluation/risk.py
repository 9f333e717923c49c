"""A predicted risk of the positive classes: its calibration, its rates at a threshold, and its net benefit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from common.evaluation import calibration, intervals, metrics
from common.runs import Run

RATES = ("sensitivity", "specificity", "ppv", "npv")
FEWEST_FOR_CALIBRATION = 10  # patients on each side, for its intervals
SMALLEST_RISK = 1e-6  # and its complement is the largest, so that every logit is finite
MOST_GROUPS = 10
SAMPLES_A_GROUP = 20  # at least


@dataclass(frozen=True, eq=False)
class Risks:
    """One value per test sample."""

    positive: np.ndarray
    risk: np.ndarray
    patient: np.ndarray  # numbered from 0
    thresholds: np.ndarray  # the operating point as other patients set it; NaN where there is none
    pooled_threshold: float | None = None  # the stored one, if these same samples set it

    @classmethod
    def of(cls, run: Run) -> Risks:
        """For a run with positive classes."""
        truth, probabilities, patient = metrics.unpack(run.scored, run.classes)
        is_positive = np.isin(run.classes, run.info["positive_classes"])
        positive, risk = is_positive[truth], probabilities[:, is_positive].sum(axis=1)
        point, fold = run.metrics.get("operating_point") or {}, run.scored["fold"]
        if point.get("set_on") == "out-of-fold predictions":
            wanted = run.info["recipe"]["sensitivity"]
            thresholds = calibration.fold_thresholds(positive, risk, patient, fold.to_numpy(), wanted)
            return cls(positive, risk, patient, thresholds, point["threshold"])
        if "threshold" in point:
            return cls(positive, risk, patient, np.full(len(risk), point["threshold"], float))
        of_folds = {split["fold"]: split.get("threshold") for split in run.info["splits"]}  # as 0.2.0 stored them
        return cls(positive, risk, patient, fold.map(of_folds).to_numpy(float))

    def where(self, chosen: np.ndarray) -> Risks:
        """Those samples, with the thresholds that they had."""
        patient = pd.factorize(self.patient[chosen])[0]
        arrays = {name: getattr(self, name)[chosen] for name in ("positive", "risk", "thresholds")}
        return replace(self, patient=patient, **arrays)

    @property
    def has_threshold(self) -> np.ndarray:
        return np.isfinite(self.thresholds)

    @property
    def has_both_sides(self) -> bool:
        return bool(self.positive.any() and not self.positive.all())

    def rates(self, called: np.ndarray) -> dict[str, Any]:
        """`RATES` and their `intervals` if these samples are called positive, and `counts` (truth, call)."""
        by_patient = np.zeros((self.patient.max(initial=0) + 1, 2, 2), int)
        np.add.at(by_patient, (self.patient, self.positive.astype(int), called.astype(int)), 1)
        found = metrics.class_rates(by_patient, 1)
        return metrics.stated({name: found[name] for name in RATES}) | {"counts": by_patient.sum(axis=0)}

    def rates_at_operating_point(self) -> dict[str, Any]:
        """The `rates` of the samples that have a threshold, each at its own."""
        judged = self.where(self.has_threshold)
        figures = judged.rates(judged.risk >= judged.thresholds)
        if self.pooled_threshold is None:
            return figures
        return calibration.widened(figures, self.rates(self.risk >= self.pooled_threshold))

    def net_benefit(self, called: np.ndarray, threshold: float) -> float:
        """Vickers and Elkin's (2006): true positives per sample, less false ones weighted by the threshold's odds."""
        true, false = (called & self.positive).mean(), (called & ~self.positive).mean()
        return float(true - false * threshold / (1 - threshold))


def calibration_figures(risks: Risks) -> dict[str, Any]:
    """`brier`, `intercept` and `slope` with their `intervals`, and the fitted `line` as (intercept, slope) in logits.

    `intercept` is fitted with the slope held at 1. What has no finite estimate is NaN.
    """
    positive, patient = risks.positive, risks.patient
    logits = scipy.special.logit(risks.risk.clip(SMALLEST_RISK, 1 - SMALLEST_RISK))
    ones, nothing = np.ones((len(logits), 1)), [np.nan, np.nan]
    brier = intervals.proportion(np.bincount(patient, (risks.risk - positive) ** 2), np.bincount(patient))
    figures: dict[str, Any] = {"brier": brier.value, "intercept": np.nan, "slope": np.nan, "line": nothing}
    limits = {"brier": brier.interval, "intercept": nothing, "slope": nothing}
    if risks.has_both_sides:
        (figures["intercept"],), (limits["intercept"],) = _logistic(ones, logits, risks)
        # Where a threshold separates the sides, a steeper line always fits better.
        if logits[positive].min() < logits[~positive].max() and logits[~positive].min() < logits[positive].max():
            figures["line"], (_, limits["slope"]) = _logistic(np.c_[ones, logits], np.zeros(len(logits)), risks)
            figures["slope"] = figures["line"][1]
    if min(len(set(patient[side])) for side in (positive, ~positive)) < FEWEST_FOR_CALIBRATION:
        limits = dict.fromkeys(limits, nothing)
    return figures | {"intervals": limits}


def _logistic(design: np.ndarray, offset: np.ndarray, risks: Risks) -> tuple[list[float], list[list[float]]]:
    """The coefficients of a logistic regression on `design` (sample, term), and their intervals.

    The jackknife takes one Newton step for each patient who is left out.
    """

    def loss(coefficients: np.ndarray) -> float:
        logits = design @ coefficients + offset
        return float((np.logaddexp(0, logits) - risks.positive * logits).sum())

    def gradients(coefficients: np.ndarray) -> np.ndarray:
        return design * (scipy.special.expit(design @ coefficients + offset) - risks.positive)[:, None]

    def curvatures(coefficients: np.ndarray) -> np.ndarray:
        fitted = scipy.special.expit(design @ coefficients + offset)
        return np.einsum("n,ni,nj->nij", fitted * (1 - fitted), design, design)

    def without_each_patient(per_sample: np.ndarray) -> np.ndarray:
        by_patient = np.zeros((risks.patient.max() + 1, *per_sample.shape[1:]))
        np.add.at(by_patient, risks.patient, per_sample)
        return by_patient.sum(axis=0) - by_patient

    best = scipy.optimize.minimize(
        loss,
        np.zeros(design.shape[1]),
        jac=lambda coefficients: gradients(coefficients).sum(axis=0),
        hess=lambda coefficients: curvatures(coefficients).sum(axis=0),
        method="trust-exact",
    ).x
    inverses = np.linalg.pinv(without_each_patient(curvatures(best)))
    steps = np.einsum("pij,pj->pi", inverses, without_each_patient(gradients(best)))
    pseudovalues = best + (len(steps) - 1) * (steps - steps.mean(axis=0))
    return best.tolist(), [intervals.mean_interval(values) for values in pseudovalues.T]


def calibration_groups(risks: Risks) -> pd.DataFrame:
    """In groups of equal size by risk: `samples`, the mean `risk`, and the `observed` share from `low` to `high`."""
    count = int(np.clip(len(risks.risk) // SAMPLES_A_GROUP, 2, MOST_GROUPS))
    group = np.searchsorted(np.quantile(risks.risk, np.arange(1, count) / count), risks.risk)
    rows = []
    for number in np.unique(group):
        members = risks.where(group == number)
        share = intervals.proportion(np.bincount(members.patient, members.positive), np.bincount(members.patient))
        rows.append((len(members.risk), members.risk.mean(), share.value, *share.interval))
    return pd.DataFrame(rows, columns=["samples", "risk", "observed", "low", "high"])
