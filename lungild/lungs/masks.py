"""Lung masks that users supply, and the check that a scan is in Hounsfield units."""

import re
from pathlib import Path

import numpy as np

from common.errors import InputError
from common.loaders.geometry import Scan
from common.loaders.outlines import on_slice, read_regions
from common.loaders.pictures import read_mask
from common.loaders.scans import is_picture
from lungild.lungs import anatomy

RIGHT, LEFT = 1, 2
_LUNG_NAME = re.compile(
    r"((r|l|rt|lt|right|left|both|total|whole)_?)?lungs?(_?(r|l|rt|lt|right|left|both|total|mask))?"
)


def require_hounsfield(scan: Scan, name: object) -> None:
    low, high = np.percentile(scan.hu[:: max(1, len(scan.hu) // 16), ::2, ::2], [0.5, 99.9])
    if low > -400:
        raise InputError(
            f"{name} is not in Hounsfield units: its values run from {low:.0f} to {high:.0f}, and air is -1000. "
            "Convert it again with the rescale slope and intercept applied."
        )


def is_lung_name(name: str) -> bool:
    return bool(_LUNG_NAME.fullmatch(re.sub(r"[^a-z]+", "_", name.lower()).strip("_")))


def read_lungs(path: Path, scan: Scan) -> np.ndarray:
    """A mask in any annotation format. Sides come from position, as tools number them differently."""
    if is_picture(path) and path.suffix.lower() != ".json":
        parts = [on_slice(path, read_mask(path), scan.grid)]
    else:
        regions = [(key, mask) for key, mask in read_regions(path, scan) if mask.any()]
        parts = [mask for key, mask in regions if isinstance(key, int) or is_lung_name(key) or "lobe" in key.lower()]
        if len(regions) > 2 and not parts:
            raise InputError(f"{path} has no structure named lung, only {', '.join(str(key) for key, _ in regions)}.")
        parts = parts or [mask for _, mask in regions]
    if not any(part.any() for part in parts):
        raise InputError(f"the lung mask {path} is empty.")

    tissue = np.flatnonzero((scan.hu[:: max(1, len(scan.hu) // 8)] > -300).any(axis=(0, 1)))
    midline = (tissue[0] + tissue[-1]) / 2 if len(tissue) else scan.grid.size[1] / 2
    on_left = np.arange(scan.grid.size[1]) > midline
    lungs = np.zeros(scan.hu.shape, np.uint8)
    shares = [part.sum(axis=(0, 1))[on_left].sum() / part.sum() for part in parts]
    # Parts that hold both lungs come first, so that those of one side can correct them.
    for part, share in sorted(zip(parts, shares, strict=True), key=lambda own: abs(own[1] - 0.5)):
        if len(parts) > 1 and abs(share - 0.5) > 0.3:
            lungs[part] = LEFT if share > 0.5 else RIGHT
            continue
        for index in np.flatnonzero(part.any(axis=(1, 2))):
            right, left = anatomy.sides(part[index], scan.hu[index], midline, scan.grid.spacing_mm[1])
            lungs[index][right], lungs[index][left] = RIGHT, LEFT
    return lungs
