import cv2
import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from common import runtime
from common.networks import model_files
from common.networks.trained import TrainedModel
from common.recipes import changed
from lungild import api, phantom
from lungild.data.patches import PATTERNS
from lungild.lungs import finding
from lungild.maps.labelling import Model
from lungild.maps.quantify import quantify
from lungild.patterns import mappers, networks
from lungild.recipes import FAST, LungRecipe
from lungild.slices import rescaled


@pytest.fixture(scope="module")
def fine_slice():
    scan, lung, _ = phantom.chest(np.random.default_rng(7), [1, 3, 5], 1)
    return [rescaled(layer[0], scan.grid.spacing_mm, 0.4) for layer in (scan.hu, lung > 0)]


def patch_by_patch(model, hu, lung, step):
    """The corners of some windows inside the lung, and stock Keras' probabilities for them."""
    inside = np.argwhere(cv2.erode(lung.view(np.uint8), np.ones((32, 32), np.uint8), anchor=(0, 0)))
    corners = np.random.default_rng(0).permutation(inside[(inside % step == 0).all(axis=1)])[:1000]
    windows = np.stack([hu[y : y + 32, x : x + 32, None] for y, x in corners])
    return corners, model.predict(windows, batch_size=250, verbose=0)


@pytest.mark.parametrize(("convolutions", "step"), [(5, 1), (5, 4), (5, 7), (5, 32), (3, 4)])
def test_dense_equals_patch_by_patch_in_float32(fine_slice, convolutions, step):
    runtime.start_afresh(0)
    model = networks.patch_classifier(changed(FAST, {"k": 2, "convolutions": convolutions}), len(PATTERNS))
    corners, wanted = patch_by_patch(model, *fine_slice, step)
    assert np.ptp(wanted, axis=0).max() > 0.1
    assert np.abs(mappers.DenseWindows([model], step).windows(*fine_slice, corners) - wanted).max() < 1e-5


def test_labels_agree_in_bfloat16(lung_run, fine_slice):
    if runtime.precision() != "mixed_bfloat16":
        pytest.skip("this hardware has no bfloat16")
    corners, wanted = patch_by_patch(model_files.load(lung_run.model_files[0], "float32"), *fine_slice, 2)
    found = mappers.DenseWindows([model_files.load(lung_run.model_files[0])], 2).windows(*fine_slice, corners)
    assert (found.argmax(axis=1) == wanted.argmax(axis=1)).mean() >= 0.99


@pytest.mark.parametrize("kind", [mappers.DenseWindows, mappers.SlidingWindow])
def test_a_healthy_lung_gets_no_rim(lung_run, kind):
    scan, _, _ = phantom.chest(np.random.default_rng(11), [], 1)
    lung = finding.segment(scan)[0] > 0
    found = kind([model_files.load(lung_run.model_files[0])], 8)(scan.hu[0], lung, scan.grid.spacing_mm).argmax(axis=1)
    rim = found[~binary_erosion(lung, iterations=5)[lung]]
    assert (rim == PATTERNS.index("consolidation")).mean() < 0.002 and (rim == 0).mean() > 0.85


def test_an_ensemble_maps_as_the_mean_of_its_members(lung_run):
    scan, lung, _ = phantom.chest(np.random.default_rng(11), [1], 1)
    ensemble = [model_files.load(lung_run.model_files[0], "float32") for _ in range(2)]
    ensemble[1].set_weights([kernel * 0.7 for kernel in ensemble[1].get_weights()])
    first, second, both = (
        mappers.DenseWindows(members, 8)(scan.hu[0], lung[0] > 0, scan.grid.spacing_mm)
        for members in (ensemble[:1], ensemble[1:], ensemble)
    )
    assert np.abs(first - second).max() > 0.1 and np.allclose(both, (first + second) / 2, atol=1e-6)


@pytest.fixture(scope="module")
def unet_run(lung_data, tmp_path_factory):
    """Many small, unblurred crops: with fewer steps, whether it tells the fine textures apart is down to rounding."""
    settings = {"epochs": 7, "epoch_size": 3200, "crop_px": 32, "learning_rate": 1e-2, "twin": False}
    settings |= {"smoothing_mm": 0, "kernel_jitter": 0, "hu_jitter": 0}
    return api.train(lung_data, tmp_path_factory.mktemp("unet"), recipe="best", settings=settings)


# A window that straddles two patterns may read as a third, so the patch network is held to a wider bound.
@pytest.mark.parametrize(("run", "points"), [("unet_run", 3), ("lung_run", 6)])
@pytest.mark.parametrize("diseases", [[1, 2, 4], [3, 5, 6]])
@pytest.mark.slow
def test_known_percentages_are_recovered_with_nothing_drawn(request, run, points, diseases):
    scan, _, truth = phantom.chest(np.random.default_rng(21), diseases, 8)
    found = finding.segment(scan)
    labels, _ = Model(TrainedModel.open(request.getfixturevalue(run), LungRecipe), 4).label(scan, found)
    percent = quantify(scan, found, labels, PATTERNS)[0].query("region == 'lung'")["percent"]
    assert np.abs(percent - 100 * np.bincount(truth[truth > 0], minlength=8)[1:] / (truth > 0).sum()).max() < points
