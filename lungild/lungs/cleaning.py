"""Making the network's answers for single slices agree with each other in three dimensions."""

import numpy as np
import scipy

DENSE_HU = -200
AGREEMENT_MM = 7  # the standard deviation of a Gaussian along the body
LEAST_SHARE = 0.05  # of the largest connected part
SHORTEST_MM = 60  # in a shorter scan, a small part may join the lung outside the scan
SPECK_PX = 12


def cleaned(probabilities: np.ndarray, hu: np.ndarray, heights_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the lungs' probabilities (slice, row, column, side), the right's and the left's (slice, row, column)."""
    right, left = (_agreed(probabilities[..., side], hu > DENSE_HU, heights_mm) for side in (0, 1))
    lung = right + left > 0.5
    parts, sizes = _parts(lung)
    least = max(SPECK_PX, LEAST_SHARE * sizes.max()) if np.ptp(heights_mm) >= SHORTEST_MM else SPECK_PX
    stray = lung & (sizes < least)[parts]
    right[stray] = left[stray] = 0
    lung &= ~stray

    # A patch that is a small piece of a larger part has the wrong side's name.
    misnamed = np.zeros(lung.shape, bool)
    for side in (lung & (right >= left), lung & (right < left)):
        patches, patch_sizes = _parts(side)
        misnamed[side] = patch_sizes[patches[side]] < LEAST_SHARE * sizes[parts[side]]
    return np.where(misnamed, left, right), np.where(misnamed, right, left)


def _agreed(probability: np.ndarray, dense: np.ndarray, heights_mm: np.ndarray) -> np.ndarray:
    """Dense tissue takes the mean answer of the dense tissue above and below it.

    In one slice, the top of the diaphragm looks like a mass, and the middle of a large mass like the liver.
    """
    weights = np.exp(-0.5 * ((heights_mm[:, None] - heights_mm) / AGREEMENT_MM) ** 2).astype(np.float32)
    weights[weights < 0.01] = 0
    total = np.tensordot(weights, probability * dense, 1)
    count = np.tensordot(weights, dense.astype(np.float32), 1)
    return np.divide(total, count, out=probability.copy(), where=dense)


def _parts(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's connected part, and each part's number of voxels. Part 0 is the background, and has none."""
    parts, _ = scipy.ndimage.label(mask)
    return parts, np.bincount(parts[mask], minlength=1)
