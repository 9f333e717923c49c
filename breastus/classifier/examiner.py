"""From images to findings with their probabilities, for `predict`, `evaluate`, `calibrate` and test folds alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from breastus.lesions.boxes import overlap
from breastus.lesions.lesion import Lesion, centre
from breastus.locating.locator import Locator
from breastus.locating.views import OUTLINER
from breastus.recipes import BreastRecipe
from common.networks import inference
from common.networks.trained import TrainedModel

NO_LESION = "no lesion found"
UNFAMILIAR = "unlike the training images"
MOST_COLOUR = 0.25  # of the region; calipers and text take far less
SAME_FINDING = 0.5  # the overlap of two outlines' boxes from which they show one lesion
IMAGES_AT_ONCE = 32
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Finding:
    """An image without any has one of these, whose `number` is None."""

    number: int | None  # from 1
    given: Lesion
    lesion: Lesion  # as the networks were given it
    outlined: Lesion  # to show: without the banner, and with an outline if one was given or drawn
    of_members: np.ndarray  # probabilities (member, class), NaN if there is a `flag`
    flag: str  # why there is no answer, if so

    @property
    def probabilities(self) -> np.ndarray:
        return self.of_members.mean(axis=0, dtype=float)

    @property
    def is_unfamiliar(self) -> bool:
        return self.flag not in ("", NO_LESION)

    @property
    def dice(self) -> float | None:
        """Of its outline against the mask given, if one was. A failed outline counts as the ellipse in the box."""
        if not self.given.is_outlined:
            return None
        wanted = self.given.area()
        drawn = (replace(self.outlined, mask=None) if self.outlined.mask is wanted else self.outlined).area()
        return float(2 * (drawn & wanted).sum() / (drawn.sum() + wanted.sum()))


class Examiner:
    """With `withholds=False` it answers even for input that is unlike the training data, as a test fold must."""

    def __init__(self, model: TrainedModel[BreastRecipe], *, withholds: bool = True, outlines: bool = False) -> None:
        self.model, self.locator = model, Locator(model)
        self.withholds, self.outlines = withholds, outlines

    @property
    def takes_crops(self) -> bool:
        """Whether it was trained on ready crops, and so takes an image with nothing marked as one."""
        return bool(self.model.abouts[0].get("cropped"))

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
        images = iter(images)
        while chunk := list(islice(images, IMAGES_AT_ONCE)):
            findings = self._examined([lesion for lesions in chunk for lesion in lesions])
            for lesions in _regrouped(findings, chunk):
                merged = [finding for found in lesions for finding in found]
                yield [
                    finding if finding.number is None else replace(finding, number=number)
                    for number, finding in enumerate(merged, start=1)
                ]

    def _examined(self, given: list[Lesion]) -> list[list[Finding]]:
        if self.takes_crops:
            given = [replace(lesion, cropped=not lesion.box and not lesion.point) for lesion in given]
        placed = self._placed(given)
        flat = [forms for found in placed for forms in found]
        # An image without a finding is judged as a whole, to tell a normal breast from what is no breast.
        empty = [lesion for lesion, found in zip(given, placed, strict=True) if not found]
        of_members, objections = self._scored([lesion for _, lesion, _ in flat] + [_middle(lesion) for lesion in empty])
        nothing = np.full(of_members.shape[1:], np.nan)
        findings = [
            Finding(1, *forms, nothing if objection else probabilities, objection)
            for forms, probabilities, objection in zip(flat, of_members, objections, strict=False)
        ]
        blanks = (
            [Finding(None, lesion, lesion, lesion, nothing, objection or NO_LESION)]
            for lesion, objection in zip(empty, objections[len(flat) :], strict=True)
        )
        return [found or next(blanks) for found in _regrouped(findings, placed)]

    def _placed(self, given: list[Lesion]) -> list[list[tuple[Lesion, Lesion, Lesion]]]:
        """For each given lesion, its findings as a `Finding`'s `given`, `lesion` and `outlined`."""
        locator, outlines_itself = self.locator, self.locator.has_own(OUTLINER)
        fields = [lesion.field() for lesion in given]
        clean = [lesion.without_banner(field) for lesion, field in zip(given, fields, strict=True)]
        unplaced = [index for index, lesion in enumerate(given) if not lesion.is_placed]
        found = locator.find([clean[index] for index in unplaced], [fields[index] for index in unplaced])
        # The finder's box is rough, so it takes one more pass than a user's.
        refined = locator.outline([lesion for lesions in found for lesion in lesions], own=outlines_itself)
        groups = [[lesion] for lesion in clean]
        for index, lesions in zip(unplaced, _regrouped(refined, found), strict=True):
            groups[index] = _distinct(lesions)

        origins = [given[index] for index, lesions in enumerate(groups) for _ in lesions]
        shown = [lesion for lesions in groups for lesion in lesions]
        if outlines_itself:
            shown = self._outlined_where(shown, [not lesion.cropped for lesion in shown], own=True)
        inputs = []
        for origin, lesion in zip(origins, shown, strict=True):
            if origin.cropped or (origin.is_placed and not outlines_itself):
                inputs.append(origin)
            else:
                inputs.append(Lesion(lesion.picture if outlines_itself else origin.picture, lesion.box))
        if self.outlines:
            only_ellipses = outlines_itself and not locator.draws_outlines
            lacking = [only_ellipses or not lesion.is_outlined for lesion in shown]
            shown = self._outlined_where(shown, lacking, own=locator.draws_outlines)
        return _regrouped(list(zip(origins, inputs, shown, strict=True)), groups)

    def _outlined_where(self, lesions: list[Lesion], wanted: list[bool], *, own: bool) -> list[Lesion]:
        chosen = [lesion for lesion, is_wanted in zip(lesions, wanted, strict=True) if is_wanted]
        outlined = iter(self.locator.outline(chosen, own=own))
        return [next(outlined) if is_wanted else lesion for lesion, is_wanted in zip(lesions, wanted, strict=True)]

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
            outputs = inference.in_batches(
                [network],
                lambda batch, network=network: networks.inputs(network, regions[batch], measures[batch]),  # type: ignore[misc]
                np.arange(len(lesions)),
                inference.batch_size(len(lesions)),
                recipe.flip,
            )
            probabilities.append(outputs[:, :classes])
            strangeness.append(novelty.strangeness(familiar, outputs[:, classes:]))
        objections = [
            self._objection(lesion, region, strange) if self.withholds else ""
            for lesion, region, strange in zip(lesions, regions, np.mean(strangeness, axis=0), strict=True)
        ]
        return np.stack(probabilities, axis=1), objections

    def _objection(self, lesion: Lesion, region: np.ndarray, strangeness: float) -> str:
        picture = lesion.picture
        if picture.modality not in (None, "", "US", "OT"):
            return f"a {picture.modality} image, not ultrasound"
        if picture.coloured is not None and self.region(lesion, picture.coloured).mean() > MOST_COLOUR:
            return "in colour, not B-mode ultrasound"
        if region.std() < 2:
            return "blank"
        return UNFAMILIAR if strangeness > 1 else ""


def _regrouped(flat: Sequence[T], groups: Sequence[Sequence[object]]) -> list[list[T]]:
    """The items in lists as long as the groups."""
    items = iter(flat)
    return [list(islice(items, len(group))) for group in groups]


def _distinct(lesions: list[Lesion]) -> list[Lesion]:
    """Two parts of one lesion may have led to the same outline."""
    kept: list[Lesion] = []
    for lesion in lesions:
        if all(overlap(lesion.bounds(1), other.bounds(1)) < SAME_FINDING for other in kept):
            kept.append(lesion)
    return kept


def _middle(lesion: Lesion) -> Lesion:
    """A box of a lesion's usual size and depth in the scan."""
    x, y, width, height = lesion.field()
    side = max(1, 0.45 * min(width, height))
    return replace(lesion, box=(x + (width - side) / 2, y + 0.35 * height - side / 2, side, side))
