"""How often the 95% intervals hold the truth, and the paired test rejects a true null, in simulated cohorts.

    python benchmarks/coverage.py [--cohorts 1000] [--seed 2]

Cohorts are drawn with replacement from a made-up population, whose own figures are therefore the exact truth.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, softmax

from common.evaluation import agreement, calibration, intervals, metrics, roc

POPULATION = 3000
SIZES = (7, 15, 30, 70, 200)
BAND_POINTS = (10, 20, 60)  # false-positive rates of 0.05, 0.1 and 0.3
FEWEST_STATED = 100  # a rate from fewer cohorts says little


@dataclass(frozen=True)
class Cohort:
    """One value per sample, in order of patient. `a` and `b` are two like methods' probabilities.

    `unlike` holds scores with each class's AUC of `a`, but in which no patient is easier than another.
    """

    truth: np.ndarray
    a: np.ndarray
    b: np.ndarray
    unlike: np.ndarray
    patient: np.ndarray
    positive: np.ndarray  # marks the malignant classes

    def draw(self, patients: int, rng: np.random.Generator) -> Cohort:
        sizes = np.bincount(self.patient)
        chosen = rng.integers(len(sizes), size=patients)
        patient = np.repeat(np.arange(patients), sizes[chosen])
        rows = np.arange(len(patient)) + (sizes.cumsum()[chosen] - sizes[chosen].cumsum())[patient]
        return Cohort(self.truth[rows], self.a[rows], self.b[rows], self.unlike[rows], patient, self.positive)


def _population(
    truth: np.ndarray, patient: np.ndarray, logits: list[np.ndarray], positive: list[bool], rng: np.random.Generator
) -> Cohort:
    """Every patient has a twin with the two methods swapped, so that they are exactly equally good."""
    first, second = (softmax(values, axis=1) for values in logits)
    truth, patient = np.r_[truth, truth], np.r_[patient, patient + patient.max() + 1]
    a, b = np.r_[first, second], np.r_[second, first]
    unlike = np.column_stack([_as_good(truth == label, a[:, label], rng) for label in range(3)])
    return Cohort(truth, a, b, unlike, patient, np.array(positive))


def _as_good(positive: np.ndarray, score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Independent normal scores with the same AUC."""
    separation = np.sqrt(2) * ndtri(roc.auc(positive, score, np.zeros(len(score), int)).value)
    scores = np.zeros(len(score))
    for side, centre in ((positive, separation), (~positive, 0)):
        scores[side] = centre + rng.permutation(ndtri((np.arange(side.sum()) + 0.5) / side.sum()))
    return scores


def lung(rng: np.random.Generator, failing: float = 0) -> Cohort:
    """Patches of three classes, found in 100, 60 and 30% of patients, in log-normal numbers.

    Each patient leans towards some classes and is easier or harder. A share `failing` is classified at chance.
    """
    present = rng.random((POPULATION, 3)) < [1, 0.6, 0.3]
    counts = present * np.ceil(rng.lognormal(np.log([14, 7, 5]), 1, (POPULATION, 3))).astype(int)
    patient, truth = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 3)
    skill = rng.normal(2.6, 0.7, POPULATION) * (rng.random(POPULATION) >= failing)
    shared = skill[patient, None] * np.eye(3)[truth] + rng.normal(0, 0.6, (POPULATION, 3))[patient]
    shared += rng.normal(0, 0.7, shared.shape)
    logits = [shared + rng.normal(0, 0.4, (POPULATION, 3))[patient] + rng.normal(0, 0.6, shared.shape) for _ in "ab"]
    return _population(truth, patient, logits, [False] * 3, rng)


def breast(rng: np.random.Generator, skill: float = 1.8) -> Cohort:
    """One or two images of one lesion a patient, in three classes, of which the first (35%) is malignant."""
    patient = np.repeat(np.arange(POPULATION), rng.integers(1, 3, POPULATION))
    truth = rng.choice(3, POPULATION, p=[0.35, 0.5, 0.15])[patient]
    shared = skill * np.eye(3)[truth] + rng.normal(0, 0.8, (POPULATION, 3))[patient]
    shared += rng.normal(0, 0.4, shared.shape)
    logits = [shared + rng.normal(0, 0.4, (POPULATION, 3))[patient] + rng.normal(0, 0.3, shared.shape) for _ in "ab"]
    return _population(truth, patient, logits, [True, False, False], rng)


