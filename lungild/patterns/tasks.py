"""How patches, or crops of whole slices, are fed to a network and scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from common.data import augment, splits
from common.data.splits import Split
from common.errors import InputError
from common.evaluation import metrics
from common.training.task import Batch, Feed, Task
from lungild.data import patches
from lungild.data.dataset import Tissue, read_tissue
from lungild.data.patches import PATCH_PX
from lungild.recipes import BASELINES, LungRecipe
from lungild.slices import rescaled, to_grey

if TYPE_CHECKING:
    from keras import Model

SHARED_PATIENTS = "Split by patch: patients are shared between training and test, so the figures are optimistic."


def prepare(data: Path, recipes: Sequence[LungRecipe], classes: tuple[str, ...] | None) -> list[Task[LungRecipe]]:
    samples, tissue = read_tissue(data, classes)
    if classes:  # a frozen model on other data, however its own was split
        recipes = [replace(own, split="patient") for own in recipes]
    return [(PixelTask if own.network == "unet" else PatchTask)(own, samples, tissue) for own in recipes]


@dataclass(frozen=True, eq=False)
class PatchTask(Task[LungRecipe]):
    tissue: Tissue

    def splits(self, folds: int | None, seed: int) -> list[Split]:
        if self.recipe.split == "patient":
            return super().splits(folds, seed)
        if self.recipe.network == "unet":
            raise InputError("split=patch cannot serve the U-Net, which would train on the test patches' pixels.")
        if self.samples.group_of:
            raise InputError(
                "split=patch would put copies of an image on both sides. Remove the leaks that `check` lists."
            )
        return splits.by_sample(self.samples, folds, self.recipe.held_out_per_class, seed)

    @property
    def notes(self) -> list[str]:
        return super().notes + [SHARED_PATIENTS] * (self.recipe.split == "patch")

    @property
    def is_baseline(self) -> bool:
        return self.recipe.network in BASELINES

    def baseline(self, split: Split, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        from lungild.patterns import baselines

        return baselines.run(self.recipe.network, patches.centre(self.tissue.contexts), self.samples, split, seed)

    def network(self) -> "Model":
        from lungild.patterns import networks

        return networks.build(self.recipe, len(self.samples.classes))

    def feed(self, split: Split, seed: int) -> Feed:
        recipe, samples, tissue = self.recipe, self.samples, self.tissue
        contexts = tissue.contexts
        if recipe.split == "patch":
            held_out = np.r_[split.validation, split.test]
            contexts = patches.hide_neighbours(contexts, tissue.slice_indices, tissue.boxes, held_out)
        labels = samples.labels[split.train]
        counts, too_few = np.bincount(labels, minlength=len(samples.classes)), samples.counts["too_few"].to_numpy()
        judged = counts[(counts > 0) & ~too_few]
        # The paper brings every class to what the 16 transformations make of the rarest, once.
        total = recipe.epoch_size or recipe.per_class * len(judged)
        fixed_seed = None if total else seed
        total = total or augment.TRANSFORMATIONS * judged.min() * len(judged)

        def make(positions: np.ndarray, variants: np.ndarray, rng: np.random.Generator) -> Batch:
            chosen = split.train[positions]
            offsets = rng.normal(0, recipe.hu_jitter, (len(chosen), 1, 1)).astype(np.float32)
            return (augment.turned(contexts[chosen], variants, PATCH_PX) + offsets)[..., None], samples.targets[chosen]

        return Feed(labels, augment.quotas(counts, recipe.balance, too_few, total), make, fixed_seed)

    def predict(self, model: "Model", indices: np.ndarray) -> np.ndarray:
        from common.networks import models

        hu = patches.centre(self.tissue.contexts)
        return models.in_batches(model, lambda own: hu[own, ..., None].astype(np.float32), indices, 64)

    def pixel_confusions(self, models: Sequence["Model"], split: Split) -> dict[str, np.ndarray]:
        """Not where test slices hold training patches, nor for networks that take minutes to map a slice."""
        from lungild.patterns import mappers

        if self.recipe.split == "patch" or not (mappers.is_dense(self.recipe) or self.recipe.network == "unet"):
            return {}
        mapper = mappers.mapper(models, self.recipe)
        counts: dict[str, Any] = {}
        for index in self._slices_of(split.test if len(split.train) else None):
            image, patient = self.tissue.slices[index], str(self.tissue.patients[index])
            truth = image.labels[image.lung].astype(int) - 1
            if image.hu.shape != (PATCH_PX, PATCH_PX):  # a ready patch has no map
                found = mapper(image.hu, image.lung, image.spacing_mm).argmax(axis=1)
                matrix = metrics.confusion(truth[truth >= 0], found[truth >= 0], len(self.samples.classes))
                counts[patient] = counts.get(patient, 0) + matrix
        return counts

    def _slices_of(self, indices: np.ndarray | None) -> np.ndarray:
        """All slices of these samples' patients, or of everyone."""
        if indices is None:
            return np.arange(len(self.tissue.slices))
        return np.flatnonzero(np.isin(self.tissue.patients, self.samples.table["patient"].iloc[indices].unique()))

    def picture(self, index: int) -> np.ndarray:
        return to_grey(patches.centre(self.tissue.contexts[index]))


