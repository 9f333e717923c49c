"""The settings that the lung segmenter is trained with."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic.dataclasses import dataclass

from common.recipes import STRICT, Count, Recipe, Share

PIXEL_MM = 2.0
AIR_HU = -1000
LEVELS = 4  # of the U-Net, which starts at twice the pixel size
CLASSES = ("no_lung", "right_lung", "left_lung")


@dataclass(frozen=True, kw_only=True, config=STRICT)
class SegmenterRecipe(Recipe):
    APPLICATION: ClassVar[str] = "lungild-segmenter"
    SAMPLE_NOUN: ClassVar[str] = "slices"
    BUILTIN: ClassVar[Path] = Path(__file__).parents[1] / "builtin" / "lungs.keras"

    unet_width: Count = 16
    aorta_share: Share = 0  # of the slices, to paint a wide aorta into

    @property
    def labels_pixels(self) -> bool:
        return True

    def model_phrase(self) -> str:
        return f"a U-Net on axial slices with pixels of {PIXEL_MM:g} mm"

    def training_sentences(self, info: Mapping[str, Any]) -> list[str]:
        return ["Consolidation, masses, effusions and other findings were painted into three slices in four."]


SEGMENTER = SegmenterRecipe(
    name="segmenter",
    epochs=26,
    epoch_size=4000,
    batch_size=8,
    learning_rate=4e-3,
    schedule="one_cycle",
    weight_decay=0.02,
    loss="cross_entropy_and_dice",
    dropout=0,
    monitor="loss",
)
REFINEMENT = replace(SEGMENTER, name="refinement", epochs=8, learning_rate=1e-3, aorta_share=0.25)
