"""Measures of the echoes in and around a lesion."""

import cv2
import numpy as np

MEASURES = ("margin_sharpness", "heterogeneity", "echo_level", "posterior_echo")
# The region that the distances below are meant for: as `BreastRecipe` settings.
FRAMING = {"square": True, "margin": 2, "input_px": 128}


def measure(region: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`MEASURES`, in logarithms of the grey level. The last two compare with the tissue around and beside."""
    grey = np.log(cv2.GaussianBlur(region.astype(np.float32), (0, 0), 1) + 10)
    area = mask.astype(np.uint8)
    depth, distance = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (area, 1 - area))
    inside, around = depth >= 0.3 * depth.max(), (distance > 2) & (distance < 16)
    left, top, width, height = cv2.boundingRect(area)
    below = grey[min(top + height, len(grey) - 1) :][:20]
    behind = below[:, left + width // 4 : left + width - width // 4].mean()
    return np.array(
        [
            grey[(distance > 0) & (distance <= 3)].mean() - grey[(area > 0) & (depth <= 3)].mean(),
            grey[inside].std(),
            grey[inside].mean() - grey[around].mean(),
            behind - np.c_[below[:, : left + 1], below[:, left + width - 1 :]].mean(),
        ]
    )
