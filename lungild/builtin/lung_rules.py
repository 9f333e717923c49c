"""Aerated lung by thresholds, to make training masks for slices that have no outline. Pixels are 1 mm wide."""

import cv2
import numpy as np
from scipy import ndimage

from lungild.lungs.anatomy import sides
from lungild.lungs.masks import LEFT, RIGHT
from lungild.slices import disc

AERATED_HU = -400
LARGEST_HOLE_MM2 = 1200  # a vessel or nodule. A larger hole is the diaphragm's dome


def aerated_lungs(hu: np.ndarray) -> np.ndarray:
    """1 for the right lung and 2 for the left, with their vessels. Bowel gas counts too: the caller removes it."""
    hu = cv2.GaussianBlur(hu.astype(np.float32), (0, 0), 0.6)
    solid = cv2.morphologyEx((hu > -300).view(np.uint8), cv2.MORPH_OPEN, disc(2)).view(bool)  # without the table
    trunk = max(_parts(solid, 1), key=np.sum)
    body = ndimage.binary_fill_holes(trunk)
    centre = np.argwhere(body).mean(axis=0)
    air = (hu < AERATED_HU) & body & ~_airways(hu, body, centre)
    air = np.any([np.zeros_like(air), *_parts(air, 60)], axis=0)
    labels = np.zeros(hu.shape, np.uint8)
    for side, lung in zip((RIGHT, LEFT), sides(air, hu, centre[1], 1), strict=True):
        labels[with_vessels(lung, 3, LARGEST_HOLE_MM2)] = side
    return labels


def with_vessels(lung: np.ndarray, radius_mm: int, largest_hole_mm2: int) -> np.ndarray:
    """A lung's mask with its narrow clefts and small holes filled."""
    closed = cv2.morphologyEx(lung.view(np.uint8), cv2.MORPH_CLOSE, disc(radius_mm))
    _, parts, stats, _ = cv2.connectedComponentsWithStats(1 - closed, connectivity=4)
    return closed.view(bool) | (stats[:, cv2.CC_STAT_AREA] < largest_hole_mm2)[parts]


def _airways(hu: np.ndarray, body: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The trachea and main bronchi: small, central, nearly pure air, and walled."""
    found = np.zeros(hu.shape, np.uint8)
    air = cv2.morphologyEx((body & (hu < -750)).view(np.uint8), cv2.MORPH_OPEN, disc(1)).view(bool)
    brightest = cv2.dilate(hu, disc(3))
    for part in _parts(air, 25):
        central = np.abs(np.argwhere(part).mean(axis=0) - centre).max() < 45
        if central and part.sum() < 1200 and np.median(hu[part]) < -850:
            wall = ndimage.binary_dilation(part) & ~part
            if (brightest[wall] > -500).mean() > 0.8:
                found[part] = 1
    return cv2.dilate(found, disc(3)).view(bool)


def _parts(mask: np.ndarray, least_mm2: int) -> list[np.ndarray]:
    _, parts, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    return [parts == number for number in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= least_mm2) + 1]
