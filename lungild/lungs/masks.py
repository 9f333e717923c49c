"""Lung masks that users supply, and the check that a scan is in Hounsfield units."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from common.errors import InputError
from common.loaders.geometry import Scan
from common.loaders.manifests import visible_files
from common.loaders.nifti import value_names
from common.loaders.outlines import Regions, on_slice, read_regions
from common.loaders.pictures import read_mask
from common.loaders.scans import is_picture
from common.loaders.volumes import is_volume
from lungild.lungs import anatomy, plausibility
from lungild.lungs.names import LOBES, is_lung_name, lobe_of

RIGHT, LEFT = 1, 2
MOST_UNNAMED_PARTS = 20  # the lungs' segments


def require_hounsfield(scan: Scan, name: object) -> None:
    hu = scan.hu[:: max(1, len(scan.hu) // 16), ::2, ::2]
    low, high = np.percentile(hu, [0.5, 99.9])
    # Without the intercept, soft tissue is near 1000, and nothing but padding is far below 0.
    near_1000 = ((hu > 850) & (hu < 1150)).mean()
    lung_or_air = ((hu > -1000) & (hu < -150)).mean()
    if low > -400:
        found = f"its values run from {low:.0f} to {high:.0f}, and air is -1000"
    elif near_1000 > max(0.02, lung_or_air):
        found = "its soft tissue is near 1000, not 0"
    else:
        return
    raise InputError(
        f"{name} is not in Hounsfield units: {found}. Convert it again with the rescale slope and intercept applied."
    )


def read_lungs(path: Path, scan: Scan) -> np.ndarray:
    """A mask in any annotation format, or a folder with a volume per lung or lobe, as `RIGHT` and `LEFT`.

    Sides come from position, as tools number them differently.
    """
    parts = _lung_parts(path, scan)
    midline = plausibility.midline(scan)
    on_left = np.arange(scan.grid.size[1]) > midline
    left_shares = [part.sum(axis=(0, 1))[on_left].sum() / part.sum() for part in parts.values()]
    if len(parts) > 1 and not any(is_lung_name(str(key)) for key in parts):
        plausibility.require_lung_parts(path, parts, left_shares, scan)

    lungs = np.zeros(scan.hu.shape, np.uint8)
    # Parts that hold both lungs come first, so that those of one side can correct them.
    for part, share in sorted(zip(parts.values(), left_shares, strict=True), key=lambda pair: abs(pair[1] - 0.5)):
        if len(parts) > 1 and abs(share - 0.5) > 0.3:
            lungs[part] = LEFT if share > 0.5 else RIGHT
            continue
        for index in np.flatnonzero(part.any(axis=(1, 2))):
            right, left = anatomy.sides(part[index], scan.hu[index], midline, scan.grid.spacing_mm[1])
            lungs[index][right], lungs[index][left] = RIGHT, LEFT
    plausibility.require_lung(path, lungs > 0, scan)
    return lungs


def read_lobes(path: Path, scan: Scan) -> dict[str, np.ndarray]:
    """The lobes that a lung mask names, as boolean arrays on the scan's grid, in the order of `LOBES`.

    Empty if it names none: tools number the lobes differently, so bare values are not taken for them.
    """
    lobes: dict[str, np.ndarray] = {}
    for key, mask in _lung_parts(path, scan).items():
        if lobe := lobe_of(str(key)):
            lobes[lobe] = lobes.get(lobe, False) | mask
    return {lobe: lobes[lobe] for lobe in LOBES if lobe in lobes}


def _lung_parts(path: Path, scan: Scan) -> dict[str | int, np.ndarray]:
    """The structures that are named as lung; or all of them, where names say nothing."""
    lung: dict[str | int, np.ndarray] = {}
    others: dict[str | int, np.ndarray] = {}
    keys = []
    for key, mask in _structures(path, scan):
        if not mask.any():
            continue
        keys.append(key)
        if is_lung_name(str(key)):
            lung[key] = lung.get(key, False) | mask
        elif len(keys) <= MOST_UNNAMED_PARTS:  # a file of a hundred organs is not held in memory
            others[key] = others.get(key, False) | mask
    if lung:
        return lung
    if not keys:
        raise InputError(f"the lung mask {path} is empty.")
    unnamed = all(re.fullmatch(r"(?i)(segment|label|roi)?[ _-]*\d+", str(key)) for key in keys)
    if len(keys) > 2 and not unnamed:
        raise InputError(f"{path} has no structure named lung, only {', '.join(map(str, keys))}.")
    if len(keys) > MOST_UNNAMED_PARTS:
        raise plausibility.other_organs(path, f"it has {len(keys)} values")
    return others


def _structures(path: Path, scan: Scan) -> Regions:
    if path.is_dir():
        files = visible_files(path)
        if len(files) > 1:
            yield from _from_folder(path, files, scan)
            return
    if is_picture(path) and path.suffix.lower() != ".json":
        yield 1, on_slice(path, read_mask(path), scan.grid)
        return
    names = value_names(path)
    for key, mask in read_regions(path, scan):
        yield names.get(key, key) if isinstance(key, int) else key, mask


def _from_folder(folder: Path, files: list[Path], scan: Scan) -> Iterator[tuple[str, np.ndarray]]:
    """A volume per structure, as TotalSegmentator writes. Only those of the lungs are read."""
    named = [(file.name.split(".")[0], file) for file in files if is_volume(file) and file.parent == folder]
    lungs = [(name, file) for name, file in named if is_lung_name(name)]
    # lung_1 and lung_2 may be two patients' masks.
    if not lungs or any(re.search(r"\d", name) for name, _ in lungs):
        raise InputError(
            f"{folder} is a folder of {len(files)} files, which are not named like lung_left.nii.gz or "
            "lung_upper_lobe_left.nii.gz. Name the mask file itself."
        )
    for name, file in lungs:
        for _, mask in read_regions(file, scan):
            yield name, mask
