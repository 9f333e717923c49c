from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

from common.loaders.geometry import Scan
from common.loaders.outlines import read_regions
from common.loaders.scans import read_picture_scan, read_scan
from common.loaders.volumes import write_volume
from lungild import phantom
from lungild.lungs import finding
from lungild.lungs.masks import read_lungs
from tests.builders import dice


@pytest.mark.parametrize("slices", [1, 24])
def test_both_lungs_with_their_disease_and_nothing_else(slices):
    scan, truth, labels = phantom.chest(np.random.default_rng(3), [1, 3, 5], slices, 256)
    found = finding.segment(scan)
    assert min(dice(found == side, truth == side) for side in (1, 2)) > 0.96
    assert (found[labels == 4] > 0).mean() > 0.7
    assert not found[(truth == 0) & (scan.hu < -950)].any()  # trachea, table and room


def test_gas_below_the_lungs_is_left_out():
    scan, truth, _ = phantom.chest(np.random.default_rng(0), [], 8, 256)
    hu = scan.hu.copy()
    hu[:2][truth[:2] > 0] = 50
    hu[:2][cv2.dilate(truth[:2].transpose(1, 2, 0), np.ones((5, 5))).transpose(2, 0, 1) > 0] = 50
    hu[1, 100:130, 160:200] = np.random.default_rng(0).normal(-995, 25, (30, 40))
    found = finding.segment(Scan(hu, scan.grid))
    assert not found[:2].any() and dice(found[2:] > 0, truth[2:] > 0) > 0.96


def test_a_mask_from_elsewhere_gets_its_sides_from_position(tmp_path):
    scan, truth, _ = phantom.chest(np.random.default_rng(0), [], 3, 128)
    for mask in (truth > 0, np.array([0, 2, 1])[truth]):
        write_volume(tmp_path / "mask.nii", mask.astype(np.uint8), scan.grid)
        assert np.array_equal(read_lungs(tmp_path / "mask.nii", scan), truth)


def test_segment_writes_on_the_scans_own_grid(command, tmp_path):
    import nibabel

    scan, truth, _ = phantom.chest(np.random.default_rng(0), [], 3, 200)
    stored = replace(scan.grid, turn=np.array([[0, -1], [1, -1], [2, -1]]))
    write_volume(tmp_path / "scan.nii.gz", scan.hu, stored)
    assert command("lungild", "segment", tmp_path / "scan.nii.gz", "--out", tmp_path / "lungs.nii.gz")[0] == 0
    image, mask = (nibabel.load(tmp_path / name) for name in ("scan.nii.gz", "lungs.nii.gz"))
    assert np.allclose(image.affine, mask.affine) and nibabel.aff2axcodes(mask.affine) == ("R", "A", "I")
    assert dice(mask.get_fdata().T[::-1, ::-1, ::-1] == 1, truth == 1) > 0.95


def test_against_real_contours(real_data):
    scan = read_scan(real_data / "ct/lung1-002")
    contours = {name: mask for name, mask in read_regions(real_data / "ct/lung1-002/rtstruct", scan) if "Lung" in name}
    found = finding.segment(scan)
    assert dice(found == 1, contours["Lung R"]) >= 0.95 and dice(found == 2, contours["Lung L"]) >= 0.95


def test_a_real_gas_filled_stomach_is_left_out(real_data):
    scan = read_scan(real_data / "ct/ricord-hrct")
    found = finding.segment(scan).any(axis=(1, 2))
    assert not found[:4].any() and 19 <= found.sum() <= 24


def test_real_disease_is_kept(real_data):
    found, labels = [], []
    for row in pd.read_csv(real_data / "medseg/manifest.csv").itertuples():
        scan = read_picture_scan(real_data / "medseg" / row.image, row.spacing_mm, row.hu_at_0, row.hu_at_255)
        found.append(finding.segment(scan)[0] > 0)
        labels.append(cv2.imread(real_data / "medseg" / row.labels, cv2.IMREAD_GRAYSCALE))
    found, labels = np.array(found), np.array(labels)
    assert dice(found, labels > 0) >= 0.93 and found[labels == 2].mean() >= 0.9 and found[labels == 3].mean() >= 0.8
