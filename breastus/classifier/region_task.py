"""Classifying the region around a lesion with a network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from breastus.classifier import answers
from breastus.classifier.examiner import Examiner, Finding
from breastus.classifier.tasks import LesionTask
from breastus.labels import NORMAL
from breastus.lesions.calipers import with_calipers
from breastus.lesions.lesion import centre
from breastus.locating.training import Outlining, Searching
from breastus.locating.views import FINDER, OUTLINER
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
    def network(self) -> Model:
        from breastus.classifier import networks

        network = networks.build(self.recipe, len(self.samples.classes))
        sizes = [allowed.shape[1] for allowed in self.lesions.further_targets]
        return networks.with_further_heads(network, sizes) if sizes else network

    def feed(self, split: Split, seed: int) -> Feed:
        recipe, samples, train = self.recipe, self.samples, self._with_lesion(split.train)
        # Coarsely labelled images form a last pool, which is drawn from as a rare class is: never boosted.
        pools = np.where(samples.labels[train] < 0, len(samples.classes), samples.labels[train])
        counts = np.bincount(pools, minlength=len(samples.classes) + 1)
        unboosted = np.r_[samples.counts["too_few"], True]
        balanced = (counts > 0) & ~unboosted
        total = recipe.epoch_size or recipe.per_class * balanced.sum() or counts[balanced].sum() or counts.sum()
        targets = samples.targets
        if self.lesions.further_targets:
            of_heads = [targets, *self.lesions.further_targets]
            widest = max(allowed.shape[1] for allowed in of_heads)
            targets = np.stack(
                [np.pad(allowed, ((0, 0), (0, widest - allowed.shape[1]))) for allowed in of_heads], axis=1
            )

        def make(positions: np.ndarray, variants: np.ndarray, rng: np.random.Generator) -> Batch:
            chosen = train[positions]
            mirrored = variants % 2 == 1
            images = [self._augmented(index, mirror, rng) for index, mirror in zip(chosen, mirrored, strict=True)]
            return np.stack(images)[..., None], targets[chosen]

        return Feed(pools, augment.quotas(counts, recipe.balance, unboosted, int(total)), make)

    def _with_lesion(self, indices: np.ndarray) -> np.ndarray:
        return indices[self.lesions.sides[indices] != NORMAL]

    def _augmented(self, index: int, mirror: bool, rng: np.random.Generator) -> np.ndarray:
        """Never upside down: shadows fall away from the probe."""
        recipe, region = self.recipe, self.lesions.regions[index]
        size = recipe.input_px
        if recipe.calipers and rng.random() < recipe.calipers:
            region = with_calipers(region, self.lesions.masks[index], rng)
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
            second = replace(second, epochs=min(recipe.epochs, recipe.partner_epochs or recipe.epochs))
            partner = train(replace(self, recipe=second), seed + SECOND_SEED, PARTNER)
            network = graphs.averaged(network, partner.network)
        learned = self.calibrated(replace(learned, network=self.completed(network, split)), split)
        with_lesion = replace(split, train=self._with_lesion(split.train))
        about = {
            "recipe": recipes.stored(recipe),
            "threshold": self._validation_threshold(learned.network, split),
            "novelty": novelty.fit(learned.network, centre(self.lesions.regions, recipe.input_px), with_lesion),
            "cropped": self.lesions.are_crops,
        }
        learned = replace(learned, about=learned.about | about)
        return learned if recipe.fine_tuned else self._with_locators(learned, train, split, seed)

    def _with_locators(self, learned: Learned, train: Trainer, split: Split, seed: int) -> Learned:
        """With the outliner and the finder that the recipe asks for. Ready crops can train neither."""
        samples, scenes = self.samples, self.lesions.scenes
        outlining = Outlining(self.recipe, scenes)
        if not len(outlining.usable(split.train)):
            return learned
        companions = {}
        if self.recipe.outliner:
            companions[OUTLINER] = train(outlining, seed, OUTLINER).network
        if self.recipe.finder:
            rows = self.lesions.manifest.rows.loc[samples.table["row"]]
            images = (rows["image"] + "\n" + rows.get("frame", "")).tolist()
            searching = Searching(self.recipe, scenes, images, samples.groups, self.lesions.sides == "malignant")
            companions[FINDER] = train(searching, seed, FINDER).network
        about = learned.about | {"companions": {"learned_masks": outlining.learns_masks}}
        return replace(learned, about=about, companions=companions)

    def _searched(self, train: Trainer, seed: int) -> tuple[BreastRecipe, Learned]:
        """The setting whose kept epoch has the best validation accuracy."""
        trials = (
            (recipe, train(replace(self, recipe=recipe), seed, f"setting {number}"))
            for number, recipe in enumerate(searched_recipes(self.recipe), start=1)
        )
        return max(trials, key=lambda trial: next(row["val_accuracy"] for row in trial[1].history if row["best"]))

    def completed(self, network: Model, split: Split) -> Model:
        """Without further heads, and with the logits of rarer classes raised."""
        from breastus.classifier import networks
        from common.networks import graphs

        network = graphs.with_temperature(network, 1)
        labels, rare = self.samples.labels[split.train], self.samples.counts["too_few"].to_numpy()
        counts = np.bincount(labels[labels >= 0], minlength=len(self.samples.classes))
        adjusted = ~rare & (counts > 0)
        if adjusted.sum() > 2:
            rarity = np.log(counts.max() / counts.clip(1))
            networks.add_to_logits(network, np.where(adjusted, self.recipe.lift * rarity, 0))
        return network

    def _validation_threshold(self, network: Model, split: Split) -> float | None:
        malignant = np.isin(self.samples.classes, self.positive_classes)
        cancers = split.validation[malignant[self.samples.labels[split.validation]]]
        if not len(cancers):
            return None
        likelihoods = self.predict([network], cancers)[:, malignant].sum(axis=1)
        return calibration.threshold(likelihoods, self.samples.groups[cancers], self.recipe.sensitivity)

    def predict(self, networks: Sequence[Model], indices: np.ndarray) -> np.ndarray:
        """From the stored regions, around the given boxes."""
        images = centre(self.lesions.regions, self.recipe.input_px)[..., None]
        probabilities = inference.in_batches(
            networks, lambda batch: images[batch].astype(np.float32), indices, 16, self.recipe.flip
        )
        has_further_heads = probabilities.ndim == 3
        return probabilities[:, 0, : len(self.samples.classes)] if has_further_heads else probabilities

    def merging(self, model: TrainedModel[BreastRecipe]) -> np.ndarray:
        if model.classes == self.samples.classes:
            return super().merging(model)
        is_malignant = np.isin(model.classes, model.positive_classes)
        return np.column_stack([~is_malignant, is_malignant]).astype(float)

    def of_members(self, model: TrainedModel[BreastRecipe]) -> np.ndarray:
        known = np.flatnonzero(self.samples.labels >= 0)
        of_members = np.full((len(model.abouts), len(self.samples.table), len(model.classes)), np.nan)
        for index, finding in zip(known, self._findings(Examiner(model), known), strict=True):
            of_members[:, index] = finding.of_members
        return of_members

    def test(self, model: TrainedModel[BreastRecipe], split: Split) -> Outcome:
        """As `predict` answers. Only a frozen model withholds answers: a fold must answer for all its patients."""
        from common.networks import graphs

        examiner, indices = Examiner(model, withholds=not len(split.train)), np.r_[split.test, split.classless]
        records: list[dict[str, Any]] = []
        for index, finding in zip(indices, self._findings(examiner, indices), strict=True):
            _, area = self.lesions.sources[index]
            place = answers.place(replace(finding, number=area + 1) if area else finding)
            record = {"sample": index, "place": place, "probabilities": finding.probabilities, "flag": finding.flag}
            records.append(record | {"dice": finding.dice if examiner.locator.draws_outlines else None})
        merging = self.merging(model)
        probabilities = np.array([record["probabilities"] for record in records[: len(split.test)]]) @ merging
        about = {"classes": model.classes, "positive_classes": model.positive_classes, "synthetic": model.synthetic}
        return Outcome(
            {"probabilities": probabilities, "kernels": graphs.first_kernels(model.networks[0])},
            {"threshold": model.threshold, "findings": records, "model": about | {"merging": merging}},
        )

    def _findings(self, examiner: Examiner, indices: np.ndarray) -> Iterator[Finding]:
        """One for each sample."""
        images = ([lesion] for lesion in self.lesions.read_again(indices))
        return (answers.gravest(findings, examiner.model) for findings in examiner.examine(images))
