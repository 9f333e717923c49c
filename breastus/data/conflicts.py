"""Finding one lesion that is listed with two diagnoses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from breastus.labels import Diagnosis
from breastus.lesions.boxes import Box, overlap
from common.data.duplicates import matches

SAME_LESION_IOU = 0.5


@dataclass(frozen=True, eq=False)
class Appearance:
    """What tells one lesion from another."""

    image_hash: np.ndarray  # perceptual hashes, of the whole image and of the lesion's box
    lesion_hash: np.ndarray
    box: Box  # as shares of the image's sides


def find_conflicts(
    rows: pd.DataFrame, diagnoses: Mapping[int, Diagnosis], appearances: Mapping[int, Appearance]
) -> list[str]:
    """A problem for each row that contradicts an earlier one. Two lesions on one image may differ."""

    def described(number: int) -> str:
        row = rows.loc[number]
        words = dict.fromkeys(filter(None, [row["label"], row.get("pathology")]))
        return f"{row['image']} ({', '.join(words)})"

    problems: dict[int, str] = {}
    for first, second in sorted({*_same_picture(appearances), *_same_name(rows.loc[list(diagnoses)])}):
        if second not in problems and diagnoses[first].contradicts(diagnoses[second]):
            problems[second] = (
                f"rows {first}, {second}: {described(first)} and {described(second)} show the same lesion with "
                "conflicting labels. Correct or remove one."
            )
    return list(problems.values())


def _same_picture(appearances: Mapping[int, Appearance]) -> Iterator[tuple[int, int]]:
    """Pairs of rows whose lesions look the same, or overlap on images that look the same."""
    numbers, listed = list(appearances), list(appearances.values())
    if not listed:
        return
    images = np.array([appearance.image_hash for appearance in listed])
    for first, second in matches(images, images):
        if overlap(listed[first].box, listed[second].box) > SAME_LESION_IOU:
            yield numbers[first], numbers[second]
    lesions = np.array([appearance.lesion_hash for appearance in listed])
    for first, second in matches(lesions, lesions):
        yield numbers[first], numbers[second]


def _same_name(rows: pd.DataFrame) -> Iterator[tuple[int, int]]:
    """Pairs of rows that the `lesion` column calls views of one lesion."""
    if "lesion" in rows:
        for _, views in rows[rows["lesion"] != ""].groupby(["patient", "lesion"]):
            yield from combinations(views.index, 2)
