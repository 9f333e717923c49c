"""How lesions are fed to a network, and what is learned beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from breastus.data.dataset import Lesions, read_lesions
from breastus.lesions.regions import centre
from breastus.recipes import BreastRecipe
from common.data import augment
from common.data.splits import Split
from common.evaluation import calibration
from common.recipes import changed
from common.training.task import Batch, Feed, Task

if TYPE_CHECKING:
    from keras import Model

# Chosen on validation. Shape tells benign from malignant well, but a cyst from a fibroadenoma poorly.
OUTLINE_WEIGHT_OF_TWO_CLASSES, OUTLINE_WEIGHT = 1.4, 0.7
FEWEST_OUTLINES = 5  # per class


def prepare(data: Path, recipes: Sequence[BreastRecipe], classes: tuple[str, ...] | None) -> list[Task[BreastRecipe]]:
    return [LesionTask(recipe, *read_lesions(data, recipe, classes)) for recipe in recipes]


@dataclass(frozen=True, eq=False)
class LesionTask(Task[BreastRecipe]):
    lesions: Lesions

    @property
    def positive_classes(self) -> list[str]:
        return self.lesions.malignant_classes

    @property
    def is_baseline(self) -> bool:
        return self.recipe.network == "features"

    def baseline(self, split: Split, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        from breastus.classifier.baselines import discriminant_analysis

        return discriminant_analysis(self.samples, self.lesions, split)

    def candidates(self) -> Sequence["LesionTask"]:
        """Twelve settings around the recipe's: three rates, two batch sizes with their epochs, two dropouts."""
        recipe = self.recipe
        if not recipe.search:
            return [self]
        lengths = (recipe.batch_size, recipe.epochs), (max(1, recipe.batch_size // 2), -(-2 * recipe.epochs // 3))
        return [
            replace(self, recipe=replace(recipe, learning_rate=rate, batch_size=batch, epochs=epochs, dropout=dropout))
            for rate, (batch, epochs), dropout in product(
                [recipe.learning_rate * times for times in (1, 0.25, 4)], lengths, (recipe.dropout, recipe.dropout / 2)
            )
        ]

    def network(self) -> "Model":
        from breastus.classifier import networks

        model = networks.build(self.recipe, len(self.samples.classes))
        histologies = self.lesions.histologies.shape[1]
        return networks.with_second_head(model, histologies) if histologies else model

    def feed(self, split: Split, seed: int) -> Feed:
        recipe, samples = self.recipe, self.samples
        # Coarsely labelled images form a last pool, which is drawn from as a rare class is: never boosted.
        pools = np.where(samples.labels[split.train] < 0, len(samples.classes), samples.labels[split.train])
        counts = np.bincount(pools, minlength=len(samples.classes) + 1)
        unboosted = np.r_[samples.counts["too_few"], True]
        judged = (counts > 0) & ~unboosted
        total = recipe.epoch_size or recipe.per_class * judged.sum() or counts[judged].sum() or counts.sum()
        targets = samples.targets
        if histologies := self.lesions.histologies.shape[1]:
            padded = np.pad(targets, ((0, 0), (0, histologies - targets.shape[1])))
            targets = np.stack([padded, self.lesions.histologies], axis=1)

        def make(positions: np.ndarray, variants: np.ndarray, rng: np.random.Generator) -> Batch:
            chosen = split.train[positions]
            mirrored = variants % 2 == 1
            images = [self._augmented(index, mirror, rng) for index, mirror in zip(chosen, mirrored, strict=True)]
            return np.stack(images)[..., None], targets[chosen]

        return Feed(pools, augment.quotas(counts, recipe.balance, unboosted, total), make)

    def _augmented(self, index: int, mirror: bool, rng: np.random.Generator) -> np.ndarray:
        """Never upside down: shadows fall away from the probe."""
        recipe, region = self.recipe, self.lesions.regions[index]
        size = recipe.input_px
        matrix = augment.view_matrix(
            (len(region) - 1) / 2 + rng.uniform(-recipe.shift, recipe.shift, 2) * size,
            size,
            degrees=rng.uniform(-recipe.degrees, recipe.degrees),
            zoom=augment.factor(rng, recipe.zoom),
            mirror=mirror,
        )
        view = cv2.warpAffine(region, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
        view = augment.gamma(view, augment.factor(rng, recipe.gamma), augment.factor(rng, recipe.gain))
        return augment.sharpened(view, recipe.sharpness * rng.uniform(-1, 1)) if recipe.sharpness else view

    def predict(self, model: "Model", indices: np.ndarray) -> np.ndarray:
        from breastus.classifier import networks
        from common.networks import models

        images, measures = centre(self.lesions.regions, self.recipe.input_px), self.lesions.measures

        def seen_as(view: np.ndarray) -> np.ndarray:
            found = models.in_batches(model, lambda own: networks.inputs(model, view[own], measures[own]), indices, 16)
            return found[:, 0, : len(self.samples.classes)] if found.ndim == 3 else found  # two heads, in training

        return (seen_as(images) + seen_as(images[..., ::-1])) / 2 if self.recipe.mirror_average else seen_as(images)

    def partner(self) -> "LesionTask | None":
        own = {"weights": self.recipe.partner_weights, "learning_rate": self.recipe.partner_learning_rate}
        return replace(self, recipe=changed(self.recipe, own)) if self.recipe.partner_weights else None

    def complete(self, model: "Model", split: Split) -> "Model":
        """Without a second head, with rare classes lifted, and with the outline's model."""
        from breastus.classifier import networks
        from common.networks import models

        model = models.with_temperature(model, 1)
        labels = self.samples.labels[split.train]
        counts = np.bincount(labels[labels >= 0], minlength=len(self.samples.classes))
        judged = ~self.samples.counts["too_few"].to_numpy() & (counts > 0)
        if judged.sum() > 2:
            networks.add_to_logits(model, judged * self.recipe.lift * np.log(counts.max() / counts.clip(1)))
        return self._with_outline(model, split)

    def _with_outline(self, model: "Model", split: Split) -> "Model":
        """Add a logistic model of the outline's shape, fitted apart: trained jointly, the image crowds it out."""
        from sklearn.linear_model import LogisticRegression

        from breastus.classifier import networks

        labels, measures = self.samples.labels[split.train], self.lesions.measures[split.train]
        usable = np.isfinite(measures).all(axis=1) & (labels >= 0)
        judged = np.flatnonzero(~self.samples.counts["too_few"].to_numpy())
        counts = np.bincount(labels[usable], minlength=len(self.samples.classes))
        if len(judged) < 2 or counts[judged].min() < FEWEST_OUTLINES:
            return model
        usable &= np.isin(labels, judged)
        mean, spread = measures[usable].mean(axis=0), measures[usable].std(axis=0) + 1e-3
        # Balanced, so that it adds evidence and not the class shares a second time.
        fitted = LogisticRegression(C=0.3, class_weight="balanced", max_iter=1000)
        fitted.fit((measures[usable] - mean) / spread, labels[usable])
        slopes = fitted.coef_ / spread
        own = np.c_[slopes, fitted.intercept_ - slopes @ mean].T
        kernel = np.zeros((len(own), len(counts)), np.float32)
        kernel[:, judged] = (
            np.c_[-own, own] / 2 * OUTLINE_WEIGHT_OF_TWO_CLASSES if len(judged) == 2 else own * OUTLINE_WEIGHT
        )
        return networks.with_outline(model, kernel)

    def with_less_input(self) -> dict[str, Task[BreastRecipe]]:
        if not np.isfinite(self.lesions.measures).any():
            return {}
        return {"boxes alone": replace(self, lesions=replace(self.lesions, measures=self.lesions.measures * np.nan))}

    def about(self, model: "Model", split: Split) -> dict[str, Any]:
        from breastus.classifier import novelty

        malignant = np.isin(self.samples.classes, self.positive_classes)
        cancers = split.validation[malignant[self.samples.labels[split.validation]]]
        scores = self.predict(model, cancers)[:, malignant].sum(axis=1) if len(cancers) else np.empty(0)
        images = centre(self.lesions.regions, self.recipe.input_px)
        return {
            "malignant_classes": self.positive_classes,
            "threshold": calibration.threshold(scores, self.recipe.sensitivity),
            "novelty": novelty.fit(model, images, split),
        }

    def picture(self, index: int) -> np.ndarray:
        return cv2.resize(centre(self.lesions.regions[index], self.recipe.input_px), (128, 128))
