"""From what the user marked, if anything, to each lesion's place."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from breastus.lesions.boxes import overlap
from breastus.lesions.lesion import Lesion
from breastus.locating.locator import Locator
from breastus.locating.views import OUTLINER

SAME_FINDING = 0.5  # the overlap of two outlines' boxes from which they show one lesion


class Placed(NamedTuple):
    given: Lesion
    classified: Lesion  # what the classifier is given
    shown: Lesion  # without the banner, and with an outline if one was given or drawn


def place(locator: Locator, given: Sequence[Lesion], *, outlines: bool) -> list[list[Placed]]:
    """The findings for each of `given`: one if it is marked, and else any number. `outlines` asks for one on each."""
    outlines_itself = locator.has_own(OUTLINER)
    groups = _found(locator, given)
    origins = [origin for origin, lesions in zip(given, groups, strict=True) for _ in lesions]
    shown = [lesion for lesions in groups for lesion in lesions]
    if outlines_itself:
        shown = _outlined_where(locator, shown, [not lesion.cropped for lesion in shown], own=True)
    classified = []
    for origin, lesion in zip(origins, shown, strict=True):
        if origin.cropped or (origin.is_placed and not outlines_itself):
            classified.append(origin)
        else:  # without the drawn mask, whose smoothness a model of shape would take for benign
            classified.append(Lesion(lesion.picture if outlines_itself else origin.picture, lesion.box))
    if outlines:
        only_ellipses = outlines_itself and not locator.draws_outlines
        lacking = [only_ellipses or not lesion.is_outlined for lesion in shown]
        shown = _outlined_where(locator, shown, lacking, own=locator.draws_outlines)
    return regrouped([Placed(*forms) for forms in zip(origins, classified, shown, strict=True)], groups)


def regrouped[T](flat: Sequence[T], groups: Sequence[Sequence[object]]) -> list[list[T]]:
    """The items in lists as long as the groups."""
    items = iter(flat)
    return [list(islice(items, len(group))) for group in groups]


def _found(locator: Locator, given: Sequence[Lesion]) -> list[list[Lesion]]:
    """Each image's lesions, without its banner. The finder's boxes are rough, so they are outlined once here."""
    fields = [lesion.field() for lesion in given]
    groups = [[lesion.without_banner(field)] for lesion, field in zip(given, fields, strict=True)]
    unplaced = [index for index, lesion in enumerate(given) if not lesion.is_placed]
    found = locator.find([groups[index][0] for index in unplaced], [fields[index] for index in unplaced])
    outlined = locator.outline([lesion for lesions in found for lesion in lesions], own=locator.has_own(OUTLINER))
    for index, lesions in zip(unplaced, regrouped(outlined, found), strict=True):
        groups[index] = _distinct(lesions)
    return groups


def _outlined_where(locator: Locator, lesions: list[Lesion], wanted: list[bool], *, own: bool) -> list[Lesion]:
    chosen = [lesion for lesion, is_wanted in zip(lesions, wanted, strict=True) if is_wanted]
    outlined = iter(locator.outline(chosen, own=own))
    return [next(outlined) if is_wanted else lesion for lesion, is_wanted in zip(lesions, wanted, strict=True)]


def _distinct(lesions: list[Lesion]) -> list[Lesion]:
    """Two parts of one lesion may have led to the same outline."""
    kept: list[Lesion] = []
    for lesion in lesions:
        if all(overlap(lesion.bounds(1), other.bounds(1)) < SAME_FINDING for other in kept):
            kept.append(lesion)
    return kept
