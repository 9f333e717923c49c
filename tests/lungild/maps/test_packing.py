import io
import zlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from common.loaders.geometry import Grid, Scan
from common.loaders.scans import read_scan
from lungild.maps import packing
from lungild.maps.mapped import Map
from lungild.maps.viewer import page
from tests.lungild.maps.drawn import CLASSES, drawn_map

WHOLE = np.s_[:, :]


def noisy_map(slices):
    result = drawn_map(range(slices))
    noise = np.random.default_rng(0).normal(0, 60, result.scan.hu.shape)
    return replace(result, scan=Scan((result.scan.hu + noise).clip(-1024).astype(np.int16), result.scan.grid))


def test_a_small_scan_is_exact():
    result = noisy_map(4)
    packed = packing.pack(result, WHOLE)
    low, high = np.frombuffer(zlib.decompress(packed.ct[0]), np.uint8).reshape(2, 80, 100).astype(np.int16)
    assert packed.error_hu is None and np.array_equal(low | high << 8, result.scan.hu[-1])


@pytest.mark.parametrize(("budget", "smoothed"), [(200_000, False), (80_000, True), (40_000, True)])
def test_a_large_scan_keeps_to_the_budget_and_states_its_true_error(monkeypatch, budget, smoothed):
    monkeypatch.setattr(packing, "MOST_EXACT_VOXELS", 0)
    monkeypatch.setattr(packing, "BUDGET_BYTES", budget)
    result = noisy_map(30)
    packed = packing.pack(result, WHOLE)
    shown = np.array([Image.open(io.BytesIO(jpeg)) for jpeg in packed.ct[::-1]], int) * 8 - 1024
    errors = (shown - result.scan.hu)[result.lungs > 0]
    assert sum(map(len, packed.ct + packed.masks)) <= budget and packed.smoothed == smoothed
    assert np.mean(np.abs(errors) <= packed.error_hu) == pytest.approx(0.95, abs=0.015)
    assert abs(errors.mean()) < 1


def test_300_sharp_slices_take_under_25_mb(real_data):
    thin = read_scan(real_data / "ct/rider-thin.nii.gz")
    hu = np.pad(thin.hu, [(0, size - has) for size, has in zip((300, 512, 512), thin.hu.shape, strict=True)], "reflect")
    lungs = (hu < -500).view(np.uint8)  # speckled, and with the air outside: more bytes than a real mask takes
    scan = Scan(hu, Grid.from_affine(hu.shape, thin.grid.affine))
    text = page(Map(scan, lungs, lungs + (hu < -500) * (hu > -700), CLASSES))
    assert len(text.encode()) < 25e6 and text.count('class="ct"') == 300
