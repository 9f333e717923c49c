import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pydicom

from common.loaders.geometry import Grid, Scan
from common.loaders.volumes import write_volume
from lungild import api, phantom
from lungild.maps.quantify import quantify
from tests.builders import BIRTH, NAME, scan_as_dicom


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


def test_a_cohort_goes_on_past_bad_scans_and_skips_finished_ones(command, lung_run, tmp_path):
    scan, _, _ = phantom.chest(np.random.default_rng(0), [1], 3)
    write_volume(tmp_path / "a/scan.nii.gz", scan.hu, scan.grid)
    (tmp_path / "b").mkdir()
    shutil.copy(tmp_path / "a/scan.nii.gz", tmp_path / "b")
    write_volume(tmp_path / "raw.nii", scan.hu + 1024, scan.grid)
    solid = np.full(scan.hu.shape, -1000, np.int16)
    solid[:, 80:320, 40:360] = 40
    write_volume(tmp_path / "belly.nii", solid, scan.grid)
    scans = [tmp_path / name for name in ("raw.nii", "a/scan.nii.gz", "belly.nii", "b/scan.nii.gz", "gone")]
    out = tmp_path / "maps"
    status, _, errors = command("lungild", "map", lung_run.folder, *scans, "--out", out)
    assert status == 2 and "raw.nii is not in Hounsfield units" in errors and "belly.nii holds no lung" in errors
    assert pd.read_csv(out / "failures.csv")["scan"].tolist() == ["raw", "belly", "gone"]
    table = pd.read_csv(out / "quantities.csv")
    assert list(table)[:5] == ["scan", "region", "class", "ml", "percent"] and set(table["scan"]) == {
        "a-scan",
        "b-scan",
    }

    written = (out / "a-scan/labels.nii.gz").stat().st_mtime_ns
    assert command("lungild", "map", lung_run.folder, scans[1], scans[3], "--out", out)[0] == 0
    assert pd.read_csv(out / "quantities.csv").equals(table) and not (out / "failures.csv").exists()
    assert "--overwrite" in command("lungild", "map", lung_run.folder, scans[1], scans[3], "--out", out, "--step", 2)[2]
    assert (out / "a-scan/labels.nii.gz").stat().st_mtime_ns == written


def test_dicom_gives_a_seg_and_probabilities_and_no_identity(lung_run, tmp_path):
    scan, _, _ = phantom.chest(np.random.default_rng(0), [1], 3)
    source = scan_as_dicom(tmp_path / "ct", scan)
    api.map_scans(lung_run.folder, source, tmp_path / "maps", probabilities=True, dicom_seg=True)
    out = tmp_path / "maps/ct"
    labels = nibabel.load(out / "labels.nii.gz").get_fdata()
    probabilities = np.stack([nibabel.load(path).get_fdata() for path in sorted(out.glob("probability-*"))])
    assert np.allclose(probabilities.sum(axis=0), labels > 0, atol=0.02)
    assert ((probabilities.argmax(axis=0) + 1 == labels)[labels > 0]).mean() > 0.99
    assert pydicom.dcmread(out / "seg.dcm").pixel_array.sum() == (labels > 0).sum()
    assert json.loads((out / "map.json").read_text())["labels"]["2"] == "ground_glass"
    assert not any(secret.encode() in path.read_bytes() for path in out.iterdir() for secret in (NAME, BIRTH))
