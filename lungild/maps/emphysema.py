"""Emphysema by density. A sharp kernel's noise alone puts voxels below -950 HU, so the slices are smoothed first."""

import cv2
import numpy as np

from common.loaders.geometry import Scan
from lungild.slices import lung_box

EMPHYSEMA_HU = -950
SMOOTHING_MM = 1.0  # the standard deviation of a Gaussian in the slice's plane


def smoothed_lung(hu: np.ndarray, inside: np.ndarray, spacing_mm: tuple[float, float]) -> np.ndarray:
    """One slice's smoothed values in whole HU, in the order of `hu[inside]`."""
    down, across = SMOOTHING_MM / spacing_mm[0], SMOOTHING_MM / spacing_mm[1]
    box = lung_box(inside, int(4 * max(down, across)) + 2)
    smooth = cv2.GaussianBlur(hu[box].astype(np.float32), (0, 0), across, sigmaY=down)
    return np.rint(smooth[inside[box]]).astype(np.int16)


def emphysema_mask(scan: Scan, lungs: np.ndarray) -> np.ndarray:
    """The lung that `laa950_smoothed_percent` counts."""
    mask = np.zeros(lungs.shape, bool)
    for index in np.flatnonzero(lungs.any(axis=(1, 2))):
        inside = lungs[index] > 0
        mask[index][inside] = smoothed_lung(scan.hu[index], inside, scan.grid.spacing_mm) < EMPHYSEMA_HU
    return mask
