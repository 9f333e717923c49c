"""A slice at the U-Net's resolution, alike in training and mapping."""

import cv2
import numpy as np

from lungild.recipes import LungRecipe
from lungild.slices import rescaled


def working_hu(hu: np.ndarray, spacing_mm: tuple[float, float], recipe: LungRecipe) -> np.ndarray:
    """From int16 to float32 at the recipe's pixel size. Smoothing first brings sharp and soft kernels together."""
    if recipe.smoothing_mm:
        down, across = recipe.smoothing_mm / np.array(spacing_mm)
        hu = cv2.GaussianBlur(hu, (0, 0), sigmaX=across, sigmaY=down)
    return rescaled(hu, spacing_mm, recipe.pixel_mm)
