"""Synthetic ultrasound with the paper's four lesion types, for the demo and the tests. It is no model of disease."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from breastus.labels import HISTOLOGY
from common.arguments import Location
from common.data import phantoms
from common.files import write_bytes, write_csv
from common.report.style import encoded

ROWS, COLUMNS = 256, 320
# Ranges of: depth over width, lobes, spikes, the margin's blur in pixels, echo level, and gain behind the lesion.
LOOKS = {
    "invasive": ((0.8, 1.3), (0.08, 0.18), (0.06, 0.14), (2, 4), (0.1, 0.25), (0.35, 0.8)),
    "noninvasive": ((0.45, 0.8), (0.1, 0.2), (0.02, 0.07), (2, 4), (0.3, 0.5), (0.8, 1.1)),
    "fibroadenoma": ((0.45, 0.75), (0.02, 0.08), (0, 0.015), (0.8, 1.8), (0.22, 0.42), (1, 1.35)),
    "cyst": ((0.6, 0.95), (0, 0.04), (0, 0.005), (0.6, 1.2), (0.02, 0.12), (1.3, 1.9)),
}


def write_phantoms(out: Location, patients: int = 120, seed: int = 0, *, overwrite: bool = False) -> Path:
    """A data set of pictures and masks: two views of one lesion for each patient.

    Args:
        out: The folder to write.
        patients: How many.
        seed: Another seed gives other patients.
        overwrite: Write also into a folder that holds other files.

    Returns:
        The folder, which holds `manifest.csv`.
    """
    out = phantoms.claim(out, ("image", "mask"), overwrite)
    rows = []
    for index in range(patients):
        rng, label = np.random.default_rng([seed, index]), HISTOLOGY[index % len(HISTOLOGY)]
        look, scanner = [rng.uniform(*span) for span in LOOKS[label]], int(rng.integers(2))
        for view in (1, 2):
            name = f"phantom{index + 1:03}-{view}.png"
            for folder, array in zip(
                ("images", "masks"), sonogram(rng, look, scanner, label == "noninvasive"), strict=True
            ):
                write_bytes(out / folder / name, encoded(array))
            row = {"patient": f"seed{seed}-phantom{index + 1:03}", "image": f"images/{name}", "mask": f"masks/{name}"}
            rows.append(row | {"label": label, "device": "AB"[scanner], "synthetic": "yes"})
    write_csv(out / "manifest.csv", pd.DataFrame(rows))
    return out


def sonogram(
    rng: np.random.Generator, look: list[float], scanner: int, calcified: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A picture and its mask, both uint8."""
    aspect, lobes, spikes, blur, echo, behind = look

    def smooth(across: float, down: float) -> np.ndarray:
        noise = cv2.GaussianBlur(rng.standard_normal((ROWS, COLUMNS), np.float32), (0, 0), across, sigmaY=down)
        return noise / noise.std()

    y, x = np.mgrid[:ROWS, :COLUMNS].astype(np.float32)
    depth = y + 5 * smooth(30, 20)
    # Skin, fat, gland and muscle, with bands of connective tissue.
    tissue = np.interp(depth, [0, 10, 16, 50, 65, 175, 195, 256], [1.1, 1, 0.45, 0.45, 0.9, 0.8, 0.45, 0.3])
    tissue *= np.exp(0.3 * smooth(14, 2) + 0.12 * smooth(10, 8))

    across, down = x - rng.uniform(120, 200), y - rng.uniform(95, 130)
    half_width, tilt = rng.uniform(28, 52) / max(1, aspect), rng.normal(0, 0.15)
    lesion_x, lesion_y = (across + tilt * down) / half_width, (down - tilt * across) / (half_width * aspect)
    angle = np.arctan2(lesion_y, lesion_x)
    edge = 1 + sum(
        size * rng.uniform(0.3, 0.8) * np.cos(order * angle + rng.uniform(0, 2 * np.pi))
        for size, orders in ((lobes, (3, 4, 5)), (spikes, (8, 11, 15)))
        for order in orders
    )
    mask = np.hypot(lesion_x, lesion_y) < edge
    inside = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), blur)
    passed = cv2.GaussianBlur((mask.cumsum(axis=0) / mask.sum(axis=0).max()).astype(np.float32), (0, 0), 4)
    tissue = tissue * behind**passed * (1 - inside) + inside * echo * np.exp(2 * lobes * smooth(4, 3))
    if calcified:
        tissue += 14 * cv2.GaussianBlur((mask & (rng.random(mask.shape) < 0.003)).astype(np.float32), (0, 0), 1.2)

    grain = 1.3 + 0.6 * scanner
    speckle = np.hypot(smooth(grain, 0.6), smooth(grain, 0.6)) / 1.25
    grey = rng.uniform(125, 155) * (tissue * (0.45 + 0.55 * speckle)) ** (0.85 + 0.15 * scanner)
    return grey.clip(0, 255).astype(np.uint8), mask.astype(np.uint8) * 255
