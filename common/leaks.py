"""Finding the same, or nearly the same, image in two places."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

SIDE = 24
ALIKE = 0.9  # correlation of prints
_BLOCK = 2048


@dataclass(frozen=True, eq=False)
class Prints:
    codes: np.ndarray  # (n, SIDE²) int8
    rows: np.ndarray  # the manifest row that each came from

    @classmethod
    def of(cls, by_row: Mapping[int, Sequence[np.ndarray] | np.ndarray]) -> "Prints":
        codes = np.array([code for own in by_row.values() for code in own], np.int8).reshape(-1, SIDE**2)
        return cls(codes, np.array([row for row, own in by_row.items() for _ in own], int))


def image_print(image: np.ndarray) -> np.ndarray:
    """The coarse texture of an image, which survives resizing, compression and a change of brightness.

    Smooth shading is removed and strong edges are capped, because anatomy and a scanner's frame give those
    to every image alike.
    """
    small = cv2.resize(image.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 1)).ravel()
    present = np.abs(detail[np.abs(detail) > 0.05])
    typical = np.median(present) if len(present) else np.inf
    return np.rint(127 * np.tanh(detail / typical / 2)).astype(np.int8)


def matches(codes: np.ndarray, others: np.ndarray) -> Iterator[tuple[int, int]]:
    """Index pairs of prints that show one image, mirrored or not."""

    def unit(block: np.ndarray) -> np.ndarray:
        block = block.astype(np.float32)
        return block / np.linalg.norm(block, axis=1, keepdims=True).clip(1)

    # Split into the parts that mirroring keeps and negates: one product then serves both cases.
    def halves(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        square = unit(block).reshape(-1, SIDE, SIDE)
        left, right = square[..., : SIDE // 2], square[..., ::-1][..., : SIDE // 2]
        return (left + right).reshape(-1, SIDE**2 // 2), (left - right).reshape(-1, SIDE**2 // 2)

    even, odd = halves(others)
    for start in range(0, len(codes), _BLOCK):
        own_even, own_odd = halves(codes[start : start + _BLOCK])
        for other in range(start if codes is others else 0, len(others), _BLOCK):
            span = slice(other, other + _BLOCK)
            alike = own_even @ even[span].T + np.abs(own_odd @ odd[span].T) > 2 * ALIKE
            for first, second in np.argwhere(alike):
                yield start + int(first), other + int(second)


def find_leaks(prints: Prints, patient_of_row: pd.Series) -> tuple[dict[str, str], list[str]]:
    """Patients who share an image, each mapped to the first of them, and a note on each link."""
    linked = DisjointSet(patient_of_row.unique())
    patients = patient_of_row.loc[prints.rows].to_list()
    notes = []
    for first, second in matches(prints.codes, prints.codes):
        if linked.merge(patients[first], patients[second]):
            notes.append(
                f"rows {prints.rows[first]} and {prints.rows[second]} show the same or nearly the same image "
                f"under patients {patients[first]} and {patients[second]}"
            )
    return {patient: min(group) for group in linked.subsets() if len(group) > 1 for patient in group}, notes
