"""What all pattern tasks share: their splits, and their scoring by test patches and by the pixels of their maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from common.data import splits
from common.data.splits import Split
from common.errors import InputError
from common.evaluation import agreement, classification, metrics
from common.evaluation.scoring import Outcome, Scores
from common.networks.trained import TrainedModel
from common.training.task import BaselineTask, ClassifierTask, Task
from lungild.data import patches
from lungild.data.dataset import Tissue
from lungild.data.splits import TissueSplit, with_slices
from lungild.recipes import LungRecipe
from lungild.slices import to_grey

SHARED_PATIENTS = "Split by patch: patients are shared between training and test, so the figures are optimistic."


@dataclass(frozen=True, eq=False)
class TissueTask(Task[LungRecipe]):
    tissue: Tissue

    def splits(self, folds: int | None, seed: int) -> list[Split]:
        if self.recipe.split == "patient":
            return with_slices(super().splits(folds, seed), self.samples, self.tissue, self.recipe.fold_by, seed)
        if self.samples.group_of:
            raise InputError(
                "split=patch would put copies of an image on both sides. Remove the leaks that `check` lists."
            )
        return splits.by_sample(self.samples, folds, self.recipe.held_out_per_class, seed)

    def test_only(self) -> Split:
        nothing, every_slice = np.empty(0, int), np.arange(len(self.tissue.slices))
        return TissueSplit(**vars(super().test_only()), train_slices=nothing, test_slices=every_slice)

    def patients(self, split: Split) -> dict[str, list[str]]:
        patients = super().patients(split)
        if isinstance(split, TissueSplit):
            for part, slices in (("train", split.train_slices), ("test", split.test_slices)):
                patients[part] = sorted({*patients[part], *self.tissue.patients[slices].tolist()})
        return patients

    @property
    def notes(self) -> list[str]:
        return [*super().notes, SHARED_PATIENTS] if self.recipe.shares_patients else super().notes

    def score(self, splits: Sequence[Split], outcomes: Sequence[Outcome]) -> Scores:
        scores = classification.score(self, splits, outcomes, self._picture, self._place)
        pixels: dict[str, np.ndarray] = {}
        for outcome in outcomes:
            for patient, counts in outcome.details.get("pixels", {}).items():
                pixels[patient] = pixels.get(patient, 0) + np.array(counts)
        if pixels:
            scores.figures.update(metrics.summarise_dice(np.array(list(pixels.values())), self.samples.classes))
            scores.figures["agreement"] = agreement.summarise(pixels, self.samples.classes)
        return scores

    def _picture(self, index: int) -> np.ndarray:
        return to_grey(patches.centre(self.tissue.contexts[index]))

    def _place(self, index: int) -> str:
        """The patch's centre, in pixels of the slice as seen from the feet."""
        top, left, bottom, right = self.tissue.boxes[index]
        slice_name = self.tissue.slice_names[self.tissue.slice_indices[index]]
        return f"{slice_name}, x {(left + right) / 2:.0f}, y {(top + bottom) / 2:.0f}"


class MappingTask(TissueTask, ClassifierTask[LungRecipe]):
    """A network, which can also map a slice."""

    def test(self, model: TrainedModel[LungRecipe], split: Split) -> Outcome:
        """Maps are not scored where test slices hold training patches, nor where one slice takes minutes."""
        outcome = super().test(model, split)
        if isinstance(split, TissueSplit) and self.recipe.maps_quickly:
            outcome.details["pixels"] = self._pixel_confusions(model, split.test_slices)
        return outcome

    def _pixel_confusions(self, model: TrainedModel[LungRecipe], slices: np.ndarray) -> dict[str, np.ndarray]:
        """For each patient, the counts (truth, prediction) of their labelled pixels."""
        from lungild.patterns import mappers

        mapper = mappers.mapper(model.networks, self.recipe)
        counts: dict[str, np.ndarray] = {}
        for index in slices:
            image, patient = self.tissue.slices[index], str(self.tissue.patients[index])
            if image.hu.shape == (patches.PATCH_PX, patches.PATCH_PX):  # a ready patch has no map
                continue
            truth = image.labels[image.lung].astype(int) - 1
            predicted = mapper(image.hu, image.lung, image.spacing_mm).argmax(axis=1)
            matrix = metrics.confusion(truth[truth >= 0], predicted[truth >= 0], len(self.samples.classes))
            counts[patient] = counts.get(patient, 0) + matrix
        return counts


class HandcraftedTask(TissueTask, BaselineTask[LungRecipe]):
    def classify(self, split: Split, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        from lungild.patterns import baselines

        return baselines.run(self.recipe.network, patches.centre(self.tissue.contexts), self.samples, split, seed)
