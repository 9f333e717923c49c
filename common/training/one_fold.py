"""One fold, start to finish: the unit of work that runs here, on one of several GPUs, or on a cluster."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from common import recipes
from common.data import signatures
from common.data.splits import Split
from common.evaluation import frozen
from common.evaluation.scoring import Outcome
from common.networks import model_files
from common.networks.pretrained import weights_record
from common.networks.trained import TrainedModel
from common.training.fine_tuning import Start
from common.training.task import PARTNER, BaselineTask, Learned, NetworkTask, Task, Trainable


@dataclass(frozen=True, eq=False)
class Fold:
    """Calling it trains, saves the model and tests. Calling it again after a kill goes on where it stopped."""

    task: Task[Any]
    split: Split
    seed: int
    model_file: Path
    progress: Path  # a folder for its checkpoints and outcome
    label: str
    start: Start | None = None  # the trained model to fine-tune

    @property
    def outcome_file(self) -> Path:
        return self.progress / "result.npz"

    def __call__(self) -> None:
        if self.outcome_file.exists() and (isinstance(self.task, BaselineTask) or self.model_file.exists()):
            return
        started = time.perf_counter()
        if isinstance(self.task, NetworkTask):
            from common import runtime

            with runtime.TRAINING_TURN:
                outcome = self._learn_and_test(self.task)
        else:
            assert isinstance(self.task, BaselineTask)
            probabilities, chosen = self.task.classify(self.split, self.seed)
            outcome = Outcome({"probabilities": probabilities}, {"chosen": chosen})
        outcome.details["seconds"] = time.perf_counter() - started
        outcome.write(self.outcome_file)
        for checkpoint in self.progress.glob("checkpoint*"):
            checkpoint.unlink()

    def _learn_and_test(self, task: NetworkTask[Any]) -> Outcome:
        samples, asked = task.samples, recipes.stored(task.recipe)
        learned = task.learn(self._train, self.split, self.seed)
        about = {
            "application": task.recipe.APPLICATION,
            "classes": samples.classes,
            "positive_classes": task.positive_classes,
            "recipe": asked,
            "trained_on": samples.name,
            "synthetic": samples.synthetic,
            "pretrained": [weights_record(source) for source in task.recipe.pretrained()],
            "temperature": 1.0,
        } | learned.about
        seen = signatures.of(seen_prints(task, [self.split]))
        companions = {name: model_files.as_companion(network) for name, network in learned.companions.items()}
        if self.start:
            source = self.start.model
            if source.companions:  # they are kept as they are, with what the source says of them
                companions, about["companions"] = source.companions, source.abouts[0]["companions"]
            seen = np.concatenate([source.signatures(), seen])
            about |= {"trained_on": frozen.lineage(source, samples), "cautions": frozen.cautions(source, samples)}
            about["synthetic"] |= source.synthetic
        model_files.save(learned.network, self.model_file, about, seen, companions)

        # The test set meets the saved file, so its figures are those of the model that users get.
        outcome = tested(task, TrainedModel.open(self.model_file, type(task.recipe)), self.split)
        chosen = {key: value for key, value in about["recipe"].items() if asked[key] != value}
        outcome.details.update(history=learned.history, chosen=chosen, temperature=about["temperature"])
        outcome.details["pretrained"] = about["pretrained"]
        return outcome

    def _train(self, task: Trainable, seed: int, name: str = "") -> Learned:
        from common import runtime
        from common.training import loop

        runtime.start_afresh(seed)
        network = self.start.network(self.task.samples.classes, name == PARTNER) if self.start else task.network()
        history = loop.train(
            network,
            task.feed(self.split, seed),
            lambda network: task.validate(network, self.split),
            task.recipe,
            seed=seed,
            checkpoint=self.progress / f"checkpoint{name}.npz",
            label=f"{self.label}, {name}" if name else self.label,
        )
        return Learned(network, history)


def tested(task: NetworkTask[Any], model: TrainedModel[Any], split: Split) -> Outcome:
    """A frozen model's outcome on a split."""
    outcome = task.test(model, split)
    outcome.details.update(runtime_details(model))
    return outcome


def runtime_details(model: TrainedModel[Any]) -> dict[str, Any]:
    from common import runtime

    return {
        "parameters": model.networks[0].count_params(),
        "device": runtime.device(),
        "precision": runtime.precision(model.recipe.precision),
        "versions": runtime.versions(),
    }


def seen_prints(task: Task[Any], splits: list[Split]) -> np.ndarray:
    """The perceptual hashes of every image that these splits' models may learn from or be chosen on."""
    rows, prints = task.samples.table["row"], task.samples.prints
    only_tested = set.intersection(
        *(set(rows.iloc[split.test]) - set(rows.iloc[np.r_[split.train, split.validation]]) for split in splits)
    )
    return prints.codes[~np.isin(prints.rows, list(only_tested))]
