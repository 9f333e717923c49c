"""How much of each pattern a mapped scan holds, by region, and its density indices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from common.evaluation.metrics import ratio
from common.loaders.geometry import Scan
from lungild.lungs.masks import LEFT, RIGHT
from lungild.maps.emphysema import EMPHYSEMA_HU, smoothed_lung
from lungild.slices import lung_box

RIND_MM = 15
LOWEST_HU, HIGHEST_HU = -1024, 3071
HU_VALUES = np.arange(LOWEST_HU, HIGHEST_HU + 1)
SIDES = {"right": RIGHT - 1, "left": LEFT - 1}
ZONES = {"upper": 2, "middle": 1, "lower": 0}
Choice = tuple[int | slice, ...]  # along the tallies' axes: zone, side, depth, lobe


@dataclass(frozen=True, eq=False)
class Lobes:
    names: Sequence[str]
    values: np.ndarray  # uint8 on the scan's grid: 1 is the first name, and 0 no lobe


def quantify(
    scan: Scan,
    lungs: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    lobes: Lobes | None = None,
    zones: bool = True,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rows of region, class, ml and percent; and a row of density indices per region.

    Zones are thirds of the lungs' height. The rind is lung within 15 mm of its edge in the slice.
    """
    lobe_names = lobes.names if lobes else ()
    known_depth = bool(np.isfinite(scan.grid.voxel_ml).all())
    voxel_ml = scan.grid.voxel_ml if known_depth else np.ones(len(lungs))
    cells = (len(SIDES), 2, len(lobe_names) + 1)
    tallies = [np.zeros((len(ZONES), *cells, bins)) for bins in (len(classes), len(HU_VALUES), len(HU_VALUES))]
    for index, zone_shares in _zone_shares(scan, lungs):
        inside = lungs[index] > 0
        box = lung_box(inside, 1)
        core = _depth_mm(lungs[index][box], scan.grid.spacing_mm)[inside[box]] > RIND_MM
        lobe = lobes.values[index][inside] if lobes else 0
        cell = ((lungs[index][inside].astype(int) - 1) * 2 + core) * cells[2] + lobe
        hu, smooth_hu = scan.hu[index][inside], smoothed_lung(scan.hu[index], inside, scan.grid.spacing_mm)
        binned = [labels[index][inside] - 1, *(one.clip(LOWEST_HU, HIGHEST_HU) - LOWEST_HU for one in (hu, smooth_hu))]
        for tally, values in zip(tallies, binned, strict=True):
            counts = np.bincount(cell * tally.shape[-1] + values, minlength=tally[0].size).reshape(tally[0].shape)
            for zone in np.flatnonzero(zone_shares):
                tally[zone] += counts * (zone_shares[zone] * voxel_ml[index])

    quantities, indices = [], []
    for region, choice in _regions(zones and int(lungs.any(axis=(1, 2)).sum()) >= len(ZONES), lobe_names).items():
        ml, histogram, smoothed = (tally[choice].reshape(-1, tally.shape[-1]).sum(axis=0) for tally in tallies)
        percent = 100 * ratio(ml, ml.sum())
        ml = ml if known_depth else ml * np.nan
        quantities += [(region, *row) for row in zip(classes, ml.round(2), percent.round(3), strict=True)]
        indices.append({"region": region, "ml": ml.sum().round(2)} | _density_indices(histogram, smoothed))
    table = pd.DataFrame(quantities, columns=["region", "class", "ml", "percent"])
    return table.assign(estimate=scan.grid.gapped), pd.DataFrame(indices).assign(estimate=scan.grid.gapped)


def _regions(with_zones: bool, lobe_names: Sequence[str]) -> dict[str, Choice]:
    regions: dict[str, Choice] = {"lung": ()}
    regions |= {name: np.s_[:, side] for name, side in SIDES.items()}
    if with_zones:
        regions |= {name: (zone,) for name, zone in ZONES.items()}
    regions |= {"rind": np.s_[:, :, 0], "core": np.s_[:, :, 1]}
    if with_zones:
        regions |= {f"{side}_{zone}": (ZONES[zone], SIDES[side]) for side in SIDES for zone in ZONES}
    return regions | {name: np.s_[:, :, :, value] for value, name in enumerate(lobe_names, start=1)}


def _zone_shares(scan: Scan, lungs: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each slice with lung, and the share of its thickness in the lower, middle and upper third."""
    present = np.flatnonzero(lungs.any(axis=(1, 2)))
    tops = np.nan_to_num(scan.grid.slabs_mm, nan=1)[present[0] : present[-1] + 1].cumsum()
    edges, thirds = np.r_[0, tops], np.linspace(0, tops[-1], 4)
    for index in present:
        bottom, top = edges[index - present[0]], edges[index - present[0] + 1]
        yield int(index), np.diff(thirds.clip(bottom, top)) / (top - bottom)


def _depth_mm(lungs: np.ndarray, spacing_mm: tuple[float, float]) -> np.ndarray:
    """From the edge of the lung that the pixel is in, so that the junction of the two counts as pleura."""
    rows, columns = lungs.shape
    square_rows = max(1, round(rows * spacing_mm[0] / spacing_mm[1]))
    square = cv2.resize(lungs, (columns, square_rows), interpolation=cv2.INTER_NEAREST_EXACT)
    depth = np.zeros(square.shape, np.float32)
    for side in (RIGHT, LEFT):
        if (lung := square == side).any():
            box = lung_box(lung, 1)
            depth[box] += cv2.distanceTransform(lung[box].astype(np.uint8), cv2.DIST_L2, 5)
    return (cv2.resize(depth, (columns, rows)) - 0.5) * spacing_mm[1]


def _density_indices(histogram: np.ndarray, smoothed: np.ndarray) -> dict[str, float]:
    hu, share, smoothed_share = HU_VALUES, ratio(histogram, histogram.sum()), ratio(smoothed, smoothed.sum())
    mean = share @ hu
    spread = np.sqrt(share @ (hu - mean) ** 2)
    standard = (hu - mean) / (spread or np.nan)
    indices = {
        "mean_hu": mean,
        "sd_hu": spread,
        "skewness": share @ standard**3,
        "kurtosis": share @ standard**4 - 3,
        "perc15_hu": _percentile_15(share),
        "laa950_percent": 100 * share[hu < EMPHYSEMA_HU].sum(),
        "haa_percent": 100 * share[(hu >= -600) & (hu <= -250)].sum(),
        "perc15_smoothed_hu": _percentile_15(smoothed_share),
        "laa950_smoothed_percent": 100 * smoothed_share[hu < EMPHYSEMA_HU].sum(),
    }
    return {name: round(float(value), 3) for name, value in indices.items()}


def _percentile_15(share: np.ndarray) -> float:
    return HU_VALUES[np.argmax(share.cumsum() >= 0.15)] if share.sum() > 0 else np.nan
