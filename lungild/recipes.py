"""The three recipes."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from common.recipes import STRICT, Amount, Count, Recipe, Share

BASELINES = ("gangeh", "sorensen", "dct")
DEFAULT_STEP = 4  # of a map: pixels of 0.4 mm between windows


@dataclass(frozen=True, kw_only=True, config=STRICT)
class LungRecipe(Recipe):
    network: Literal["paper", "unet", "li", "lenet", "alexnet", "vgg16", "gangeh", "sorensen", "dct"] = "paper"
    split: Literal["patient", "patch"] = "patient"
    held_out_per_class: Count = 150  # for validation and for test, when split by patch
    # The paper's network; Table II varies these.
    k: Count = 4
    kernels: Annotated[int, Field(ge=0)] = 0  # times k in every layer; 0 gives layer L its (L + 1)²
    convolutions: Annotated[int, Field(ge=1, le=10)] = 5
    kernel_px: Annotated[int, Field(ge=2, le=3)] = 2
    input_scale: Annotated[float, Field(ge=1, le=4)] = 1
    leak: Share = 0.3
    pooling: Literal["average", "max"] = "average"
    pooling_grid: Annotated[int, Field(ge=1, le=8)] = 1  # regions along each side
    # Other networks.
    input_px: Annotated[int, Field(ge=32, le=512)] = 224  # of AlexNet and VGG-16
    unet_width: Count = 16
    crop_px: Annotated[int, Field(ge=32, multiple_of=8)] = 96  # what the U-Net trains on
    twin: bool = False  # average two U-Nets trained from different seeds
    # Beyond the paper.
    centred: bool = False  # inputs around 0, not from 0 to 1: training starts faster
    hu_jitter: Amount = 0  # the spread of a random offset, standing in for scanners' and breaths' differences


PAPER = LungRecipe(name="paper", epochs=100_000, batch_size=128, patience=200, least_gain=0.005)
FAST = replace(
    PAPER,
    name="fast",
    epochs=12,
    per_class=850,
    batch_size=32,
    schedule="one_cycle",
    weight_decay=0.01,
    balance=0.35,
    centred=True,
    hu_jitter=35,
)
BEST = replace(
    FAST,
    name="best",
    network="unet",
    twin=True,
    epochs=8,
    per_class=270,
    batch_size=8,
    learning_rate=3e-3,
    loss="cross_entropy_and_dice",
    balance=1,
    dropout=0,
    calibrate=True,
)
RECIPES = {recipe.name: recipe for recipe in (FAST, BEST, PAPER)}
