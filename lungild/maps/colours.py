"""The colour of each pattern, the same in every picture, page and segmentation file."""

from collections.abc import Sequence
from itertools import cycle

from lungild.data.healthy import HEALTHY_NAMES

# These and the emphysema layer's colour lie far from each other and from every grey of the CT (CIEDE2000), also under
# simulated protanopia, deuteranopia and tritanopia (Machado, Oliveira and Fernandes, 2009).
PATTERN_COLOURS = {
    "ground_glass": "#f5de26",
    "consolidation": "#b00f0f",
    "reticulation": "#82c782",
    "honeycombing": "#822682",
    "micronodules": "#f599f5",
    "reticulation_ground_glass": "#b0820f",
}
EMPHYSEMA_COLOUR = "#546bf5"
SPARE_COLOURS = (
    *("#3d0ff5", "#0f6b3d", "#3db0c7", "#f55454", "#c7f50f", "#de0fc7"),
    *("#f5b06b", "#b082f5", "#6b996b", "#996b99", "#c70f3d", "#0ff599"),
)
HEALTHY_COLOUR = "#8c8c8c"  # for segmentation files: pictures leave healthy lung untinted
LUNG_OUTLINE_COLOUR = "#00b4d8"
# A pattern is painted in its own colour, whatever its density, plus this share of the CT's contrast within it.
TEXTURE = 0.35


def is_healthy(name: str) -> bool:
    return name.casefold() in HEALTHY_NAMES


def class_colours(classes: Sequence[str]) -> list[str]:
    """A "#rrggbb" for each class. The paper's patterns keep theirs from model to model; others take what is left."""
    unused = [colour for name, colour in PATTERN_COLOURS.items() if name not in classes]
    spare = cycle([*unused, *SPARE_COLOURS])
    return [HEALTHY_COLOUR if is_healthy(name) else PATTERN_COLOURS.get(name) or next(spare) for name in classes]


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))
