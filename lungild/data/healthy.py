"""Labelled slices from a scan that its manifest row calls healthy, with nothing drawn."""

import cv2
import numpy as np

from common.loaders.geometry import Scan, to_hu
from common.loaders.manifests import Row
from common.loaders.tables import canonical
from lungild.slices import Slice, disc

HEALTHY = "healthy"
# What a data set may call its class of healthy lung.
HEALTHY_NAMES = (HEALTHY, "healthy_lung", "healthy_tissue", "normal", "normal_lung", "normal_tissue")
MOST_SLICES, LEAST_GAP_MM = 30, 5
LEAST_LUNG_MM2 = 200  # in a slice
THICKENING_MM = 3.5  # to either side
# An opacity is denser than this, and holds a disc of this radius. Few vessels in the lung do.
OPACITY_HU, OPACITY_RADIUS_MM, OPACITY_MARGIN_MM = -400, 5, 8


def is_healthy_row(row: Row) -> bool:
    return canonical(row.get("labels", "")) == HEALTHY


def healthy_slices(scan: Scan, lung: np.ndarray) -> list[Slice]:
    """Slices spread from base to apex, whose lung has the label 1 except around opacities.

    Every third one is averaged with its close neighbours, as thick slices blur vessels and domes into a haze.
    """
    spacing = scan.grid.spacing_mm
    slices = []
    for turn, index in enumerate(_spread(lung.sum(axis=(1, 2)) * np.prod(spacing), scan.grid.heights_mm)):
        hu = _thickened(scan, index) if turn % 3 == 1 else scan.hu[index]
        labels = lung[index] & ~opacities(hu, lung[index], spacing)
        if labels.any():
            slices.append(Slice(hu, lung[index], labels.astype(np.uint8), spacing))
    return slices


def _spread(areas_mm2: np.ndarray, heights_mm: np.ndarray) -> np.ndarray:
    present = np.flatnonzero(areas_mm2 >= LEAST_LUNG_MM2)
    if not len(present):
        return present
    count = min(len(present), MOST_SLICES, 1 + int(np.ptp(heights_mm[present]) / LEAST_GAP_MM))
    return present[((np.arange(count) + 0.5) * len(present) / count).astype(int)]


def _thickened(scan: Scan, index: int) -> np.ndarray:
    heights = scan.grid.heights_mm
    return to_hu(scan.hu[np.abs(heights - heights[index]) < THICKENING_MM].mean(axis=0))


def opacities(hu: np.ndarray, lung: np.ndarray, spacing_mm: tuple[float, float]) -> np.ndarray:
    """Masses and collapse in one slice's lung, with a margin. A chest without diffuse disease may still hold them."""
    pixel_mm = float(np.mean(spacing_mm))
    dense = lung & (cv2.GaussianBlur(hu.astype(np.float32), (0, 0), 1 / pixel_mm) > OPACITY_HU)
    solid = cv2.morphologyEx(dense.view(np.uint8), cv2.MORPH_OPEN, disc(OPACITY_RADIUS_MM / pixel_mm))
    return cv2.dilate(solid, disc(OPACITY_MARGIN_MM / pixel_mm)).view(bool)
