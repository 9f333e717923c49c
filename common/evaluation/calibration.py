"""Making probabilities mean what they say, and fixing an operating point."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from common.evaluation import intervals
from common.evaluation.metrics import log_loss, stated


def temperature(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """The divisor of the logits that minimises log loss. It changes no decision.

    A weak prior at 1 keeps a small or perfectly classified validation set from driving it to an extreme.
    """
    logits = np.log(probabilities.astype(float) + 1e-12)

    def cost(log_temperature: float) -> float:
        tempered = scipy.special.softmax(logits / np.exp(log_temperature), axis=1)
        return len(truth) * log_loss(truth, tempered) + 4 * log_temperature**2

    return float(np.exp(scipy.optimize.minimize_scalar(cost, bounds=(-1, 1.5), method="bounded").x))


def threshold(positive_scores: np.ndarray, patient: np.ndarray, sensitivity: float) -> float | None:
    """The score at or above which that share of new positive cases is expected to lie. One patient per score.

    With too few patients it is at most a half: one obvious case must not make every lesser one negative.
    """
    if not len(positive_scores):
        return None
    quantile = float(np.quantile(positive_scores, 1 - sensitivity, method="weibull"))
    return min(quantile, 0.5) if too_few(len(set(patient)), sensitivity) else quantile


def too_few(positive_patients: int, sensitivity: float) -> bool:
    """Whether even the lowest of these patients' scores is expected to miss too many: under 19 for 0.95."""
    return bool(positive_patients / (positive_patients + 1) < sensitivity - 1e-9)


def reached(positive: np.ndarray, called: np.ndarray, patient: np.ndarray) -> dict[str, Any]:
    """`sensitivity`, `specificity` and their `intervals` at a threshold that other cases set. One value per sample."""
    positive, called = np.asarray(positive, bool), np.asarray(called, bool)
    index = pd.factorize(np.asarray(patient))[0]
    rates = {}
    for name, side in (("sensitivity", positive), ("specificity", ~positive)):
        rates[name] = intervals.proportion(np.bincount(index, side & (called == positive)), np.bincount(index, side))
    return stated(rates)


def fold_thresholds(
    positive: np.ndarray, scores: np.ndarray, patient: np.ndarray, fold: np.ndarray, sensitivity: float
) -> np.ndarray:
    """For each sample, the `threshold` of the other folds; NaN if they have no positive case."""
    thresholds = np.full(len(scores), np.nan)
    for name in pd.unique(fold):
        others = positive & (fold != name)
        thresholds[fold == name] = threshold(scores[others], patient[others], sensitivity)
    return thresholds


def widened(at_folds: dict[str, Any], at_pooled: dict[str, Any]) -> dict[str, Any]:
    """The folds' thresholds differ from the one that is handed out, so their intervals must hold its rates too."""
    limits = {}
    for name, (low, high) in at_folds["intervals"].items():
        pooled_low, pooled_high = at_pooled["intervals"][name]
        limits[name] = [float(np.minimum(low, pooled_low)), float(np.maximum(high, pooled_high))]
    return at_folds | {"intervals": limits}


def operating_point(
    positive: np.ndarray, scores: np.ndarray, patient: np.ndarray, fold: np.ndarray, sensitivity: float
) -> dict[str, Any]:
    """The `threshold` for a sensitivity from pooled out-of-fold scores, and what it `reached`. One value per sample.

    Each fold is judged at the threshold of the other folds, and is left out if they have no positive case.
    `positives` counts the positive patients, and `too_few` says whether they cannot support that sensitivity.
    """
    positive, scores = np.asarray(positive, bool), np.asarray(scores, float)
    patient, fold = np.asarray(patient), np.asarray(fold)
    thresholds = fold_thresholds(positive, scores, patient, fold, sensitivity)
    judged = np.isfinite(thresholds)
    figures = reached(positive[judged], (scores >= thresholds)[judged], patient[judged])
    pooled = threshold(scores[positive], patient[positive], sensitivity)
    if pooled is not None:
        figures = widened(figures, reached(positive, scores >= pooled, patient))
    positives = len(set(patient[positive]))
    return figures | {"threshold": pooled, "positives": positives, "too_few": too_few(positives, sensitivity)}
