"""One plane of a mapped scan as an RGB picture in true proportions, with the patterns tinted."""

import cv2
import numpy as np

from lungild.maps.colours import LUNG_OUTLINE_COLOUR, TEXTURE, rgb
from lungild.maps.mapped import Map
from lungild.maps.planes import Planes, slice_edges_mm
from lungild.slices import to_grey

LUNG_WINDOW_HU = (-1350, 150)
MEDIASTINAL_WINDOW_HU = (-160, 240)


def axial(result: Map, index: int, box: tuple[slice, slice], size_px: tuple[int, int], veil: float = 0) -> np.ndarray:
    """Of `size_px` (width, height), with black bars where the proportions differ.

    `veil` is the opacity, from 0 to 1, of the lung outline's colour over all that lies outside the lungs.
    """
    hu, labels, lungs = (volume[index][box] for volume in (result.scan.hu, result.labels, result.lungs))
    row_mm, column_mm = result.scan.grid.spacing_mm
    fitted = _fitted(hu.shape[1] * column_mm, hu.shape[0] * row_mm, size_px)
    return _centred(_painted(hu, labels, lungs, result.tints, fitted, veil), size_px)


def coronal(result: Map, planes: Planes, size_px: tuple[int, int], veil: float = 0) -> np.ndarray:
    """Likewise, with the head at the top."""
    edges_mm = slice_edges_mm(result.scan.grid)
    columns = planes.box[1]
    width_mm = len(result.labels[0, 0, columns]) * result.scan.grid.spacing_mm[1]
    width, height = _fitted(width_mm, edges_mm[-1], size_px)
    depths_mm = (np.arange(height) + 0.5) * edges_mm[-1] / height
    from_head = np.searchsorted(edges_mm, depths_mm) - 1
    volumes = (result.scan.hu, result.labels, result.lungs)
    hu, labels, lungs = (volume[::-1, planes.coronal, columns][from_head] for volume in volumes)
    return _centred(_painted(hu, labels, lungs, result.tints, (width, height), veil), size_px)


def _painted(
    hu: np.ndarray, labels: np.ndarray, lungs: np.ndarray, tints: dict[int, str], size_px: tuple[int, int], veil: float
) -> np.ndarray:
    method = cv2.INTER_AREA if size_px[0] < hu.shape[1] else cv2.INTER_LINEAR
    grey = cv2.resize(to_grey(hu, LUNG_WINDOW_HU), size_px, interpolation=method)
    labels, lungs = (cv2.resize(mask, size_px, interpolation=cv2.INTER_NEAREST_EXACT) for mask in (labels, lungs))
    image = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    if veil:
        image[lungs == 0] = (1 - veil) * image[lungs == 0] + veil * np.array(rgb(LUNG_OUTLINE_COLOUR))
    for label, colour in tints.items():
        inside = labels == label
        if inside.any():
            texture = TEXTURE * (grey[inside] - grey[inside].mean())
            image[inside] = np.rint(texture[:, None] + rgb(colour)).clip(0, 255)
    # Just outside the lungs, so that it hides no subpleural disease.
    grown = cv2.dilate(lungs, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    image[(grown > 0) & (lungs == 0)] = rgb(LUNG_OUTLINE_COLOUR)
    return image


def _fitted(width_mm: float, height_mm: float, size_px: tuple[int, int]) -> tuple[int, int]:
    px_per_mm = min(size_px[0] / width_mm, size_px[1] / height_mm)
    return max(1, round(width_mm * px_per_mm)), max(1, round(height_mm * px_per_mm))


def _centred(image: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    wider, taller = size_px[0] - image.shape[1], size_px[1] - image.shape[0]
    return np.pad(image, ((taller // 2, taller - taller // 2), (wider // 2, wider - wider // 2), (0, 0)))
