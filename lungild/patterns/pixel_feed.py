"""Which crops the U-Net trains on."""

from collections.abc import Sequence

import numpy as np

from common.data import augment
from common.training.feed import Batch, Feed
from lungild.patterns import crops
from lungild.patterns.crops import Crop, WorkingSlice
from lungild.recipes import LungRecipe

MOST_BREATH_POWER = 1.4  # makes -850 HU into -797, and -700 into -607


def pixel_feed(
    slices: Sequence[WorkingSlice], of_healthy_scan: np.ndarray, rare: np.ndarray, recipe: LungRecipe, seed: int
) -> Feed:
    """Crops balanced by class, and `healthy_share` of them from healthy scans. `rare` marks the rare classes."""
    classes = len(rare)
    if not recipe.healthy_share or of_healthy_scan.all():
        of_healthy_scan = np.zeros(len(slices), bool)
    indices, labels, centres = _anchors(slices, of_healthy_scan, classes, np.random.default_rng(seed))
    is_healthy = of_healthy_scan[indices]
    donors = np.flatnonzero(~np.isin(labels, labels[is_healthy]))
    one_hot = np.eye(classes + 1, dtype=np.float32)[:, 1:]

    def cut(anchor: int, rng: np.random.Generator) -> Crop:
        return slices[indices[anchor]].crop(centres[anchor], recipe, rng)

    def example(anchor: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        crop = cut(anchor, rng)
        if is_healthy[anchor] and rng.random() < 0.5:
            crop = crops.breathed_out(crop, rng.uniform(1, MOST_BREATH_POWER))
        if is_healthy[anchor] and len(donors) and rng.random() < recipe.pasted_share:
            crop = crops.with_lesions(crop, cut(int(rng.choice(donors)), rng), labels[anchor] + 1)
        if is_healthy[anchor] and rng.random() < recipe.dome_share:
            crop = crops.with_dome(crop, recipe.pixel_mm, rng)
        hu = crops.with_other_kernel(crop.hu, recipe.kernel_jitter, rng) if recipe.kernel_jitter else crop.hu
        hu = crops.with_other_calibration(hu, recipe.hu_jitter, rng)
        return hu[..., None], crop.lung[..., None].astype(np.float32), one_hot[crop.labels]

    def make(anchors: np.ndarray, _variants: np.ndarray, rng: np.random.Generator) -> Batch:
        hu, lung, targets = map(np.stack, zip(*[example(anchor, rng) for anchor in anchors], strict=True))
        return (hu, lung), targets

    counts = np.bincount(labels[~is_healthy], minlength=classes)
    total = recipe.epoch_size or recipe.per_class * len(np.unique(labels)) or len(labels)
    from_healthy = int(total * recipe.healthy_share) if is_healthy.any() else 0
    quotas = augment.quotas(counts, recipe.balance, rare, total - from_healthy)
    # Healthy scans are drawn as if they were one more class.
    return Feed(np.where(is_healthy, classes, labels), np.r_[quotas, from_healthy], make)


def _anchors(
    slices: Sequence[WorkingSlice], of_healthy_scan: np.ndarray, classes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labelled pixels to centre crops on: their slices, classes and (x, y).

    A slice gives each class the square root of its pixels. In healthy scans hazy lung is favoured: false alarms
    start there.
    """
    anchors = []
    for index, image in enumerate(slices):
        for label in range(classes):
            pixels = np.argwhere(image.labels == label + 1)
            if not len(pixels):
                continue
            weights = image.haze()[tuple(pixels.T)].astype(float) if of_healthy_scan[index] else np.ones(len(pixels))
            chosen = rng.choice(pixels, int(len(pixels) ** 0.5), p=weights / weights.sum())
            anchors += [(index, label, x, y) for y, x in chosen]
    table = np.array(anchors)
    return table[:, 0], table[:, 1], table[:, 2:]
