import numpy as np
import pytest
from scipy import stats

from benchmarks import coverage
from common.evaluation import intervals


def independent(hits, patients):
    return stats.binomtest(hits, patients).proportion_ci()


def counted(hits, patients):
    return intervals.proportion((np.arange(patients) < hits).astype(int), np.ones(patients))


@pytest.mark.parametrize("hits", [0, 7])
def test_a_perfect_or_hopeless_score_gets_the_exact_binomial_interval(hits):
    assert counted(hits, 7).interval == pytest.approx(independent(hits, 7))


@pytest.mark.parametrize("patients", [7, 12, 30, 80, 200])
def test_with_one_case_per_patient_the_exact_coverage_holds_at_every_true_rate(patients):
    low, high = np.array([counted(hits, patients).interval for hits in range(patients + 1)]).T
    for rate in np.linspace(0.005, 0.995, 100):
        assert stats.binom.pmf(np.arange(patients + 1), patients, rate)[(low <= rate) & (rate <= high)].sum() >= 0.92
    exact = independent(patients // 2, patients)
    assert high[patients // 2] - low[patients // 2] <= exact.high - exact.low + 1e-9


def test_a_plain_difference_is_found_even_if_one_score_is_nearly_perfect():
    for hits in (199, 200):
        assert intervals.p_of_difference(counted(hits, 200), counted(160, 200)) < 0.001
    assert intervals.p_of_difference(counted(3, 3), counted(0, 3)) > 0.05
    assert intervals.p_of_difference(counted(5, 9), counted(5, 9)) == 1


@pytest.mark.parametrize(("kind", "patients"), [("lung", 7), ("breast", 30)])
def test_simulated_intervals_and_tests_hold_their_level(kind, patients):
    rng = np.random.default_rng(0)
    table = coverage.classification(getattr(coverage, kind)(rng), patients, 300, rng)
    assert len(table) == 8 and (table["covered"] >= 0.92).all(), table
    assert (table["covered"][table.index.str.startswith("Test")] >= 0.93).all(), table
    assert (table["width"][["F_avg", "Accuracy"]] < 1.6).all(), table


def test_simulated_dice_and_bias_intervals_hold_their_level():
    rng = np.random.default_rng(0)
    table = coverage.segmentation(coverage.pixels(rng), 7, 300, rng)
    assert len(table) == 2 and (table["covered"] >= 0.92).all() and (table["width"] < 1.8).all(), table


def test_simulated_operating_points_and_roc_bands_hold_their_level():
    rng = np.random.default_rng(0)
    population = coverage.breast(rng)
    assert coverage.operating_points(population, 70, 200, rng)["covered"].item() >= 0.92
    assert coverage.bands(population, 30, 105, rng)["covered"].item() >= 0.92
