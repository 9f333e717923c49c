"""Reading a run folder. `metrics.json` is written last, so a run without it is unfinished."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from common import recipes
from common.arguments import Location, as_path
from common.errors import InputError
from common.files import read_csv, read_json
from common.recipes import Paper, Recipe

FORMAT = 1
MODEL = "model.keras"
PROGRESS = ".progress"  # exists from a run's start to its end
_RECORD_KEYS = {"format", "application", "command", "recipe", "classes", "fingerprint", "splits", "models"}


@dataclass(frozen=True)
class Run:
    """A finished run. Opening one reads JSON, CSV and plain arrays, and executes nothing.

    It can be given wherever its folder can.
    """

    folder: Path
    info: dict[str, Any]
    metrics: dict[str, Any]

    @classmethod
    def open(cls, folder: Location, application: str | None = None) -> Run:
        """Open a finished run.

        Args:
            folder: The `out` of `train`, `cross_validate` or `evaluate`.
            application: If given, another application's run is refused.
        """
        folder = as_path(folder, "run")
        info = read_record(folder)
        if application and info["application"] != application:
            raise InputError(f"{folder} is a {info['application']} run, not a {application} one.")
        if not is_finished(folder):
            if (folder / PROGRESS).exists():
                raise InputError(f"{folder} is unfinished. Run its command again to resume it.")
            raise lost_error(folder, ["metrics.json"])
        metrics = read_json(folder / "metrics.json")
        if not isinstance(metrics, dict) or "synthetic" not in metrics:
            raise InputError(f"{folder / 'metrics.json'} is not this run's. Restore it from a copy.")
        return cls(folder, info, metrics)

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.info["classes"])

    @cached_property
    def recipe(self) -> Recipe:
        return stored_recipe(self.info, self.folder)

    @property
    def paper(self) -> Paper | None:
        return self.recipe.SOURCE

    @property
    def sample_noun(self) -> str:
        return self.recipe.SAMPLE_NOUN

    @property
    def threshold(self) -> float | None:
        """The stored operating point. A run of 0.2.0 has one per fold, and answers with their mean."""
        if "threshold" in self.info:
            return self.info["threshold"]
        of_folds = [split["threshold"] for split in self.info["splits"] if split.get("threshold") is not None]
        return fmean(of_folds) if of_folds else None

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The rows of `predictions.csv`. Probabilities are numbers, NaN without an answer; the rest is text."""
        table = read_csv(self.folder / "predictions.csv")
        return table.assign(**{name: table[name].replace("", "nan").astype(float) for name in self._p_columns(table)})

    @cached_property
    def scored(self) -> pd.DataFrame:
        """The predictions that the figures rest on: those with an answer, whose truth is one of the classes."""
        table = self.predictions
        if "per_class" not in self.metrics:
            return table
        answered = table[self._p_columns(table)].notna().all(axis=1)
        return table[answered & table["truth"].isin(self.classes)].reset_index(drop=True)

    def _p_columns(self, table: pd.DataFrame) -> list[str]:
        return [f"p_{name}" for name in self.classes if f"p_{name}" in table]

    @cached_property
    def history(self) -> pd.DataFrame:
        """Empty for an evaluation or a method without a network."""
        if not (self.folder / "history.csv").exists():
            return pd.DataFrame()
        table = read_csv(self.folder / "history.csv")
        return table.astype({name: float for name in table if name != "fold"})

    @property
    def model_files(self) -> list[Path]:
        """One, or one per fold: they predict as an ensemble."""
        if not self.info["models"]:
            raise InputError(f"{self.folder} holds no model. Give a run that trained a network.")
        if lost := [name for name in self.info["models"] if not (self.folder / name).is_file()]:
            raise lost_error(self.folder, lost)
        return [self.folder / name for name in self.info["models"]]


def read_record(folder: Path) -> dict[str, Any]:
    """The `run.json` of a run of ours, finished or not."""
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is no run folder: it has no run.json. Give the --out of `train` or `cv`.")
    info = read_json(folder / "run.json")
    if not isinstance(info, dict) or not info.keys() >= _RECORD_KEYS:
        raise InputError(f"{folder} is no run folder: its run.json is another program's, or a later release's.")
    if info["format"] != FORMAT:
        raise InputError(f"{folder} is not in run format {FORMAT}. If a later release wrote it, upgrade.")
    return info


def stored_recipe(record: dict[str, Any], source: Path) -> Recipe:
    """The recipe of a run or model. A setting that came after it was made takes its field's default."""
    try:
        return recipes.recipe_class(record["application"])(**record["recipe"])
    except ValueError as error:
        raise InputError(
            f"{source} has settings that are unknown here. If a later release wrote it, upgrade."
        ) from error


def is_run(folder: Path) -> bool:
    try:
        return bool(read_record(folder))
    except InputError:
        return False


def is_finished(folder: Path) -> bool:
    return (folder / "metrics.json").is_file()


def lost_files(folder: Path, info: dict[str, Any]) -> list[str]:
    """What a finished run with this record would hold, and the folder does not."""
    expected = ["metrics.json", "predictions.csv", "pictures.npz", "model-card.md", *info["models"]]
    if info["command"] != "evaluate":
        expected.append("prints.npz")
    if info["models"] and info["command"] != "calibrate":
        expected.append("history.csv")
    return [name for name in expected if not (folder / name).is_file()]


def lost_error(folder: Path, names: list[str]) -> InputError:
    return InputError(
        f"{folder} has lost {', '.join(names)}. Restore that from a copy, or run its command again with --overwrite."
    )


def find_runs(paths: list[Path]) -> list[Run]:
    """Runs given directly, and the finished ones under other folders."""
    runs = []
    for path in paths:
        folders = [record.parent for record in sorted(path.rglob("run.json"))]
        finished = [folder for folder in folders if is_finished(folder) and is_run(folder)]
        if path.is_dir() and not finished and not (path / "run.json").exists():
            raise InputError(f"{path} holds no finished run. Train one first.")
        runs += [Run.open(folder) for folder in finished or [path]]
    return runs
