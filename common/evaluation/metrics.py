"""The papers' measures, each with its 95% interval."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from common.data.samples import class_counts
from common.evaluation import intervals, roc
from common.evaluation.intervals import Estimate, ratio

CALIBRATION_BINS = 10


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts (truth, prediction)."""
    return np.bincount(truth.astype(int) * classes + predicted, minlength=classes**2).reshape(classes, classes)


def _fractions(matrix: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each rate's numerator and denominator (..., class), from counts (..., truth, prediction)."""
    hits = np.diagonal(matrix, axis1=-2, axis2=-1)
    actual, called = matrix.sum(axis=-1), matrix.sum(axis=-2)
    total = actual.sum(axis=-1, keepdims=True)
    rejections = total - actual - called + hits
    return {
        "sensitivity": (hits, actual),
        "specificity": (rejections, total - actual),
        "ppv": (hits, called),
        "npv": (rejections, total - called),
        "f": (2 * hits, actual + called),
    }


def rates(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Each class against the rest, from counts (truth, prediction). `f` is also Dice, and NaN for an absent class."""
    found = {name: ratio(part, whole) for name, (part, whole) in _fractions(matrix).items()}
    return found | {"f": np.where(matrix.sum(axis=-1) > 0, found["f"], np.nan)}


def f_avg(matrix: np.ndarray) -> np.ndarray:
    """The mean F-score of the classes present."""
    scores = rates(matrix)["f"]
    return ratio(np.nansum(scores, axis=-1), np.isfinite(scores).sum(axis=-1))


def accuracy(matrix: np.ndarray) -> np.ndarray:
    return ratio(np.trace(matrix, axis1=-2, axis2=-1), matrix.sum(axis=(-2, -1)))


def collapse(matrix: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The 2×2 counts (negative, positive) of a many-class decision."""
    sides = np.stack([~positive, positive]).astype(float)
    return sides @ matrix @ sides.T


def reliability(correct: np.ndarray, confidence: np.ndarray) -> pd.DataFrame:
    """Mean confidence, accuracy and count in each tenth of confidence."""
    tenth = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    by_tenth = pd.DataFrame({"confidence": confidence, "accuracy": correct}).groupby(tenth)
    return by_tenth.mean().assign(count=by_tenth.size())


def calibration_error(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """Expected calibration error of the most likely class."""
    bins = reliability(probabilities.argmax(axis=1) == truth, probabilities.max(axis=1))
    return float(np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["count"]))


def log_loss(truth: np.ndarray, probabilities: np.ndarray) -> float:
    return float(-np.log(probabilities[np.arange(len(truth)), truth].astype(float) + 1e-12).mean())


def unpack(predictions: pd.DataFrame, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Class indices, probabilities and patient indices of a `predictions.csv`."""
    probabilities = predictions[[f"p_{name}" for name in classes]].to_numpy(float)
    patient = pd.factorize(predictions["patient"], sort=True)[0]
    return pd.Index(classes).get_indexer(predictions["truth"]), probabilities, patient


def class_rates(by_patient: np.ndarray, label: int) -> dict[str, Estimate]:
    """One class's `rates`, from counts (patient, truth, prediction)."""
    fractions = {name: (part[:, label], whole[:, label]) for name, (part, whole) in _fractions(by_patient).items()}
    found = {name: intervals.proportion(*fraction) for name, fraction in fractions.items()}
    actual = by_patient[:, label].sum(axis=1)
    f_score = intervals.proportion(*fractions["f"], actual)
    return found | {"f": f_score if actual.any() else intervals.undefined(len(actual))}


def estimates(
    truth: np.ndarray, probabilities: np.ndarray, patient: np.ndarray, judged: np.ndarray, positive: np.ndarray
) -> tuple[dict[str, Estimate], list[dict[str, Estimate]]]:
    """The overall measures and each class's, from what `unpack` gives. `judged` and `positive` mark classes."""
    patients, classes = patient.max() + 1, probabilities.shape[1]
    by_patient = _counts_by_patient(truth, probabilities, patient)
    per_class = []
    for label in range(classes):
        found = class_rates(by_patient, label)
        found["accuracy"] = found["sensitivity"]  # one paper's name for it
        per_class.append(found | {"auc": roc.auc(truth == label, probabilities[:, label], patient)})
    of_judged = [per_class[label] for label in np.flatnonzero(judged)]
    overall = {
        "f_avg": intervals.mean([found["f"] for found in per_class], patients),
        "f_avg_judged": intervals.mean([found["f"] for found in of_judged], patients),
        "accuracy": intervals.proportion(np.trace(by_patient, axis1=1, axis2=2), by_patient.sum(axis=(1, 2))),
        "auc": intervals.mean([found["auc"] for found in of_judged], patients),
    }
    if positive.any():
        overall["auc"] = roc.auc(positive[truth], probabilities[:, positive].sum(axis=1), patient)
        two_way = class_rates(collapse(by_patient, positive), 1)
        overall |= {name: two_way[name] for name in ("sensitivity", "specificity", "ppv", "npv")}
    return overall, per_class


def _counts_by_patient(truth: np.ndarray, probabilities: np.ndarray, patient: np.ndarray) -> np.ndarray:
    classes = probabilities.shape[1]
    counts = np.zeros((patient.max() + 1, classes, classes))
    np.add.at(counts, (patient, truth, probabilities.argmax(axis=1)), 1)
    return counts


def stated(measures: Mapping[str, Estimate]) -> dict[str, Any]:
    """Each value under its name, and their `intervals`."""
    figures: dict[str, Any] = {name: estimate.value for name, estimate in measures.items()}
    return figures | {"intervals": {name: estimate.interval for name, estimate in measures.items()}}


def summarise(
    predictions: pd.DataFrame, classes: tuple[str, ...], positive_classes: Sequence[str] = ()
) -> dict[str, Any]:
    """The contents of `metrics.json`. What cannot be estimated is NaN, which is null in the file.

    `auc` is that of the positive classes' summed probability where there are such, and else the judged classes' mean.
    """
    truth, probabilities, patient = unpack(predictions, classes)
    counts = class_counts(predictions, classes)
    judged, positive = ~counts["too_few"].to_numpy(), np.isin(classes, positive_classes)
    overall, per_class = estimates(truth, probabilities, patient, judged, positive)
    return stated(overall) | {
        "interval_method": intervals.NAME,
        "ece": calibration_error(truth, probabilities),
        "samples": len(truth),
        "patients": int(patient.max() + 1),
        "per_class": {
            name: counted | stated(measures)
            for (name, counted), measures in zip(counts.to_dict("index").items(), per_class, strict=True)
        },
        "confusion": confusion(truth, probabilities.argmax(axis=1), len(classes)).tolist(),
    }


def summarise_dice(by_patient: np.ndarray, classes: tuple[str, ...]) -> dict[str, Any]:
    """Pooled Dice per class from pixel counts (patient, truth, prediction)."""
    counts = np.asarray(by_patient, float)
    dice = {name: class_rates(counts, label)["f"] for label, name in enumerate(classes)}
    return {
        "dice": {name: estimate.value for name, estimate in dice.items()},
        "dice_intervals": {name: estimate.interval for name, estimate in dice.items()},
        "interval_method": intervals.NAME,
    }
