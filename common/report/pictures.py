"""The report's parts from a run's `pictures.npz`: its worst mistakes and its first kernels."""

import cv2
import numpy as np

from common.files import read_arrays
from common.report.blocks import Part
from common.runs import Run

KERNELS_A_ROW = 16


def mistakes(run: Run) -> list[Part]:
    stored = read_arrays(run.folder / "pictures.npz")
    if not len(stored["ids"]):
        return []
    by_id, shown = run.scored.set_index("id"), []
    for index, (sample, picture) in enumerate(zip(stored["ids"], stored["mistakes"], strict=True)):
        row = by_id.loc[sample]
        called = max(run.classes, key=lambda name: row[f"p_{name}"])
        place = f"{sample}: {stored['places'][index]}" if "places" in stored else sample  # 0.2.0 stored none
        answer = f"{row['truth']}, called {called} ({row[f'p_{called}']:.0%})"
        shown.append((picture, f"{answer}. Patient {row['patient']}, {place}."))
    text = "The most confident wrong answers of each class, at most two a patient."
    if "places" in stored:
        text += " Rows are the manifest’s, whose heading is row 1."
    return [Part("Worst mistakes", [text], pictures=shown, is_gallery=True)]


def kernels(run: Run) -> list[Part]:
    stored = read_arrays(run.folder / "pictures.npz")["kernels"]
    if not len(stored):
        return []
    caption = "Of the first model, each on its own scale. Mid-grey is zero."
    return [Part("First-layer kernels", pictures=[(_sheet(stored), caption)])]


def _sheet(kernels: np.ndarray) -> np.ndarray:
    """The kernels as tiles, in which mid-grey is zero."""
    scaled = 127.5 + 127 * kernels / (np.abs(kernels).max(axis=(1, 2), keepdims=True) + 1e-12)
    enlarged = [cv2.resize(kernel, (42, 42), interpolation=cv2.INTER_NEAREST) for kernel in scaled]
    tiles = [np.pad(kernel, 3, constant_values=255) for kernel in enlarged]
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % KERNELS_A_ROW)
    rows = [tiles[start : start + KERNELS_A_ROW] for start in range(0, len(tiles), KERNELS_A_ROW)]
    return np.block(rows).astype(np.uint8)
