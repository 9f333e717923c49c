"""A lesion's size, shape and echoes, as a report would give them."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import scipy

from breastus.lesions import echo, shape
from breastus.lesions.contours import contour_of
from breastus.lesions.lesion import Lesion, box_around
from breastus.recipes import FAST


@dataclass(frozen=True)
class Description:
    unit: str  # mm where the image is calibrated, and else px
    longest: float
    width: float
    depth: float
    circularity: float  # 1 for a circle
    solidity: float  # the area over that of its convex hull
    echo_level: float  # the grey level within, over that of the tissue around
    posterior_echo: float  # the grey level behind, over that beside it at the same depth

    @property
    def is_parallel(self) -> bool:
        """To the skin: wider than deep."""
        return self.width > self.depth


def describe(lesion: Lesion) -> Description:
    """Of a lesion with a mask."""
    mask, spacing = lesion.area(), lesion.picture.spacing_mm
    pixel = np.array(spacing[::-1] if spacing else (1, lesion.aspect))  # across, down
    contour = contour_of(mask)
    width, depth = (np.ptp(contour, axis=0) + 1) * pixel
    hull = cv2.convexHull(contour)[:, 0]
    longest = max(scipy.spatial.distance.pdist(hull * pixel).max(initial=0) + pixel.min(), width, depth)
    of_shape = dict(zip(shape.MEASURES, shape.measure(lesion.square_mask()), strict=True))
    framing = replace(FAST, fill="edge", **echo.FRAMING)  # type: ignore[arg-type]
    scan = _without_black_frame(lesion)
    of_echo = dict(zip(echo.MEASURES, echo.measure(scan.region(framing), scan.region(framing, scan.mask)), strict=True))
    return Description(
        "mm" if spacing else "px",
        float(longest),
        float(width),
        float(depth),
        float(of_shape["circularity"]),
        float(1.005 - np.exp(of_shape["solidity"])),
        float(np.exp(of_echo["echo_level"])),
        float(np.exp(of_echo["posterior_echo"])),
    )


def _without_black_frame(lesion: Lesion) -> Lesion:
    """Black beside the scan is no tissue to compare with."""
    x, y, width, height = cv2.boundingRect(lesion.picture.grey | lesion.area())
    grey, mask = (layer[y : y + height, x : x + width] for layer in (lesion.picture.grey, lesion.area()))
    return Lesion(replace(lesion.picture, grey=grey), box_around(mask), mask)
