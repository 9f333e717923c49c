"""Writing a run folder: claiming it, resuming in it, and finishing it."""

import json
import platform
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from common import outputs, recipes, runs
from common.data.samples import Samples
from common.data.splits import Split
from common.errors import InputError
from common.evaluation.scoring import PARTS, Outcome, Scorer
from common.files import PARTIAL, digest, exclusive, to_json, write_arrays, write_csv, write_json, write_text
from common.recipes import Recipe
from common.report.model_card import model_card
from common.runs import MODEL, PROGRESS, Run

LIBRARIES = ("lungild-breastus", "numpy", "scikit-learn", "opencv-python-headless")
# Deleted in this order, so that a folder killed half-way is never taken for a finished run.
CONTENTS = (
    "metrics.json",
    PROGRESS,
    MODEL,
    f"fold-*/{MODEL}",
    "history.csv",
    "predictions.csv",
    "other-predictions.csv",
    "pictures.npz",
    "prints.npz",
    "model-card.md",
)
# What makes two runs the same, besides the recipe, and the word for it in a message.
IDENTITY = {
    "application": "application",
    "command": "command",
    "seed": "seed",
    "folds": "folds",
    "fingerprint": "data",
    "positive_classes": "positive classes",
    "model_fingerprint": "model",
}


def describe(scorer: Scorer[Any], splits: Sequence[Split], notes: Sequence[str]) -> dict[str, Any]:
    """What `run.json` says of the recipe and the data."""
    samples = scorer.samples
    return {
        "format": runs.FORMAT,
        "application": scorer.recipe.APPLICATION,
        "recipe": recipes.stored(scorer.recipe),
        "classes": samples.classes,
        "positive_classes": scorer.positive_classes,
        "fingerprint": digest(
            samples.fingerprint,
            samples.table.drop(columns="row").to_csv(),
            samples.targets,
            *(getattr(split, part) for split in splits for part in PARTS),
        ),
        "synthetic": samples.synthetic,
        "data": {
            "name": samples.name,
            "samples": int((samples.labels >= 0).sum()),
            "patients": samples.table["patient"][samples.labels >= 0].nunique(),
            "coarsely_labelled": int(((samples.labels < 0) & samples.targets.any(axis=1)).sum()),
            "per_class": samples.counts.to_dict("index"),
            "subgroups": samples.subgroups,
        },
        "flow": _flow(samples, splits) if samples.row_patients else None,
        "folds": len(splits),
        "splits": [{"fold": split.fold} | scorer.patients(split) for split in splits],
        "notes": [*scorer.notes, *notes],
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
    }


def _flow(samples: Samples, splits: Sequence[Split]) -> dict[str, Any]:
    """What was read and what was left out, and the number of samples in each split's sets."""
    patients = set(samples.row_patients)
    return {
        "rows": len(samples.row_patients),
        "patients": len(patients),
        "rows_left_out": len(samples.row_patients) - samples.table["row"].nunique(),
        "patients_left_out": len(patients - set(samples.table["patient"])),
        "why_left_out": samples.why_left_out,
        "without_finding": int((~samples.targets.any(axis=1)).sum()),
        "samples": [{part: len(getattr(split, part)) for part in PARTS} for split in splits],
    }


@contextmanager
def claimed(
    folder: Path, info: dict[str, Any], recipe: Recipe, *, inputs: Iterable[Path], overwrite: bool
) -> Iterator[None]:
    """Hold a folder, made ready for the run that `info` describes. That same run's work in it is kept."""
    replaces = ("run.json", *CONTENTS)
    outputs.require_folder(folder, "run folder", runs.is_run, replaces=replaces, inputs=inputs, overwrite=overwrite)
    with exclusive(folder):
        for leftover in [*folder.glob(f"{PARTIAL}*"), *folder.glob(f"fold-*/{PARTIAL}*")]:
            leftover.unlink()
        if overwrite or not _holds_work(folder):
            _start_anew(folder, info)
        else:
            _require_same_run(folder, json.loads(to_json(info)), recipe)
        yield


def _holds_work(folder: Path) -> bool:
    patterns = [f"{PROGRESS}/*/*.npz", *(name for name in CONTENTS if name not in (PROGRESS, "prints.npz"))]
    return (folder / "run.json").exists() and any(any(folder.glob(pattern)) for pattern in patterns)


def _start_anew(folder: Path, info: dict[str, Any]) -> None:
    for pattern in CONTENTS:
        for path in folder.glob(pattern):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for fold in folder.glob("fold-*/"):
        if not any(fold.iterdir()):
            fold.rmdir()
    (folder / PROGRESS).mkdir()
    write_json(folder / "run.json", info)


def _require_same_run(folder: Path, info: dict[str, Any], recipe: Recipe) -> None:
    stored = runs.read_record(folder)
    in_progress = (folder / PROGRESS).exists() and not runs.is_finished(folder)
    if differences := _differences(stored, info, recipe):
        raise InputError(
            f"{folder} holds {'an unfinished' if in_progress else 'a finished'} run with other "
            f"{', '.join(differences)}. Choose another --out, or add --overwrite to replace it."
        )
    if not in_progress and (lost := runs.lost_files(folder, stored)):
        raise runs.lost_error(folder, lost)


def _differences(old: dict[str, Any], new: dict[str, Any], recipe: Recipe) -> list[str]:
    differences = [word for key, word in IDENTITY.items() if old.get(key) != new.get(key)]
    settings = recipes.defaults(recipe) | old["recipe"]
    if settings["name"] != recipe.name:
        return [*differences, f"recipe ({settings['name']})"]
    return differences + [
        f"{key} ({settings.get(key)})" for key in new["recipe"] if settings.get(key) != new["recipe"][key]
    ]


def finish(folder: Path, scorer: Scorer[Any], splits: Sequence[Split], outcomes: Sequence[Outcome]) -> None:
    """Score the folds' outcomes together, and write all that a finished run holds."""
    scores = scorer.score(splits, outcomes)
    write_csv(folder / "predictions.csv", scores.predictions)
    if scores.other_predictions is not None:
        write_csv(folder / "other-predictions.csv", scores.other_predictions)
    write_arrays(folder / "pictures.npz", scores.pictures)
    history = [
        {"fold": split.fold} | row
        for split, outcome in zip(splits, outcomes, strict=True)
        for row in outcome.details.get("history", ())
    ]
    if history:
        write_csv(folder / "history.csv", pd.DataFrame(history))

    info, first = runs.read_record(folder), outcomes[0].details
    info["versions"] |= first.get("versions", {})
    info |= {"device": first.get("device", "CPU"), "precision": first.get("precision", "float64")}
    info |= {"parameters": first.get("parameters"), "pretrained": first.get("pretrained", [])}
    info["threshold"] = scores.threshold
    for record, outcome in zip(info["splits"], outcomes, strict=True):
        kept = ("chosen", "temperature", "threshold", "seconds")
        record |= {key: outcome.details[key] for key in kept if key in outcome.details}
    write_json(folder / "run.json", info)

    figures = json.loads(to_json(scores.figures | {"synthetic": info["synthetic"], "notes": info["notes"]}))
    write_text(folder / "model-card.md", model_card(Run(folder, info, figures)))
    write_json(folder / "metrics.json", figures)
    shutil.rmtree(folder / PROGRESS, ignore_errors=True)
