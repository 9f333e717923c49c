"""A small mapped chest whose every pixel is known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from common.loaders.geometry import Grid, Scan
from lungild.maps.mapped import Map

CLASSES = ("healthy", "ground_glass", "consolidation")
RIGHT_LUNG, LEFT_LUNG = np.s_[20:60, 15:45], np.s_[20:60, 55:85]
GROUND_GLASS, CONSOLIDATION, EMPHYSEMA = np.s_[24:36, 20:40], np.s_[44:56, 60:80], np.s_[24:36, 60:80]


def drawn_map(heights_mm=range(0, 60, 5), diseased=(3,), **changes):
    """80 × 100 pixels of 2 mm. In the diseased slices, the right lung has ground glass in front, and the left has
    consolidation behind and emphysema in front. Healthy lung has -850 HU, plus the slice's index."""
    count = len(heights_mm)
    hu = np.full((count, 80, 100), -1000, np.int16)
    lungs, emphysema = np.zeros(hu.shape, np.uint8), np.zeros(hu.shape, bool)
    hu[:, 4:76, 4:96] = 40
    for side, lung in enumerate((RIGHT_LUNG, LEFT_LUNG), start=1):
        hu[:, *lung] = -850 + np.arange(count)[:, None, None]
        lungs[:, *lung] = side
    labels = (lungs > 0).astype(np.uint8)
    for index in diseased:
        hu[index, *GROUND_GLASS], labels[index, *GROUND_GLASS] = -600, 2
        hu[index, *CONSOLIDATION], labels[index, *CONSOLIDATION] = 20, 3
        hu[index, *EMPHYSEMA], emphysema[index, *EMPHYSEMA] = -980, True
    origins_mm = np.array([[0, 0, height] for height in heights_mm], float)
    grid = Grid((80, 100), origins_mm, np.array([0, 2.0, 0]), np.array([2.0, 0, 0]))
    quantities = pd.DataFrame(
        {
            "region": np.repeat(["lung", "right_upper"], 3),
            "class": CLASSES * 2,
            "ml": [1500, 400, 100, np.nan, np.nan, np.nan],
            "percent": [75, 20, 5, 90, 10, 0],
        }
    )
    densities = pd.DataFrame({"region": ["lung", "right_upper"], "mean_hu": [-801.4, -700]})
    return replace(
        Map(Scan(hu, grid), lungs, labels, CLASSES, (), "chest", quantities, densities, emphysema), **changes
    )
