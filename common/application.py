"""What both applications can do. The commands call these methods, and so can a Python program."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from common import outputs, recipes
from common.arguments import Location, as_names, as_path, as_whole_number
from common.data.samples import Samples
from common.errors import InputError, unknown
from common.files import read_json
from common.networks.export import export
from common.networks.trained import TrainedModel
from common.recipes import Recipe
from common.runs import Run
from common.training import cross_validation, fine_tuning, recalibration, studies
from common.training.studies import Study, StudyResult
from common.training.task import ClassifierTask, Task

Settings = Mapping[str, Any] | None
Names = str | Iterable[str]


class Prepare[R: Recipe](Protocol):
    """Reads the data for each recipe, in the classes of a trained `model` if there is one. `keep` names columns."""

    def __call__(
        self, data: Path, recipes: Sequence[R], model: TrainedModel[R] | None = None, keep: Sequence[str] = ()
    ) -> list[Task[R]]: ...


@dataclass(frozen=True)
class Application[R: Recipe]:
    kind: type[R]
    recipes: Mapping[str, R]
    prepare: Prepare[R]
    studies: Mapping[str, Study]

    def load(self, data: Location, *, recipe: str = "fast", settings: Settings = None, keep: Names = ()) -> Samples:
        """Read a data set. What is wrong with its rows is listed in `problems`, not raised.

        Args:
            data: A manifest, a folder holding `manifest.csv`, or a published layout.
            recipe: "fast", "best" or "paper".
            settings: Changes to the recipe, by field name. One that has no effect is refused.
            keep: Further manifest columns that may reach the outputs.
        """
        return self._task(data, recipe, settings, keep).samples

    def train(
        self,
        data: Location,
        out: Location,
        *,
        recipe: str | None = None,
        settings: Settings = None,
        seed: int = 0,
        start_from: Location | None = None,
        keep: Names = (),
        overwrite: bool = False,
    ) -> Run:
        """Train one model, and test it on a fifth of the patients. Calling again resumes.

        Args:
            data: A manifest, a folder holding `manifest.csv`, or a published layout.
            out: The run folder to write.
            recipe: "fast" (the default), "best" or "paper".
            settings: Changes to the recipe, by field name. One that has no effect is refused.
            seed: Fixes the split, the initial weights and the augmentation.
            start_from: A trained model to fine-tune, in place of a recipe: as `run` in `evaluate`.
            keep: Further manifest columns that may reach the outputs.
            overwrite: Train anew, whatever `out` holds.
        """
        return self._fit(data, out, recipe, settings, start_from, keep, folds=None, seed=seed, overwrite=overwrite)

    def cross_validate(
        self,
        data: Location,
        out: Location,
        *,
        folds: int = 3,
        recipe: str | None = None,
        settings: Settings = None,
        seed: int = 0,
        start_from: Location | None = None,
        keep: Names = (),
        overwrite: bool = False,
        cluster: str | None = None,
    ) -> Run:
        """Train a model per fold, and test every sample once. Calling again resumes.

        Args:
            data: A manifest, a folder holding `manifest.csv`, or a published layout.
            out: The run folder to write.
            folds: How many, by patient. The data's `fold` column and the setting `fold_by` take precedence.
            recipe: "fast" (the default), "best" or "paper".
            settings: Changes to the recipe, by field name. One that has no effect is refused.
            seed: Fixes the folds, the initial weights and the augmentation.
            start_from: A trained model to fine-tune, in place of a recipe: as `run` in `evaluate`.
            keep: Further manifest columns that may reach the outputs.
            overwrite: Train anew, whatever `out` holds.
            cluster: The address of a Dask scheduler, whose workers then train the folds.
        """
        options = {"folds": as_whole_number(folds, "--folds", 2), "seed": seed, "cluster": cluster}
        return self._fit(data, out, recipe, settings, start_from, keep, overwrite=overwrite, **options)

    def evaluate(
        self, run: Location, data: Location, out: Location, *, keep: Names = (), overwrite: bool = False
    ) -> Run:
        """Test a frozen model on other data. Images that it was trained on are refused.

        Args:
            run: A `Run`, a run folder, a model file, or "builtin".
            data: A manifest, a folder holding `manifest.csv`, or a published layout.
            out: The run folder to write.
            keep: Further manifest columns that may reach the outputs.
            overwrite: Test anew, whatever `out` holds.
        """
        model, task = self._frozen(run, data, keep)
        return cross_validation.evaluate(model, task, as_path(out, "out"), overwrite=overwrite)

    def calibrate(
        self, run: Location, data: Location, out: Location, *, keep: Names = (), overwrite: bool = False
    ) -> Run:
        """Refit a model's calibration and threshold to other data, and keep its networks.

        Args:
            run: A `Run`, a run folder, a model file, or "builtin".
            data: Labelled data that it was not trained on, in its classes.
            out: The run folder to write, which then serves as a model.
            keep: Further manifest columns that may reach the outputs.
            overwrite: Calibrate anew, whatever `out` holds.
        """
        model, task = self._frozen(run, data, keep)
        return recalibration.recalibrate(model, task, as_path(out, "out"), overwrite=overwrite)

    def export(self, run: Location, out: Location, *, overwrite: bool = False) -> Path:
        """Write a model as one file that holds no patient id or picture, and return its path.

        Args:
            run: A `Run`, a run folder, a model file, or "builtin".
            out: A `.keras` file, which every command takes as a model; or an `.onnx` file, for other runtimes.
            overwrite: Replace a file that `export` did not write.
        """
        export(TrainedModel.open(run, self.kind), as_path(out, "out"), overwrite=overwrite)
        return Path(out)

    def study(
        self,
        name: str,
        data: Location,
        out: Location,
        *,
        rows: Names = (),
        folds: int = 3,
        recipe: str = "fast",
        settings: Settings = None,
        seed: int = 0,
        keep: Names = (),
        overwrite: bool = False,
        cluster: str | None = None,
    ) -> StudyResult:
        """Redo one of the paper's tables, with a run per row. Calling again resumes.

        Args:
            name: The study. A wrong name lists them all.
            data: A manifest, a folder holding `manifest.csv`, or a published layout.
            out: The folder for the table and the rows' run folders.
            rows: Only these rows; by default all.
            folds: How many, by patient. 1 uses the one split of `train`.
            recipe: The recipe that the rows vary: "fast", "best" or "paper".
            settings: Changes to all rows by field name, or to one as "row.field".
            seed: Fixes the folds, which all rows share, the initial weights and the augmentation.
            keep: Further manifest columns that may reach the outputs.
            overwrite: Train the chosen rows anew, whatever `out` holds.
            cluster: The address of a Dask scheduler, whose workers then train the folds.
        """
        if name not in self.studies:
            raise unknown("study", name, self.studies)
        study, out, settings = self.studies[name], as_path(out, "out"), _checked(settings)
        folds = as_whole_number(folds, "--folds", 1)
        chosen = study.recipes(self.recipes, recipe, settings, as_names(rows))
        for setting in settings:
            row, _, key = setting.rpartition(".")
            affected = [result for name, result in chosen.items() if row in ("", name)]
            recipes.require_effect(key, self.recipes[recipe], affected)
        tasks = dict(zip(chosen, self._tasks(data, list(chosen.values()), keep), strict=True))
        inputs = {path for task in tasks.values() for path in task.samples.inputs}
        is_ours = partial(_holds_study, name)
        for file in (out / "study.json", out / "study.csv"):
            outputs.require_file(file, f"record of the study {name}", is_ours, inputs=inputs, overwrite=overwrite)
        options = {"folds": folds if folds > 1 else None, "seed": seed, "overwrite": overwrite, "cluster": cluster}
        return studies.run(self.kind.APPLICATION, name, study, tasks, out, options)

    def _fit(
        self,
        data: Location,
        out: Location,
        recipe: str | None,
        settings: Settings,
        start_from: Location | None,
        keep: Names,
        **options: Any,
    ) -> Run:
        out = as_path(out, "out")
        if start_from is None:
            return cross_validation.fit({out: self._task(data, recipe or "fast", settings, keep)}, **options)[0]
        if recipe:
            raise InputError("--from brings its own recipe. Leave out --recipe, and change the schedule with --set.")
        source = TrainedModel.open(start_from, self.kind)
        (task,) = self._tasks(data, [fine_tuning.recipe_for(source.recipe, _checked(settings))], keep)
        return cross_validation.fit({out: task}, source=source, **options)[0]

    def _frozen(self, run: Location, data: Location, keep: Names) -> tuple[TrainedModel[R], ClassifierTask[R]]:
        model = TrainedModel.open(run, self.kind)
        (task,) = self.prepare(as_path(data, "data"), [model.recipe], model, as_names(keep))
        assert isinstance(task, ClassifierTask)  # as its recipe made a model
        return model, task

    def _task(self, data: Location, name: str, settings: Settings, keep: Names) -> Task[R]:
        recipe = recipes.choose(self.recipes, name, _checked(settings))
        for key in settings or ():
            recipes.require_effect(key, self.recipes[name], [recipe])
        return self._tasks(data, [recipe], keep)[0]

    def _tasks(self, data: Location, chosen: list[R], keep: Names) -> list[Task[R]]:
        # The column that makes the folds names them in every output, so asking for it keeps it.
        fold_columns = [recipe.fold_by for recipe in chosen if recipe.fold_by]
        return self.prepare(as_path(data, "data"), chosen, None, [*as_names(keep), *dict.fromkeys(fold_columns)])


def _holds_study(name: str, file: Path) -> bool:
    record = read_json(file.with_name("study.json"))
    return isinstance(record, dict) and record.get("name") == name and {"reference", "rows"} <= record.keys()


def _checked(settings: Settings) -> Mapping[str, Any]:
    if settings is not None and not isinstance(settings, Mapping):
        raise InputError(f"settings is of type {type(settings).__name__}; it must be a dict, as {{'epochs': 20}}.")
    return settings or {}
