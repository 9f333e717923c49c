"""How long a model would take over a whole scan, for the paper's comparison of networks."""

import timeit

import numpy as np

from common.networks.trained import TrainedModel
from common.runs import Run
from lungild.data.patches import PATCH_PX, PIXEL_MM
from lungild.recipes import LungRecipe

SCAN_LUNG_MM2 = 30 * 15_000  # the paper's 30 slices, at a typical area of lung


def scan_seconds(run: Run) -> float:
    """For one fold's model at step 1, scaled up from a sample: patch by patch, a scan may take hours."""
    from lungild.patterns import mappers

    model = TrainedModel.open(run.model_files[0], LungRecipe)
    mapper = mappers.mapper(model.networks, model.recipe, step=1)
    side = 384 if model.recipe.maps_quickly else PATCH_PX
    hu = np.random.default_rng(0).normal(-800, 100, (side, side)).astype(np.int16)
    lung = np.ones(hu.shape, bool)
    seconds = min(timeit.repeat(lambda: mapper(hu, lung, (PIXEL_MM, PIXEL_MM)), number=1, repeat=2))
    return round(seconds * SCAN_LUNG_MM2 / (side * PIXEL_MM) ** 2, 1)
