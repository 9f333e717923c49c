"""What makes a scan's numbers doubtful. Each check gives its reason as a sentence, or nothing."""

import math

import cv2
import numpy as np

from common.loaders.geometry import TOLERANCE_MM, Scan
from lungild.lungs.masks import LEFT, RIGHT
from lungild.maps.emphysema import smoothed_lung

DENSEST_PERC15_HU = -860  # smoothed; breathing in gives about -900
MOST_THICKNESS_MM = 3
MOST_NOISE_HU = 40
MOST_AREA_AT_SCAN_END, MOST_AREA_AT_MASK_END = 0.2, 0.7  # of the widest slice's lung
MOST_AREA_AT_EDGE_MM2 = 1000  # of lung that the side of the image cuts
LEAST_SIDE_SHARE = 0.2
USUAL_LUNG_ML = (1000, 9000)
MOST_SOLID_SHARE, MOST_LEFT_OUT_SHARE = 0.4, 0.15
SAMPLED_SLICES = 16


def flags_of(scan: Scan, lungs: np.ndarray) -> dict[str, str]:
    """The flags that apply, each with its reason. `lungs` holds 1 for the right lung and 2 for the left."""
    truncated = _truncated(scan, lungs)
    reasons = {
        "shallow_inspiration": _shallow_inspiration(scan, lungs),
        "truncated": truncated,
        "thick_slices": _thick_slices(scan),
        "noisy": _noisy(scan, lungs),
        "orientation": _orientation(scan, lungs, whole=not truncated),
        "unusual_mask": _unusual_mask(scan, lungs, whole=not truncated),
    }
    return {flag: reason for flag, reason in reasons.items() if reason}


def thickness_mm(scan: Scan) -> float | None:
    """As stated or, for a volume file, the distance between slices."""
    thickness = scan.grid.thickness_mm or float(np.median(scan.grid.slabs_mm))
    return round(thickness, 3) if math.isfinite(thickness) else None


def _areas(mask: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(one) for one in mask])


def _sampled(lungs: np.ndarray) -> np.ndarray:
    present = np.flatnonzero(lungs.any(axis=(1, 2)))
    return present[:: math.ceil(len(present) / SAMPLED_SLICES)]


def _shallow_inspiration(scan: Scan, lungs: np.ndarray) -> str:
    """Judged by the most aerated lung, which patchy disease leaves as it is."""
    hu = [smoothed_lung(scan.hu[index], lungs[index] > 0, scan.grid.spacing_mm) for index in _sampled(lungs)]
    if np.percentile(np.concatenate(hu), 15) <= DENSEST_PERC15_HU:
        return ""
    return (
        "Even the most aerated lung is dense, from a shallow breath or diffuse disease. "
        "A shallow breath raises ground glass and lowers emphysema."
    )


def _truncated(scan: Scan, lungs: np.ndarray) -> str:
    areas = _areas(lungs)
    shares = areas / areas.max()
    at_edge = np.count_nonzero(lungs[:, :, [0, -1]], axis=(1, 2)) + np.count_nonzero(lungs[:, [0, -1]], axis=(1, 2))
    at_edge_mm2 = at_edge @ np.nan_to_num(scan.grid.slabs_mm) * np.mean(scan.grid.spacing_mm)
    if shares[[0, -1]].max() > MOST_AREA_AT_SCAN_END:
        cause = "The lungs extend beyond the first or last slice"
    elif shares[shares > 0][[0, -1]].max() > MOST_AREA_AT_MASK_END:
        cause = "The lung mask ends abruptly"
    elif at_edge_mm2 > MOST_AREA_AT_EDGE_MM2:
        cause = "The lungs extend beyond the field of view"
    else:
        return ""
    return f"{cause}, so the numbers cover only part of the lungs. Upper, middle and lower zones are left out."


def _thick_slices(scan: Scan) -> str:
    thickness = thickness_mm(scan)
    if thickness is None or thickness <= MOST_THICKNESS_MM + TOLERANCE_MM:
        return ""
    measure = "thick" if scan.grid.thickness_mm else "apart"
    return f"The slices are {thickness:.3g} mm {measure}. Thick slices blur vessels and the diaphragm into the lung."