def pixels(rng: np.random.Generator) -> np.ndarray:
    """Counts (patient, truth, prediction) of healthy lung and two patterns, whose extent varies widely."""
    extent = rng.lognormal(np.log([1, 0.12, 0.05]), [0.2, 1, 1.2], (POPULATION, 3))
    extent *= rng.random((POPULATION, 3)) < [1, 0.9, 0.6]
    typical = np.log([[0.96, 0.035, 0.005], [0.25, 0.65, 0.1], [0.1, 0.25, 0.65]])
    called = softmax(typical + rng.normal(0, 0.6, (POPULATION, 3, 3)), axis=2)
    return np.round(rng.lognormal(11, 0.7, (POPULATION, 1, 1)) * extent[..., None] * called)


def outlines(rng: np.random.Generator) -> np.ndarray:
    """Counts (patient, truth, prediction) of background and an organ, with a Dice near 0.97."""
    size = rng.lognormal(12, 0.5, POPULATION)
    missed, added = size * expit(rng.normal(-3.6, 0.5, (2, POPULATION)))
    return np.round(np.stack([5 * size, added, missed, size - missed], axis=1)).reshape(-1, 2, 2)


class Tally:
    """Intervals and truths by (measure, variant). A measure is reported by its worst variant, such as a class."""

    def __init__(self) -> None:
        self.records: dict[tuple[str, object], list[tuple[float, ...]]] = defaultdict(list)

    def add(self, measure: str, variant: object, truth: float, value: float, interval: Sequence[float]) -> None:
        self.records[measure, variant].append((truth, value, *interval))

    def table(self) -> pd.DataFrame:
        """`width` is relative to the range that holds 95% of the errors, which no method can know."""
        rows = []
        for (measure, _), records in self.records.items():
            truth, value, low, high = np.array([record for record in records if np.isfinite(record[2])] or [[0] * 4]).T
            if len(truth) >= FEWEST_STATED:
                ideal = np.ptp(np.quantile(value - truth, [0.025, 0.975]))
                covered = np.mean((low <= truth) & (truth <= high))
                rows.append((measure, covered, intervals.ratio(np.mean(high - low), ideal), len(truth) / len(records)))
        table = pd.DataFrame(rows, columns=["measure", "covered", "width", "stated"])
        return table.groupby("measure", sort=False).agg({"covered": "min", "width": "median", "stated": "min"})


def _estimates(cohort: Cohort, probabilities: np.ndarray) -> tuple[dict, list[dict]]:
    return metrics.estimates(cohort.truth, probabilities, cohort.patient, np.ones(3, bool), cohort.positive)


def classification(population: Cohort, patients: int, cohorts: int, rng: np.random.Generator) -> pd.DataFrame:
    """Every measure of `metrics.summarise`, and the test. A test "covers" when it does not reject."""
    true_overall, true_per_class = _estimates(population, population.a)
    tally = Tally()
    for _ in range(cohorts):
        cohort = population.draw(patients, rng)
        overall, per_class = _estimates(cohort, cohort.a)
        present = np.unique(cohort.truth)
        for name, key in (("F_avg", "f_avg"), ("Accuracy", "accuracy"), ("AUC", "auc")):
            truth = true_overall[key].value
            if key == "f_avg" or (key == "auc" and not cohort.positive.any()):  # means of the classes present
                truth = np.mean([true_per_class[label][key.removesuffix("_avg")].value for label in present])
            tally.add(name, "", truth, overall[key].value, overall[key].interval)
        for label, found in enumerate(per_class):
            for key in ("sensitivity", "specificity", "ppv", "npv", "f", "auc"):
                name = {"f": "Class F", "auc": "Class AUC"}.get(key, "Class rates")
                tally.add(name, (label, key), true_per_class[label][key].value, found[key].value, found[key].interval)
        for name, scores in (("Test, like methods", cohort.b), ("Test, unlike methods", cohort.unlike)):
            first = [found["auc"] for found in per_class]
            second = [roc.auc(cohort.truth == label, scores[:, label], cohort.patient) for label in range(3)]
            means = intervals.mean(first, patients), intervals.mean(second, patients)
            for variant, pair in enumerate([*zip(first, second, strict=True), means]):
                if np.isfinite(p := intervals.p_of_difference(*pair)):
                    tally.add(name, variant, 0.05, np.nan, (0, p))
    return tally.table()


