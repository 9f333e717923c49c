"""The run folder. `metrics.json` is written last, so a run is finished exactly when that exists."""

import json
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from common.errors import InputError
from common.files import PARTIAL, read_csv, read_json, to_json, write_json
from common.recipes import R, Recipe, defaults

FORMAT = 1
MODEL = "model.keras"
PROGRESS = ".progress"
# Deleted in this order, so that a folder killed half-way is an unfinished run and never a false one.
CONTENTS = (
    "metrics.json",
    PROGRESS,
    MODEL,
    "fold-*/" + MODEL,
    "history.csv",
    "predictions.csv",
    "pictures.npz",
    "prints.npz",
    "model-card.md",
)
IDENTITY = ("application", "command", "recipe", "seed", "folds", "fingerprint", "model_fingerprint")


@dataclass(frozen=True)
class Run:
    """A finished run. Opening one reads JSON, CSV and plain arrays, and executes nothing."""

    folder: Path
    info: dict[str, Any]
    metrics: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path, application: str | None = None) -> "Run":
        folder = Path(folder)
        if not (folder / "run.json").is_file():
            raise InputError(f"{folder} is no run folder: it has no run.json. Give the --out of `train` or `cv`.")
        info = read_json(folder / "run.json")
        if not isinstance(info, dict) or info.get("format") != FORMAT:
            raise InputError(f"{folder} is not in run format {FORMAT}. If a later release wrote it, upgrade.")
        if application and info["application"] != application:
            raise InputError(f"{folder} is a {info['application']} run, not a {application} one.")
        if not is_finished(folder):
            raise InputError(f"{folder} is unfinished. Run its command again to resume it.")
        return cls(folder, info, read_json(folder / "metrics.json"))

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.info["classes"])

    def recipe(self, kind: type[R]) -> R:
        """A setting that came after the run was made takes its field's default."""
        return kind(**self.info["recipe"])

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return read_csv(self.folder / "predictions.csv").astype({f"p_{name}": float for name in self.classes})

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
        return [self.folder / name for name in self.info["models"]]


def is_finished(folder: Path) -> bool:
    return (folder / "metrics.json").is_file()


def find_runs(paths: list[Path]) -> list[Run]:
    """Runs given directly, and the finished ones under other folders."""
    runs = []
    for path in paths:
        below = [file.parent for file in sorted(path.rglob("run.json")) if is_finished(file.parent)]
        if path.is_dir() and not below and not (path / "run.json").exists():
            raise InputError(f"{path} holds no finished run. Train one first.")
        runs += [Run.open(folder) for folder in below or [path]]
    return runs


def begin(folder: Path, info: dict[str, Any], recipe: Recipe, overwrite: bool) -> None:
    """Make a held folder ready for the run that `info` describes, keeping the progress of that same run."""
    info = json.loads(to_json({"format": FORMAT} | info))
    record = folder / "run.json"
    for pattern in (f"{PARTIAL}*", f"fold-*/{PARTIAL}*"):
        for leftover in folder.glob(pattern):
            leftover.unlink()
    if not record.exists():
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(f"{folder} holds files and is no run folder. Choose an empty --out.")
    elif not overwrite and (is_finished(folder) or any((folder / PROGRESS).rglob("*.npz"))):
        if differences := _differences(read_json(record), info, recipe):
            state = "a finished" if is_finished(folder) else "an unfinished"
            raise InputError(
                f"{folder} holds {state} run with other {', '.join(differences)}. "
                "Choose another --out, or add --overwrite to replace it."
            )
        return
    for pattern in CONTENTS:
        for path in folder.glob(pattern):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for fold in folder.glob("fold-*/"):
        if not any(fold.iterdir()):
            fold.rmdir()
    write_json(record, info)


def _differences(old: dict[str, Any], new: dict[str, Any], recipe: Recipe) -> list[str]:
    words = {"fingerprint": "data", "model_fingerprint": "model"}
    found = [words.get(key, key) for key in IDENTITY if key != "recipe" and old.get(key) != new.get(key)]
    was = defaults(recipe) | old.get("recipe", {})
    settings = [f"{key} ({was.get(key)})" for key, value in new["recipe"].items() if was.get(key) != value]
    return found + ([f"recipe ({was.get('name')})"] if was.get("name") != new["recipe"]["name"] else settings)
