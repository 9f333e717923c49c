"""The three recipes."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from common.networks.inference import HALF_TURN, MIRROR
from common.recipes import STRICT, Amount, Count, Paper, Positive, Recipe, Share

BASELINES = ("gangeh", "sorensen", "dct")
MOST_SURROUND_MM = 16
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
OF_CROPS = ("crop_px", "kernel_jitter", "healthy_share", "pasted_share", "dome_share", "disease_odds")
OF_UNET = ("unet_width", "twin", "pixel_mm", "smoothing_mm", "surround_mm", "turn_degrees", *OF_CROPS)
HEALTHY_SCANS_NOTE = (
    "Scans that the manifest calls healthy were labelled by a rule: all their lung, except around dense opacities. "
    "They count in every figure."
)
DEFAULT_STEP = 4  # of a map: pixels of 0.4 mm between windows


@dataclass(frozen=True, kw_only=True, config=STRICT)
class LungRecipe(Recipe):
    APPLICATION: ClassVar[str] = "lungild"
    SAMPLE_NOUN: ClassVar[str] = "patches"
    SPLIT_SETTINGS: ClassVar[tuple[str, ...]] = (*Recipe.SPLIT_SETTINGS, "split", "held_out_per_class")
    ADAPTABLE: ClassVar[tuple[str, ...]] = (*OF_CROPS, "hu_jitter")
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
    # The U-Net.
    unet_width: Count = 16
    crop_px: Annotated[int, Field(ge=32, multiple_of=8)] = 96  # what the U-Net trains on
    twin: bool = False  # average two U-Nets trained from different seeds
    pixel_mm: Annotated[float, Field(ge=0.4, le=3)] = 0.8
    smoothing_mm: Annotated[float, Field(ge=0, le=3)] = 0  # the sigma of a Gaussian on every slice
    surround_mm: Annotated[float, Field(ge=0, le=MOST_SURROUND_MM)] = 0  # blank beyond this from the lung; 0: nowhere
    turn_degrees: Annotated[float, Field(ge=0, le=180)] = 180  # either way; small turns keep gravity's direction
    kernel_jitter: Annotated[float, Field(ge=0, le=1)] = 0  # the strength of random sharpening, blurring and noise
    healthy_share: Share = 0  # of the crops, from healthy scans; 0 treats those like any labelled scan
    pasted_share: Share = 0  # of those crops, with a labelled scan's lesions pasted in
    dome_share: Share = 0  # of those crops, with the haze of a grazed diaphragm painted in
    disease_odds: Positive = 1  # a factor on the trained network's odds of disease, which healthy scans lower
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
        if not self.labels_pixels:
            return ()
        return HALF_TURN if self.turn_degrees == 180 else MIRROR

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
        if not self.healthy_share:
            idle |= {"pasted_share", "dome_share", "disease_odds"}
        if self.network == "lenet":
            idle.add("dropout")
        return idle | ({"centred"} if self.network in ("alexnet", "vgg16") else set(OF_IMAGENET_NETWORKS))

    def model_phrase(self) -> str:
        if self.trainings == 2:
            return "the mean of the logits of two U-Nets on whole slices, trained from different seeds"
        if self.network == "paper":
            return self.as_variant(NETWORKS["paper"], PAPER, OF_PAPER_NETWORK)
        return NETWORKS[self.network]

    def training_sentences(self, info: Mapping[str, Any]) -> list[str]:
        if self.network != "unet":
            return []
        smoothed = f"smoothed by a Gaussian (sigma {self.smoothing_mm:g} mm) and " if self.smoothing_mm else ""
        blanked = f", and blanked beyond {self.surround_mm:g} mm from the lungs" if self.surround_mm else ""
        changes = ["mirrored", "zoomed", f"turned by up to {self.turn_degrees:g}°"]
        if self.hu_jitter:
            changes.append("shifted in density and contrast")
        if self.kernel_jitter:
            changes.append("sharpened or blurred, with added noise")
        sentences = [
            f"Slices were {smoothed}resampled to {self.pixel_mm:g} mm{blanked}.",
            f"Training crops of {self.crop_px} pixels were {', '.join(changes[:-1])}, and {changes[-1]}, at random.",
        ]
        if self.healthy_share and HEALTHY_SCANS_NOTE in info["notes"]:
            sentences.append(
                f"{self.healthy_share:.0%} of the crops came from healthy scans, favouring their haziest lung. "
                f"Of these, 50% were made denser, as by breathing out, {self.pasted_share:.0%} had labelled lesions "
                f"pasted in, and {self.dome_share:.0%} had the partial volume of a diaphragm's dome simulated. "
                f"After training, the odds of each class against healthy lung were multiplied by {self.disease_odds:g}."
            )
        return sentences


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
    crop_px=64,
    pixel_mm=1.4,
    smoothing_mm=0.7,
    surround_mm=14,
    turn_degrees=30,
    kernel_jitter=1,
    healthy_share=0.25,
    pasted_share=0.3,
    dome_share=0.3,
    disease_odds=1.5,
    twin=True,
    epochs=7,
    per_class=540,
    batch_size=8,
    learning_rate=3e-3,
    loss="cross_entropy_and_dice",
    balance=1,
    dropout=0,
    calibrate=True,
)
RECIPES = {recipe.name: recipe for recipe in (FAST, BEST, PAPER)}
