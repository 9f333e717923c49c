"""The figures of the lung segmenter's card: `python -m lungild.builtin.lung_figures FOLDER`.

All are of the shipped model, as `segment` runs it, on patients that it did not learn from.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer

from common.evaluation.intervals import Estimate, proportion
from common.loaders.geometry import Scan, to_hu
from common.loaders.outlines import read_regions
from common.loaders.pictures import read_label_picture
from common.loaders.scans import read_scan
from lungild.builtin.lung_slices import TEST_LCTSC, held_out, pictures
from lungild.lungs.finding import segment
from lungild.lungs.masks import LEFT, RIGHT, read_lungs
from lungild.lungs.recipe import AIR_HU

MEDSEG_LABELS = {"ground glass": 2, "consolidation": 3}


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))


def lctsc(data: Path, patient: str) -> dict[str, float]:
    """The Dice of both lungs, for the scan as it is and for each of its `variants`."""
    scan = read_scan(data / f"lctsc/{patient}.nii.gz")
    truth = read_lungs(data / f"lctsc/{patient}-lungs.nii.gz", scan) > 0
    return {name: dice(segment(changed) > 0, outline) for name, changed, outline in variants(scan, truth)}


def variants(scan: Scan, truth: np.ndarray) -> Iterator[tuple[str, Scan, np.ndarray]]:
    """A scan of 3 mm slices and its outline, as other protocols would give them."""
    hu, grid = scan.hu.astype(np.float32), scan.grid
    yield "as published", scan, truth

    sharpened = 3 * hu - 2 * np.array([cv2.GaussianBlur(one, (0, 0), 1) for one in hu])
    noise = np.random.default_rng(0).normal(0, 100, hu.shape)
    yield "sharpened, with 100 HU of noise", Scan(to_hu(sharpened + noise), grid), truth
    yield "clipped at 150 HU", Scan(to_hu(hu.clip(max=150)), grid), truth

    every_third = replace(grid, origins_mm=grid.origins_mm[1:-1:3])
    averaged = (hu[:-2:3] + hu[1:-1:3] + hu[2::3]) / 3
    yield "averaged to 9 mm", Scan(to_hu(averaged), every_third), truth[1:-1:3]
    yield "a slice every 21 mm", Scan(scan.hu[::7], replace(grid, origins_mm=grid.origins_mm[::7])), truth[::7]

    rows, columns = grid.size
    turn = cv2.getRotationMatrix2D((columns / 2, rows / 2), 25, 1)
    turned = np.array([cv2.warpAffine(one, turn, (columns, rows), borderValue=AIR_HU) for one in hu])
    outline = np.array([cv2.warpAffine(one.astype(np.float32), turn, (columns, rows)) > 0.5 for one in truth])
    yield "turned by 25°", Scan(to_hu(turned), grid), outline

    half = round(np.nonzero(truth)[2].mean())
    yield "cropped to the right lung", Scan(scan.hu[..., :half], replace(grid, size=(rows, half))), truth[..., :half]


def medseg(data: Path) -> dict[str, Estimate]:
    """The Dice of both lungs, and the share of each pattern inside them, pooled over the test patients."""
    slices = list(pictures(data / "medseg"))
    fold_of = held_out("medseg", {row["patient"] for row, _ in slices})
    counts = {patient: np.zeros((4, 2)) for patient, fold in fold_of.items() if fold == "test"}  # label, found
    for row, scan in slices:
        if row["patient"] in counts:
            labels = read_label_picture(data / "medseg" / row["labels"])
            np.add.at(counts[row["patient"]], (labels, (segment(scan)[0] > 0).astype(int)), 1)
    pixels = np.array(list(counts.values()))
    inside, labelled = pixels[..., 1], pixels.sum(axis=2)  # (patient, label)
    both_sizes = inside.sum(axis=1) + labelled[:, 1:].sum(axis=1)
    shares = {name: proportion(inside[:, label], labelled[:, label]) for name, label in MEDSEG_LABELS.items()}
    return {"Dice": proportion(2 * inside[:, 1:].sum(axis=1), both_sizes)} | shares


def lung1(data: Path) -> dict[str, float]:
    scan = read_scan(data / "ct/lung1-002")
    regions = dict(read_regions(data / "ct/lung1-002/rtstruct", scan))
    right, left = regions["Lung R"], regions["Lung L"]
    (tumour,) = [mask for name, mask in regions.items() if str(name).startswith("GTV")]
    found = segment(scan)
    return {
        "Dice, right, tumour aside": dice((found == RIGHT) & ~tumour, right & ~tumour),
        "Dice, left": dice(found == LEFT, left),
        "tumour": float((found[tumour] > 0).mean()),
    }


def show(data: Path) -> None:
    for patient in TEST_LCTSC:
        for name, value in lctsc(data, patient).items():
            print(f"{patient}, {name}: {value:.3f}")
    for name, estimate in medseg(data).items():
        print(f"MedSeg, {name}: {estimate.value:.3f} {np.round(estimate.interval, 3)}")
    for name, value in lung1(data).items():
        print(f"LUNG1-002, {name}: {value:.3f}")


if __name__ == "__main__":
    typer.run(show)
