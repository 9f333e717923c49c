from itertools import combinations

import numpy as np
import pytest
from skimage.color import deltaE_ciede2000, rgb2lab

from lungild.data import geneva
from lungild.data.patches import PATTERNS
from lungild.maps.colours import EMPHYSEMA_COLOUR, HEALTHY_COLOUR, class_colours, rgb

# On linear RGB, from Machado, Oliveira and Fernandes (2009), at full severity.
SIGHT = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def seen(colours, sight):
    linear = (np.array(colours) / 255) ** 2.2 @ np.transpose(SIGHT[sight])
    return rgb2lab(linear.clip(0, 1) ** (1 / 2.2))


@pytest.mark.parametrize("sight", SIGHT)
def test_the_tints_differ_from_each_other_and_from_every_grey(sight):
    tints = seen([rgb(colour) for colour in [*class_colours(PATTERNS[1:]), EMPHYSEMA_COLOUR]], sight)
    greys = seen([[level] * 3 for level in range(0, 256, 5)], sight)
    assert min(deltaE_ciede2000(a, b) for a, b in combinations(tints, 2)) > 12
    assert min(deltaE_ciede2000(np.broadcast_to(tint, greys.shape), greys).min() for tint in tints) > 12


def test_a_pattern_keeps_its_colour_among_any_classes():
    usual = dict(zip(PATTERNS, class_colours(PATTERNS), strict=True))
    assert class_colours(["tumour", "consolidation", "Normal"])[1:] == [usual["consolidation"], HEALTHY_COLOUR]


def test_each_of_the_geneva_classes_has_a_colour_of_its_own():
    assert len({*class_colours(geneva.PATTERNS), EMPHYSEMA_COLOUR}) == len(geneva.PATTERNS) + 1
