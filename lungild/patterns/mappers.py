"""Class probabilities for every lung pixel of a slice."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import cv2
import numpy as np
import scipy

from common.networks import graphs, inference
from common.runtime import keras
from lungild.data.patches import PATCH_PX, PIXEL_MM
from lungild.patterns.resolution import working_hu
from lungild.recipes import DEFAULT_STEP, MOST_SURROUND_MM, LungRecipe
from lungild.slices import disc, lung_box, rescaled

PLEURA_PX = 3  # 1.2 mm: pixels this near the lung's edge are partly chest wall
Spacing = tuple[float, float]


class Mapper(ABC):
    @abstractmethod
    def __call__(self, hu: np.ndarray, lung: np.ndarray, spacing_mm: Spacing) -> np.ndarray:
        """An ensemble's mean probabilities (pixel, class), in the order of `hu[lung]`."""


def mapper(ensemble: Sequence[keras.Model], recipe: LungRecipe, step: int = DEFAULT_STEP) -> Mapper:
    if recipe.network == "unet":
        return WholeSlice(ensemble, recipe)
    return (DenseWindows if recipe.shares_convolutions else SlidingWindow)(ensemble, step)


class SlidingWindow(Mapper):
    """The paper's map: a window every `step` pixels of 0.4 mm, and for each scan pixel the nearest window.

    Training patches never held chest wall, so a window must not see it: here the nearest lung stands in for it.
    """

    def __init__(self, ensemble: Sequence[keras.Model], step: int) -> None:
        self.ensemble, self.step = ensemble, step

    def __call__(self, hu: np.ndarray, lung: np.ndarray, spacing_mm: Spacing) -> np.ndarray:
        fine_hu, fine_lung = rescaled(hu, spacing_mm, PIXEL_MM), rescaled(lung, spacing_mm, PIXEL_MM)
        if (inner := cv2.erode(fine_lung.view(np.uint8), disc(PLEURA_PX)).view(bool)).any():
            fine_lung = inner
        # Window (i, j) has its top left at step × (i, j) in the padded slice, so its centre there in the slice.
        centres = (np.argwhere(lung) + 0.5) * np.divide(fine_hu.shape, hu.shape)
        cells = np.rint(centres / self.step).astype(np.int64)
        width = cells[:, 1].max() + 1
        needed, nearest = np.unique(cells[:, 0] * width + cells[:, 1], return_inverse=True)
        pad = PATCH_PX // 2, PATCH_PX // 2 + self.step
        corners = np.column_stack(np.divmod(needed, width)) * self.step
        return self.windows(np.pad(fine_hu, pad, "edge"), np.pad(fine_lung, pad), corners)[nearest]

    def windows(self, hu: np.ndarray, lung: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """Probabilities of the windows of a 0.4 mm slice whose top left `corners` are multiples of the step."""
        views = np.lib.stride_tricks.sliding_window_view(_filled_from(hu, lung), (PATCH_PX, PATCH_PX))

        def inputs(batch: np.ndarray) -> np.ndarray:
            return views[batch[:, 0], batch[:, 1], ..., None]

        return inference.in_batches(self.ensemble, inputs, corners, 128)


class DenseWindows(SlidingWindow):
    """The sliding window's numbers, with the convolutions run once per pixel instead of once per window.

    A window's features are the mean of the last convolution over its positions. Positions that see chest wall
    are left out of that mean, so a window at the pleura is judged on its lung alone.

    The lung is covered by tiles of one size. Two matrix products give each tile's share of every window that
    overlaps it, and the shares are added up.
    """

    TILES_A_BATCH = 4
    WINDOWS_A_BATCH = 4096

    def __init__(self, ensemble: Sequence[keras.Model], step: int) -> None:
        super().__init__(ensemble, step)
        pool = ensemble[0].get_layer("pool")
        self.span, self.channels = pool.input.shape[1], pool.input.shape[-1]  # 27 and 144 in the paper's network
        self.field = PATCH_PX - self.span + 1  # what one position sees
        self.tile = step * math.ceil(64 / step)
        self.before = (self.span - 1) // step  # windows that start before a tile and reach into it
        starts = step * np.arange(-self.before, self.tile // step)[:, None]
        covers = ((starts <= np.arange(self.tile)) & (np.arange(self.tile) < starts + self.span)).astype(np.float32)
        self.members = [
            (self._shares_model(model, covers), graphs.submodel(model.get_layer("features").output, model.output))
            for model in ensemble
        ]

    def _shares_model(self, model: keras.Model, covers: np.ndarray) -> keras.Model:
        ops, side = keras.ops, self.tile + self.field - 1
        x = hu = keras.Input((side, side, 1))
        usable = keras.Input((self.tile, self.tile, 1))
        for layer in model.layers[1 : model.layers.index(model.get_layer("pool"))]:
            copy = type(layer).from_config(layer.get_config())  # the trained layers are tied to 32×32
            x = copy(x)
            copy.set_weights(layer.get_weights())
        weights = ops.cast(covers[None], x.dtype)
        x = ops.reshape(x * ops.cast(usable, x.dtype), (-1, self.tile, self.tile * self.channels))
        x = ops.matmul(weights, ops.reshape(ops.matmul(weights, x), (-1, self.tile, self.channels)))
        return graphs.submodel(
            [hu, usable], ops.cast(ops.reshape(x, (-1, len(covers), len(covers), self.channels)), "float32")
        )

    def windows(self, hu: np.ndarray, lung: np.ndarray, corners: np.ndarray) -> np.ndarray:
        step, tile, span = self.step, self.tile, self.span
        # Work in the box that the windows cover, made a whole number of tiles.
        origin = corners.min(axis=0)
        corners = corners - origin
        tiles = -(-(corners.max(axis=0) + span) // tile)
        usable = self._usable(lung)
        hu, usable = (_cropped(layer, origin, tiles * tile + self.field) for layer in (hu, usable))
        counts = _box_counts(usable, span, corners)

        def inputs(places: np.ndarray) -> inference.Inputs:
            side = tile + self.field - 1
            return (
                np.stack([hu[y : y + side, x : x + side, None] for y, x in places]),
                np.stack([usable[y : y + tile, x : x + tile, None] for y, x in places]).astype(np.float32),
            )

        occupied = usable[: tiles[0] * tile, : tiles[1] * tile].reshape(tiles[0], tile, tiles[1], tile).any(axis=(1, 3))
        places = np.argwhere(occupied) * tile
        rows, columns = (corners // step + self.before).T

        def judged(shares_model: keras.Model, head: keras.Model) -> np.ndarray:
            sums = np.zeros((*(tiles * tile // step + self.before), self.channels), np.float32)
            for start in range(0, len(places), self.TILES_A_BATCH):
                batch = places[start : start + self.TILES_A_BATCH]
                shares = inference.in_batches([shares_model], inputs, batch, self.TILES_A_BATCH)
                for (y, x), share in zip(batch // step, shares, strict=True):
                    sums[y : y + len(share), x : x + len(share)] += share

            def features(batch: np.ndarray) -> np.ndarray:
                return sums[rows[batch], columns[batch]] / counts[batch, None].clip(1)

            return inference.in_batches([head], features, np.arange(len(corners)), self.WINDOWS_A_BATCH)

        probabilities = np.mean([judged(*member) for member in self.members], axis=0)
        if counts.any() and not counts.all():  # a sliver of lung takes the nearest window that has an answer
            answered = np.flatnonzero(counts)
            probabilities[counts == 0] = probabilities[
                answered[scipy.spatial.KDTree(corners[answered]).query(corners[counts == 0])[1]]
            ]
        return probabilities

    def _usable(self, lung: np.ndarray) -> np.ndarray:
        """Positions, by the top left of what they see, that see lung alone; any lung if there are none."""
        square = np.ones((self.field, self.field), np.uint8)
        usable = cv2.erode(lung.view(np.uint8), square, anchor=(0, 0)).view(bool)
        return usable if usable.any() else lung


class WholeSlice(Mapper):
    """The U-Net: the mean of the slice as it is and mirrored, or turned by 180° if it was trained at every angle."""

    def __init__(self, ensemble: Sequence[keras.Model], recipe: LungRecipe) -> None:
        self.ensemble, self.recipe = ensemble, recipe

    def __call__(self, hu: np.ndarray, lung: np.ndarray, spacing_mm: Spacing) -> np.ndarray:
        box = lung_box(lung, round(MOST_SURROUND_MM / spacing_mm[0]))
        hu, lung = hu[box], lung[box]
        small_hu, small_lung = working_hu(hu, spacing_mm, self.recipe), rescaled(lung, spacing_mm, self.recipe.pixel_mm)
        rows, columns = small_hu.shape
        multiple = 64 if self.recipe.pixel_mm < 1 else 32  # few shapes, so few compilations
        pad = (0, -rows % multiple), (0, -columns % multiple)
        views = [np.pad(small_hu, pad, constant_values=-1000), np.pad(small_lung, pad).astype(np.float32)]
        batch = tuple(view[None, ..., None] for view in views)
        mean = inference.predict(self.ensemble, batch, self.recipe.flip)[0, :rows, :columns]
        return cv2.resize(mean, hu.shape[::-1]).reshape(lung.size, -1).compress(lung.ravel(), axis=0)


def _filled_from(hu: np.ndarray, known: np.ndarray) -> np.ndarray:
    return hu[tuple(scipy.ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))]


def _cropped(array: np.ndarray, origin: np.ndarray, size: np.ndarray) -> np.ndarray:
    part = array[origin[0] : origin[0] + size[0], origin[1] : origin[1] + size[1]]
    return np.pad(part, [(0, missing) for missing in size - part.shape])


def _box_counts(mask: np.ndarray, side: int, corners: np.ndarray) -> np.ndarray:
    counts = cv2.boxFilter(mask.view(np.uint8), cv2.CV_32F, (side, side), anchor=(0, 0), normalize=False)
    return counts[corners[:, 0], corners[:, 1]]
