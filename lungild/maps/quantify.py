"""How much of each pattern a mapped scan holds, by region, and the usual density indices."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import pandas as pd

from common.evaluation.metrics import ratio
from common.loaders.geometry import Scan
from lungild.lungs.masks import LEFT, RIGHT

RIND_MM = 15
LOWEST_HU, HIGHEST_HU = -1024, 3071
# Each region as a choice along the axes (side, zone, depth) of the tallies.
REGIONS: dict[str, tuple[int | slice, ...]] = {
    "lung": np.s_[:, :, :],
    "right": np.s_[RIGHT - 1, :, :],
    "left": np.s_[LEFT - 1, :, :],
    "upper": np.s_[:, 2, :],
    "middle": np.s_[:, 1, :],
    "lower": np.s_[:, 0, :],
    "rind": np.s_[:, :, 0],
    "core": np.s_[:, :, 1],
}
ZONES = ("upper", "middle", "lower")


def quantify(
    scan: Scan, lungs: np.ndarray, labels: np.ndarray, classes: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rows of region, class, ml and percent; and a row of density indices per region.

    Zones are thirds of the lungs' height. The rind is lung within 15 mm of its edge in the slice.
    """
    known_depth = bool(np.isfinite(scan.grid.voxel_ml).all())
    voxel_ml = scan.grid.voxel_ml if known_depth else np.ones(len(lungs))
    patterns, densities = np.zeros((2, 3, 2, len(classes))), np.zeros((2, 3, 2, HIGHEST_HU - LOWEST_HU + 1))
    for index, zone_shares in _zone_shares(scan, lungs):
        inside = lungs[index] > 0
        core = _depth_mm(lungs[index], scan.grid.spacing_mm)[inside] > RIND_MM
        place = (lungs[index][inside].astype(int) - 1) * 2 + core
        hu = scan.hu[index][inside].clip(LOWEST_HU, HIGHEST_HU).astype(int) - LOWEST_HU
        for tally, values in ((patterns, labels[index][inside].astype(int) - 1), (densities, hu)):
            bins = tally.shape[-1]
            counts = np.bincount(place * bins + values, minlength=4 * bins).reshape(2, 1, 2, bins)
            tally += counts * zone_shares[:, None, None] * voxel_ml[index]

    quantities, indices = [], []
    for region, choice in REGIONS.items():
        if region in ZONES and lungs.any(axis=(1, 2)).sum() < len(ZONES):
            continue
        ml, histogram = (tally[choice].reshape(-1, tally.shape[-1]).sum(axis=0) for tally in (patterns, densities))
        percent = 100 * ratio(ml, ml.sum())
        ml = ml if known_depth else ml * np.nan
        quantities += [(region, *row) for row in zip(classes, ml.round(2), percent.round(3), strict=True)]
        indices.append({"region": region, "ml": ml.sum().round(2)} | _density_indices(histogram))
    table = pd.DataFrame(quantities, columns=["region", "class", "ml", "percent"])
    return table.assign(estimate=scan.grid.gapped), pd.DataFrame(indices).assign(estimate=scan.grid.gapped)


def _zone_shares(scan: Scan, lungs: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each slice with lung, and the share of its slab in the lower, middle and upper third."""
    present = np.flatnonzero(lungs.any(axis=(1, 2)))
    tops = np.nan_to_num(scan.grid.slabs_mm, nan=1)[present[0] : present[-1] + 1].cumsum()
    edges, thirds = np.r_[0, tops], np.linspace(0, tops[-1], 4)
    for index in present:
        bottom, top = edges[index - present[0]], edges[index - present[0] + 1]
        yield int(index), np.diff(thirds.clip(bottom, top)) / (top - bottom)


def _depth_mm(lungs: np.ndarray, spacing_mm: tuple[float, float]) -> np.ndarray:
    """From the edge of the pixel's own lung, so that the junction of the two counts as pleura."""
    rows, columns = lungs.shape
    square = cv2.resize(
        lungs, (columns, round(rows * spacing_mm[0] / spacing_mm[1])), interpolation=cv2.INTER_NEAREST_EXACT
    )
    depth = sum(cv2.distanceTransform((square == side).view(np.uint8), cv2.DIST_L2, 5) for side in (RIGHT, LEFT))
    return (cv2.resize(depth, (columns, rows)) - 0.5) * spacing_mm[1]


def _density_indices(histogram: np.ndarray) -> dict[str, float]:
    hu, share = np.arange(LOWEST_HU, HIGHEST_HU + 1), ratio(histogram, histogram.sum())
    mean = share @ hu
    spread = np.sqrt(share @ (hu - mean) ** 2)
    standard = (hu - mean) / (spread or np.nan)
    indices = {
        "mean_hu": mean,
        "sd_hu": spread,
        "skewness": share @ standard**3,
        "kurtosis": share @ standard**4 - 3,
        "perc15_hu": hu[np.argmax(share.cumsum() >= 0.15)] if histogram.any() else np.nan,
        "laa950_percent": 100 * share[hu < -950].sum(),
        "haa_percent": 100 * share[(hu >= -600) & (hu <= -250)].sum(),
    }
    return {name: round(float(value), 3) for name, value in indices.items()}
