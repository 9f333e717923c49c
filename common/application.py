"""What both applications can do. The commands call these methods, and so can a Python program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from common import recipes
from common.data.samples import Samples
from common.errors import InputError, unknown
from common.recipes import R
from common.runs import Run
from common.training import cross_validation, studies
from common.training.studies import Study, StudyResult
from common.training.task import Task

Location = str | Path
Settings = Mapping[str, Any] | None


@dataclass(frozen=True)
class Application(Generic[R]):
    name: str
    recipes: Mapping[str, R]
    # Reads the data for each recipe, with a trained model's classes if there is one.
    prepare: Callable[[Path, Sequence[R], tuple[str, ...] | None], list[Task[R]]]
    studies: Mapping[str, Study]

    def load(self, data: Location, *, recipe: str = "fast", settings: Settings = None) -> Samples:
        """Read a data set. What is wrong with its rows is listed in `problems`, not raised."""
        return self._task(data, recipe, settings).samples

    def train(
        self,
        data: Location,
        out: Location,
        *,
        recipe: str = "fast",
        settings: Settings = None,
        seed: int = 0,
        overwrite: bool = False,
    ) -> Run:
        """Train one model, and test it on a fifth of the patients. Calling again resumes."""
        tasks = {Path(out): self._task(data, recipe, settings)}
        return cross_validation.fit(self.name, tasks, folds=None, seed=seed, overwrite=overwrite)[0]

    def cross_validate(
        self,
        data: Location,
        out: Location,
        *,
        folds: int = 3,
        recipe: str = "fast",
        settings: Settings = None,
        seed: int = 0,
        overwrite: bool = False,
        cluster: str | None = None,
    ) -> Run:
        """Train a model per fold, and test every sample once. Calling again resumes."""
        if folds < 2:
            raise InputError(f"--folds is {folds}; cross-validation needs at least 2.")
        tasks = {Path(out): self._task(data, recipe, settings)}
        return cross_validation.fit(self.name, tasks, folds=folds, seed=seed, overwrite=overwrite, cluster=cluster)[0]

    def evaluate(self, run: Location, data: Location, out: Location, *, overwrite: bool = False) -> Run:
        """Test a run's frozen model on other data. Images that it was trained on are refused."""
        trained = Run.open(run, self.name)
        (task,) = self.prepare(Path(data), [trained.recipe(type(self.recipes["paper"]))], trained.classes)
        return cross_validation.evaluate(trained, task, Path(out), overwrite=overwrite)

    def study(
        self,
        name: str,
        data: Location,
        out: Location,
        *,
        rows: Sequence[str] = (),
        folds: int = 3,
        recipe: str = "fast",
        settings: Settings = None,
        seed: int = 0,
        overwrite: bool = False,
        cluster: str | None = None,
    ) -> StudyResult:
        """Redo one of the paper's tables: a run per row under `out`. `folds=1` uses one split, as `train` does."""
        if name not in self.studies:
            raise unknown("study", name, self.studies)
        if folds < 1:
            raise InputError(f"--folds is {folds}; a study needs at least 1.")
        study = self.studies[name]
        chosen = study.recipes(self.recipes, recipe, settings or {}, rows)
        tasks = dict(zip(chosen, self.prepare(Path(data), list(chosen.values()), None), strict=True))
        options = {"folds": folds if folds > 1 else None, "seed": seed, "overwrite": overwrite, "cluster": cluster}
        return studies.run(self.name, name, study, tasks, Path(out), options)

    def _task(self, data: Location, recipe: str, settings: Settings) -> Task[R]:
        return self.prepare(Path(data), [recipes.choose(self.recipes, recipe, settings)], None)[0]
