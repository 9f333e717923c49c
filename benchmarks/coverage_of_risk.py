"""The same as coverage.py for a risk's calibration, its table of thresholds, and the paired test against a reader.

python benchmarks/coverage_of_risk.py [--cohorts 1000] [--seed 3]
"""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from common.evaluation import intervals, roc
from common.evaluation.risk import RATES, Risks, calibration_figures

POPULATION = 20_000
SIZES = (30, 70, 200)
THRESHOLDS = (0.05, 0.5)
FEWEST_STATED = 100


def population(rng: np.random.Generator, separation: float) -> tuple[Risks, np.ndarray]:
    """One or two images a patient, 35% malignant, with risks that are too high and too extreme.

    Then a reader's six categories, which are one for all of a patient's images and have the model's AUC.
    """
    patient = np.repeat(np.arange(POPULATION), rng.integers(1, 3, POPULATION))
    cancer = rng.random(POPULATION) < 0.35
    look, other = rng.normal(size=(2, POPULATION))
    score = (separation * (cancer - 0.5) + 0.9 * look)[patient] + rng.normal(0, 0.44, len(patient))
    risks = Risks(cancer[patient], expit(1.3 * separation * score), patient, np.full(len(patient), np.nan))

    def ratings(skill: float) -> np.ndarray:
        return np.digitize(skill * (cancer - 0.5) + 0.6 * look + 0.8 * other, [-1.2, -0.4, 0.2, 0.7, 1.5])[patient]

    wanted = roc.auc(risks.positive, risks.risk, patient).value
    return risks, ratings(brentq(lambda skill: roc.auc(risks.positive, ratings(skill), patient).value - wanted, 0, 9))


def measured(risks: Risks) -> dict[tuple[str, str], tuple[float, list[float]]]:
    """Values and intervals by (row of the table, variant)."""
    figures = calibration_figures(risks)
    found = {(name.capitalize(), ""): (figures[name], limits) for name, limits in figures["intervals"].items()}
    for threshold in THRESHOLDS:
        rates = risks.rates(risks.risk >= threshold)
        found |= {("Rates", f"{name} {threshold}"): (rates[name], rates["intervals"][name]) for name in RATES}
    return found


def simulate(risks: Risks, ratings: np.ndarray, size: int, cohorts: int, rng: np.random.Generator) -> dict[str, str]:
    truths, images = measured(risks), np.bincount(risks.patient)
    starts, held, rejected = images.cumsum() - images, defaultdict(list), []
    for _ in range(cohorts):
        chosen = rng.integers(POPULATION, size=size)
        rows = np.concatenate([np.arange(starts[index], starts[index] + images[index]) for index in chosen])
        patient = np.repeat(np.arange(size), images[chosen])
        cohort = Risks(risks.positive[rows], risks.risk[rows], patient, risks.thresholds[rows])
        for key, (_, (low, high)) in measured(cohort).items():
            if np.isfinite(low):
                held[key].append(low <= truths[key][0] <= high)
        aucs = [roc.auc(cohort.positive, score, patient) for score in (cohort.risk, ratings[rows])]
        rejected.append(intervals.p_of_difference(*aucs) < 0.05)
    shares = pd.Series({key: np.mean(hits) for key, hits in held.items() if len(hits) >= FEWEST_STATED})
    worst = shares.groupby(level=0, sort=False).min().to_dict() | {"Test against a reader": np.mean(rejected)}
    return {name: f"{100 * share:.1f}" for name, share in worst.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=3)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    for separation in (1.5, 2.5):
        risks, ratings = population(rng, separation)
        print(f"AUC {roc.auc(risks.positive, risks.risk, risks.patient).value:.2f}")
        print(pd.DataFrame({size: simulate(risks, ratings, size, arguments.cohorts, rng) for size in SIZES}))


if __name__ == "__main__":
    main()
