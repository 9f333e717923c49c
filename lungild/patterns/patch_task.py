"""Classifying patches, as the paper does."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from common.data import augment
from common.data.splits import Split
from common.networks import inference
from common.training.feed import Batch, Feed
from common.training.task import Learned, Trainer
from lungild.data import patches
from lungild.patterns.tasks import MappingTask

if TYPE_CHECKING:
    from keras import Model


class PatchTask(MappingTask):
    def network(self) -> Model:
        from lungild.patterns import networks

        return networks.patch_classifier(self.recipe, len(self.samples.classes))

    def feed(self, split: Split, seed: int) -> Feed:
        recipe, samples, tissue = self.recipe, self.samples, self.tissue
        contexts = tissue.contexts
        if recipe.split == "patch":
            held_out = np.r_[split.validation, split.test]
            contexts = patches.hide_neighbours(contexts, tissue.slice_indices, tissue.boxes, held_out)
        labels = samples.labels[split.train]
        counts, rare = np.bincount(labels, minlength=len(samples.classes)), samples.counts["too_few"].to_numpy()
        balanced = counts[(counts > 0) & ~rare]
        total, fixed_seed = recipe.epoch_size or recipe.per_class * len(balanced), None
        if not total:  # The paper brings every class to what the 16 transformations make of the rarest, once.
            total, fixed_seed = augment.TRANSFORMATIONS * balanced.min() * len(balanced), seed

        def make(positions: np.ndarray, variants: np.ndarray, rng: np.random.Generator) -> Batch:
            chosen = split.train[positions]
            offsets = rng.normal(0, recipe.hu_jitter, (len(chosen), 1, 1)).astype(np.float32)
            hu = augment.turned(contexts[chosen], variants, patches.PATCH_PX) + offsets
            return hu[..., None], samples.targets[chosen]

        return Feed(labels, augment.quotas(counts, recipe.balance, rare, total), make, fixed_seed)

    def learn(self, train: Trainer, split: Split, seed: int) -> Learned:
        return self.calibrated(train(self, seed), split)

    def predict(self, networks: Sequence[Model], indices: np.ndarray) -> np.ndarray:
        hu = patches.centre(self.tissue.contexts)
        return inference.in_batches(networks, lambda batch: hu[batch, ..., None].astype(np.float32), indices, 64)
