import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from breastus import phantom
from breastus.lesions import calipers

SCAN, MASK = phantom.sonogram(np.random.default_rng(0), [0.7, 0.05, 0, 1, 0.2, 1], 0, False)
SCAN = SCAN // 3


@given(st.integers(0, 1000))
def test_calipers_are_painted_at_the_margin_and_white_ones_wiped_off(seed):
    marks = calipers.with_calipers(SCAN, MASK, np.random.default_rng(seed)) != SCAN
    assert (marks & (MASK > 0)).any() and (marks & (MASK == 0)).any() and marks.mean() < 0.005
    assert calipers.without_calipers(np.where(marks, np.uint8(255), SCAN)).max() <= SCAN.max()
    assert np.array_equal(calipers.without_calipers(SCAN), SCAN)
