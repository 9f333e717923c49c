"""One fold, start to finish: the unit of work that runs here, on one of several GPUs, or on a cluster."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from common import recipes
from common.data.splits import Split
from common.evaluation import calibration, metrics
from common.files import read_arrays, to_json, write_arrays
from common.training.task import Task

if TYPE_CHECKING:
    from keras import Model


@dataclass(frozen=True, eq=False)
class FoldResult:
    probabilities: np.ndarray  # of the test samples
    kernels: np.ndarray
    details: dict[str, Any]  # history, pixel confusions, runtime and whatever was chosen on validation

    def write(self, path: Path) -> None:
        write_arrays(path, vars(self) | {"details": to_json(self.details)})

    @classmethod
    def read(cls, path: Path) -> "FoldResult":
        arrays = read_arrays(path)
        return cls(arrays["probabilities"], arrays["kernels"], json.loads(str(arrays["details"])))


@dataclass(frozen=True, eq=False)
class _Trained:
    task: Task[Any]
    model: "Model"
    history: list[dict[str, float]]

    @property
    def validation_accuracy(self) -> float:
        return next(row["val_accuracy"] for row in self.history if row["best"])


@dataclass(frozen=True, eq=False)
class Fold:
    """Calling it trains, saves the model and tests. Calling it again after a kill goes on where it stopped."""

    task: Task[Any]
    split: Split
    seed: int
    model_file: Path
    progress: Path  # a folder of its own
    label: str

    @property
    def result_file(self) -> Path:
        return self.progress / "result.npz"

    def __call__(self) -> None:
        if self.result_file.exists():
            return
        started = time.perf_counter()
        if self.task.is_baseline:
            probabilities, chosen = self.task.baseline(self.split, self.seed)
            result = FoldResult(probabilities, np.empty((0, 1, 1)), {"chosen": chosen})
        else:
            from common import runtime

            with runtime.TRAINING_TURN:
                result = self._with_network()
        result.details["seconds"] = time.perf_counter() - started
        result.write(self.result_file)
        for checkpoint in self.progress.glob("checkpoint*"):
            checkpoint.unlink()

    def _with_network(self) -> FoldResult:
        from common.networks import models

        split, validation_truth = self.split, self.task.samples.labels[self.split.validation]
        trials = (
            self._train(own, f"setting {number}" * (own is not self.task), self.seed)
            for number, own in enumerate(self.task.candidates(), start=1)
        )
        kept = max(trials, key=lambda trial: trial.validation_accuracy)
        task, model = kept.task, kept.model
        if partner := task.partner():
            model = models.averaged(model, self._train(partner, "partner", self.seed + 1000).model)
        model = task.complete(model, split)
        temperature = 1.0
        if task.recipe.calibrate:
            temperature = calibration.temperature(validation_truth, task.predict(model, split.validation))
            model = models.with_temperature(model, temperature)
        recipe, asked = recipes.stored(task.recipe), recipes.stored(self.task.recipe)
        about = {"classes": task.samples.classes, "recipe": recipe, "temperature": temperature}
        about |= task.about(model, split)
        models.save(model, self.model_file, about)

        # The test set meets the saved file, so its figures are those of the model that users get.
        saved, _ = models.load(self.model_file, task.recipe.precision)
        result = tested(task, [saved], [about], split)
        chosen = {key: value for key, value in recipe.items() if asked[key] != value}
        result.details.update(history=kept.history, chosen=chosen, temperature=temperature)
        return result

    def _train(self, task: Task[Any], name: str, seed: int) -> _Trained:
        """`name` tells apart a fold's several networks, in messages and checkpoints."""
        from common import runtime
        from common.training import loop

        truth = task.samples.labels[self.split.validation]

        def validate(model: "Model") -> dict[str, float]:
            probabilities = task.predict(model, self.split.validation)
            matrix = metrics.confusion(truth, probabilities.argmax(axis=1), probabilities.shape[1])
            return {
                "loss": metrics.log_loss(truth, probabilities),
                "f_avg": float(metrics.f_avg(matrix)),
                "accuracy": float(metrics.accuracy(matrix)),
            }

        runtime.start_afresh(seed)
        model = task.network()
        history = loop.train(
            model,
            task.feed(self.split, seed),
            validate,
            task.recipe,
            seed=seed,
            checkpoint=self.progress / f"checkpoint{name}.npz",
            label=f"{self.label}, {name}" if name else self.label,
        )
        return _Trained(task, model, history)


def tested(task: Task[Any], ensemble: list["Model"], abouts: list[dict[str, Any]], split: Split) -> FoldResult:
    """Frozen models on a split's test set."""
    from common import runtime
    from common.networks import models

    def jointly(own: Task[Any]) -> np.ndarray:
        return np.mean([own.predict(model, split.test) for model in ensemble], axis=0)

    details = {
        "less_input": {name: jointly(own) for name, own in task.with_less_input().items()},
        "pixels": task.pixel_confusions(ensemble, split),
        "threshold": joint_threshold(abouts),
        "parameters": ensemble[0].count_params(),
        "device": runtime.device(),
        "precision": runtime.precision(task.recipe.precision),
        "versions": runtime.versions(),
    }
    return FoldResult(jointly(task), models.first_kernels(ensemble[0]), details)


def joint_threshold(abouts: list[dict[str, Any]]) -> float | None:
    """An ensemble's operating point: the mean of its members'."""
    thresholds = [about["threshold"] for about in abouts if about.get("threshold") is not None]
    return float(np.mean(thresholds)) if thresholds else None
