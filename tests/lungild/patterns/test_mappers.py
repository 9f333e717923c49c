import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pydicom
import pytest
from scipy.ndimage import binary_erosion

from common import runtime
from common.loaders.geometry import Grid, Scan
from common.loaders.volumes import write_volume
from common.networks import models
from lungild import api, phantom
from lungild.data.patches import PATTERNS
from lungild.lungs import finding
from lungild.maps import cohort
from lungild.maps.quantify import quantify
from lungild.patterns import mappers
from lungild.slices import rescaled
from tests.builders import BIRTH, NAME, scan_as_dicom


@pytest.fixture(scope="module")
def fine_slice():
    scan, lung, _ = phantom.chest(np.random.default_rng(7), [1, 3, 5], 1)
    return (rescaled(layer[0], scan.grid.spacing_mm, 0.4) for layer in (scan.hu, lung > 0))


@pytest.fixture(scope="module")
def patch_by_patch(lung_run, fine_slice):
    hu, lung = fine_slice
    inside = np.argwhere(binary_erosion(lung, np.ones((32, 32)), origin=-16))
    model = models.load(lung_run.model_files[0], "float32")[0]

    def sample(step):
        corners = np.random.default_rng(0).permutation(inside[(inside % step == 0).all(axis=1)])[:1000]
        windows = np.stack([hu[y : y + 32, x : x + 32, None] for y, x in corners])
        return hu, lung, corners, model.predict(windows, batch_size=250, verbose=0)

    return sample


@pytest.mark.parametrize("step", [1, 4, 7, 32])
def test_dense_equals_patch_by_patch_in_float32(lung_run, patch_by_patch, step):
    hu, lung, corners, wanted = patch_by_patch(step)
    dense = mappers.DenseWindows([models.load(lung_run.model_files[0], "float32")[0]], step)
    assert np.abs(dense.windows(hu, lung, corners) - wanted).max() < 1e-4


def test_labels_agree_in_bfloat16(lung_run, patch_by_patch):
    if runtime.precision() != "mixed_bfloat16":
        pytest.skip("this hardware has no bfloat16")
    hu, lung, corners, wanted = patch_by_patch(2)
    found = mappers.DenseWindows([models.load(lung_run.model_files[0])[0]], 2).windows(hu, lung, corners)
    assert (found.argmax(axis=1) == wanted.argmax(axis=1)).mean() >= 0.99


@pytest.mark.parametrize("kind", [mappers.DenseWindows, mappers.SlidingWindow])
def test_a_healthy_lung_gets_no_rim(lung_run, kind):
    scan, _, _ = phantom.chest(np.random.default_rng(11), [], 1)
    lung = finding.segment(scan)[0] > 0
    found = kind([models.load(lung_run.model_files[0])[0]], 8)(scan.hu[0], lung, scan.grid.spacing_mm).argmax(axis=1)
    rim = found[~binary_erosion(lung, iterations=5)[lung]]
    assert (rim == PATTERNS.index("consolidation")).mean() < 0.002 and (rim == 0).mean() > 0.85


def test_an_ensemble_maps_as_the_mean_of_its_members(lung_run):
    scan, lung, _ = phantom.chest(np.random.default_rng(11), [1], 1)
    ensemble = [models.load(lung_run.model_files[0], "float32")[0] for _ in range(2)]
    ensemble[1].set_weights([own * 0.7 for own in ensemble[1].get_weights()])
    first, second, both = (
        mappers.DenseWindows(own, 8)(scan.hu[0], lung[0] > 0, scan.grid.spacing_mm)
        for own in (ensemble[:1], ensemble[1:], ensemble)
    )
    assert np.abs(first - second).max() > 0.1 and np.allclose(both, (first + second) / 2, atol=1e-6)


@pytest.fixture(scope="module")
def unet_run(lung_data, tmp_path_factory):
    settings = {"epochs": 3, "epoch_size": 3200, "crop_px": 48, "learning_rate": 1e-2, "twin": False}
    return api.train(lung_data, tmp_path_factory.mktemp("unet"), recipe="best", settings=settings)


# A window that straddles two patterns may read as a third, so the patch network is held to a wider bound.
@pytest.mark.parametrize(("run", "points"), [("unet_run", 3), ("lung_run", 6)])
@pytest.mark.parametrize("diseases", [[1, 2, 4], [3, 5, 6]])
def test_known_percentages_are_recovered_with_nothing_drawn(request, run, points, diseases):
    scan, _, truth = phantom.chest(np.random.default_rng(21), diseases, 8)
    found = finding.segment(scan)
    labels, _ = cohort.open_model(request.getfixturevalue(run)).label(scan, found)
    percent = quantify(scan, found, labels, PATTERNS)[0].query("region == 'lung'")["percent"]
    assert np.abs(percent - 100 * np.bincount(truth[truth > 0], minlength=8)[1:] / (truth > 0).sum()).max() < points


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