@dataclass(frozen=True, eq=False)
class PixelTask(PatchTask):
    """Learns from every labelled pixel, and is scored on the same patches: each gets its pixels' mean."""

    def partner(self) -> "PixelTask | None":
        return self if self.recipe.twin else None

    @cached_property
    def _working_slices(self) -> list[tuple[np.ndarray, ...]]:
        from lungild.patterns.mappers import UNET_PIXEL_MM

        return [
            tuple(rescaled(layer, own.spacing_mm, UNET_PIXEL_MM) for layer in (own.hu, own.lung, own.labels))
            for own in self.tissue.slices
        ]

    def feed(self, split: Split, seed: int) -> Feed:
        recipe, samples, slices = self.recipe, self.samples, self._working_slices
        classes, size = len(samples.classes), recipe.crop_px
        # A patient with no patch is in no split, and trains unless the data puts them with those held out.
        held_out = set(samples.groups[np.r_[split.validation, split.test]])
        # Crops centre on labelled pixels: as many per slice and class as the square root of their number.
        rng = np.random.default_rng(seed)
        anchors = []
        for index, patient in enumerate(self.tissue.patients):
            if samples.group_of.get(patient, patient) in held_out or samples.fold_of.get(patient) == split.fold:
                continue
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
                cv2.warpAffine(m.view(np.uint8), matrix, (size, size), flags=cv2.INTER_NEAREST) for m in (lung, labels)
            )
            offset, contrast = rng.normal(0, recipe.hu_jitter, 2).tolist()
            hu += offset + (hu + 1000) * contrast / 600
            return hu[..., None], lung[..., None].astype(np.float32), one_hot[labels]

        def make(positions: np.ndarray, variants: np.ndarray, rng: np.random.Generator) -> Batch:
            crops = [crop(position, variant, rng) for position, variant in zip(positions, variants, strict=True)]
            hu, lung, targets = map(np.stack, zip(*crops, strict=True))
            return (hu, lung), targets

        counts, too_few = np.bincount(table[:, 1], minlength=classes), samples.counts["too_few"].to_numpy()
        total = recipe.epoch_size or recipe.per_class * np.count_nonzero(counts) or len(table)
        return Feed(table[:, 1], augment.quotas(counts, recipe.balance, too_few, int(total)), make)

    def predict(self, model: "Model", indices: np.ndarray) -> np.ndarray:
        from lungild.patterns.mappers import WholeSlice

        tissue, classes = self.tissue, len(self.samples.classes)
        probabilities = np.empty((len(indices), classes), np.float32)
        for index in np.unique(tissue.slice_indices[indices]):
            image = tissue.slices[index]
            whole = np.zeros((*image.hu.shape, classes), np.float32)
            whole[image.lung] = WholeSlice([model])(image.hu, image.lung, image.spacing_mm)
            for at in np.flatnonzero(tissue.slice_indices[indices] == index):
                top, left, bottom, right = (
                    np.rint(tissue.boxes[indices[at]] - np.tile(tissue.corners[index], 2)).astype(int).clip(0)
                )
                probabilities[at] = whole[top:bottom, left:right].sum(axis=(0, 1))
        return probabilities / probabilities.sum(axis=1, keepdims=True)
