"""Whether a supplied mask shows a scan's lungs."""

import math
from pathlib import Path

import cv2
import numpy as np

from common.errors import InputError
from common.loaders.geometry import Scan

AERATED_HU = -300  # ground glass is below it, and fat above
ROOM_AIR_HU = -950
MOST_SLICES = 24  # that a check looks at
LEAST_AERATED = 0.02  # of a mask: even a consolidated lung keeps open bronchi
_LUNG_LAYOUTS = ((1, 1), (3, 2), (3, 3))  # parts on the right and left: lungs, lobes, and lobes with the lingula


def require_lung(path: Path, mask: np.ndarray, scan: Scan) -> None:
    """A mask that is mostly not aerated passes as consolidated lung only if it is placed like one."""
    from scipy.ndimage import binary_fill_holes

    marked = aerated = air_left_out = tissue_marked = all_tissue = 0
    for index in _some_slices(mask):
        hu, inside = scan.hu[index], mask[index]
        tissue = hu >= AERATED_HU
        room = (hu < ROOM_AIR_HU) & ~_hull(tissue)
        marked += inside.sum()
        aerated += (inside & ~tissue & ~room).sum()
        air_left_out += (binary_fill_holes(tissue) & ~tissue & ~inside).sum()
        tissue_marked += (tissue & inside).sum()
        all_tissue += tissue.sum()
    share = aerated / marked
    if share >= 0.5:
        return
    holds_the_air = share >= LEAST_AERATED and aerated >= air_left_out
    holds_the_chest_wall = tissue_marked > 0.8 * all_tissue
    if holds_the_chest_wall or not holds_the_air:
        raise InputError(
            f"the lung mask {path} is mostly not lung: {share:.0%} of it is aerated. Check that it marks the lungs "
            "alone, and that it was made for this scan."
        )


def require_lung_parts(path: Path, parts: dict[str | int, np.ndarray], left_shares: list[float], scan: Scan) -> None:
    """Refuse unnamed parts if one may be another organ.

    An airless part counts as lung if it lies within the others, or if together they are laid out like lungs or lobes.
    """
    airless = [key for key, mask in parts.items() if (scan.hu[mask] < AERATED_HU).mean() < 0.1]
    if len(airless) in (0, len(parts)):
        return
    layout = sum(share < 0.2 for share in left_shares), sum(share > 0.8 for share in left_shares)
    if layout in _LUNG_LAYOUTS and sum(layout) == len(parts) and len(airless) <= len(parts) / 2:
        return
    aerated = np.logical_or.reduce([mask for key, mask in parts.items() if key not in airless])
    middle = round(midline(scan))
    for key in airless:
        slices = _some_slices(parts[key])
        hulls = [np.hstack([_hull(aerated[index, :, :middle]), _hull(aerated[index, :, middle:])]) for index in slices]
        if np.array(hulls)[parts[key][slices]].mean() < 0.5:
            raise other_organs(path, f"{key!r} holds no air")


def other_organs(path: Path, sign: str) -> InputError:
    return InputError(
        f"the lung mask {path} seems to hold more than lung ({sign}), and does not name its parts. "
        "Save the lungs alone, or all of their parts as one value."
    )


def midline(scan: Scan) -> float:
    """The column midway across the body."""
    tissue = np.flatnonzero((scan.hu[:: max(1, len(scan.hu) // 8)] > AERATED_HU).any(axis=(0, 1)))
    return (tissue[0] + tissue[-1]) / 2 if len(tissue) else scan.grid.size[1] / 2


def _some_slices(mask: np.ndarray) -> np.ndarray:
    present = np.flatnonzero(mask.any(axis=(1, 2)))
    return present[:: math.ceil(len(present) / MOST_SLICES)]


def _hull(mask: np.ndarray) -> np.ndarray:
    hull = np.zeros(mask.shape, np.uint8)
    if mask.any():
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(contours)), 1)
    return hull.view(bool)
