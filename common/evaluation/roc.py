"""The ROC curve of a score and the area under it. Arguments have one value per sample; patients are numbered from 0."""

import numpy as np

from common.evaluation import intervals
from common.evaluation.intervals import Estimate, ratio

FALSE_RATES = np.linspace(0, 1, 201)
BAND_THRESHOLDS = 25


def _below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How many of `others` lie below each value. A tie counts half."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2


def auc(positive: np.ndarray, score: np.ndarray, patient: np.ndarray) -> Estimate:
    """The share of (positive, negative) pairs in which the positive scores higher."""
    patients = patient.max() + 1
    rank = np.unique(score, return_inverse=True)[1]
    positives, negatives = (np.bincount(patient[side], minlength=patients) for side in (positive, ~positive))
    wins = _below(rank[positive], rank[~positive])
    losses = positives.sum() - _below(rank[~positive], rank[positive])
    # Ranked by patient first, a positive also beats every negative of the patients before its own.
    by_patient = patient * len(rank) + rank
    earlier_negatives = negatives.cumsum() - negatives
    wins_within_patient = _below(by_patient[positive], by_patient[~positive]) - earlier_negatives[patient[positive]]
    involved = np.bincount(patient[positive], wins - wins_within_patient, patients)
    involved = involved + np.bincount(patient[~positive], losses, patients)
    left_out = ratio(wins.sum() - involved, (positives.sum() - positives) * (negatives.sum() - negatives))
    return Estimate.of(float(ratio(wins.sum(), positives.sum() * negatives.sum())), left_out, positives, negatives)


def curve(positive: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Sensitivity at `FALSE_RATES`."""
    order = np.argsort(-score)
    ends = np.r_[np.flatnonzero(np.diff(score[order])), len(order) - 1]  # tied scores move together
    hits, alarms = (np.r_[0, side[order].cumsum()[ends]] / side.sum() for side in (positive, ~positive))
    return np.interp(FALSE_RATES, alarms, hits)


def band(positive: np.ndarray, score: np.ndarray, patient: np.ndarray) -> np.ndarray:
    """The `curve` and its pointwise 95% limits, as (3, false rate). The limits are NaN where they are withheld.

    At each threshold, the intervals of the two rates are the axes of an ellipse. The band encloses all ellipses.
    """
    sensitivity = curve(positive, score)
    sizes = [np.bincount(patient, side) for side in (~positive, positive)]
    if min(map(np.count_nonzero, sizes)) < intervals.FEWEST_PATIENTS:
        return np.array([sensitivity, np.full_like(sensitivity, np.nan), np.full_like(sensitivity, np.nan)])
    levels = np.sin(np.linspace(0, np.pi / 2, BAND_THRESHOLDS)) ** 2  # closer together in the tails
    thresholds = np.unique([np.quantile(score[side], levels, method="nearest") for side in (~positive, positive)])
    points = []
    for threshold in [*thresholds, np.inf]:
        called = score >= threshold
        rates = [
            intervals.proportion(np.bincount(patient, side & called), size)
            for side, size in zip((~positive, positive), sizes, strict=True)
        ]
        points.append([[rate.value, *rate.interval] for rate in rates])
    (false, false_low, false_high), (true, true_low, true_high) = map(_falling, np.transpose(points, (1, 2, 0)))
    low = 1 - _upper_edge(1 - false, 1 - false_high, 1 - true, 1 - true_low)[::-1]
    high = _upper_edge(false, false_low, true, true_high)
    return np.array([sensitivity, np.minimum(low, sensitivity), np.maximum(high, sensitivity)])


def _falling(rate: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A rate cannot rise with the threshold, so each limit also binds the thresholds on one side of it."""
    value, low, high = rate
    return value, np.maximum.accumulate(low[::-1])[::-1], np.minimum.accumulate(high)


def _upper_edge(x: np.ndarray, x_low: np.ndarray, y: np.ndarray, y_high: np.ndarray) -> np.ndarray:
    """At `FALSE_RATES`, the rising outline of the ellipses that are centred on (x, y) and reach these limits."""
    leftwards = np.maximum(x - FALSE_RATES[:, None], 0) / np.maximum(x - x_low, 1e-12)
    heights = y + (y_high - y) * np.sqrt(np.maximum(1 - leftwards**2, 0))
    return np.where(leftwards <= 1, heights, 0).max(axis=1)
