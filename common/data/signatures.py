"""Short hashes of perceptual hashes, for a model file to know its training images by without holding a picture.

Each bit is the sign of a fixed random projection, so the share of equal bits estimates two images' correlation
(Charikar, 2002).
"""

import hashlib

import numpy as np

from common.data.duplicates import ALIKE, FINELY_ALIKE, SIDE

BITS = 512
MARGIN = 0.05  # for the estimate's noise: it is better to refuse a near copy than to pass a true one
NONE = np.empty((0, 2, BITS // 8), np.uint8)
_BLOCK = 2048


def _signs(codes: np.ndarray) -> np.ndarray:
    """(image, coarse or fine, bit). The projection comes from a hash function, which no library update changes."""
    stream = np.frombuffer(hashlib.shake_128(b"signatures").digest(SIDE**2 * BITS // 8), np.uint8)
    projection = np.unpackbits(stream).reshape(SIDE**2, BITS).astype(np.float32) * 2 - 1
    return codes.reshape(len(codes), 2, SIDE**2).astype(np.float32) @ projection > 0


def of(codes: np.ndarray) -> np.ndarray:
    """The signatures of `Prints.codes`: 128 bytes an image."""
    return np.packbits(_signs(codes), axis=-1)


def are_among(codes: np.ndarray, signatures: np.ndarray) -> np.ndarray:
    """For each of `Prints.codes`, whether one of the signatures is of that image, mirrored or not."""
    known = np.unpackbits(signatures, axis=-1).astype(np.float32) * 2 - 1
    least_agreement = [BITS * (1 - 2 * np.arccos(alike - MARGIN) / np.pi) for alike in (ALIKE, FINELY_ALIKE)]
    found = np.zeros(len(codes), bool)
    for start in range(0, len(codes), _BLOCK):
        block = codes[start : start + _BLOCK]
        for view in (block, block[..., ::-1]):
            signs = _signs(view).astype(np.float32) * 2 - 1
            coarse, fine = (signs[:, scale] @ known[:, scale].T > least_agreement[scale] for scale in (0, 1))
            found[start : start + _BLOCK] |= (coarse & fine).any(axis=1)
    return found
