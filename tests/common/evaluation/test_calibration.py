import numpy as np
import pytest
from scipy.special import softmax

from common.evaluation import calibration, metrics


def test_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (5000, 3))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert calibration.temperature(truth, softmax(2.5 * logits, axis=1)) == pytest.approx(2.5, rel=0.06)
    errors = [metrics.calibration_error(truth, softmax(scale * logits, axis=1)) for scale in (1, 2.5)]
    assert errors[0] < 0.025 < 0.15 < errors[1]


def test_the_operating_point_reaches_its_sensitivity_on_new_cases():
    rng = np.random.default_rng(0)
    reached = [1 - calibration.threshold(rng.random(40), np.arange(40), 0.9) for _ in range(500)]
    assert np.mean(reached) == pytest.approx(0.9, abs=0.006)


def test_the_threshold_is_pooled_and_each_fold_is_judged_at_that_of_the_others():
    scores = np.array([0.1, 0.2, 0.3, 0.6, 0.7, 0.8, 0.05, 0.25, 0.15, 0.5])
    positive, fold = np.arange(10) < 6, np.array(list("aaabbbaabb"))
    point = calibration.operating_point(positive, scores, np.arange(10), fold, 0.75)
    assert point["threshold"] == pytest.approx(0.175)  # at rank 0.25 × 7 among the six cancers
    # Fold a is judged at 0.6 and finds no cancer. Fold b is judged at 0.1, and calls everything.
    assert (point["sensitivity"], point["specificity"]) == (0.5, 0.5)
    assert (point["positives"], point["too_few"]) == (6, False)


@pytest.mark.parametrize(("cancers", "too_few"), [(18, True), (19, False)])
def test_too_few_counts_patients_and_not_images(cancers, too_few):
    patient = np.repeat(np.arange(40), 3)
    point = calibration.operating_point(patient < cancers, np.linspace(1, 0, 120), patient, patient % 2, 0.95)
    assert (point["positives"], point["too_few"]) == (cancers, too_few)


def test_what_cannot_be_judged_on_other_cases_is_withheld():
    patient, scores = np.arange(20), np.linspace(1, 0, 20)
    one_fold = calibration.operating_point(patient < 10, scores, patient, np.zeros(20), 0.9)
    assert (
        one_fold["threshold"] > 0.5 and np.isnan([one_fold["sensitivity"], *one_fold["intervals"]["specificity"]]).all()
    )
    no_cancer = calibration.operating_point(patient < 0, scores, patient, patient % 2, 0.9)
    assert no_cancer["threshold"] is None and no_cancer["too_few"]


def test_a_fixed_threshold_is_scored_on_all_cases():
    positive, called = np.arange(30) < 10, np.arange(30) < 15
    reached = calibration.reached(positive, called, np.arange(30).astype(str))
    assert (reached["sensitivity"], reached["specificity"]) == (1, 0.75)
    assert reached["intervals"]["sensitivity"] == pytest.approx([0.025**0.1, 1])


def test_a_few_obvious_cancers_do_not_set_a_threshold_that_misses_the_rest():
    obvious = np.linspace(0.99, 0.999, 30)
    assert calibration.threshold(obvious, np.arange(30) % 2, 0.95) == 0.5
    assert calibration.threshold(obvious, np.arange(30), 0.95) > 0.99
    assert calibration.threshold(np.array([0.2, 0.9]), np.arange(2), 0.95) == 0.2
