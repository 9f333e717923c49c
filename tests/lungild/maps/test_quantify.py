import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.loaders.geometry import Grid, Scan
from common.loaders.scans import read_scan
from lungild.lungs.finding import find_lungs
from lungild.maps.emphysema import emphysema_mask
from lungild.maps.quantify import Lobes, quantify
from tests.lungild.maps.made_up import chest


def test_quantities_use_the_true_positions():
    origins = np.array([[0, 0, z] for z in (0, 10, 40.0)])  # slabs of 10, 20 and 30 mm
    grid = Grid((60, 120), origins, np.array([0, 1.0, 0]), np.array([1.0, 0, 0]), 1)
    lung = np.zeros(grid.shape, np.uint8)
    lung[:, 5:55, 5:55], lung[:, 5:55, 65:90] = 1, 2
    labels = (lung > 0) * np.array([2, 1, 1], np.uint8)[:, None, None]
    table, densities = quantify(Scan(np.where(labels == 2, -400, -1000).astype(np.int16), grid), lung, labels, "ab")
    ml = table.pivot_table("ml", "region", "class")
    wanted = {"lung": [187.5, 37.5], "right": [125, 25], "lower": [37.5, 37.5], "upper": [75, 0], "core": [20, 4]}
    assert {region: ml.loc[region].tolist() for region in wanted} == wanted and table["estimate"].all()
    whole = densities.iloc[0]
    assert (whole["mean_hu"], whole["laa950_percent"], whole["haa_percent"]) == (-900, 83.333, 16.667)


@given(st.integers(0, 10_000))
def test_each_division_of_the_lungs_adds_up_to_the_whole(seed):
    random = np.random.default_rng(seed)
    scan, lungs = chest(origins=np.c_[np.zeros((8, 2)), random.uniform(1, 30, 8).cumsum()])
    labels, values = (random.integers(1, 3, lungs.shape, np.uint8) * (lungs > 0) for _ in range(2))
    table = quantify(scan, lungs, labels, "ab", Lobes(["one", "two"], values))[0]
    ml = table.pivot_table("ml", "region", "class")
    assert ml.loc["lung", "b"] == pytest.approx((labels == 2).sum(axis=(1, 2)) @ scan.grid.voxel_ml, abs=0.01)
    zones = ["upper", "middle", "lower"]
    divisions = [("lung", parts) for parts in (["right", "left"], zones, ["rind", "core"], ["one", "two"])]
    divisions += [(side, [f"{side}_{zone}" for zone in zones]) for side in ("right", "left")]
    divisions += [(zone, [f"right_{zone}", f"left_{zone}"]) for zone in zones]
    for whole, parts in divisions:
        assert np.allclose(ml.loc[parts].sum(), ml.loc[whole], atol=0.03)


def whole_lung(scan, lungs):
    return quantify(scan, lungs, (lungs > 0).view(np.uint8), ["any"])[1].iloc[0]


def test_smoothing_removes_noise_and_keeps_bullae():
    lungs = np.ones((1, 200, 200), np.uint8)
    hu = np.full(lungs.shape, -870.0)
    hu[:, 60:140, 60:140] = -1000
    noisy = hu + np.random.default_rng(0).normal(0, 70, hu.shape)
    scans = [Scan(values.astype(np.int16), Grid.flat((200, 200), 0.6)) for values in (hu, noisy)]
    soft, sharp = (whole_lung(scan, lungs) for scan in scans)
    assert soft["laa950_percent"] == 16 and sharp["laa950_percent"] > 22
    assert 15 < sharp["laa950_smoothed_percent"] < 16
    assert sharp["laa950_smoothed_percent"] == pytest.approx(soft["laa950_smoothed_percent"], abs=0.5)
    assert 100 * emphysema_mask(scans[1], lungs).mean() == pytest.approx(sharp["laa950_smoothed_percent"], abs=1e-3)


def test_real_kernels_agree_once_smoothed_and_real_bullae_stay(real_data):
    def measured(name, mask=None):
        scan = read_scan(real_data / name)
        return whole_lung(scan, find_lungs(scan, name, mask and real_data / mask))

    gap = (measured("ct/siemens-8mm-sharp.nii.gz")[2:] - measured("ct/siemens-8mm")[2:].astype(float)).abs()
    assert gap["laa950_percent"] > 3 and gap["laa950_smoothed_percent"] < 0.5
    assert gap["perc15_hu"] > 10 and gap["perc15_smoothed_hu"] <= 5
    bullae = measured("lctsc/s1-203.nii.gz", "lctsc/s1-203-lungs.nii.gz")
    assert bullae["laa950_smoothed_percent"] > 0.85 * bullae["laa950_percent"] > 5
