"""Finding the lungs, as a task for the shared training loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from common.data.duplicates import Prints, image_print
from common.data.samples import Samples
from common.data.splits import Split
from common.evaluation import metrics
from common.evaluation.scoring import Outcome, Scores
from common.files import digest
from common.networks import model_files
from common.networks.trained import TrainedModel
from common.training.feed import Batch, Feed
from common.training.task import NetworkTask
from lungild.builtin.lung_augmentation import augmented
from lungild.builtin.lung_slices import STORED_MM, UNLABELLED, LungSlice
from lungild.lungs import segmenter
from lungild.lungs.masks import LEFT, RIGHT
from lungild.lungs.recipe import CLASSES, PIXEL_MM, SegmenterRecipe
from lungild.slices import rescaled, to_grey

if TYPE_CHECKING:
    from keras import Model

# Each source's share of an epoch. The bases get more than their number of slices would: the domes are there.
SHARES = {"lctsc": 0.17, "lctsc_base": 0.2, "medseg": 0.19, "tcga": 0.33, "rider": 0.06, "phantom": 0.04, "head": 0.01}
TARGETS = np.eye(UNLABELLED + 1, len(CLASSES), dtype=np.float32)  # by label: an unlabelled pixel marks no class


@dataclass(frozen=True, eq=False)
class SegmenterTask(NetworkTask[SegmenterRecipe]):
    slices: Sequence[LungSlice]  # one for each sample
    start: Path | None = None  # a model file to go on from

    @classmethod
    def of(cls, recipe: SegmenterRecipe, slices: Sequence[LungSlice], fold_of: dict[str, str]) -> SegmenterTask:
        """`fold_of` gives the patients that do not train the fold "val" or "test"."""
        has_lung = np.array([np.isin(example.labels, (RIGHT, LEFT)).any() for example in slices])
        table = pd.DataFrame(
            {
                "id": [f"{example.source}/{example.name}" for example in slices],
                "patient": [example.patient for example in slices],
                "truth": np.where(has_lung, "lung", "no_lung"),
                "row": range(len(slices)),
                "source": [example.source for example in slices],
            }
        )
        samples = Samples(
            name="LCTSC, MedSeg, TCGA, RIDER and phantoms",
            classes=("no_lung", "lung"),
            table=table,
            targets=np.column_stack([~has_lung, has_lung]).astype(np.float32),
            fingerprint=digest(*(array for example in slices for array in (example.hu, example.labels))),
            prints=Prints.of({row: [image_print(to_grey(example.hu))] for row, example in enumerate(slices)}),
            fold_of=dict.fromkeys(table["patient"], "train") | fold_of,
        )
        return cls(recipe, samples, slices)

    def continued(self, model: TrainedModel[SegmenterRecipe], recipe: SegmenterRecipe) -> SegmenterTask:
        """Further training of a model, on the same slices and split."""
        samples = replace(self.samples, fingerprint=digest(self.samples.fingerprint, model.fingerprint))
        return replace(self, recipe=recipe, samples=samples, start=model.files[0])

    def network(self) -> Model:
        from lungild.lungs.network import build

        return model_files.load(self.start, "float32") if self.start else build(self.recipe)

    def feed(self, split: Split, seed: int) -> Feed:
        sources, labels = np.unique(self.samples.table["source"].iloc[split.train], return_inverse=True)
        shares = np.array([SHARES[source] for source in sources])

        def make(positions: np.ndarray, _: np.ndarray, rng: np.random.Generator) -> Batch:
            examples = [augmented(self.slices[index], rng, self.recipe.aorta_share) for index in split.train[positions]]
            hu, masks = zip(*examples, strict=True)
            return np.array(hu, np.float32)[..., None], TARGETS.take(np.array(masks), axis=0)

        return Feed(labels, np.rint(self.recipe.epoch_size * shares / shares.sum()).astype(int), make)

    def validate(self, network: Model, split: Split) -> dict[str, float]:
        answers = [self._answers(network, index) for index in split.validation]
        truth, probabilities = map(np.concatenate, zip(*answers, strict=True))
        matrix = metrics.confusion(truth, probabilities.argmax(axis=1), len(CLASSES))
        return {"loss": metrics.log_loss(truth, probabilities), "f_avg": float(metrics.f_avg(matrix))}

    def test(self, model: TrainedModel[SegmenterRecipe], split: Split) -> Outcome:
        answers = (self._answers(model.networks[0], index) for index in split.test)
        matrices = [metrics.confusion(truth, found.argmax(axis=1), len(CLASSES)) for truth, found in answers]
        return Outcome({"confusions": np.array(matrices)})

    def score(self, splits: Sequence[Split], outcomes: Sequence[Outcome]) -> Scores:
        """The network alone, slice by slice, against the training masks."""
        tables = [self.samples.table.iloc[split.test].assign(fold=split.fold) for split in splits]
        table = pd.concat(tables)[["id", "patient", "fold", "source"]]
        confusions = np.concatenate([outcome.arrays["confusions"] for outcome in outcomes])
        table["true_lung_px"] = confusions[:, 1:, :].sum(axis=(1, 2))
        table["found_lung_px"] = confusions[:, :, 1:].sum(axis=(1, 2))
        table["shared_lung_px"] = confusions[:, 1:, 1:].sum(axis=(1, 2))
        patients = table["patient"].to_numpy()
        by_patient = np.array([confusions[patients == patient].sum(axis=0) for patient in np.unique(patients)])
        return Scores(table, metrics.summarise_dice(by_patient, CLASSES))

    def _answers(self, network: Model, index: int) -> tuple[np.ndarray, np.ndarray]:
        """A slice's labelled pixels: their labels, and their probabilities (pixel, class)."""
        example = self.slices[index]
        hu, labels = (rescaled(array, (STORED_MM, STORED_MM), PIXEL_MM) for array in (example.hu, example.labels))
        labelled = labels != UNLABELLED
        return labels[labelled].astype(int), segmenter.probabilities(network, hu[None])[0][labelled]
