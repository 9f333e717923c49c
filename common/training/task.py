"""A task says what is learned and how it is scored. Making one does not import Keras."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from common.data import splits
from common.data.splits import Split
from common.evaluation import calibration, metrics
from common.evaluation.scoring import Outcome, Scorer
from common.networks.trained import TrainedModel
from common.recipes import Recipe
from common.training.feed import Feed

if TYPE_CHECKING:
    from keras import Model

PARTNER = "partner"  # the name of a second network, whose logits are averaged with the first's
SECOND_SEED = 1000  # added to the run's seed for it


@dataclass(frozen=True, eq=False)
class Learned:
    network: Model
    history: list[dict[str, float]]  # a row per epoch
    about: dict[str, Any] = field(default_factory=dict)  # to store in the model file
    companions: dict[str, Model] = field(default_factory=dict)  # networks that prepare its input, stored with it


class Trainable(Protocol):
    """What it takes to train one network. Every `NetworkTask` is one."""

    @property
    def recipe(self) -> Recipe: ...

    def network(self) -> Model: ...

    def feed(self, split: Split, seed: int) -> Feed: ...

    def validate(self, network: Model, split: Split) -> dict[str, float]: ...


class Trainer(Protocol):
    """Trains a task's network on the fold's split. `name` tells apart a fold's several networks."""

    def __call__(self, task: Trainable, seed: int, name: str = "") -> Learned: ...


class Task[R: Recipe](Scorer[R]):
    """A recipe with the samples that it is run on. It is either a `NetworkTask` or a `BaselineTask`."""

    def splits(self, folds: int | None, seed: int) -> list[Split]:
        """Cross-validation folds, or with `folds=None` one split."""
        return splits.by_patient(self.samples, folds, self.recipe.validation_share, seed, self.recipe.fold_by)


class BaselineTask[R: Recipe](Task[R]):
    """Hand-crafted features with a classical classifier, which is tested but not stored."""

    @abstractmethod
    def classify(self, split: Split, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        """The test probabilities, and the settings chosen on validation."""


class NetworkTask[R: Recipe](Task[R]):
    @abstractmethod
    def network(self) -> Model:
        """Untrained, in float32."""

    @abstractmethod
    def feed(self, split: Split, seed: int) -> Feed: ...

    @abstractmethod
    def validate(self, network: Model, split: Split) -> dict[str, float]:
        """At least `loss` and `f_avg` of the validation set, after each epoch."""

    def learn(self, train: Trainer, split: Split, seed: int) -> Learned:
        """The model to keep. A task that searches, averages or calibrates networks does so here."""
        return train(self, seed)

    @abstractmethod
    def test(self, model: TrainedModel[R], split: Split) -> Outcome:
        """A frozen model's answers on the test set, for `score`."""


class ClassifierTask[R: Recipe](NetworkTask[R]):
    """A network that is validated and tested by each sample's class probabilities."""

    @abstractmethod
    def predict(self, networks: Sequence[Model], indices: np.ndarray) -> np.ndarray:
        """The ensemble's probabilities (sample, class)."""

    def of_members(self, model: TrainedModel[R]) -> np.ndarray:
        """Each member's probabilities (member, sample, the model's class). NaN where a sample gets no answer."""
        return np.stack([self.predict([network], np.arange(len(self.samples.table))) for network in model.networks])

    def merging(self, model: TrainedModel[R]) -> np.ndarray:
        """The matrix (the model's class, the samples' class) that sums its probabilities into the samples' classes."""
        return np.eye(len(model.classes))

    def validate(self, network: Model, split: Split) -> dict[str, float]:
        truth, probabilities = self.samples.labels[split.validation], self.predict([network], split.validation)
        matrix = metrics.confusion(truth, probabilities.argmax(axis=1), probabilities.shape[1])
        return {
            "loss": metrics.log_loss(truth, probabilities),
            "f_avg": float(metrics.f_avg(matrix)),
            "accuracy": float(metrics.accuracy(matrix)),
        }

    def calibrated(self, learned: Learned, split: Split) -> Learned:
        """With its temperature fitted on validation, if the recipe asks."""
        from common.networks import graphs

        if not self.recipe.calibrate:
            return learned
        truth = self.samples.labels[split.validation]
        temperature = calibration.temperature(truth, self.predict([learned.network], split.validation))
        network = graphs.with_temperature(learned.network, temperature)
        return replace(learned, network=network, about=learned.about | {"temperature": temperature})

    def test(self, model: TrainedModel[R], split: Split) -> Outcome:
        from common.networks import graphs

        kernels = graphs.first_kernels(model.networks[0])
        return Outcome({"probabilities": self.predict(model.networks, split.test), "kernels": kernels})
