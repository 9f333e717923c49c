"""Classifying the region around a lesion with a network."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import cv2
import numpy as np

from breastus.classifier.tasks import LesionTask
from breastus.lesions.regions import centre
from breastus.recipes import BreastRecipe
from common import recipes
from common.data import augment
from common.data.splits import Split
from common.evaluation import calibration
from common.evaluation.scoring import Outcome
from common.networks import inference
from common.networks.trained import TrainedModel
from common.training.feed import Batch, Feed
from common.training.task import PARTNER, SECOND_SEED, ClassifierTask, Learned, Trainer

if TYPE_CHECKING:
    from keras import Model


def searched_recipes(recipe: BreastRecipe) -> list[BreastRecipe]:
    """Twelve settings around the recipe's: three rates, two batch sizes with their epochs, two dropouts."""
    rates = [recipe.learning_rate * factor for factor in (1, 0.25, 4)]
    schedules = [(recipe.batch_size, recipe.epochs), (max(1, recipe.batch_size // 2), -(-2 * recipe.epochs // 3))]
    return [
        replace(recipe, learning_rate=rate, batch_size=batch_size, epochs=epochs, dropout=dropout)
        for rate, (batch_size, epochs), dropout in product(rates, schedules, (recipe.dropout, recipe.dropout / 2))
    ]


class RegionTask(LesionTask, ClassifierTask[BreastRecipe]):
    def network(self) -> "Model":
        from breastus.classifier import networks

        network = networks.build(self.recipe, len(self.samples.classes))
        histologies = self.lesions.histologies.shape[1]
        return networks.with_second_head(network, histologies) if histologies else network

    def feed(self, split: Split, seed: int) -> Feed:
        recipe, samples = self.recipe, self.samples
        # Coarsely labelled images form a last pool, which is drawn from as a rare class is: never boosted.
        pools = np.where(samples.labels[split.train] < 0, len(samples.classes), samples.labels[split.train])
        counts = np.bincount(pools, minlength=len(samples.classes) + 1)
        unboosted = np.r_[samples.counts["too_few"], True]
        balanced = (counts > 0) & ~unboosted
        total = recipe.epoch_size or recipe.per_class * balanced.sum() or counts[balanced].sum() or counts.sum()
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

    def learn(self, train: Trainer, split: Split, seed: int) -> Learned:
        from breastus.classifier import novelty
        from common.networks import graphs

        recipe, learned = self._searched(train, seed) if self.recipe.search else (self.recipe, train(self, seed))
        network = learned.network
        if recipe.partner_weights:
            second = replace(recipe, weights=recipe.partner_weights, learning_rate=recipe.partner_learning_rate)
            partner = train(replace(self, recipe=second), seed + SECOND_SEED, PARTNER)
            network = graphs.averaged(network, partner.network)
        learned = self.calibrated(replace(learned, network=self.completed(network, split)), split)
        about = {
            "recipe": recipes.stored(recipe),
            "threshold": self._validation_threshold(learned.network, split),
            "novelty": novelty.fit(learned.network, centre(self.lesions.regions, recipe.input_px), split),
        }
        return replace(learned, about=learned.about | about)

    def _searched(self, train: Trainer, seed: int) -> tuple[BreastRecipe, Learned]:
        """The setting whose kept epoch has the best validation accuracy."""
        trials = (
            (recipe, train(replace(self, recipe=recipe), seed, f"setting {number}"))
            for number, recipe in enumerate(searched_recipes(self.recipe), start=1)
        )
        return max(trials, key=lambda trial: next(row["val_accuracy"] for row in trial[1].history if row["best"]))

    def completed(self, network: "Model", split: Split) -> "Model":
        """Without a second head, with the logits of rarer classes raised, and with the outline's model."""
        from breastus.classifier import networks, outline_model
        from common.networks import graphs

        network = graphs.with_temperature(network, 1)
        labels, rare = self.samples.labels[split.train], self.samples.counts["too_few"].to_numpy()
        counts = np.bincount(labels[labels >= 0], minlength=len(self.samples.classes))
        adjusted = ~rare & (counts > 0)
        if adjusted.sum() > 2:
            rarity = np.log(counts.max() / counts.clip(1))
            networks.add_to_logits(network, np.where(adjusted, self.recipe.lift * rarity, 0))
        kernel = outline_model.fit(self.lesions.measures[split.train], labels, rare)
        return network if kernel is None else networks.with_outline(network, kernel)

    def _validation_threshold(self, network: "Model", split: Split) -> float | None:
        malignant = np.isin(self.samples.classes, self.positive_classes)
        cancers = split.validation[malignant[self.samples.labels[split.validation]]]
        if not len(cancers):
            return None
        likelihoods = self.predict([network], cancers)[:, malignant].sum(axis=1)
        return calibration.threshold(likelihoods, self.samples.groups[cancers], self.recipe.sensitivity)

    def predict(self, networks: Sequence["Model"], indices: np.ndarray) -> np.ndarray:
        from breastus.classifier.networks import inputs

        images, measures = centre(self.lesions.regions, self.recipe.input_px), self.lesions.measures

        def of_member(network: "Model") -> np.ndarray:
            return inference.in_batches(
                [network], lambda batch: inputs(network, images[batch], measures[batch]), indices, 16, self.recipe.flip
            )

        # Member by member, as a fold with too few outlines has no input for them.
        probabilities = np.mean([of_member(network) for network in networks], axis=0)
        in_training_with_two_heads = probabilities.ndim == 3
        return probabilities[:, 0, : len(self.samples.classes)] if in_training_with_two_heads else probabilities

    def test(self, model: TrainedModel[BreastRecipe], split: Split) -> Outcome:
        outcome = super().test(model, split)
        outcome.details["threshold"] = model.threshold
        if np.isfinite(self.lesions.measures).any():
            without_outlines = replace(self.lesions, measures=np.full_like(self.lesions.measures, np.nan))
            probabilities = replace(self, lesions=without_outlines).predict(model.networks, split.test)
            outcome.details["less_input"] = {"boxes alone": probabilities}
        return outcome
