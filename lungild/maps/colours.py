"""The colour of each pattern, the same in every picture, page and segmentation file."""

from collections.abc import Sequence

from common.report import style

HEALTHY = "healthy"
HEALTHY_COLOUR = "#8c8c8c"  # for segmentation files: pictures leave healthy lung untinted
EMPHYSEMA_COLOUR = "#56b4e9"
PATTERN_COLOURS = {
    "ground_glass": "#f0e442",
    "consolidation": "#d55e00",
    "reticulation": "#0072b2",
    "honeycombing": "#cc79a7",
    "micronodules": "#009e73",
    "reticulation_ground_glass": "#e69f00",
}


def class_colours(classes: Sequence[str]) -> list[str]:
    """A "#rrggbb" for each class. The paper's patterns keep theirs from model to model."""
    known = PATTERN_COLOURS | {HEALTHY: HEALTHY_COLOUR}
    return [known.get(name, style.colour(index)) for index, name in enumerate(classes)]
