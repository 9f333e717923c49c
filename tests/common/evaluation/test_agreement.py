import numpy as np
import pytest
from scipy import stats

from common.evaluation import agreement


def test_errors_are_percentage_points_and_every_patient_counts_once():
    by_patient = {
        "a": np.array([[70, 10], [0, 20]]),
        "b": np.array([[5000, 0], [400, 4600]]),
        "c": np.array([[97, 3], [0, 0]]),
        "unlabelled": np.zeros((2, 2), int),
    }
    hazy = agreement.summarise(by_patient, ("clear", "hazy"))["hazy"]
    percentages = {name: (percent["true"], percent["predicted"]) for name, percent in hazy["patients"].items()}
    assert percentages == {"a": (20, 30), "b": (50, 46), "c": (0, 3)}
    assert (hazy["bias"], hazy["mean_absolute_error"]) == pytest.approx((3, 17 / 3))
    assert hazy["limits_of_agreement"] == pytest.approx([3 - 1.96 * 7, 3 + 1.96 * 7])
    assert hazy["bias_interval"] == pytest.approx(stats.ttest_1samp([10, -4, 3], 0).confidence_interval())


def test_two_patients_give_a_bias_and_nothing_around_it():
    found = agreement.summarise({"a": np.array([[9, 1], [0, 0]]), "b": np.array([[7, 3], [0, 0]])}, "xy")["y"]
    assert found["bias"] == 20 and np.isnan([found["bias_interval"], found["limits_of_agreement"]]).all()