def bands(population: Cohort, patients: int, cohorts: int, rng: np.random.Generator) -> pd.DataFrame:
    label = 0 if population.positive.any() else 1
    truth = roc.curve(population.truth == label, population.a[:, label])
    tally = Tally()
    for _ in range(cohorts):
        cohort = population.draw(patients, rng)
        if 0 < (cohort.truth == label).mean() < 1:
            band = roc.band(cohort.truth == label, cohort.a[:, label], cohort.patient)
            for point in BAND_POINTS:
                tally.add("ROC band", point, truth[point], band[0, point], band[1:, point])
    return tally.table()


def operating_points(population: Cohort, patients: int, cohorts: int, rng: np.random.Generator) -> pd.DataFrame:
    """The truth is what the threshold that a cohort gave, for a sensitivity of 0.95, reaches in the population."""
    malignant, benign = population.a[population.truth == 0, 0], population.a[population.truth != 0, 0]
    tally = Tally()
    for _ in range(cohorts):
        cohort = population.draw(patients, rng)
        point = calibration.operating_point(cohort.truth == 0, cohort.a[:, 0], cohort.patient, cohort.patient % 3, 0.95)
        if point["threshold"] is not None:
            truths = np.mean(malignant >= point["threshold"]), np.mean(benign < point["threshold"])
            for key, truth in zip(("sensitivity", "specificity"), truths, strict=True):
                tally.add("Operating point", key, truth, point[key], point["intervals"][key])
    return tally.table()


def segmentation(population: np.ndarray, patients: int, cohorts: int, rng: np.random.Generator) -> pd.DataFrame:
    """Dice and the bias of percentages, for each class but the first."""
    classes = tuple("abc"[: population.shape[1]])
    true_dice = metrics.summarise_dice(population, classes)["dice"]
    true_bias = agreement.summarise({str(index): counts for index, counts in enumerate(population)}, classes)
    tally = Tally()
    for _ in range(cohorts):
        cohort = population[rng.integers(len(population), size=patients)]
        dice = metrics.summarise_dice(cohort, classes)
        errors = agreement.summarise({str(index): counts for index, counts in enumerate(cohort)}, classes)
        for name in classes[1:]:
            tally.add("Dice", name, true_dice[name], dice["dice"][name], dice["dice_intervals"][name])
            tally.add("Bias", name, true_bias[name]["bias"], errors[name]["bias"], errors[name]["bias_interval"])
    return tally.table()


def simulate(cohorts: int, seed: int, sizes: Sequence[int] = SIZES) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    kinds = {
        "Lung": (lung(rng), [classification, bands]),
        "Lung, 5% failing": (lung(rng, failing=0.05), [classification]),
        "Breast": (breast(rng), [classification, bands, operating_points]),
        "Breast, near perfect": (breast(rng, skill=3), [classification]),
        "Pattern pixels": (pixels(rng), [segmentation]),
        "Organ outlines": (outlines(rng), [segmentation]),
    }
    tables = {
        (kind, patients): pd.concat([check(population, patients, cohorts, rng) for check in checks])
        for kind, (population, checks) in kinds.items()
        for patients in sizes
    }
    return pd.concat(tables, names=["data", "patients"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    table = simulate(options.cohorts, options.seed)
    print("| Data | Measure | " + " | ".join(map(str, SIZES)) + " |\n|" + "---|" * (len(SIZES) + 2))
    for (kind, measure), rows in table.groupby(["data", "measure"], sort=False):
        cells = dict.fromkeys(SIZES, "–")
        for (_, patients, _), (covered, width, _) in rows.iterrows():
            cells[patients] = (
                f"{100 * (1 - covered):.1f}" if "Test" in measure else f"{100 * covered:.1f} ({width:.1f})"
            )
        print(f"| {kind} | {measure} | " + " | ".join(cells.values()) + " |")


if __name__ == "__main__":
    main()
