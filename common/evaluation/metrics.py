"""The papers' measures, with 95% intervals from resampling patients.

Each measure takes a weight per sample or patient, with leading axes for resamples, so one formula gives both
the figure and its bootstrap.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from common.data.samples import class_counts

RESAMPLES = 2000
CALIBRATION_BINS = 10


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.true_divide(part, whole)


def known_mean(values: np.ndarray) -> np.ndarray:
    """The mean along the last axis of what is not NaN."""
    return ratio(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1))


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts (truth, prediction)."""
    return np.bincount(truth.astype(int) * classes + predicted, minlength=classes**2).reshape(classes, classes)


def rates(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Each class against the rest, from (..., truth, prediction) counts. `f` is also Dice."""
    hits = np.diagonal(matrix, axis1=-2, axis2=-1)
    actual, called = matrix.sum(axis=-1), matrix.sum(axis=-2)
    total = actual.sum(axis=-1, keepdims=True)
    rejections = total - actual - called + hits
    return {
        "sensitivity": ratio(hits, actual),
        "specificity": ratio(rejections, total - actual),
        "ppv": ratio(hits, called),
        "npv": ratio(rejections, total - called),
        "f": np.where(actual > 0, ratio(2 * hits, actual + called), np.nan),
    }


def f_avg(matrix: np.ndarray) -> np.ndarray:
    """The mean F-score of the classes present."""
    return known_mean(rates(matrix)["f"])


def accuracy(matrix: np.ndarray) -> np.ndarray:
    return ratio(np.trace(matrix, axis1=-2, axis2=-1), matrix.sum(axis=(-2, -1)))


def collapse(matrix: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The 2×2 counts (negative, positive) of a many-class decision."""
    sides = np.stack([~positive, positive]).astype(float)
    return sides @ matrix @ sides.T


class PatientAuc:
    """The area under the ROC curve of one score, under any weighting of the patients."""

    def __init__(self, positive: np.ndarray, score: np.ndarray, patient: np.ndarray) -> None:
        _, level = np.unique(score, return_inverse=True)
        shape = (level.max() + 1, patient.max() + 1)
        self.hits, self.misses = (
            sparse.csr_array((np.ones(side.sum()), (level[side], patient[side])), shape)
            for side in (positive, ~positive)
        )
        self.sizes = self.hits.sum(axis=0), self.misses.sum(axis=0)
        # With many samples per patient, it is quicker to count each pair of patients' wins once.
        self.wins = self._wins(np.eye(shape[1])) if shape[1] <= 1500 else None

    def _beaten(self, weights: np.ndarray) -> np.ndarray:
        misses = self.misses @ weights.T
        return self.hits.T @ (misses.cumsum(axis=0) - misses / 2)

    def _wins(self, identity: np.ndarray) -> np.ndarray:
        return np.hstack([self._beaten(block) for block in _blocks(identity)])

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """`weights` is (resample, patient)."""
        beaten = self._wins(weights) if self.wins is None else self.wins @ weights.T
        return ratio((weights * beaten.T).sum(axis=1), (weights @ self.sizes[0]) * (weights @ self.sizes[1]))


def _blocks(rows: np.ndarray, size: int = 100) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def auc(positive: np.ndarray, score: np.ndarray) -> float:
    return float(PatientAuc(positive, score, np.zeros(len(score), int))(np.ones((1, 1)))[0])


def patient_weights(patients: int, resamples: int, seed: int = 0) -> np.ndarray:
    """Row 0 is the data as it is; each other row counts how often a resample drew each patient."""
    drawn = np.random.default_rng(seed).multinomial(patients, np.full(patients, 1 / patients), resamples)
    return np.vstack([np.ones(patients), drawn])


def interval(values: np.ndarray) -> list[float]:
    """The central 95% of the resamples in which a measure is defined."""
    defined = values[1:][np.isfinite(values[1:])]
    return np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else [np.nan, np.nan]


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


def _stated(measures: dict[str, np.ndarray]) -> dict[str, Any]:
    figures: dict[str, Any] = {name: float(values[0]) for name, values in measures.items()}
    return figures | {"intervals": {name: interval(values) for name, values in measures.items()}}


def summarise(
    predictions: pd.DataFrame,
    classes: tuple[str, ...],
    positive_classes: Sequence[str] = (),
    resamples: int = RESAMPLES,
) -> dict[str, Any]:
    """The contents of `metrics.json`.

    `auc` is that of the positive classes' summed probability where there are such, and else the classes' mean.
    """
    truth, probabilities, patient = unpack(predictions, classes)
    count = len(classes)
    weights = patient_weights(patient.max() + 1, resamples)
    own = np.zeros((patient.max() + 1, count, count))
    np.add.at(own, (patient, truth, probabilities.argmax(axis=1)), 1)
    matrices = np.tensordot(weights, own, axes=1)
    per_class = rates(matrices)
    per_class["accuracy"] = per_class["sensitivity"]  # the breast paper's name for it
    per_class["auc"] = np.column_stack(
        [PatientAuc(truth == label, probabilities[:, label], patient)(weights) for label in range(count)]
    )
    counts = class_counts(predictions, classes)
    judged = ~counts["too_few"].to_numpy()
    overall = {
        "f_avg": f_avg(matrices),
        "f_avg_judged": known_mean(per_class["f"][:, judged]),
        "accuracy": accuracy(matrices),
        "auc": known_mean(per_class["auc"][:, judged]),
    }
    if positive_classes:
        positive = np.isin(classes, positive_classes)
        overall["auc"] = PatientAuc(positive[truth], probabilities[:, positive].sum(axis=1), patient)(weights)
        two_way = rates(collapse(matrices, positive))
        overall |= {name: two_way[name][:, 1] for name in ("sensitivity", "specificity", "ppv", "npv")}
    return _stated(overall) | {
        "ece": calibration_error(truth, probabilities),
        "samples": len(truth),
        "patients": len(own),
        "per_class": {
            name: counted | _stated({measure: values[:, label] for measure, values in per_class.items()})
            for label, (name, counted) in enumerate(counts.to_dict("index").items())
        },
        "confusion": matrices[0].astype(int).tolist(),
    }


def summarise_dice(by_patient: np.ndarray, classes: tuple[str, ...]) -> dict[str, Any]:
    """Pooled Dice per class from pixel counts (patient, truth, prediction)."""
    dice = rates(np.tensordot(patient_weights(len(by_patient), RESAMPLES), by_patient, axes=1))["f"]
    return {
        "dice": dict(zip(classes, dice[0].tolist(), strict=True)),
        "dice_intervals": {name: interval(dice[:, label]) for label, name in enumerate(classes)},
    }
