"""Labelling pixels with a U-Net."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from common.data.splits import Split
from common.training.feed import Feed
from common.training.task import PARTNER, SECOND_SEED, Learned, Trainer
from lungild.data.splits import TissueSplit
from lungild.patterns.crops import WorkingSlice
from lungild.patterns.pixel_feed import pixel_feed
from lungild.patterns.tasks import MappingTask

if TYPE_CHECKING:
    from keras import Model


class PixelTask(MappingTask):
    """Learns from every labelled pixel, and is scored on the same patches: each gets its pixels' mean."""

    def network(self) -> Model:
        from lungild.patterns import networks

        return networks.pixel_classifier(self.recipe, len(self.samples.classes))

    @cached_property
    def _working_slices(self) -> list[WorkingSlice]:
        return [WorkingSlice.of(image, self.recipe) for image in self.tissue.slices]

    def feed(self, split: Split, seed: int) -> Feed:
        assert isinstance(split, TissueSplit)
        slices = [self._working_slices[index] for index in split.train_slices]
        rare = self.samples.counts["too_few"].to_numpy()
        return pixel_feed(slices, self.tissue.of_healthy_scan[split.train_slices], rare, self.recipe, seed)

    def learn(self, train: Trainer, split: Split, seed: int) -> Learned:
        from common.networks import graphs

        learned = train(self, seed)
        if self.recipe.twin:
            second = train(self, seed + SECOND_SEED, PARTNER)
            learned = replace(learned, network=graphs.averaged(learned.network, second.network))
        self._raise_odds_of_disease(learned.network, split)
        return self.calibrated(learned, split)

    def _raise_odds_of_disease(self, network: Model, split: Split) -> None:
        """In place. Trained with healthy scans, a network finds too little of the disease that is there."""
        from common.networks import graphs

        assert isinstance(split, TissueSplit)
        healthy_slices = split.train_slices[self.tissue.of_healthy_scan[split.train_slices]]
        if not self.recipe.healthy_share or not len(healthy_slices):
            return
        healthy_class = self.tissue.slices[healthy_slices[0]].labels.max() - 1
        for head in graphs.heads(network):
            kernel, bias = head.get_weights()
            bias[healthy_class] -= np.log(self.recipe.disease_odds)
            head.set_weights([kernel, bias])

    def predict(self, networks: Sequence[Model], indices: np.ndarray) -> np.ndarray:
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
