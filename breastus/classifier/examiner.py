"""From images to findings with their probabilities, for `predict`, `evaluate`, `calibrate` and test folds alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from breastus.lesions.lesion import Lesion, centre
from breastus.lesions.reading import takes_crops
from breastus.locating.locator import Locator
from breastus.locating.placing import place, regrouped
from breastus.recipes import BreastRecipe
from common.networks import inference
from common.networks.trained import TrainedModel

NO_LESION = "no lesion found"
UNFAMILIAR = "unlike the training images"
MOST_COLOUR = 0.25  # of the region; calipers and text take far less
MOST_FLOW = 0.05  # of the lesion's box, in patches of colour: Doppler, which would be outlined as tissue
IMAGES_AT_ONCE, PIXELS_AT_ONCE = 32, 30_000_000


def is_objection(flag: str) -> bool:
    """Whether the flag says that the image is unlike those that the model knows."""
    return flag not in ("", NO_LESION)


@dataclass(frozen=True, eq=False)
class Finding:
    """An image without any has one of these, whose `number` is None."""

    number: int | None  # from 1
    given: Lesion
    classified: Lesion  # these three as in `Placed`
    shown: Lesion
    of_members: np.ndarray  # probabilities (member, class), NaN if there is a `flag`
    flag: str  # why there is no answer, if so

    @property
    def probabilities(self) -> np.ndarray:
        return self.of_members.mean(axis=0, dtype=float)

    @property
    def is_unfamiliar(self) -> bool:
        return is_objection(self.flag)

    @property
    def dice(self) -> float | None:
        """Of its outline against the mask given, if one was. A failed outline counts as the ellipse in the box."""
        if not self.given.is_outlined:
            return None
        wanted = self.given.area()
        drawn = (replace(self.shown, mask=None) if self.shown.mask is wanted else self.shown).area()
        return float(2 * (drawn & wanted).sum() / (drawn.sum() + wanted.sum()))


class Examiner:
    """With `withholds=False` it answers even for input that is unlike the training data, as a test fold must."""

    def __init__(self, model: TrainedModel[BreastRecipe], *, withholds: bool = True, outlines: bool = False) -> None:
        self.model, self.locator = model, Locator(model)
        self.withholds, self.outlines = withholds, outlines

    @cached_property
    def _members(self) -> list[tuple[Any, dict[str, Any]]]:
        """Each network with its textures after its probabilities, and the training images' spread of those."""
        from breastus.classifier import novelty

        return [
            (novelty.with_textures(network, about["novelty"]), about["novelty"])
            for network, about in zip(self.model.networks, self.model.abouts, strict=True)
        ]

    def examine(self, images: Iterable[Sequence[Lesion]]) -> Iterator[list[Finding]]:
        """Each image's findings. An image is given as its marked lesions, or as one with nothing marked."""
        for chunk in _chunks(images):
            findings = self._examined([lesion for lesions in chunk for lesion in lesions])
            for lesions in regrouped(findings, chunk):
                merged = [finding for found in lesions for finding in found]
                yield [
                    finding if finding.number is None else replace(finding, number=number)
                    for number, finding in enumerate(merged, start=1)
                ]

    def _examined(self, given: list[Lesion]) -> list[list[Finding]]:
        if takes_crops(self.model):
            given = [replace(lesion, cropped=not lesion.box and not lesion.point) for lesion in given]
        placed = place(self.locator, given, outlines=self.outlines)
        flat = [forms for found in placed for forms in found]
        # An image without a finding is judged as a whole, to tell a normal breast from what is no breast.
        empty = [lesion for lesion, found in zip(given, placed, strict=True) if not found]
        of_members, objections = self._scored(
            [forms.classified for forms in flat] + [_middle(lesion) for lesion in empty]
        )
        nothing = np.full(of_members.shape[1:], np.nan)
        findings = [
            Finding(1, *forms, nothing if objection else probabilities, objection)
            for forms, probabilities, objection in zip(flat, of_members, objections, strict=False)
        ]
        blanks = (
            [Finding(None, lesion, lesion, lesion, nothing, objection or NO_LESION)]
            for lesion, objection in zip(empty, objections[len(flat) :], strict=True)
        )
        return [found or next(blanks) for found in regrouped(findings, placed)]

    def region(self, lesion: Lesion, layer: np.ndarray | None = None) -> np.ndarray:
        """What the networks see."""
        return centre(lesion.region(self.model.recipe, layer), self.model.recipe.input_px)

    def _scored(self, lesions: list[Lesion]) -> tuple[np.ndarray, list[str]]:
        """The probabilities (lesion, member, class), and any objection to each lesion."""
        from breastus.classifier import networks, novelty

        recipe, classes = self.model.recipe, len(self.model.classes)
        regions = np.array([self.region(lesion) for lesion in lesions])
        measures = np.array([lesion.measures() if recipe.outline else () for lesion in lesions])
        probabilities, strangeness = [], []
        for network, familiar in self._members:
            views = inference.with_flipped(networks.inputs(network, regions, measures), recipe.flip)
            outputs = inference.in_slices(network, views)
            probabilities.append(inference.mean_of_views(outputs[:, :classes], recipe.flip))
            strangeness.append(novelty.strangeness(familiar, outputs[: len(lesions), classes:]))
        objections = [
            self._objection(lesion, region, strange) if self.withholds else ""
            for lesion, region, strange in zip(lesions, regions, np.mean(strangeness, axis=0), strict=True)
        ]
        return np.stack(probabilities, axis=1), objections

    def _objection(self, lesion: Lesion, region: np.ndarray, strangeness: float) -> str:
        picture = lesion.picture
        if picture.modality not in (None, "", "US", "OT"):
            return f"a {picture.modality} image, not ultrasound"
        if picture.coloured is not None and self._is_coloured(lesion, picture.coloured):
            return "in colour, not B-mode ultrasound"
        if region.std() < 2:
            return "blank"
        return UNFAMILIAR if strangeness > 1 else ""

    def _is_coloured(self, lesion: Lesion, coloured: np.ndarray) -> bool:
        if self.region(lesion, coloured).mean() > MOST_COLOUR:
            return True
        if not self.model.recipe.outliner:
            return False
        x, y, width, height = (max(0, round(value)) for value in lesion.bounds(1))
        without_strokes = cv2.morphologyEx(coloured.view(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4), np.uint8))
        return without_strokes[y : y + height + 1, x : x + width + 1].mean() > MOST_FLOW


def _chunks(images: Iterable[Sequence[Lesion]]) -> Iterator[list[Sequence[Lesion]]]:
    """Enough images to fill the networks' batches, and few enough to hold."""
    chunk, pixels = [], 0
    for lesions in images:
        chunk.append(lesions)
        pixels += len(lesions) * lesions[0].picture.grey.size
        if len(chunk) == IMAGES_AT_ONCE or pixels > PIXELS_AT_ONCE:
            yield chunk
            chunk, pixels = [], 0
    if chunk:
        yield chunk


def _middle(lesion: Lesion) -> Lesion:
    """A box of a lesion's usual size and depth in the scan."""
    x, y, width, height = lesion.field()
    side = max(1, 0.45 * min(width, height))
    return replace(lesion, box=(x + (width - side) / 2, y + 0.35 * height - side / 2, side, side))
