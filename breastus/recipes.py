"""The three recipes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from common.networks.inference import MIRROR
from common.recipes import STRICT, Amount, Count, Finding, Paper, Positive, Recipe, Share

NETWORKS = {
    "paper": "the network of Hizukuri and Nakayama (2018)",
    "resnet": "a ResNet without its last stage",
    "alexnet": "AlexNet",
    "features": "discriminant analysis of nine lesion features (after Hizukuri et al., 2013)",
}
NEAREST = {
    "malignant": "invasive",
    "benign": "fibroadenoma",
    "invasive": "malignant",
    "noninvasive": "malignant",
    "fibroadenoma": "benign",
    "cyst": "benign",
}
OF_PAPER_NETWORK = ("convolutions", "width", "dense_units")


@dataclass(frozen=True, kw_only=True, config=STRICT)
class BreastRecipe(Recipe):
    APPLICATION: ClassVar[str] = "breastus"
    SAMPLE_NOUN: ClassVar[str] = "images"
    FINDING: ClassVar[Finding] = Finding("malignancy", "cancer", "cancers", "biopsy", "biopsies")
    REPORT_PARTS: ClassVar[str] = "breastus.validation.page:report_parts"
    SPLIT_SETTINGS: ClassVar[tuple[str, ...]] = (*Recipe.SPLIT_SETTINGS, "task", "coarse_labels")
    ADAPTABLE: ClassVar[tuple[str, ...]] = (
        "partner_learning_rate",
        "partner_epochs",
        "sensitivity",
        "lift",
        "calipers",
    )
    BUILTIN: ClassVar[Path] = Path(__file__).with_name("builtin") / "lesions.keras"
    SOURCE: ClassVar[Paper] = Paper(
        "Hizukuri and Nakayama (2018)",
        "accuracy 0.858, sensitivity 0.930, specificity 0.931 and AUC 0.976, on 578 images",
    )

    task: Literal["histology", "malignancy"] = "histology"
    network: Literal["paper", "resnet", "alexnet", "features"] = "paper"
    input_px: Annotated[int, Field(ge=32, le=1024)] = 224
    square: bool = False  # keep the lesion's proportions, where the paper stretches its region
    margin: Annotated[float, Field(ge=1, le=3)] = 1.2  # the region's side over the lesion's
    fill: Literal["edge", "black"] = "edge"  # what the region holds beyond the image
    convolutions: Annotated[int, Field(ge=3, le=5)] = 4
    width: Positive = 1  # times the paper's filters
    dense_units: Count = 1024
    shift: Annotated[float, Field(ge=0, le=0.15)] = 0.06  # of the region's side
    gamma: Amount = 0.35  # this and the next two bound the logarithm of a random factor
    gain: Amount = 0
    zoom: Annotated[float, Field(ge=0, le=0.2)] = 0
    degrees: Amount = 0
    sharpness: Annotated[float, Field(ge=0, le=1)] = 0  # the most fine detail that is taken away or added
    calipers: Annotated[float, Field(ge=0, le=1)] = 0  # the share of training views with calipers painted on
    mirror_average: bool = False  # predict from the image and its mirror
    coarse_labels: bool = False  # also learn histology from images known only as benign or malignant
    histology_head: bool = False  # in training, a further head learns the histology, and "other" as a class
    birads_head: bool = False  # in training, a further head learns the manifest's BI-RADS categories
    lift: Amount = 0  # among three classes or more, adds this × log(commonest / own count) to a class's logit
    outline: bool = False  # only in stored models: they add a logistic model of a given outline's shape
    outliner: bool = False  # also train a network that outlines the lesion, and centre the region on its outline
    finder: bool = False  # also train a network that finds lesions in a whole image
    partner_weights: str = ""  # also train a second network from these, and average the two
    partner_learning_rate: Positive = 5e-4
    partner_epochs: Annotated[int, Field(ge=0)] = 0  # at most, and never more than `epochs`; 0 leaves it to those
    search: bool = False  # choose among 12 settings inside each fold
    sensitivity: Share = 0.95  # for the stored operating point

    @property
    def trainings(self) -> int:
        return (12 if self.search else 1) + sum(map(bool, (self.partner_weights, self.outliner, self.finder)))

    @property
    def flip(self) -> tuple[int, ...]:
        return MIRROR if self.mirror_average else ()

    def fine_tuning(self) -> tuple[Recipe, dict[str, Any]]:
        rates = {"learning_rate": 2e-4, "partner_learning_rate": min(1e-4, self.partner_learning_rate / 3)}
        left_out = dict.fromkeys(("histology_head", "birads_head", "search", "outline"), False)
        return BEST if self.network == "resnet" else FAST, rates | left_out

    def nearest_class(self, name: str, classes: Sequence[str]) -> str | None:
        """A side starts from its commonest histology, and a histology from its side."""
        return next((known for known in (name, NEAREST.get(name)) if known in classes), None)

    def idle_settings(self) -> set[str]:
        idle = {"outline", "coarse_labels", "lift"} if self.task == "malignancy" else {"outline"}
        if self.network == "features":
            return idle | self.all_settings_but("network", "input_px", "square", "margin", "fill", *self.SPLIT_SETTINGS)
        if not self.partner_weights:
            idle |= {"partner_learning_rate", "partner_epochs"}
        if self.network != "resnet":
            idle |= {"outliner", "finder"}
        idle |= {"weights", "partner_weights"} if self.network == "paper" else set(OF_PAPER_NETWORK)
        return idle | super().idle_settings()

    def pretrained(self) -> list[str]:
        if self.fine_tuned or self.network in ("paper", "features"):
            return []
        return [source for source in (self.weights, self.partner_weights) if source]

    def model_phrase(self) -> str:
        phrase = NETWORKS[self.network]
        if self.network == "features":
            return phrase
        if self.network == "paper":
            phrase = self.as_variant(phrase, PAPER, OF_PAPER_NETWORK)
        phrase += f" at {self.input_px} pixels"
        if self.partner_weights:
            second = "the first nine blocks of DINOv2" if "dino" in self.partner_weights else "a second like it"
            phrase = f"the mean of the logits of two networks ({phrase}, and {second})"
        if self.outliner:
            phrase += ", on a region around the outline that a small ResNet U-Net drew from each marked lesion's box"
        if self.outline:
            phrase += ", plus a logistic model of the outline's shape where the data had outlines"
        return phrase

    def training_sentences(self, info: Mapping[str, Any]) -> list[str]:
        sentences = []
        if self.partner_weights:
            epochs = min(self.epochs, self.partner_epochs or self.epochs)
            sentences.append(f"The second network's rate was {self.partner_learning_rate:g}, for {epochs} epochs.")
        if self.fine_tuned and self.outliner:
            sentences.append("The network that outlines was kept as it was.")
        elif self.finder:
            sentences.append("A further network learned to find lesions in the training patients' whole images.")
        if self.search:
            sentences.append("Rate, batch size, epochs and dropout were varied around these, and chosen in each fold.")
        if coarse := info["data"]["coarsely_labelled"]:
            sentences.append(
                f"{coarse} images known only as benign or malignant helped to train, in their patient's fold."
            )
        # Stored runs of the histology task have `histology_head` set, but no such head unless they have this one too.
        if self.histology_head and (self.task == "malignancy" or self.birads_head):
            sentences.append(
                "Where the labels gave three histologies or more, a further head learned them in training."
            )
        if self.birads_head and "birads" in info["data"]["subgroups"]:
            sentences.append("A further head learned the training patients' BI-RADS categories. No answer uses one.")
        if self.lift and sum(not counts["too_few"] for counts in info["data"]["per_class"].values()) > 2:
            sentences.append(f"Rarer classes' logits were raised by {self.lift:g} times the logarithm of their rarity.")
        return sentences


PAPER = BreastRecipe(name="paper", epochs=15, batch_size=128, monitor="loss", patience=5, per_class=2000, fill="black")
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
    partner_weights="facebook/dinov2-small",
    partner_learning_rate=7e-5,
    partner_epochs=10,
    input_px=98,
    margin=1.4,
    epochs=22,
    learning_rate=2e-3,
    dropout=0.2,
    balance=0.5,
    degrees=12,
    sharpness=1,
    histology_head=True,
    birads_head=True,
    lift=1,
    calipers=0.3,
    outliner=True,
)
RECIPES = {recipe.name: recipe for recipe in (FAST, BEST, PAPER)}
