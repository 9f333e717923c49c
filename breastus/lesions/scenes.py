"""A whole scan with its lesion's outline, small enough to hold thousands while training."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from breastus.lesions.contours import contour_of
from breastus.lesions.lesion import Lesion

LONGEST_PX = 448


@dataclass(frozen=True, eq=False)
class Scene:
    grey: np.ndarray  # the scan field, uint8
    field: np.ndarray  # its x, y, width and height in the picture
    outline: np.ndarray  # (point, 2) as x and y in the picture; no points in a normal image
    is_outlined: bool  # False where the outline is only the ellipse in a box

    @classmethod
    def of(cls, lesion: Lesion, field: tuple[int, int, int, int]) -> Scene:
        outline = contour_of(lesion.area()) if lesion.box else np.empty((0, 2), np.int32)
        return cls(scan_in(lesion.picture.grey, field), np.array(field), outline, lesion.is_outlined)

    def mask(self, outlines: Sequence[np.ndarray]) -> np.ndarray:
        """The areas of some outlines of this picture, as 0 and 1 at the size of `grey`."""
        scale = np.array(self.grey.shape[::-1]) / self.field[2:]
        mask = np.zeros_like(self.grey)
        for outline in filter(len, outlines):
            cv2.fillPoly(mask, [np.rint((outline - self.field[:2] + 0.5) * scale - 0.5).astype(np.int32)], 1)
        return mask


def scan_in(grey: np.ndarray, field: tuple[int, int, int, int]) -> np.ndarray:
    """That part of a picture, at most `LONGEST_PX` across."""
    x, y, width, height = field
    scale = min(1, LONGEST_PX / max(width, height))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return cv2.resize(grey[y : y + height, x : x + width], size, interpolation=cv2.INTER_AREA)
