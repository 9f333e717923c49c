import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from common.evaluation import roc


@settings(max_examples=8)
@given(st.integers(0, 999))
def test_the_auc_and_its_jackknife_match_scikit_learn_with_ties(seed):
    rng = np.random.default_rng(seed)
    positive, score, patient = np.arange(90) % 3 == 0, rng.integers(0, 9, 90), rng.integers(0, 6, 90)
    found = roc.auc(positive, score, patient)
    left_out = [roc_auc_score(positive[patient != one], score[patient != one]) for one in range(patient.max() + 1)]
    assert found.value == pytest.approx(roc_auc_score(positive, score)) and found.left_out == pytest.approx(left_out)


def test_thousands_of_patients_take_little_memory():
    rng = np.random.default_rng(0)
    samples = rng.random(50_000) < 0.3, rng.random(50_000), np.arange(50_000) % 5000
    tracemalloc.start()
    low, high = roc.auc(*samples).interval
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6 and 0.48 < low < high < 0.52


def test_a_perfect_curve_has_a_band_and_two_patients_have_none():
    positive = np.arange(40) < 20
    curve, low, high = roc.band(positive, -np.arange(40.0), np.arange(40))
    assert (curve == 1).all() and (high == 1).all() and low[0] < 0.5 and low[100] == pytest.approx(0.025 ** (1 / 20))
    curve, *limits = roc.band(positive, -np.arange(40.0), np.arange(40) % 2)
    assert (curve == 1).all() and np.isnan(limits).all()
