"""Which part of a mapped scan to show, and how deep its slices are in a coronal view."""

from dataclasses import dataclass

import cv2
import numpy as np

from common.loaders.geometry import Grid
from lungild.maps.mapped import Map
from lungild.slices import lung_box

SURVEY_SLICES = 40  # spread over the scan, and as many over the lungs
SURVEY_PIXEL_MM = 3
MARGIN_MM = 8
BODY_ABOVE_HU = -400
AERATED_LUNG_HU = (-950, -600)  # gas in the trachea and the bowel is darker
SOFT_TISSUE_ABOVE_HU = -100
# What a voxel adds to the interest of its planes. Plain lung settles the choice in a healthy, well-segmented scan.
LUNG_WEIGHT, PATTERN_WEIGHT, FAULT_WEIGHT = 0.1, 1, 2


@dataclass(frozen=True)
class Planes:
    box: tuple[slice, slice]  # the rows and columns that hold the body, so that a lung left out of the mask is seen
    axial: int  # the slice, and the row, that show most disease and most doubt about the lung mask
    coronal: int


def choose_planes(result: Map) -> Planes:
    """From a coarse survey of the scan."""
    grid = result.scan.grid
    stride = max(1, round(SURVEY_PIXEL_MM / max(grid.spacing_mm)))
    everywhere = spread(np.arange(len(result.lungs)), SURVEY_SLICES)
    indices = np.union1d(everywhere, spread(slices_with_lung(result), SURVEY_SLICES))
    bodies, interests = zip(*(_survey(result, index, stride) for index in indices), strict=True)
    interest = np.stack(interests)

    body = np.any(bodies, axis=0).repeat(stride, axis=0).repeat(stride, axis=1)[: grid.size[0], : grid.size[1]]
    shown = body | (result.lungs.max(axis=0) > 0)
    box = lung_box(shown if shown.any() else ~shown, round(MARGIN_MM / min(grid.spacing_mm)))
    return Planes(box, int(indices[interest.sum(axis=(1, 2)).argmax()]), stride * int(interest.sum((0, 2)).argmax()))


def _survey(result: Map, index: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """The body in one slice, and the interest of each pixel, at every `stride`th row and column."""
    coarse = np.s_[::stride, ::stride]
    hu = cv2.blur(result.scan.hu[index], (stride, stride))[coarse]
    lung = result.lungs[index][coarse] > 0

    tissue = _without_specks(hu > BODY_ABOVE_HU)
    outlines, _ = cv2.findContours(tissue.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    trunk = sorted(outlines, key=cv2.contourArea)[-1:]  # without the table
    body = cv2.drawContours(np.zeros(hu.shape, np.uint8), trunk, -1, 1, cv2.FILLED) > 0

    aerated = (hu > AERATED_LUNG_HU[0]) & (hu < AERATED_LUNG_HU[1])
    missed_lung = body & aerated & ~lung
    not_lung = lung & ((hu > SOFT_TISSUE_ABOVE_HU) | ~body)
    fault = _without_specks(missed_lung | not_lung)
    pattern = np.isin(result.labels[index][coarse], list(result.tints))
    return body, LUNG_WEIGHT * lung + PATTERN_WEIGHT * pattern + FAULT_WEIGHT * fault


def _without_specks(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0


def slices_with_lung(result: Map) -> np.ndarray:
    """Their indices; every slice's if the mask is empty."""
    present = np.flatnonzero(result.lungs.max(axis=(1, 2)))
    return present if len(present) else np.arange(len(result.lungs))


def spread(indices: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` of them, evenly spaced."""
    count = min(most, len(indices))
    return indices[((np.arange(count) + 0.5) * len(indices) / count).astype(int)]


def slice_edges_mm(grid: Grid) -> np.ndarray:
    """From the head down, the depths at which the slices begin and the last one ends: each reaches half-way to its
    neighbours. They are measured between the slices' origins, which is the true distance with a tilted gantry too."""
    gaps = np.linalg.norm(np.diff(grid.origins_mm[::-1], axis=0), axis=1)
    if not len(gaps):
        return np.array([0, grid.thickness_mm or 1])
    depths = (np.r_[gaps[0], gaps] + np.r_[gaps, gaps[-1]]) / 2
    return np.r_[0, depths.cumsum()]
