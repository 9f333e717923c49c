"""Training the outliner and the finder, on a fold's training patients."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from breastus.lesions import calipers
from breastus.lesions.lesion import box_around
from breastus.lesions.scenes import Scene
from breastus.locating import views
from breastus.recipes import BreastRecipe
from common.data import augment
from common.data.splits import Split
from common.networks import inference
from common.training.feed import Batch, Feed

if TYPE_CHECKING:
    from keras import Model

BOX_ERROR = 0.25  # the most that an edge of a user's box is expected to be off, as a share of its side


@dataclass(frozen=True, eq=False)
class _Segmenting(ABC):
    PX: ClassVar[int]
    EPOCH_SIZE: ClassVar[int]  # not the data's size: few images need as many steps as many do

    of_classifier: BreastRecipe
    scenes: Sequence[Scene | None]  # per sample; None for a ready crop

    @property
    def recipe(self) -> BreastRecipe:
        return replace(self.of_classifier, batch_size=16, learning_rate=2e-3, schedule="one_cycle", monitor="loss")

    @abstractmethod
    def usable(self, indices: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def example(self, index: int, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The grey image, its mask, and the matrix of their view. Without `rng`, nothing is augmented."""

    def pools(self, indices: np.ndarray) -> np.ndarray:
        """Rarer pools are drawn from more often."""
        return np.zeros(len(indices), int)

    def feed(self, split: Split, seed: int) -> Feed:
        from breastus.locating import networks

        indices = self.usable(split.train)

        def make(positions: np.ndarray, variants: np.ndarray, rng: np.random.Generator) -> Batch:
            images, masks = self._views(indices[positions], rng)
            mirrored = variants % 2 == 1
            images[mirrored], masks[mirrored] = images[mirrored, :, ::-1], masks[mirrored, :, ::-1]
            return images, masks

        pools = self.pools(indices)
        counts = np.bincount(pools)
        quotas = augment.quotas(counts, 0.4, np.zeros(len(counts), bool), self.recipe.epoch_size or self.EPOCH_SIZE)
        return Feed(pools, quotas, make, loss=networks.loss)

    def validate(self, network: Model, split: Split) -> dict[str, float]:
        indices = self.usable(split.validation)
        images, masks = self._views(indices if len(indices) else self.usable(split.train)[:16], None)
        found, wanted = inference.in_batches([network], lambda batch: batch, images, 16), masks > 0.5
        overlap = 2 * (found * wanted).sum(axis=(1, 2, 3))
        dice = float(np.mean(overlap / ((found + wanted).sum(axis=(1, 2, 3)) + 1e-6)))
        return {"loss": 1 - dice, "f_avg": dice}

    def _views(self, indices: np.ndarray, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        images, masks = [], []
        for index in indices:
            grey, mask, matrix = self.example(index, rng)
            image = views.warped(grey, matrix, self.PX)
            if rng:
                image = augment.gamma(image, augment.factor(rng, 0.4), augment.factor(rng, 0.25))
                image = augment.sharpened(image, rng.uniform(-1, 1))
            images.append(image)
            masks.append(views.warped(255 * mask, matrix, self.PX) / 255)
        return np.array(images, np.float32)[..., None], np.array(masks, np.float32)[..., None]

    def _scene(self, index: int) -> Scene:
        scene = self.scenes[index]
        assert scene is not None  # as it is usable
        return scene


class Outlining(_Segmenting):
    """From a rough box to the lesion's outline. Where most rows have only a box, it learns the ellipse in the box."""

    PX = views.OUTLINER_PX
    EPOCH_SIZE = 800

    @cached_property
    def learns_masks(self) -> bool:
        lesions = [scene for scene in self.scenes if scene and len(scene.outline)]
        return 2 * sum(scene.is_outlined for scene in lesions) > len(lesions)

    def network(self) -> Model:
        from breastus.locating import networks

        return networks.outliner(self.recipe.weights)

    def usable(self, indices: np.ndarray) -> np.ndarray:
        def is_usable(scene: Scene | None) -> bool:
            return scene is not None and len(scene.outline) > 0 and (scene.is_outlined or not self.learns_masks)

        return indices[np.array([is_usable(self.scenes[index]) for index in indices], bool)]

    def example(self, index: int, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scene = self._scene(index)
        grey, mask = scene.grey, scene.mask([scene.outline])
        x, y, width, height = box_around(mask)
        corners = np.array([x, y, x + width, y + height], float)
        if rng:
            corners += BOX_ERROR * rng.random() * rng.uniform(-1, 1, 4) * [width, height, width, height]
            if rng.random() < 0.3:
                grey = calipers.with_calipers(grey, mask, rng)
        return (
            grey,
            mask,
            views.view_matrix(np.r_[corners[:2], corners[2:] - corners[:2]], self.PX, views.OUTLINER_MARGIN),
        )


@dataclass(frozen=True, eq=False)
class Searching(_Segmenting):
    """From a whole scan to all its lesions. Calipers are painted on and off lesions alike, so they tell it nothing."""

    PX = views.FINDER_PX
    EPOCH_SIZE = 1600

    image_keys: Sequence[str]  # per sample: the same for lesions on one image
    patients: np.ndarray
    is_cancer: np.ndarray

    @cached_property
    def _outlines_of_image(self) -> dict[str, list[np.ndarray]]:
        outlines: dict[str, list[np.ndarray]] = defaultdict(list)
        for key, scene in zip(self.image_keys, self.scenes, strict=True):
            outlines[key] += [scene.outline] if scene else []
        return outlines

    def network(self) -> Model:
        from breastus.locating import networks

        return networks.finder(self.recipe.weights)

    def usable(self, indices: np.ndarray) -> np.ndarray:
        return indices[np.array([self.scenes[index] is not None for index in indices], bool)]

    def pools(self, indices: np.ndarray) -> np.ndarray:
        """Lesions of patients who also gave normal images are kept apart: they show that the scanner tells nothing."""
        is_normal = np.array([not len(self._scene(index).outline) for index in indices])
        beside_normal = np.isin(self.patients[indices], self.patients[indices][is_normal])
        return np.where(is_normal, 0, 1 + self.is_cancer[indices] + 2 * beside_normal)

    def example(self, index: int, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scene = self._scene(index)
        grey, mask = scene.grey, scene.mask(self._outlines_of_image[self.image_keys[index]])
        if not rng:
            return grey, mask, views.whole_matrix(grey)
        has_lesion = mask.any()
        if has_lesion and rng.random() < 0.2:
            grey = calipers.with_calipers(grey, mask, rng)
        if rng.random() < (0.35 if has_lesion else 0.6):
            grey = calipers.with_false_calipers(grey, rng)
        if rng.random() < 0.4:
            grey = calipers.with_text(grey, rng)
        return grey, mask, views.view_matrix(_random_field(mask, rng), self.PX, degrees=rng.uniform(-6, 6))


def _random_field(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A box that holds the lesions, or now and then one beside them, which makes a normal image of any scanner."""
    rows, columns = mask.shape
    x, y, width, height = box_around(mask)
    room_left, room_right = x, columns - x - width
    if width and max(room_left, room_right) > 0.35 * columns and rng.random() < 0.15:
        left, right = (0, 0.97 * x) if room_left > room_right else (columns - 0.97 * room_right, columns)
        return np.array([left, 0, right - left, min(rows, (right - left) * rng.uniform(1.2, 2))])
    across, down = columns * rng.uniform(0.65, 1.15), rows * rng.uniform(0.6, 1.15)
    left, top = (columns - across) * rng.random(), rows * rng.uniform(-0.04, 0.04)
    right, bottom = left + across, top + down
    if width:
        left, right, bottom = min(left, x), max(right, x + width), max(bottom, y + height)
    return np.array([left, top, right - left, bottom - top])
