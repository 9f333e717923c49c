"""The U-Net's training crops: cutting one from a slice, and the changes that scanners, breaths and disease make."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from common.data import augment
from lungild.patterns.resolution import working_hu
from lungild.recipes import LungRecipe
from lungild.slices import Slice, disc, rescaled

AIR_HU = -1000
MOST_NOISE_HU = 30


@dataclass(frozen=True, eq=False)
class Crop:
    hu: np.ndarray
    lung: np.ndarray
    labels: np.ndarray  # 0 is unlabelled
    aerated_hu: float  # of its whole slice


@dataclass(frozen=True, eq=False)
class WorkingSlice:
    """A slice at the recipe's resolution. Crops take their masks from `source`, so that those are rounded once."""

    source: Slice
    hu: np.ndarray
    labels: np.ndarray
    aerated_hu: float  # the lung's lower quartile

    @classmethod
    def of(cls, source: Slice, recipe: LungRecipe) -> WorkingSlice:
        hu = working_hu(source.hu, source.spacing_mm, recipe)
        lung, labels = (rescaled(mask, source.spacing_mm, recipe.pixel_mm) for mask in (source.lung, source.labels))
        return cls(source, hu, labels, float(np.percentile(hu[lung], 25)) if lung.any() else AIR_HU)

    def haze(self) -> np.ndarray:
        """For each pixel, how far the lung between the vessels is above -900 HU, from 20 to 300."""
        between_vessels = cv2.GaussianBlur(cv2.erode(self.hu, disc(1)), (0, 0), 2)
        return (between_vessels + 900).clip(20, 300)

    def crop(self, centre: np.ndarray, recipe: LungRecipe, rng: np.random.Generator) -> Crop:
        """Near the point (x, y), turned, zoomed and mirrored at random."""
        side = recipe.crop_px
        matrix = augment.view_matrix(
            centre + rng.uniform(-side / 5, side / 5, 2),
            side,
            degrees=rng.uniform(-recipe.turn_degrees, recipe.turn_degrees),
            zoom=augment.factor(rng, 0.2),
            mirror=rng.random() < 0.5,
        )
        down, across = np.divide(self.hu.shape, self.source.hu.shape)
        from_source = matrix @ [[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]]
        lung, labels = (
            cv2.warpAffine(mask.view(np.uint8), from_source, (side, side), flags=cv2.INTER_NEAREST)
            for mask in (self.source.lung, self.source.labels)
        )
        hu = cv2.warpAffine(self.hu, matrix, (side, side), borderValue=AIR_HU)
        return Crop(hu, lung.view(bool), labels, self.aerated_hu)


def breathed_out(crop: Crop, power: float) -> Crop:
    """With each pixel's share of air raised to a power above 1: lung gets denser, and air and tissue do not."""

    def denser(hu: np.ndarray | float) -> np.ndarray:
        return np.maximum(hu, AIR_HU * np.clip(hu / AIR_HU, 0, 1) ** power)

    return replace(crop, hu=denser(crop.hu), aerated_hu=float(denser(crop.aerated_hu)))


def with_lesions(host: Crop, donor: Crop, healthy_label: int) -> Crop:
    """The host with the donor's lesions blended in, where both have lung.

    Without this, a network can tell healthy scans from labelled ones by their scanner, and then finds nothing in them.
    """
    lesions = (donor.labels > 0) & (donor.labels != healthy_label)
    blend = cv2.GaussianBlur(cv2.dilate(lesions.astype(np.float32), disc(1)), (0, 0), 1) * (donor.lung & host.lung)
    # A lesion keeps its contrast in a lung that is denser than the donor's.
    air_share = (donor.hu / min(donor.aerated_hu, -500)).clip(0, 1)
    lesion_hu = donor.hu + max(0, host.aerated_hu - donor.aerated_hu) * air_share
    labels = np.where(blend > 0.5, donor.labels, host.labels)
    return replace(host, hu=host.hu + blend * (lesion_hu - host.hu), labels=labels)


def with_dome(crop: Crop, pixel_mm: float, rng: np.random.Generator) -> Crop:
    """As if the slice grazed the diaphragm: an oval haze that thickens inwards, and is no lung where it is dense."""
    side = len(crop.hu)
    rows, columns = np.indices(crop.hu.shape) - rng.uniform(0, side, (2, 1, 1))
    angle, (long, short) = rng.uniform(0, np.pi), rng.uniform(14, 45, 2) / pixel_mm
    along, across = rows * np.cos(angle) + columns * np.sin(angle), columns * np.cos(angle) - rows * np.sin(angle)
    ripple = cv2.resize(rng.normal(0, 0.1, (6, 6)), (side, side), interpolation=cv2.INTER_CUBIC)
    height = (1 - (along / long) ** 2 - (across / short) ** 2 + ripple) * np.exp(rng.uniform(-1.2, 1.2))
    tissue_share = cv2.GaussianBlur(height.clip(0, 1).astype(np.float32), (0, 0), rng.uniform(1, 4) / pixel_mm)
    lung = crop.lung & (tissue_share < rng.uniform(0.45, 0.9))
    hu = crop.hu + tissue_share * (rng.uniform(-100, 60) - crop.hu)
    return replace(crop, hu=hu, lung=lung, labels=np.where(lung, crop.labels, 0))


def with_other_kernel(hu: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Sharper or softer, and with noise of a random grain."""
    detail = hu - cv2.GaussianBlur(hu, (0, 0), 1)
    noise = cv2.GaussianBlur(rng.standard_normal(hu.shape, np.float32), (0, 0), rng.uniform(0.3, 0.8))
    noise *= MOST_NOISE_HU * rng.random() ** 2 / noise.std()
    return hu + strength * (rng.uniform(-1, 1) * detail + noise)


def with_other_calibration(hu: np.ndarray, spread_hu: float, rng: np.random.Generator) -> np.ndarray:
    offset, contrast = rng.normal(0, spread_hu, 2).tolist()
    return hu + offset + (hu - AIR_HU) * contrast / 600
