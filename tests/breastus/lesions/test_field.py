import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from breastus import phantom
from breastus.lesions.field import scan_field
from tests.breastus.data.sonograms import screen_capture

SCAN, _ = phantom.sonogram(np.random.default_rng(0), [0.7, 0.05, 0, 1, 0.2, 1], 0, False)


@given(
    st.sampled_from([(0, 255), (70, 255), (200, 0), (120, 255)]),
    st.integers(0, 40),
    st.integers(0, 60),
    st.sampled_from([".png", ".jpg"]),
)
def test_the_field_of_a_screen_capture_is_the_scan_without_the_banner(colours, gap, ground, suffix):
    screen = cv2.imdecode(cv2.imencode(suffix, screen_capture(SCAN, *colours, gap, ground))[1], 0)
    x, y, width, height = scan_field(screen)
    assert y >= 58 and (x, y, x + width, y + height) == pytest.approx((130, 64 + gap, 450, 320 + gap), abs=8)


@pytest.mark.parametrize("grey", [SCAN, np.zeros((50, 70), np.uint8), SCAN[:4, :4]])
def test_a_picture_without_a_frame_is_its_own_field(grey):
    assert scan_field(grey) == (0, 0, *grey.shape[::-1])
