"""A trained model as a value of its own. Everything that predicts takes one."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from common import recipes, runs
from common.arguments import Location, as_path
from common.data import signatures
from common.errors import InputError
from common.files import digest, read_arrays
from common.networks import model_files
from common.recipes import Recipe
from common.runs import Run

if TYPE_CHECKING:
    from keras import Model

BUILTIN = "builtin"


@dataclass(frozen=True)
class TrainedModel[R: Recipe]:
    """Networks with their classes, preprocessing, operating point and provenance, and no patient id or picture.

    Calibration is inside the networks. They load on first use, so opening a model does not import Keras,
    and it is cheap to send to a worker.
    """

    name: str  # for messages
    files: tuple[Path, ...]  # one per ensemble member
    fingerprint: str  # of the files' contents
    recipe: R
    classes: tuple[str, ...]
    positive_classes: tuple[str, ...]
    threshold: float | None  # for the positive classes' summed probability
    trained_on: str
    synthetic: bool
    cautions: tuple[str, ...] = ()  # what every output of this model must say
    run_folder: Path | None = None

    @classmethod
    def open(cls, source: Location, kind: type[R]) -> TrainedModel[R]:
        """From a run folder, a model file or the word `builtin`. `kind` is the application's recipe class."""
        path = as_path(source, "run")
        if path == Path(BUILTIN) and not (path / "run.json").exists():
            if kind.BUILTIN is None:
                raise InputError(f"{kind.APPLICATION} has no built-in model. Give the --out of `train` or `cv`.")
            return replace(cls._of_file(kind.BUILTIN, kind), name="The built-in model")
        if path.is_file() or path.suffix == ".keras":
            return cls._of_file(path, kind)
        run = Run.open(path, kind.APPLICATION)
        return cls._of_run(run, run.model_files, run.threshold)

    @classmethod
    def _of_run(cls, run: Run, files: list[Path], threshold: float | None) -> TrainedModel[R]:
        answers_in = run.info.get("model", run.info)  # one calibrated on coarser labels keeps its finer classes
        return cls(
            name=str(run.folder),
            files=tuple(file.resolve() for file in files),
            fingerprint=digest(*files),
            recipe=cast(R, run.recipe),
            classes=tuple(answers_in["classes"]),
            positive_classes=tuple(answers_in["positive_classes"]),
            threshold=threshold,
            trained_on=", then ".join(filter(None, [run.info.get("trained_on"), run.info["data"]["name"]])),
            synthetic=run.info["synthetic"],
            cautions=tuple(run.info.get("cautions", ())),
            run_folder=run.folder.resolve(),
        )

    @classmethod
    def _of_file(cls, path: Path, kind: type[R]) -> TrainedModel[R]:
        about = model_files.read_about(path)
        if "application" not in about:  # 0.2.0 kept a model's provenance in its run folder alone
            for folder in path.resolve().parents[:2]:
                if runs.is_run(folder):
                    return cls._of_run(Run.open(folder, kind.APPLICATION), [path], about.get("threshold"))
            raise InputError(f"{path} is from 0.2.0, and does not say what it was trained on. Give its run folder.")
        if about["application"] != kind.APPLICATION:
            raise InputError(f"{path} is a {about['application']} model, not a {kind.APPLICATION} one.")
        return cls(
            name=str(path),
            files=(path.resolve(),),
            fingerprint=digest(path),
            recipe=cast(R, runs.stored_recipe(about, path)),
            classes=tuple(about["classes"]),
            positive_classes=tuple(about["positive_classes"]),
            threshold=about.get("threshold"),
            trained_on=about["trained_on"],
            synthetic=about["synthetic"],
            cautions=tuple(about.get("cautions", ())),
        )

    @cached_property
    def networks(self) -> list[Model]:
        return [network for file in self.files for network in model_files.load_members(file, self.recipe.precision)]

    def in_float32(self) -> list[Model]:
        """Fresh copies of the networks, to change or save."""
        return [network for file in self.files for network in model_files.load_members(file, "float32")]

    @cached_property
    def abouts(self) -> list[dict[str, Any]]:
        """Each member's `about.json`, which also holds what its application stored with it."""
        of_files = [model_files.read_about(file) for file in self.files]
        return [member for about in of_files for member in about.get("members", [about])]

    @cached_property
    def companions(self) -> dict[str, bytes]:
        """By name, for `model_files.load_companion`. An ensemble uses its first member's."""
        return model_files.read_companions(self.files[0])

    def about(self) -> dict[str, Any]:
        """What a model file must say to stand alone."""
        return {
            "application": self.recipe.APPLICATION,
            "recipe": recipes.stored(self.recipe),
            "classes": self.classes,
            "positive_classes": self.positive_classes,
            "threshold": self.threshold,
            "trained_on": self.trained_on,
            "synthetic": self.synthetic,
            "cautions": self.cautions,
        }

    def signatures(self) -> np.ndarray:
        """Of the images that it learned from or was chosen on."""
        found = [model_files.read_signatures(file) for file in self.files]
        if self.run_folder:
            found.append(signatures.of(read_arrays(self.run_folder / "prints.npz")["codes"]))
        return np.unique(np.concatenate(found), axis=0)

    @property
    def inputs(self) -> list[Path]:
        """The files that make it, which no command may write over."""
        if self.run_folder is None:
            return list(self.files)
        records = ("run.json", "metrics.json", "predictions.csv", "history.csv")
        return [*self.files, *(self.run_folder / name for name in records)]

    def save_as(self, path: Path, **changes: Any) -> None:
        """Write it as one model file, with `changes` to its `about.json`."""
        from common.networks import graphs

        networks = self.in_float32()
        if len(networks) == 1:
            network, about = networks[0], self.abouts[0]
        else:
            network, about = graphs.ensemble(networks), {"members": self.abouts}
        model_files.save(network, path, about | self.about() | changes, self.signatures(), self.companions)
