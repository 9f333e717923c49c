"""Running the finder and the outliner: a model's own, or else those of the built-in model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from breastus.lesions.boxes import Box, overlap
from breastus.lesions.calipers import without_calipers
from breastus.lesions.contours import contour_of, filled
from breastus.lesions.lesion import Lesion, Point, box_around
from breastus.lesions.reading import SMALLEST_PX
from breastus.lesions.scenes import scan_in
from breastus.locating import views
from breastus.recipes import BreastRecipe
from common.networks import inference, model_files
from common.networks.trained import BUILTIN, TrainedModel

# Chosen on validation patients, so that about a fifth of their normal images have a finding.
LEAST_PEAK = 0.95  # the probability that some pixel of a finding must reach
EDGE = 0.2  # the probability at which it ends
LEAST_SHARE = 0.002  # of the scan field's area
LEAST_OVERLAP = 0.25  # of an outline's box and the box that it was drawn from, as intersection over union
BOX_AT_POINT = 0.2  # the side of a first guess where the finder sees nothing, as a share of the scan's width


class Locator:
    def __init__(self, model: TrainedModel[BreastRecipe]) -> None:
        self.model = model
        self._networks: dict[tuple[str, bool], Any] = {}

    def has_own(self, name: str) -> bool:
        return name in self.model.companions

    @cached_property
    def draws_outlines(self) -> bool:
        """An outliner that learned from boxes centres a region well, but draws only ellipses."""
        return self.has_own(views.OUTLINER) and bool(self.model.abouts[0]["companions"]["learned_masks"])

    def _maps(self, name: str, images: list[np.ndarray], *, own: bool) -> np.ndarray:
        """Each view's probabilities, averaged with those of its mirror image."""
        if (name, own) not in self._networks:
            source = self.model if own else TrainedModel.open(BUILTIN, BreastRecipe)
            self._networks[name, own] = model_files.load_companion(source.companions[name], self.model.recipe.precision)
        both = inference.with_flipped(np.array(images, np.float32)[..., None], inference.MIRROR)
        return inference.mean_of_views(inference.in_slices(self._networks[name, own], both), inference.MIRROR)[..., 0]

    def find(self, lesions: Sequence[Lesion], fields: Sequence[tuple[int, int, int, int]]) -> list[list[Lesion]]:
        """For each image, a lesion with a rough box for each finding, the surest first. A point gives exactly one."""
        if not lesions:
            return []
        scans = [
            without_calipers(scan_in(lesion.picture.grey, field)) for lesion, field in zip(lesions, fields, strict=True)
        ]
        images = [views.warped(scan, views.whole_matrix(scan), views.FINDER_PX) for scan in scans]
        found = []
        maps = self._maps(views.FINDER, images, own=self.has_own(views.FINDER))
        for lesion, field, probabilities in zip(lesions, fields, maps, strict=True):
            boxes = [_box_at(lesion.point, probabilities, field)] if lesion.point else _boxes(probabilities, field)
            found.append([replace(lesion, box=_within(box, lesion)) for box in boxes])
        return found

    def outline(self, lesions: Sequence[Lesion], *, own: bool) -> list[Lesion]:
        """Each lesion with the outliner's mask and that mask's box. Where it draws nothing fitting, the box stays."""
        if not lesions:
            return []
        boxes = [lesion.bounds(self.model.recipe.margin) for lesion in lesions]
        matrices = [views.view_matrix(box, views.OUTLINER_PX, views.OUTLINER_MARGIN) for box in boxes]
        images = [
            views.warped(lesion.picture.grey, matrix, views.OUTLINER_PX)
            for lesion, matrix in zip(lesions, matrices, strict=True)
        ]
        outlined = []
        maps = self._maps(views.OUTLINER, images, own=own)
        for lesion, box, matrix, probabilities in zip(lesions, boxes, matrices, maps, strict=True):
            marked = views.unwarped(probabilities, matrix, lesion.picture.grey.shape) > 0.5
            mask = filled(contour_of(marked), marked.shape)
            drawn = box_around(mask)
            fits = min(drawn[2:]) >= SMALLEST_PX and overlap(drawn, box) >= LEAST_OVERLAP
            if lesion.point:  # a neighbour is not the lesion that was meant
                fits = fits and overlap(drawn, (lesion.point[0] - 2, lesion.point[1] - 2, 5, 5)) > 0
            outlined.append(replace(lesion, box=drawn, mask=mask) if fits else lesion)
        return outlined


def _boxes(probabilities: np.ndarray, field: Box) -> list[Box]:
    count, areas = cv2.connectedComponents((probabilities > EDGE).view(np.uint8))
    findings = [areas == number for number in range(1, count)]
    findings = [area for area in findings if probabilities[area].max() >= LEAST_PEAK and area.mean() >= LEAST_SHARE]
    findings.sort(key=lambda area: -np.square(probabilities[area]).sum())
    return [_in_picture(area & (probabilities > probabilities[area].max() / 3), field) for area in findings]


def _box_at(point: Point, probabilities: np.ndarray, field: Box) -> Box:
    """The user says that a lesion is there, so a faint response around the point is enough."""
    column, row = np.rint(views.view_matrix(field, views.FINDER_PX) @ (*point, 1)).astype(int)
    if min(column, row) >= 0 and max(column, row) < views.FINDER_PX and probabilities[row, column] > 0.02:
        _, areas = cv2.connectedComponents((probabilities >= probabilities[row, column] / 3).view(np.uint8))
        return _in_picture(areas == areas[row, column], field)
    side = BOX_AT_POINT * field[2]
    return point[0] - side / 2, point[1] - side / 2, side, side


def _in_picture(area: np.ndarray, field: Box) -> Box:
    x, y, width, height = np.array(box_around(area)) * np.tile(field[2:], 2) / views.FINDER_PX
    return field[0] + x, field[1] + y, width, height


def _within(box: Box, lesion: Lesion) -> Box:
    """In whole pixels, inside the picture, and no smaller than a lesion can be."""
    size = np.array(lesion.picture.grey.shape[::-1])
    start = np.rint(box[:2]).clip(0, size - SMALLEST_PX)
    end = np.rint(np.add(box[:2], box[2:])).clip(start + SMALLEST_PX, size)
    x, y, width, height = np.r_[start, end - start].astype(int).tolist()
    return x, y, width, height
