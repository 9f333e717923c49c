"""A picture with what is known of its lesion's place, and the region around it that a network sees."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from breastus.lesions import shape
from breastus.lesions.boxes import Box
from breastus.lesions.field import scan_field
from breastus.recipes import BreastRecipe
from common.loaders.pictures import Picture

SLACK = 1.3  # a region is stored with this much around it, for augmentation to move into
Point = tuple[float, float]  # x, y


@dataclass(frozen=True, eq=False)
class Lesion:
    """Places are in the pixels of the picture as it is shown. With none given, the lesion is still to be found."""

    picture: Picture
    box: Box | None = None
    mask: np.ndarray | None = None
    point: Point | None = None
    cropped: bool = False  # the picture is already the region

    @property
    def aspect(self) -> float:
        """A pixel's height over its width."""
        return self.picture.aspect

    @property
    def is_placed(self) -> bool:
        return self.box is not None or self.cropped

    def bounds(self, margin: float) -> Box:
        """The box; without one, what is left of the picture when it is taken as a region with this margin."""
        height, width = self.picture.grey.shape
        inset = (1 - 1 / margin) / 2
        return self.box or (width * inset, height * inset, width / margin, height / margin)

    def field(self) -> tuple[int, int, int, int]:
        """The scan's part of the picture, widened to hold the lesion."""
        field = np.zeros(self.picture.grey.shape, np.uint8)
        for box in filter(None, (scan_field(self.picture.grey), self.box)):
            x, y, width, height = map(round, box)
            field[y : y + height, x : x + width] = 1
        x, y, width, height = cv2.boundingRect(field)
        return x, y, width, height

    def without_banner(self, field: tuple[int, int, int, int] | None = None) -> Lesion:
        """Black outside its `field`, where scanners write the patient's name."""
        x, y, width, height = field or self.field()
        grey = np.zeros_like(self.picture.grey)
        grey[y : y + height, x : x + width] = self.picture.grey[y : y + height, x : x + width]
        return replace(self, picture=replace(self.picture, grey=grey))

    def area(self) -> np.ndarray:
        """The mask, or else the ellipse that fills the box."""
        if self.mask is not None:
            return self.mask
        x, y, width, height = self.bounds(1)
        ellipse = ((x + (width - 1) / 2, y + (height - 1) / 2), (width - 1, height - 1), 0)
        return cv2.ellipse(np.zeros(self.picture.grey.shape, np.uint8), ellipse, 1, cv2.FILLED).view(bool)

    @property
    def is_outlined(self) -> bool:
        """A filled box is no outline."""
        return self.mask is not None and self.box is not None and self.mask.sum() <= 0.98 * self.box[2] * self.box[3]

    def region(self, recipe: BreastRecipe, layer: np.ndarray | None = None) -> np.ndarray:
        """The picture, or another layer of it, around the lesion: the network's input with `SLACK`."""
        side = stored_px(recipe)
        x, y, width, height = self.bounds(recipe.margin)
        extent = np.array([width, height])
        if recipe.square:
            extent = max(width, height * self.aspect) / np.array([1, self.aspect])
        extent = np.rint(extent * recipe.margin * side / recipe.input_px).astype(int)
        left, top = np.floor(np.array([x + width / 2, y + height / 2]) - extent / 2 + 0.5).astype(int)
        layer = self.picture.grey if layer is None else layer.astype(np.uint8)
        rows, columns = np.arange(top, top + extent[1]), np.arange(left, left + extent[0])
        crop = layer.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
        if recipe.fill == "black":
            crop[(rows < 0) | (rows >= layer.shape[0])] = 0
            crop[:, (columns < 0) | (columns >= layer.shape[1])] = 0
        return cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA if extent.min() > side else cv2.INTER_LINEAR)

    def measures(self) -> np.ndarray:
        """`shape.MEASURES`, or NaN without an outline."""
        if not self.is_outlined:
            return np.full(len(shape.MEASURES), np.nan, np.float32)
        return shape.measure(self.square_mask())

    def square_mask(self) -> np.ndarray:
        """Its `area` in square pixels."""
        return cv2.resize(self.area().astype(np.uint8), None, fx=1, fy=self.aspect)


def stored_px(recipe: BreastRecipe) -> int:
    return recipe.input_px + 2 * round(recipe.input_px * (SLACK - 1) / 2)


def centre(regions: np.ndarray, size: int) -> np.ndarray:
    """Stored regions (..., side, side) without their slack."""
    edge = (regions.shape[-1] - size) // 2
    return regions[..., edge : edge + size, edge : edge + size]


def box_around(mask: np.ndarray) -> Box:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return x, y, width, height
