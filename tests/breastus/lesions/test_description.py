import numpy as np
import pytest

from breastus import birads
from breastus.lesions.description import describe
from breastus.lesions.lesion import Lesion, box_around
from common.loaders.pictures import Picture


@pytest.mark.parametrize("row_mm", [0.1, 0.2])
def test_an_ellipse_of_12_by_8_mm_with_a_shadow(row_mm):
    y, x = np.mgrid[-15:15:row_mm, -15:15:0.1]
    mask = np.hypot(x / 6, y / 4) < 1
    grey = np.select([mask, (y > 0) & (abs(x) < 5.5)], [15, 40], 90).astype(np.uint8)
    picture = Picture(grey, spacing_mm=(row_mm, 0.1), aspect=row_mm / 0.1)
    found = describe(Lesion(picture, box_around(mask), mask))
    assert (found.unit, found.is_parallel) == ("mm", True) and found.solidity > 0.98
    assert (found.longest, found.width, found.depth) == pytest.approx((12, 12, 8), abs=0.25)
    assert found.posterior_echo == pytest.approx(0.5, abs=0.03) and 0.25 < found.echo_level < 0.35
    assert describe(Lesion(Picture(grey), box_around(mask), mask)).unit == "px"


def test_the_risk_ranges_are_those_of_the_fifth_edition():
    likelihoods = (0, 0.02, 0.021, 0.1, 0.11, 0.5, 0.51, 0.949, 0.95)
    categories = [birads.of_likelihood(likelihood)[0] for likelihood in likelihoods]
    assert categories == ["2 or 3", "2 or 3", "4A", "4A", "4B", "4B", "4C", "4C", "5"]