def _noisy(scan: Scan, lungs: np.ndarray) -> str:
    """Noise is the robust standard deviation of soft tissue and blood about their local mean."""
    residuals = []
    for index in _sampled(lungs):
        hu = scan.hu[index].astype(np.float32)
        local_mean = cv2.blur(hu, (7, 7))
        soft = cv2.erode(((local_mean > -30) & (local_mean < 300)).view(np.uint8), np.ones((9, 9), np.uint8))
        residuals.append(np.abs(hu - local_mean)[soft > 0])
    pooled = np.concatenate(residuals)
    noise_hu = 1.4826 * np.median(pooled) if len(pooled) > 100 else 0
    if noise_hu <= MOST_NOISE_HU:
        return ""
    return f"Noise is {noise_hu:.0f} HU, from a sharp kernel or a low dose. Use the smoothed emphysema indices."


def _orientation(scan: Scan, lungs: np.ndarray, whole: bool) -> str:
    """Left and right cannot be checked: disease moves the heart."""
    if not scan.orientation_stated:
        return "The file does not state its orientation. Check left, front and head."
    sampled = _sampled(lungs)
    inside = lungs[sampled] > 0
    left, top, width, depth = cv2.boundingRect(inside.any(axis=0).view(np.uint8))
    row_mm, column_mm = scan.grid.spacing_mm
    both_lungs = all((lungs[sampled] == side).any() for side in (RIGHT, LEFT))
    if both_lungs and depth * row_mm > 1.15 * width * column_mm:
        return "The chest seems to lie on its side, unlike what the file states. Check left, front and head."

    # The spine is behind the middle of the lungs. So is most lung, which tells it from a heart full of contrast.
    middle_row, middle_column, reach = top + depth // 2, left + width // 2, round(25 / column_mm)
    bone = (scan.hu[sampled][:, :, max(0, middle_column - reach) : middle_column + reach] > 200).sum(axis=(0, 2))
    lung = inside.sum(axis=(0, 2))
    if bone[:middle_row].sum() > 2 * bone[middle_row:].sum() and lung[:middle_row].sum() > lung[middle_row:].sum():
        return "The spine seems to lie in front, unlike what the file states. Check left, front and head."

    if whole and len(sampled) >= 8:
        widths = [cv2.boundingRect(one.view(np.uint8))[2] for one in inside]
        lowest, lower, upper, highest = (quarter.mean() for quarter in np.array_split(widths, 4))
        if highest > lowest and upper > lower:
            return "The lungs widen towards the head, so the slices may be in reverse order."
    return ""


def _unusual_mask(scan: Scan, lungs: np.ndarray, whole: bool) -> str:
    sampled = _sampled(lungs)
    hu, sides = scan.hu[sampled], lungs[sampled]
    right_share = np.count_nonzero(sides == RIGHT) / np.count_nonzero(sides)
    lung_ml = _areas(lungs) @ scan.grid.voxel_ml
    solid_share = (hu[sides > 0] > -100).mean()
    left_out_share = sum(map(_aerated_outside, hu, sides, strict=True)) / np.count_nonzero(sides)
    if whole and min(right_share, 1 - right_share) < LEAST_SIDE_SHARE:
        cause = f"The right lung is {right_share:.0%} of the mask"
    elif whole and not USUAL_LUNG_ML[0] <= lung_ml <= USUAL_LUNG_ML[1]:
        cause = f"The lungs measure {lung_ml:,.0f} ml"
    elif solid_share > MOST_SOLID_SHARE:
        cause = f"{solid_share:.0%} of the lung mask holds no air"
    elif left_out_share > MOST_LEFT_OUT_SHARE:
        cause = "Much aerated tissue lies outside the lung mask"
    else:
        return ""
    return f"{cause}. Check the outline."


def _aerated_outside(hu: np.ndarray, lungs: np.ndarray) -> int:
    """Pixels inside the body that are as dense as lung, away from the mask and from the rims of pure gas."""
    smooth = cv2.blur(hu, (5, 5))
    contours, _ = cv2.findContours(
        ((smooth > -300) | (lungs > 0)).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    body = cv2.drawContours(np.zeros(hu.shape, np.uint8), [max(contours, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    like_lung = (body > 0) & (smooth > -960) & (smooth < -500) & (lungs == 0)
    return cv2.countNonZero(cv2.morphologyEx(like_lung.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)))
