"""What an application supplies so that the shared training, cross-validation and studies can run its method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from common.data import augment, splits
from common.data.samples import Samples
from common.data.splits import Split
from common.recipes import R

if TYPE_CHECKING:
    from keras import Model

Batch = tuple[Any, np.ndarray]


@dataclass(frozen=True, eq=False)
class Feed:
    """An epoch of class-balanced batches. Only indices are held; `make` augments each batch as it is needed."""

    labels: np.ndarray  # of the things that can be drawn
    quotas: np.ndarray  # per label and epoch
    make: Callable[[np.ndarray, np.ndarray, np.random.Generator], Batch]  # positions, transformations
    fixed_seed: int | None = None  # draws one augmented set for all epochs, as the lung paper does

    def steps(self, batch_size: int) -> int:
        return max(1, round(self.quotas.sum() / batch_size))

    def batches(self, batch_size: int, rng: np.random.Generator) -> Iterator[Batch]:
        source = rng if self.fixed_seed is None else np.random.default_rng(self.fixed_seed)
        positions, variants = augment.draw(self.labels, self.quotas, source)
        # Every batch is full, so that one compiled step serves them all.
        for chosen in np.resize(rng.permutation(len(positions)), (self.steps(batch_size), batch_size)):
            yield self.make(positions[chosen], variants[chosen], rng)


@dataclass(frozen=True, eq=False)
class Task(ABC, Generic[R]):
    """A recipe with the samples that it is run on. Making one does not import Keras."""

    recipe: R
    samples: Samples

    def splits(self, folds: int | None, seed: int) -> list[Split]:
        return splits.by_patient(self.samples, folds, self.recipe.validation_share, seed, self.recipe.fold_by)

    @property
    def notes(self) -> list[str]:
        """What every result of this task must say."""
        return list(self.samples.notes)

    @property
    def positive_classes(self) -> list[str]:
        """Classes that together make the finding for sensitivity and specificity, if there is one."""
        return []

    def candidates(self) -> Sequence["Task[R]"]:
        """Variants to choose among on each fold's validation set."""
        return [self]

    @property
    @abstractmethod
    def is_baseline(self) -> bool:
        """Whether the method is hand-crafted features with a classifier, and so has no network."""

    @abstractmethod
    def baseline(self, split: Split, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        """The test probabilities, and the settings chosen on validation."""

    @abstractmethod
    def network(self) -> "Model":
        """Untrained, in float32."""

    @abstractmethod
    def feed(self, split: Split, seed: int) -> Feed: ...

    @abstractmethod
    def predict(self, model: "Model", indices: np.ndarray) -> np.ndarray:
        """Probabilities (sample, class)."""

    def partner(self) -> "Task[R] | None":
        """A second network to train on the same split, from another seed, and average with the first."""
        return None

    def complete(self, model: "Model", split: Split) -> "Model":
        """The model to keep, given the trained network."""
        return model

    def about(self, model: "Model", split: Split) -> dict[str, Any]:
        """What to store with the model, learned from the training and validation sets."""
        return {}

    def with_less_input(self) -> dict[str, "Task[R]"]:
        """The same samples as users may also give them, by name. The model is scored on these too."""
        return {}

    def pixel_confusions(self, models: Sequence["Model"], split: Split) -> dict[str, np.ndarray]:
        """For each test patient, pixel counts (truth, prediction) of the models' joint map."""
        return {}

    @abstractmethod
    def picture(self, index: int) -> np.ndarray:
        """A sample as a uint8 picture for the report. All have one size."""
