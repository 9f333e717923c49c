"""Labelling pixels with a U-Net."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np

from common.data import augment
from common.data.splits import Split
from common.training.feed import Batch, Feed
from common.training.task import PARTNER, SECOND_SEED, Learned, Trainer
from lungild.data.splits import TissueSplit
from lungild.patterns.tasks import MappingTask
from lungild.recipes import UNET_PIXEL_MM
from lungild.slices import rescaled

if TYPE_CHECKING:
    from keras import Model


class PixelTask(MappingTask):
    """Learns from every labelled pixel, and is scored on the same patches: each gets its pixels' mean."""

    def network(self) -> "Model":
        from lungild.patterns import networks

        return networks.pixel_classifier(self.recipe, len(self.samples.classes))

    @cached_property
    def _working_slices(self) -> list[tuple[np.ndarray, ...]]:
        return [
            tuple(rescaled(layer, image.spacing_mm, UNET_PIXEL_MM) for layer in (image.hu, image.lung, image.labels))
            for image in self.tissue.slices
        ]

    def feed(self, split: Split, seed: int) -> Feed:
        assert isinstance(split, TissueSplit)
        recipe, samples, slices = self.recipe, self.samples, self._working_slices
        classes, size = len(samples.classes), recipe.crop_px
        # Crops centre on labelled pixels: as many per slice and class as the square root of their number.
        rng = np.random.default_rng(seed)
        anchors = []
        for index in split.train_slices:
            for label in range(classes):
                if len(pixels := np.argwhere(slices[index][2] == label + 1)):
                    anchors += [(index, label, x, y) for y, x in rng.choice(pixels, int(len(pixels) ** 0.5))]
        table = np.array(anchors)
        one_hot = np.eye(classes + 1, dtype=np.float32)[:, 1:]

        def crop(position: int, variant: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
            hu, lung, labels = slices[table[position, 0]]
            matrix = augment.view_matrix(
                table[position, 2:] + rng.uniform(-size / 5, size / 5, 2),
                size,
                degrees=rng.uniform(0, 360),
                zoom=augment.factor(rng, 0.2),
                mirror=variant % 2 == 1,
            )
            hu = cv2.warpAffine(hu, matrix, (size, size), borderValue=-1000)
            lung, labels = (
                cv2.warpAffine(mask.view(np.uint8), matrix, (size, size), flags=cv2.INTER_NEAREST)
                for mask in (lung, labels)
            )
            offset, contrast = rng.normal(0, recipe.hu_jitter, 2).tolist()
            hu += offset + (hu + 1000) * contrast / 600
            return hu[..., None], lung[..., None].astype(np.float32), one_hot[labels]

        def make(positions: np.ndarray, variants: np.ndarray, rng: np.random.Generator) -> Batch:
            crops = [crop(position, variant, rng) for position, variant in zip(positions, variants, strict=True)]
            hu, lung, targets = map(np.stack, zip(*crops, strict=True))
            return (hu, lung), targets

        counts, rare = np.bincount(table[:, 1], minlength=classes), samples.counts["too_few"].to_numpy()
        total = recipe.epoch_size or recipe.per_class * np.count_nonzero(counts) or len(table)
        return Feed(table[:, 1], augment.quotas(counts, recipe.balance, rare, int(total)), make)

    def learn(self, train: Trainer, split: Split, seed: int) -> Learned:
        from common.networks import graphs

        learned = train(self, seed)
        if self.recipe.twin:
            second = train(self, seed + SECOND_SEED, PARTNER)
            learned = replace(learned, network=graphs.averaged(learned.network, second.network))
        return self.calibrated(learned, split)

    def predict(self, networks: Sequence["Model"], indices: np.ndarray) -> np.ndarray:
        from lungild.patterns import mappers

        tissue, classes = self.tissue, len(self.samples.classes)
        mapper = mappers.mapper(networks, self.recipe)
        probabilities = np.empty((len(indices), classes), np.float32)
        for index in np.unique(tissue.slice_indices[indices]):
            image = tissue.slices[index]
            whole = np.zeros((*image.hu.shape, classes), np.float32)
            whole[image.lung] = mapper(image.hu, image.lung, image.spacing_mm)
            for position in np.flatnonzero(tissue.slice_indices[indices] == index):
                box = tissue.boxes[indices[position]] - np.tile(tissue.corners[index], 2)
                top, left, bottom, right = np.rint(box).astype(int).clip(0)
                probabilities[position] = whole[top:bottom, left:right].sum(axis=(0, 1))
        return probabilities / probabilities.sum(axis=1, keepdims=True)
