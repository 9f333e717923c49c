"""The slices that the lung segmenter learns from, and where each one's mask comes from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage

from common.loaders.geometry import Grid, Scan, to_hu
from common.loaders.scans import read_picture_scan, read_scan
from lungild import phantom
from lungild.builtin.lung_rules import aerated_lungs, with_vessels
from lungild.lungs.masks import LEFT, RIGHT, read_lungs
from lungild.slices import rescaled

STORED_MM = 1.0
UNLABELLED = 3
TEST_LCTSC = ("s1-101", "s1-202")
CORRECTIONS = Path(__file__).with_name("lung_corrections.csv")
_VALUES = {"no_lung": 0, "right": RIGHT, "left": LEFT, "unlabelled": UNLABELLED}


@dataclass(frozen=True, eq=False)
class LungSlice:
    source: str
    patient: str
    name: str
    hu: np.ndarray  # int16 (row, column) at `STORED_MM`
    labels: np.ndarray  # 0, RIGHT, LEFT or UNLABELLED
    centre: tuple[float, float]  # of the body, as column and row


def read_slices(data: Path) -> list[LungSlice]:
    """From a folder that holds `lctsc`, `medseg`, `ct/tcga` and `ct/rider-thin.nii.gz`."""
    slices = [*_lctsc(data / "lctsc"), *_medseg(data / "medseg"), *_tcga(data / "ct/tcga")]
    slices += [*_rider(data / "ct/rider-thin.nii.gz"), *_phantoms(), *_heads()]
    corrections = pd.read_csv(CORRECTIONS, keep_default_na=False)
    for example in slices:
        for row in corrections[corrections["slice"] == example.name].itertuples():
            _correct(example.labels, row.label, row.polygon_mm)
    return [example for example in slices if (example.labels != UNLABELLED).any()]


def held_out(source: str, patients: set[str]) -> dict[str, str]:
    """The fold, "val" or "test", of a source's patients that do not train: taken at even steps through their names."""
    names = sorted(patients)
    validation, test = {
        "lctsc": ([], list(TEST_LCTSC)),
        "medseg": (names[1::12], names[3::4]),
        "tcga": (names[1::18], names[4::8]),
    }[source]
    return dict.fromkeys(validation, "val") | dict.fromkeys(test, "test")


def _correct(labels: np.ndarray, label: str, polygon_mm: str) -> None:
    """A polygon is x y x y ... from the slice's top left corner. Without one, the label is the whole slice's."""
    if polygon_mm:
        corners = np.array(polygon_mm.split(), float).reshape(-1, 2) / STORED_MM
        cv2.fillPoly(labels, [corners.astype(np.int32)], _VALUES[label])
    else:
        labels[:] = _VALUES[label]


def pictures(folder: Path) -> Iterator[tuple[pd.Series, Scan]]:
    for _, row in pd.read_csv(folder / "manifest.csv").iterrows():
        yield row, read_picture_scan(folder / row["image"], row["spacing_mm"], row["hu_at_0"], row["hu_at_255"])


def _lctsc(folder: Path) -> Iterator[LungSlice]:
    for outline in sorted(folder.glob("*-lungs.nii.gz")):
        patient = outline.name.removesuffix("-lungs.nii.gz")
        scan = read_scan(folder / f"{patient}.nii.gz")
        lungs = read_lungs(outline, scan)
        # The outlines skip thin recesses at the bases, so air that joins the lungs there is not taught as either.
        with_lung = np.flatnonzero(lungs.any(axis=(1, 2)))
        bases = np.s_[: int(np.quantile(with_lung, 0.35))]
        outlined = lungs[bases] > 0
        joined = ndimage.binary_dilation(outlined, iterations=15, mask=scan.hu[bases] < -350)
        recesses = ndimage.binary_opening(joined & ~outlined, np.ones((1, 2, 2)))
        lungs[bases][recesses] = UNLABELLED
        for index, labels in enumerate(lungs):
            for side in (RIGHT, LEFT):
                labels[with_vessels(labels == side, 2, 100)] = side
            source = "lctsc_base" if index < bases.stop else "lctsc"
            yield _slice(source, patient, f"{patient}/{index}", scan, index, labels)


def _medseg(folder: Path) -> Iterator[LungSlice]:
    for row, scan in pictures(folder):
        yield _slice("medseg", row["patient"], row["image"], scan, 0, read_lungs(folder / row["lungs"], scan)[0])


def _tcga(folder: Path) -> Iterator[LungSlice]:
    for row, scan in pictures(folder):
        yield _slice("tcga", row["patient"], row["image"], scan, 0)


def _rider(path: Path) -> Iterator[LungSlice]:
    scan = read_scan(path)
    for index in range(0, len(scan.hu), 3):
        yield _slice("rider", "rider-thin", f"rider-thin/{index}", scan, index)


def _phantoms() -> Iterator[LungSlice]:
    for number in range(12):
        rng = np.random.default_rng([2718, number])
        scan, lungs, _ = phantom.chest(rng, (rng.permutation(6)[:3] + 1).tolist(), 5, 256)
        for index in range(len(lungs)):
            yield _slice("phantom", f"phantom{number}", f"phantom{number}/{index}", scan, index, lungs[index])


def _heads() -> Iterator[LungSlice]:
    """Crude skulls with sinuses. The public slices hold no head, and a brain in its skull is like a solid lung."""
    for number in range(30):
        rng = np.random.default_rng([3141, number])
        hu = np.full((256, 256), -1000, np.float32)
        axes = rng.uniform((55, 70), (80, 100))
        for inset_mm, value in ((0, -50), (rng.uniform(3, 7), rng.uniform(600, 1400)), (rng.uniform(10, 14), 35)):
            cv2.ellipse(hu, ((128, 128), 2 * (axes - inset_mm), 0), value, cv2.FILLED)
        for _ in range(rng.integers(7)):
            sinus = (128 + axes * rng.uniform((-0.5, -0.7), (0.5, 0.1)), rng.uniform(8, 38, 2), rng.uniform(0, 180))
            cv2.ellipse(hu, sinus, -1000, cv2.FILLED)
            cv2.ellipse(hu, sinus, rng.uniform(100, 900), 2)
        scan = Scan(to_hu(hu + rng.normal(0, 8, hu.shape))[None], Grid.flat(hu.shape, 1))
        yield _slice("head", f"head{number}", f"head{number}", scan, 0, np.zeros(hu.shape, np.uint8))


def _slice(source: str, patient: str, name: str, scan: Scan, index: int, lungs: np.ndarray | None = None) -> LungSlice:
    hu = rescaled(scan.hu[index], scan.grid.spacing_mm, STORED_MM)
    labels = aerated_lungs(hu) if lungs is None else rescaled(lungs, scan.grid.spacing_mm, STORED_MM)
    row, column = np.argwhere((hu > -300) | (labels > 0)).mean(axis=0)
    # Smoothed as much as averaging to the segmenter's larger pixels would.
    return LungSlice(source, patient, name, cv2.GaussianBlur(hu, (0, 0), 0.45).astype(np.int16), labels, (column, row))
