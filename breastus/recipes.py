"""The three recipes."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from common.recipes import STRICT, Amount, Count, Positive, Recipe, Share


@dataclass(frozen=True, kw_only=True, config=STRICT)
class BreastRecipe(Recipe):
    task: Literal["histology", "malignancy"] = "histology"
    network: Literal["paper", "resnet", "alexnet", "features"] = "paper"
    input_px: Annotated[int, Field(ge=32, le=1024)] = 224
    square: bool = False  # keep the lesion's proportions, where the paper stretches its region
    margin: Annotated[float, Field(ge=1, le=3)] = 1.2  # the region's side over the lesion's
    convolutions: Annotated[int, Field(ge=3, le=5)] = 4
    width: Positive = 1  # times the paper's filters
    dense_units: Count = 1024
    shift: Annotated[float, Field(ge=0, le=0.15)] = 0.06  # of the region's side
    gamma: Amount = 0.35  # this and the next two bound the logarithm of a random factor
    gain: Amount = 0
    zoom: Annotated[float, Field(ge=0, le=0.2)] = 0
    degrees: Amount = 0
    sharpness: Annotated[float, Field(ge=0, le=1)] = 0  # the most fine detail that is taken away or added
    mirror_average: bool = False  # predict from the image and its mirror
    coarse_labels: bool = False  # also learn histology from images known only as benign or malignant
    histology_head: bool = False  # in the malignancy task, also learn the histology where the labels give it
    lift: Amount = 0  # among three classes or more, adds this × log(commonest / own count) to a class's logit
    outline: bool = False  # add a model of the outline's shape
    partner_weights: str = ""  # also train a second network from these, and average the two
    partner_learning_rate: Positive = 5e-4
    search: bool = False  # choose among 12 settings inside each fold
    sensitivity: Share = 0.95  # for the stored operating point


PAPER = BreastRecipe(name="paper", epochs=15, batch_size=128, monitor="loss", patience=5, per_class=2000)
FAST = replace(
    PAPER,
    name="fast",
    input_px=96,
    square=True,
    margin=1.3,
    dense_units=256,
    per_class=0,
    balance=0.3,
    epochs=30,
    patience=30,
    batch_size=32,
    learning_rate=5e-4,
    schedule="one_cycle",
    weight_decay=0.01,
    gain=0.2,
    zoom=0.15,
    mirror_average=True,
    coarse_labels=True,
    calibrate=True,
)
BEST = replace(
    FAST,
    name="best",
    network="resnet",
    weights="timm/resnet18.a1_in1k",
    partner_weights="timm/resnet18.tv_in1k",
    margin=1.4,
    epochs=22,
    learning_rate=2e-3,
    dropout=0.2,
    balance=0.5,
    degrees=12,
    sharpness=1,
    histology_head=True,
    lift=0.75,
    outline=True,
)
RECIPES = {recipe.name: recipe for recipe in (FAST, BEST, PAPER)}
