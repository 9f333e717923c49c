"""Synthetic chest CT with the paper's seven patterns, for the demo and the tests. It is no model of disease."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from common.arguments import Location
from common.data import phantoms
from common.files import write_csv
from common.loaders.geometry import Grid, Scan, to_hu
from common.loaders.volumes import write_volume
from lungild.data.patches import PATTERNS
from lungild.slices import disc

FIELD_MM = 340


def write_phantoms(
    out: Location, patients: int = 18, seed: int = 0, slices: int = 6, size: int = 400, *, overwrite: bool = False
) -> Path:
    """A data set of NIfTI volumes, in which each patient has healthy lung and three of the six diseases.

    Args:
        out: The folder to write.
        patients: How many.
        seed: Another seed gives other patients.
        slices: In each volume.
        size: Pixels along each side of a slice, which is 340 mm wide.
        overwrite: Write also into a folder that holds other files.

    Returns:
        The folder, which holds `manifest.csv`.
    """
    out = phantoms.claim(out, ("image", "labels"), overwrite)
    rows = []
    for index in range(patients):
        name = f"phantom{index + 1:02}"
        diseases = [1 + (index + offset) % 6 for offset in (0, 1, 3)]
        scan, lungs, labels = chest(np.random.default_rng([seed, index]), diseases, slices, size)
        row = {"patient": f"seed{seed}-{name}"}
        for column, folder, array in (
            ("image", "scans", scan.hu),
            ("labels", "labels", labels),
            ("lungs", "lungs", lungs),
        ):
            row[column] = f"{folder}/{name}.nii.gz"
            write_volume(out / row[column], array, scan.grid)
        rows.append(row | {"synthetic": "yes"})
    write_csv(out / "classes.csv", pd.DataFrame({"value": range(1, len(PATTERNS) + 1), "name": PATTERNS}))
    write_csv(out / "manifest.csv", pd.DataFrame(rows))
    return out


def chest(
    rng: np.random.Generator, diseases: list[int], slices: int = 6, size: int = 400
) -> tuple[Scan, np.ndarray, np.ndarray]:
    """A scan, its lungs (1 right, 2 left) and its labels (1 + the index in `PATTERNS`)."""
    painter = _Painter(rng, size)
    heights = (np.arange(slices) + 0.5) / slices
    # Each disease has a centre in the lungs' periphery, and takes the lung nearest to it within a reach.
    angles = rng.permutation(np.linspace(-1, 1.3, 3))[np.arange(len(diseases)) % 3]
    sides = rng.choice([-1, 1]) * (-1) ** np.arange(len(diseases))
    centres = np.c_[sides * (68 + 28 * np.cos(angles)), 50 * np.sin(angles), rng.uniform(0.3, 0.6, len(diseases))]
    drawn = [painter.slice(height, diseases, centres) for height in heights]
    hu, lungs, labels = map(np.stack, zip(*drawn, strict=True))
    pixel_mm = FIELD_MM / size
    affine = np.array([[0, 0, pixel_mm, -170], [0, pixel_mm, 0, -170], [240 / slices, 0, 0, -120], [0, 0, 0, 1]])
    return Scan(to_hu(hu), Grid.from_affine(hu.shape, affine)), lungs, labels


class _Painter:
    """One patient's build, lung density and scanner noise."""

    def __init__(self, rng: np.random.Generator, size: int) -> None:
        self.rng, self.size, self.pixel_mm = rng, size, FIELD_MM / size
        axis = (np.arange(size, dtype=np.float32) - size / 2) * self.pixel_mm
        self.x, self.y = np.meshgrid(axis / rng.uniform(0.9, 1.03), axis / rng.uniform(0.88, 1.08))
        self.x += 2 * self.field(40)
        self.y += 2 * self.field(40)
        self.air_hu, self.noise_hu = rng.uniform(-890, -830), rng.uniform(12, 28)

    def field(self, grain_mm: float) -> np.ndarray:
        """Smooth noise of unit spread."""
        cells = int(np.clip(FIELD_MM / grain_mm, 4, self.size))
        noise = self.rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(noise, (self.size, self.size), interpolation=cv2.INTER_CUBIC) / 0.85

    def oval(self, x: float, y: float, across: float, down: float, power: float = 2) -> np.ndarray:
        return np.abs((self.x - x) / across) ** power + np.abs((self.y - y) / down) ** power < 1

    def slice(self, height: float, diseases: list[int], centres: np.ndarray) -> tuple[np.ndarray, ...]:
        """`height` runs from 0 at the diaphragm to 1 at the apex."""
        hu = np.full(self.x.shape, -1000, np.float32)
        hu[self.oval(0, -160, 330, 308) & ~self.oval(0, -160, 327, 305) & (self.y > 100)] = 250  # the table
        hu[self.oval(0, 0, 160, 122, 2.6)] = -100
        hu[self.oval(0, 0, 149, 110, 2.6)] = 45
        girth = np.sqrt(1 - 0.75 * max(0, (height - 0.45) / 0.55) ** 2)
        cage = self.oval(0, 0, 132 * girth, 94 * girth, 2.5)
        around = np.arctan2(self.y, np.abs(self.x))
        ribs = self.oval(0, 0, 132 * girth + 10, 94 * girth + 10, 2.5) & ~self.oval(
            0, 0, 132 * girth + 3, 94 * girth + 3, 2.5
        )
        hu[ribs & (np.sin(11 * around + 14 * height) > 0.35)] = 650
        heart = np.sqrt(max(0.05, 1 - ((height - 0.25) / 0.5) ** 2))
        between = (
            self.oval(0, 0, 21, 190)
            | self.oval(14 * heart, -32, 56 * heart, 46 * heart)
            | self.oval(0, 66 * girth, 31, 40)
        )
        lung = cv2.morphologyEx((cage & ~between).view(np.uint8), cv2.MORPH_OPEN, disc(7 / self.pixel_mm)).view(bool)
        hu[self.oval(0, 62 * girth, 17, 16)] = 330
        hu[self.oval(0, 62 * girth + 27, 4, 11)] = 600
        if height > 0.55:
            hu[self.oval(0, -6, 9, 9)] = -1000  # the trachea

        labels = lung.astype(np.uint8)
        if diseases:
            wobble = 5 * self.field(30)
            distances = np.stack(
                [
                    np.sqrt((self.x - x) ** 2 + (self.y - y) ** 2 + (70 * (height - z)) ** 2) + wobble
                    for x, y, z in centres
                ]
            )
            reaches = np.array([34 if PATTERNS[disease] == "consolidation" else 52 for disease in diseases])
            nearness = distances / reaches[:, None, None]
            sick = lung & (nearness.min(axis=0) < 1)
            labels[sick] = np.array(diseases)[nearness.argmin(axis=0)][sick] + 1
        vessels = self.vessels()
        for label in np.unique(labels[lung]):
            hu[labels == label] = np.maximum(self.texture(PATTERNS[label - 1]), vessels)[labels == label]
        hu = cv2.GaussianBlur(hu, (0, 0), 0.45 / self.pixel_mm) + self.noise_hu * self.field(self.pixel_mm)
        return hu, (lung * np.where(self.x < 0, 1, 2)).astype(np.uint8), labels

    def vessels(self) -> np.ndarray:
        """Streaks and dots that fan out from the hila and thin towards the pleura."""
        drawn = np.zeros(self.x.shape, np.uint8)
        for _ in range(260):
            side, angle, distance = self.rng.choice([-1, 1]), self.rng.uniform(-1.9, 1.9), self.rng.uniform(8, 100)
            way = np.array([side * np.cos(angle), np.sin(angle)])
            start = (side * 35, 5) + way * distance
            end = start + (way + self.rng.normal(0, 0.3, 2)) * self.rng.exponential(3.5)
            points = [
                tuple(np.rint(point / self.pixel_mm + self.size / 2).astype(int).tolist()) for point in (start, end)
            ]
            width = max(1, round(self.rng.uniform(0.3, 1) * (3.6 - distance / 35) / self.pixel_mm))
            cv2.line(drawn, *points, int(255 - 1.4 * distance), width, cv2.LINE_AA)
        return drawn * np.float32(4) - 1000

    def texture(self, pattern: str) -> np.ndarray:
        base = self.air_hu + 15 * self.field(8)
        if pattern == "consolidation":
            return 15 + 20 * self.field(5) - 800 * (self.field(2.5) > 1.9)  # with air bronchograms
        if pattern == "micronodules":
            return base + 620 * (self.field(1.7) > 1)
        if pattern == "honeycombing":
            seeds = (self.rng.random(self.x.shape) > self.pixel_mm**2 / 38).view(np.uint8)
            _, cell = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 3)
            walls = cv2.morphologyEx(cell.astype(np.float32), cv2.MORPH_GRADIENT, disc(1)) > 0
            return np.where(walls, -260 + 70 * self.field(4), -970)
        if "ground_glass" in pattern:
            base += 280 + 40 * self.field(7)
        if "reticulation" in pattern:
            base += 400 * np.exp(-((self.field(4) / 0.3) ** 2))
        return base
