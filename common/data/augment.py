"""Label-preserving changes, made per batch from a seeded generator, and class balancing."""

from functools import cache

import cv2
import numpy as np

TRANSFORMATIONS = 16  # the identity and 15 others: eight turns of 45°, each mirrored or not
GREY_LEVELS = np.linspace(0, 1, 256)


def turned(contexts: np.ndarray, variants: np.ndarray, size: int) -> np.ndarray:
    """The central `size` square of each (n, side, side) context under one of the 16 transformations.

    A context √2 times as wide leaves no corner empty.
    """
    side = contexts.shape[1]
    return np.stack(
        [
            cv2.warpAffine(context, _turn(side, size, int(variant)), (size, size), borderMode=cv2.BORDER_REFLECT)
            for context, variant in zip(contexts.astype(np.float32), variants, strict=True)
        ]
    )


@cache
def _turn(side: int, size: int, variant: int) -> np.ndarray:
    return view_matrix(((side - 1) / 2,) * 2, size, degrees=45 * (variant % 8), mirror=variant >= 8).round(9)


def view_matrix(
    centre: tuple[float, ...] | np.ndarray, size: int, *, degrees: float = 0, zoom: float = 1, mirror: bool = False
) -> np.ndarray:
    """For `cv2.warpAffine`: a `size` square around the point (x, y). Mirroring is left to right."""
    x, y = map(float, centre)
    matrix = cv2.getRotationMatrix2D((x, y), degrees, zoom)
    matrix[:, 2] -= x, y
    matrix[0] *= -1 if mirror else 1
    matrix[:, 2] += (size - 1) / 2
    return matrix


def gamma(image: np.ndarray, exponent: float, gain: float = 1) -> np.ndarray:
    """Of a uint8 image, as float32 from 0 to 255."""
    curve = (255 * gain * GREY_LEVELS**exponent).clip(0, 255).astype(np.float32)
    return cv2.LUT(image, curve)


def sharpened(image: np.ndarray, amount: float) -> np.ndarray:
    """A float image with its fine detail doubled at 1, and gone at -1, as scanners' speckle filters differ."""
    return image + amount * (image - cv2.GaussianBlur(image, (0, 0), 1.2))


def factor(rng: np.random.Generator, spread: float) -> float:
    """A random factor, as often above 1 as below, whose logarithm is within `spread`."""
    return float(np.exp(rng.uniform(-spread, spread)))


def quotas(counts: np.ndarray, balance: float, too_few: np.ndarray, total: int) -> np.ndarray:
    """How many of `total` samples to draw from each class: the data's shares at `balance` 0, equal at 1.

    A rare class, one with `too_few` patients, is repeated no more than the commonest: thousands of copies of three
    samples teach the network to find that class everywhere.
    """
    counts = counts.astype(float)
    shares = np.where(counts > 0, counts ** (1 - balance), 0)
    common = ~too_few & (counts > 0)
    if not common.any():
        common = counts > 0
    shares = np.where(common, shares, counts * counts[common].max() ** -balance)
    return np.ceil(total * shares / shares[common].sum() - 1e-9).astype(int)


def draw(labels: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled positions in `labels`, `wanted[c]` of them of class c, and a transformation for each.

    Samples are used equally often, and no sample meets a transformation twice before it has met all 16.
    """
    positions, variants = [], []
    for label, count in enumerate(wanted):
        members = rng.permutation(np.flatnonzero(labels == label))
        if len(members):
            rounds, member = np.divmod(np.arange(count), len(members))
            orders = rng.random((len(members), TRANSFORMATIONS)).argsort(axis=1)
            positions.append(members[member])
            variants.append(orders[member, rounds % TRANSFORMATIONS])
    order = rng.permutation(sum(map(len, positions)))
    return np.concatenate(positions)[order], np.concatenate(variants)[order]
