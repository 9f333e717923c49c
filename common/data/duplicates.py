"""Finding the same, or nearly the same, image in two places."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np
import pandas as pd
import scipy

SIDE = 24
FINER = 5
ALIKE, FINELY_ALIKE = 0.9, 0.55  # the least correlations of coarse and of fine texture
_BLOCK = 512


@dataclass(frozen=True, eq=False)
class Prints:
    """Perceptual hashes of a data set's images."""

    codes: np.ndarray  # (n, 2, SIDE, SIDE) int8
    rows: np.ndarray  # the manifest row that each came from

    @classmethod
    def of(cls, by_row: Mapping[int, Sequence[np.ndarray] | np.ndarray]) -> Prints:
        codes = np.array([code for hashes in by_row.values() for code in hashes], np.int8).reshape(-1, 2, SIDE, SIDE)
        return cls(codes, np.array([row for row, hashes in by_row.items() for _ in hashes], int))


def image_print(image: np.ndarray) -> np.ndarray:
    """A perceptual hash: coarse and fine texture, which survive resizing, compression and a change of brightness.

    Smooth shading is removed and strong edges are capped, because anatomy and a scanner's frame give those
    to every image alike.
    """
    codes, image = [], image.astype(np.float32)
    for times in (1, FINER):
        small = cv2.resize(image, (SIDE * times,) * 2, interpolation=cv2.INTER_AREA)
        detail = (small - cv2.GaussianBlur(small, (0, 0), 1))[times // 2 :: times, times // 2 :: times]
        codes.append(np.tanh(detail / _typical_size(detail) / 2 * times))
    return np.rint(127 * np.array(codes)).astype(np.int8)


def _typical_size(detail: np.ndarray) -> float:
    """The median, leaving out flat parts. On so few values, sorting is much quicker than `np.median`."""
    sizes = np.abs(detail)
    sizes = np.sort(sizes[sizes > 0.05])
    return (sizes[(len(sizes) - 1) // 2] + sizes[len(sizes) // 2]) / 2 if len(sizes) else np.inf


def _even_and_odd(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parts that mirroring keeps and negates. even·even + |odd·odd| is the better of both correlations."""
    square = codes.astype(np.float32)
    square /= np.sqrt(2) * np.linalg.norm(square, axis=(1, 2), keepdims=True).clip(1)
    left, right = square[..., : SIDE // 2], square[..., ::-1][..., : SIDE // 2]
    return (left + right).reshape(-1, SIDE**2 // 2), (left - right).reshape(-1, SIDE**2 // 2)


def matches(codes: np.ndarray, others: np.ndarray) -> Iterator[tuple[int, int]]:
    """Index pairs of hashes that show one image, mirrored or not. Within one array, each pair comes once."""
    even, odd = _even_and_odd(others[:, 0])
    for start in range(0, len(codes), _BLOCK):
        block_even, block_odd = _even_and_odd(codes[start : start + _BLOCK, 0])
        for other in range(start if codes is others else 0, len(others), _BLOCK):
            span = slice(other, other + _BLOCK)
            coarse = np.abs(block_odd @ odd[span].T)
            coarse += block_even @ even[span].T
            alike = np.divmod(np.flatnonzero(coarse > ALIKE), coarse.shape[1])
            for first, second in zip(alike[0] + start, alike[1] + other, strict=True):
                if codes is others and first >= second:
                    continue
                # Two images of one layout agree coarsely too, but not in their noise.
                fine_even, fine_odd = _even_and_odd(np.stack([codes[first, 1], others[second, 1]]))
                if fine_even[0] @ fine_even[1] + abs(fine_odd[0] @ fine_odd[1]) > FINELY_ALIKE:
                    yield int(first), int(second)


def find_leaks(prints: Prints, patient_of_row: pd.Series) -> tuple[dict[str, str], list[str]]:
    """Patients who share an image, each mapped to the first of them, and a note on each link."""
    pairs = matches(prints.codes, prints.codes)
    if not (first_pair := next(pairs, None)):  # as in most data sets, which then need not load SciPy's clustering
        return {}, []
    linked = scipy.cluster.hierarchy.DisjointSet(patient_of_row.unique())
    patients = patient_of_row.loc[prints.rows].to_list()
    notes = []
    for first, second in chain([first_pair], pairs):
        if linked.merge(patients[first], patients[second]):
            notes.append(
                f"rows {prints.rows[first]} and {prints.rows[second]} show the same or nearly the same image "
                f"under patients {patients[first]} and {patients[second]}"
            )
    return {patient: min(group) for group in linked.subsets() if len(group) > 1 for patient in group}, notes
