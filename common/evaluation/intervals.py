"""95% intervals in which the patient, not the sample, is the unit. docs/statistics.md gives their coverage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

METHOD = (
    "Figures are pooled over the test samples. Their 95% intervals are t intervals on the logit scale, from a "
    "jackknife that leaves out one patient at a time, within the Clopper–Pearson bounds for the effective number of "
    "patients. None is given for a measure that rests on fewer than three patients."
)
NAME = "patient jackknife"  # `interval_method` in metrics.json
FEWEST_PATIENTS = 3
# A few patients often happen to be alike. So the variance is pooled with one degree of freedom at this standard
# deviation between patients, in logits. It was set by simulation, and fades as patients are added.
PRIOR_SPREAD = 2.0
NEGLIGIBLE = 1e-12


def ratio(part: np.ndarray, whole: np.ndarray | np.number) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.true_divide(part, whole)


def effective_patients(sizes: np.ndarray) -> float:
    """Kish's number of equally large patients that these are worth."""
    return float(ratio(sizes.sum() ** 2, np.square(sizes, dtype=float).sum()))


def standard_error(left_out: np.ndarray) -> float:
    """The jackknife's, from a measure's values without each patient."""
    return float(np.sqrt((len(left_out) - 1) * left_out.var()))


@dataclass(frozen=True)
class Estimate:
    """A measure between 0 and 1, with what its interval needs."""

    value: float
    left_out: np.ndarray  # (patient,) the measure without that patient
    weights: np.ndarray  # (patient,) each one's share of the samples that the measure rests on
    estimable: bool  # whether enough patients have such samples

    @classmethod
    def of(cls, value: float, left_out: np.ndarray, *sizes: np.ndarray) -> Estimate:
        """Each of `sizes` counts, per patient, a kind of sample that the measure needs. The scarcest kind rules."""
        scarcest = min(sizes, key=effective_patients)
        estimable = all(np.count_nonzero(counts) >= FEWEST_PATIENTS for counts in sizes)
        return cls(float(value), left_out, ratio(scarcest, scarcest.sum()), estimable)

    @property
    def slope(self) -> float:
        """The change of the value per logit."""
        return self.value * (1 - self.value)

    @property
    def is_degenerate(self) -> bool:
        """Whether the patients show no variation, as with a perfect score."""
        return min(standard_error(self.left_out), self.slope) < NEGLIGIBLE

    @property
    def interval(self) -> list[float]:
        """Both ends are NaN where it is withheld."""
        if not self.estimable:
            return [np.nan, np.nan]
        patients = effective_patients(self.weights)
        # Patients who are each wholly right or wholly wrong vary the most, so nothing wider than this is needed.
        low, high = _clopper_pearson(self.value, patients)
        if self.is_degenerate:
            return [low, high]
        freedom, logit_error = _freedom(self.left_out, patients), standard_error(self.left_out) / self.slope
        logit_variance = (freedom * logit_error**2 + PRIOR_SPREAD**2 / patients) / (freedom + 1)
        half = scipy.special.stdtrit(freedom + 1, 0.975) * np.sqrt(logit_variance)
        lower, upper = scipy.special.expit(scipy.special.logit(self.value) + np.array([-half, half])).tolist()
        return [max(low, lower), min(high, upper)]


def _clopper_pearson(share: float, count: float) -> tuple[float, float]:
    hits, misses = count * share, count * (1 - share)
    low = scipy.special.betaincinv(hits, misses + 1, 0.025) if hits > NEGLIGIBLE else 0
    high = scipy.special.betaincinv(hits + 1, misses, 0.975) if misses > NEGLIGIBLE else 1
    return float(low), float(high)


def _freedom(left_out: np.ndarray, patients: float) -> float:
    """The variance's degrees of freedom: few where a few patients hold most samples, or cause most of the variance.

    The latter is half of Satterthwaite's figure, because a sample understates its own kurtosis.
    """
    squares = (left_out - left_out.mean()) ** 2
    concentration = (squares**2).sum() / squares.sum() ** 2 - 1 / len(squares)
    return min(patients - 1, 1 / max(concentration, NEGLIGIBLE))


def undefined(patients: int) -> Estimate:
    return Estimate(np.nan, np.full(patients, np.nan), np.zeros(patients), estimable=False)


def proportion(part: np.ndarray, whole: np.ndarray, *needs: np.ndarray) -> Estimate:
    """The pooled share, from counts per patient. `needs` counts further samples that it depends on."""
    left_out = ratio(part.sum() - part, whole.sum() - whole)
    return Estimate.of(float(ratio(part.sum(), whole.sum())), left_out, whole, *needs)


def mean(estimates: Sequence[Estimate], patients: int) -> Estimate:
    """The mean of those that are defined. It has an interval if they all have."""
    defined = [estimate for estimate in estimates if np.isfinite(estimate.value)]
    if not defined:
        return undefined(patients)
    return Estimate(
        float(np.mean([estimate.value for estimate in defined])),
        np.mean([estimate.left_out for estimate in defined], axis=0),
        np.mean([estimate.weights for estimate in defined], axis=0),
        all(estimate.estimable for estimate in defined),
    )


def p_of_difference(a: Estimate, b: Estimate) -> float:
    """The two-sided p-value of a paired t-test of two measures of the same samples; NaN where it is withheld.

    It is built like `Estimate.interval`: on the logit scale, and no weaker than a test of all-or-nothing patients.
    """
    if not (a.estimable and b.estimable):
        return np.nan
    if abs(a.value - b.value) < NEGLIGIBLE:
        return 1.0
    patients, middle = effective_patients(a.weights), (a.value + b.value) / 2
    weakest = _two_sided(a.value - b.value, 2 * middle * (1 - middle) / patients, patients - 1)
    if a.is_degenerate or b.is_degenerate:
        return weakest
    left_out = a.left_out / a.slope - b.left_out / b.slope
    if standard_error(left_out) < NEGLIGIBLE:
        return weakest
    # Where the same few patients cause both methods' errors, their difference hides how few they are.
    freedom = min(_freedom(left_out, patients), max(_freedom(a.left_out, patients), _freedom(b.left_out, patients)))
    prior = 2 * (1 - np.corrcoef(a.left_out, b.left_out)[0, 1]) * PRIOR_SPREAD**2 / patients
    variance = (freedom * standard_error(left_out) ** 2 + prior) / (freedom + 1)
    return min(weakest, _two_sided(scipy.special.logit(a.value) - scipy.special.logit(b.value), variance, freedom))


def _two_sided(difference: float, variance: float, freedom: float) -> float:
    return float(2 * scipy.special.stdtr(max(freedom, 1), -abs(difference) / np.sqrt(variance)))


def mean_interval(values: np.ndarray) -> list[float]:
    """The t interval for the mean of one value per patient; NaN where they are too few or all the same."""
    if len(values) < FEWEST_PATIENTS or np.ptp(values) < NEGLIGIBLE:
        return [np.nan, np.nan]
    half = scipy.special.stdtrit(_freedom(values, len(values)), 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return [float(values.mean() - half), float(values.mean() + half)]
