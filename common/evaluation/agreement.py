"""How well each class's share of a patient's pixels agrees with the labels, after Bland and Altman."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from common.evaluation import intervals


def summarise(by_patient: Mapping[str, np.ndarray], classes: Sequence[str]) -> dict[str, Any]:
    """Per class, the error of its percentage: predicted minus true, in percentage points.

    `by_patient` holds pixel counts (truth, prediction). A patient with no labelled pixel is left out.
    """
    counts = {patient: np.asarray(matrix) for patient, matrix in sorted(by_patient.items()) if np.sum(matrix)}
    if not counts:
        return {}
    shares = np.array([100 * matrix / matrix.sum() for matrix in counts.values()])
    true, predicted = shares.sum(axis=2), shares.sum(axis=1)
    return {name: _of_class(list(counts), true[:, label], predicted[:, label]) for label, name in enumerate(classes)}


def _of_class(patients: Sequence[str], true: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    errors = predicted - true
    bias = float(errors.mean())
    estimable = len(errors) >= intervals.FEWEST_PATIENTS and np.ptp(errors) > 0
    spread = 1.96 * float(errors.std(ddof=1)) if estimable else np.nan
    return {
        "bias": bias,
        "bias_interval": intervals.mean_interval(errors),
        "limits_of_agreement": [bias - spread, bias + spread],
        "mean_absolute_error": float(np.abs(errors).mean()),
        "patients": {
            patient: {"true": float(true[index]), "predicted": float(predicted[index])}
            for index, patient in enumerate(patients)
        },
    }
