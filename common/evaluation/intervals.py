"""95% intervals in which the patient, not the sample, is the unit. docs/statistics.md gives their coverage."""

from dataclasses import dataclass

import numpy as np
from scipy import special

METHOD = (
    "Figures are pooled over the test samples. Their 95% intervals are Wilson intervals on an effective sample size, "
    "which comes from a jackknife that leaves out one patient at a time."
)
NAME = "patient jackknife"  # `interval_method` in metrics.json
FEWEST_PATIENTS = 3


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.true_divide(part, whole)


def effective_patients(sizes: np.ndarray) -> np.ndarray:
    """Kish's number of equally large patients that `sizes` (patient, ...) are worth; NaN where there are too few."""
    sizes = sizes.astype(float)
    count = ratio(sizes.sum(axis=0) ** 2, (sizes**2).sum(axis=0))
    return np.where((sizes > 0).sum(axis=0) >= FEWEST_PATIENTS, count, np.nan)


@dataclass(frozen=True)
class Estimate:
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def proportion(part: np.ndarray, whole: np.ndarray) -> Estimate:
    """The pooled share, from counts (patient, ...)."""
    value = ratio(part.sum(axis=0), whole.sum(axis=0))
    left_out = ratio(part.sum(axis=0) - part, whole.sum(axis=0) - whole)
    patients = effective_patients(whole)
    variance = (len(part) - 1) * left_out.var(axis=0)
    size = np.where(variance > 1e-20, ratio(value * (1 - value), variance), patients)
    z2 = special.stdtrit(np.maximum(patients - 1, 1), 0.975) ** 2 + 0 * patients
    centre = (value * size + z2 / 2) / (size + z2)
    half = np.sqrt(z2 * (size * value * (1 - value) + z2 / 4)) / (size + z2)
    return Estimate(value, centre - half, centre + half)


def mean_interval(values: np.ndarray) -> list[float]:
    """Student's interval for the mean of one value per patient."""
    if len(values) < FEWEST_PATIENTS or np.ptp(values) == 0:
        return [np.nan, np.nan]
    half = special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return [float(values.mean() - half), float(values.mean() + half)]
