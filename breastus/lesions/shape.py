"""Measures of a lesion's outline. None depends on its size in pixels, so they carry over between scanners."""

import cv2
import numpy as np

MEASURES = (
    "depth_to_width",
    "circularity",
    "solidity",
    "convexity",
    "ellipse_misfit",
    "elongation",
    "tilt",
    "lobulation",
    "irregularity",
    "concave_share",
    "corners",
)
_POINTS = 128


def measure(mask: np.ndarray) -> np.ndarray:
    """`MEASURES` of the largest part of a mask with square pixels. Skewed ones are logarithms."""
    from scipy.signal import find_peaks  # which takes half a second to import

    outline = _outline(mask)
    width, depth = np.ptp(outline, axis=0) + 1e-3
    hull = cv2.convexHull(outline)
    area, length = cv2.contourArea(outline) + 1e-3, cv2.arcLength(outline, closed=True) + 1e-3

    moments = cv2.moments(outline)
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / area
    variances, axes = np.linalg.eigh(spread + 1e-3 * np.eye(2))
    centre = np.array([moments["m10"], moments["m01"]]) / area
    radius = np.linalg.norm((outline - centre) @ axes / (2 * np.sqrt(variances)), axis=1)  # 1 on the ellipse
    harmonics = np.abs(np.fft.rfft(radius)) / _POINTS

    steps = np.roll(outline, -1, axis=0) - outline
    heading = np.exp(1j * np.arctan2(steps[:, 1], steps[:, 0]))
    bend = np.angle(np.roll(heading, -1) / heading)
    bend *= np.sign(bend.sum())
    return np.array(
        [
            np.log(depth / width),
            4 * np.pi * area / length**2,
            np.log(1.005 - min(1, area / (cv2.contourArea(hull) + 1e-3))),
            np.log(1.002 - min(1, cv2.arcLength(hull, closed=True) / length)),
            np.log(radius.std() + 0.005),
            np.log(variances[1] / variances[0]) / 2,
            abs(axes[1, 1]),
            np.log(np.linalg.norm(harmonics[3:7]) + 0.002),
            np.log(np.linalg.norm(harmonics[7:20]) + 0.001),
            (bend < -0.02).mean(),
            np.log1p(len(find_peaks(np.abs(bend), height=0.2)[0])),
        ],
        np.float32,
    )


def _outline(mask: np.ndarray) -> np.ndarray:
    """Evenly spaced (x, y) points, smoothed enough to lose the pixel staircase."""
    from scipy.ndimage import gaussian_filter1d

    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    points = gaussian_filter1d(max(contours, key=len)[:, 0].astype(float), 1.5, axis=0, mode="wrap")
    closed = np.vstack([points, points[:1]])
    along = np.r_[0, np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum()]
    places = np.linspace(0, along[-1], _POINTS, endpoint=False)
    return np.column_stack([np.interp(places, along, axis) for axis in closed.T]).astype(np.float32)
