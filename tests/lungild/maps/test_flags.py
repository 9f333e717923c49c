from dataclasses import replace

import numpy as np
import pytest

from common.loaders.geometry import Scan, to_hu
from common.loaders.scans import read_scan
from lungild.lungs.finding import find_lungs
from lungild.maps.flags import flags_of
from tests.lungild.maps.made_up import whole_chest


def turned(scan, lungs, turn):
    hu, lungs = (np.ascontiguousarray(turn(array)) for array in (scan.hu, lungs))
    grid = replace(scan.grid, size=hu.shape[1:], origins_mm=scan.grid.origins_mm[: len(hu)])
    return replace(scan, hu=hu, grid=grid), lungs


def with_hu(scan, lungs, change):
    return replace(scan, hu=to_hu(scan.hu + change)), lungs


def widest(lungs):
    return int(np.count_nonzero(lungs, axis=(1, 2)).argmax())


def without_the_back(lungs):
    rows = np.flatnonzero(lungs.any(axis=(0, 2)))
    return lungs * (np.arange(lungs.shape[1]) < rows.mean())[:, None].astype(np.uint8)


FAULTS = {
    "shallow_inspiration": [lambda scan, lungs: with_hu(scan, lungs, 90 * (lungs > 0))],
    "truncated": [
        lambda scan, lungs: turned(scan, lungs, lambda array: array[widest(lungs) :]),
        lambda scan, lungs: turned(scan, lungs, lambda array: array[:, :, : array.shape[2] * 2 // 3]),
        lambda scan, lungs: (scan, lungs * (np.arange(len(lungs)) <= widest(lungs))[:, None, None]),
    ],
    "thick_slices": [lambda scan, lungs: (replace(scan, grid=replace(scan.grid, thickness_mm=5)), lungs)],
    "noisy": [
        lambda scan, lungs: with_hu(scan, lungs, np.random.default_rng(0).integers(-90, 91, scan.hu.shape, "i2"))
    ],
    "orientation": [
        lambda scan, lungs: (replace(scan, orientation_stated=False), lungs),
        lambda scan, lungs: turned(scan, lungs, lambda array: array[::-1]),
        lambda scan, lungs: turned(scan, lungs, lambda array: array[:, ::-1]),
        lambda scan, lungs: turned(scan, lungs, lambda array: array.transpose(0, 2, 1)),
    ],
    "unusual_mask": [
        lambda scan, lungs: (scan, lungs * (lungs == 1)),
        lambda scan, lungs: (scan, without_the_back(lungs)),
        lambda scan, lungs: (replace(scan, grid=replace(scan.grid, origins_mm=scan.grid.origins_mm / 10)), lungs),
    ],
}
CASES = [pytest.param(flag, fault, id=f"{flag}{at}") for flag in FAULTS for at, fault in enumerate(FAULTS[flag])]


@pytest.mark.parametrize(("flag", "fault"), CASES)
def test_a_fault_raises_its_flag(flag, fault):
    scan, lungs = whole_chest()
    assert not flags_of(scan, lungs)
    assert flag in flags_of(*fault(scan, lungs))


def test_a_single_slice_and_a_single_voxel_are_judged():
    scan, lungs = turned(*whole_chest(), lambda array: array[5:6])
    assert list(flags_of(scan, lungs)) == ["truncated"]
    lungs[:], lungs[0, 0, 0] = 0, 1
    assert "truncated" in flags_of(Scan(np.zeros_like(scan.hu), scan.grid), lungs)


def real(folder, name):
    scan, mask = read_scan(folder / name), folder / name.replace(".nii.gz", "-lungs.nii.gz")
    return scan, find_lungs(scan, name, mask if mask.is_file() else None)


# The lctsc chests were scanned breathing out. The emphysema of s1-203 hides that.
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *((f"lctsc/s1-{number}.nii.gz", ["shallow_inspiration"]) for number in (101, 103, 104, 202)),
        ("lctsc/s1-203.nii.gz", []),
        ("ct/lung1-002", []),
        ("ct/ricord-hrct", ["shallow_inspiration"]),
        ("ct/siemens-8mm", ["thick_slices"]),
        ("ct/siemens-8mm-sharp.nii.gz", ["thick_slices", "noisy"]),
        ("ct/rider-thin.nii.gz", ["truncated", "noisy"]),
    ],
)
def test_real_scans_have_their_flags_and_no_others(real_data, name, flags):
    assert list(flags_of(*real(real_data, name))) == flags


def test_each_fault_is_seen_in_a_real_scan(real_data):
    scan, lungs = real(real_data, "lctsc/s1-203.nii.gz")
    for flag, faults in FAULTS.items():
        assert all(flag in flags_of(*fault(scan, lungs)) for fault in faults), flag
