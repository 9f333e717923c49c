"""Small chests with known contents, and a network that needs no training."""

import cv2
import nibabel
import numpy as np

from common import recipes
from common.loaders.geometry import Grid, Scan
from common.loaders.volumes import write_volume
from lungild.recipes import BEST

CLASSES = ["healthy", "ground_glass", "consolidation"]
CAUTION = "It has not learned <b>fibrosis</b>."
ABOUT = {
    "application": "lungild",
    "recipe": recipes.stored(BEST) | {"precision": "float32"},
    "classes": CLASSES,
    "positive_classes": [],
    "trained_on": "nothing",
    "synthetic": False,
    "cautions": [CAUTION],
}
PIXEL_MM, GAP_MM, SLICES = 4.0, 30.0, 8
VOXEL_ML = PIXEL_MM**2 * GAP_MM / 1000


def thresholding_network():
    from common.runtime import keras

    hu, lung = keras.Input((None, None, 1)), keras.Input((None, None, 1))
    layer = keras.layers.Conv2D(3, 1, activation="softmax")
    network = keras.Model([hu, lung], layer(keras.layers.Concatenate()([hu, lung])))
    layer.set_weights([np.array([[0, 0.1, 0.2], [0, 0, 0]]).reshape(1, 1, 2, 3), np.array([0, 65, 85.0])])
    return network


def lungs_by_outline(scan):
    """Two cones, narrow at the top, in all but the first and last slice; none in a body without air."""
    lungs = np.zeros(scan.hu.shape, np.uint8)
    for index in range(1, len(lungs) - 1):
        across, down = 13 - index, 19 - index
        for side, centre in ((1, 36 - across), (2, 44 + across)):
            cv2.ellipse(lungs[index], (centre, 32), (across, down), 0, 0, 360, side, cv2.FILLED)
    return lungs * (scan.hu[:, 20:44, 20:60].min() < -500)


def chest(ground_glass_rows=4, lung_hu=-880, origins=None):
    """Ground glass lies across the back of the right lung."""
    if origins is None:
        origins = np.array([[-160, -120, GAP_MM * index] for index in range(SLICES)])
    grid = Grid((64, 80), origins, np.array([0, PIXEL_MM, 0]), np.array([PIXEL_MM, 0, 0]))
    hu = np.full(grid.shape, -1000, np.int16)
    lungs = lungs_by_outline(Scan(hu.copy(), grid))
    hu[:, 6:58, 4:76] = 40
    hu[:, 44:52, 38:42] = 400
    hu[lungs > 0] = lung_hu
    rows = np.s_[:, 44 - ground_glass_rows : 44]
    hu[rows][lungs[rows] == 1] = -480
    return Scan(hu, grid), lungs


def saved_chest(path, **looks):
    scan, _ = chest(**looks)
    write_volume(path, scan.hu, scan.grid)
    return path


def edit(path, change):
    """As an editor would. `change` gets the voxels as (slice, row, column)."""
    image = nibabel.load(path)
    values = np.asanyarray(image.dataobj).copy()
    change(values.T)
    nibabel.save(nibabel.Nifti1Image(values, image.affine), path)
    return path.read_bytes()


def voxels(path):
    return np.asanyarray(nibabel.load(path).dataobj).T


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def whole_chest():
    """A scan that deserves no flag: thin slices with gaps, from below the bases to above the apices."""
    grid = Grid((100, 128), np.c_[np.zeros((16, 2)), 20.0 * np.arange(16)], *2.5 * np.eye(3)[[1, 0]], thickness_mm=1)
    lungs = np.zeros(grid.shape, np.uint8)
    for index, size in enumerate([0, 0.5, 0.95, 1, 1, 1, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5, 0.3, 0]):
        across, down = round(22 * size), round(34 * size)
        for side, centre in ((1, 58 - across), (2, 70 + across)) if size else ():
            cv2.ellipse(lungs[index], (centre, 50), (across, down), 0, 0, 360, side, cv2.FILLED)
    lungs[:, 20:46, 50:90] = 0  # the heart
    hu = np.full(grid.shape, -1000, np.int16)
    hu[:, 6:94, 4:124] = 40
    hu[:, 68:84, 59:69] = 400
    hu[lungs > 0] = -890
    return Scan(hu, grid), lungs
