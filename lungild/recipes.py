"""The three recipes."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from common.networks.inference import HALF_TURN
from common.recipes import STRICT, Amount, Count, Paper, Recipe, Share

BASELINES = ("gangeh", "sorensen", "dct")
UNET_PIXEL_MM = 0.8
NETWORKS = {
    "paper": "the network of Anthimopoulos et al. (2016)",
    "unet": "a U-Net on whole slices",
    "li": "the network of Li et al. (2014)",
    "lenet": "LeNet",
    "alexnet": "AlexNet",
    "vgg16": "VGG-16",
    "gangeh": "an RBF support vector machine on intensity textons (after Gangeh et al.)",
    "sorensen": "k nearest neighbours on joint histograms of LBP and intensity (after Sørensen et al.)",
    "dct": "a random forest on local DCT responses and a grey histogram (after Anthimopoulos et al., 2014)",
}
OF_PAPER_NETWORK = ("k", "kernels", "convolutions", "kernel_px", "input_scale", "leak", "pooling", "pooling_grid")
OF_IMAGENET_NETWORKS = ("input_px", "weights")
OF_UNET = ("unet_width", "crop_px", "twin")
DEFAULT_STEP = 4  # of a map: pixels of 0.4 mm between windows


@dataclass(frozen=True, kw_only=True, config=STRICT)
class LungRecipe(Recipe):
    APPLICATION: ClassVar[str] = "lungild"
    SAMPLE_NOUN: ClassVar[str] = "patches"
    SPLIT_SETTINGS: ClassVar[tuple[str, ...]] = (*Recipe.SPLIT_SETTINGS, "split", "held_out_per_class")
    SOURCE: ClassVar[Paper] = Paper(
        "Anthimopoulos et al. (2016)",
        "F_avg 0.855 and accuracy 0.856, on 7 patterns, with patients shared between training and test",
    )
    BUILTIN: ClassVar[Path] = Path(__file__).parent / "builtin" / "patterns.keras"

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

    @property
    def shares_patients(self) -> bool:
        return self.split == "patch"

    @property
    def trainings(self) -> int:
        return 2 if self.network == "unet" and self.twin else 1

    @property
    def labels_pixels(self) -> bool:
        return self.network == "unet"

    @property
    def shares_convolutions(self) -> bool:
        """Whether a map's windows can share their convolutions: that takes one average over an unscaled patch."""
        return (self.network, self.pooling, self.pooling_grid, self.input_scale) == ("paper", "average", 1, 1)

    @property
    def maps_quickly(self) -> bool:
        return self.labels_pixels or self.shares_convolutions

    @property
    def flip(self) -> tuple[int, ...]:
        return HALF_TURN if self.labels_pixels else ()

    def fine_tuning(self) -> tuple[Recipe, dict[str, Any]]:
        schedule = BEST if self.labels_pixels else FAST
        changes = {"epochs": 4, "learning_rate": schedule.learning_rate / 3, "split": "patient"}
        return schedule, changes

    def idle_settings(self) -> set[str]:
        idle = {"fold_by", "validation_share"} if self.shares_patients else {"held_out_per_class"}
        if self.network in BASELINES:
            return idle | self.all_settings_but("network", *self.SPLIT_SETTINGS)
        idle |= super().idle_settings()
        if self.network != "paper":
            idle |= set(OF_PAPER_NETWORK)
        if self.network != "unet":
            idle |= set(OF_UNET)
        if self.network == "lenet":
            idle.add("dropout")
        return idle | ({"centred"} if self.network in ("alexnet", "vgg16") else set(OF_IMAGENET_NETWORKS))

    def model_phrase(self) -> str:
        if self.trainings == 2:
            return "the mean of the logits of two U-Nets on whole slices, trained from different seeds"
        if self.network == "paper":
            return self.as_variant(NETWORKS["paper"], PAPER, OF_PAPER_NETWORK)
        return NETWORKS[self.network]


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
