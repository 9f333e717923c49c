"""From the folds' results to a finished run folder."""

import platform
import shutil
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from common import recipes, runs
from common.data.splits import Split
from common.evaluation import metrics
from common.files import digest, read_csv, read_json, write_arrays, write_csv, write_json, write_text
from common.report.prose import model_card
from common.training.one_fold import FoldResult
from common.training.task import Task

MISTAKES = 12
LIBRARIES = ("lungild-breastus", "numpy", "scikit-learn", "opencv-python-headless")


def describe(task: Task[Any], splits: Sequence[Split], notes: Sequence[str]) -> dict[str, Any]:
    """What `run.json` says of the recipe and the data."""
    samples = task.samples
    parts = ("train", "validation", "test")
    return {
        "recipe": recipes.stored(task.recipe),
        "classes": samples.classes,
        "positive_classes": task.positive_classes,
        "fingerprint": digest(
            samples.fingerprint,
            samples.table.drop(columns="row").to_csv(),
            samples.targets,
            *(getattr(split, part) for split in splits for part in parts),
        ),
        "synthetic": samples.synthetic,
        "data": {
            "name": samples.name,
            "samples": int((samples.labels >= 0).sum()),
            "patients": samples.table["patient"][samples.labels >= 0].nunique(),
            "coarsely_labelled": int((samples.labels < 0).sum()),
            "per_class": samples.counts.to_dict("index"),
            "subgroups": samples.subgroups,
        },
        "splits": [
            {"fold": split.fold}
            | {part: sorted(set(samples.table["patient"].iloc[getattr(split, part)])) for part in parts}
            for split in splits
        ],
        "notes": [*task.notes, *notes],
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
    }


def finish(folder: Path, task: Task[Any], splits: Sequence[Split], results: Sequence[FoldResult]) -> None:
    samples, classes = task.samples, task.samples.classes
    tested = np.concatenate([split.test for split in splits])
    probabilities = np.concatenate([result.probabilities for result in results]).astype(float)
    table = samples.table.iloc[tested].reset_index(drop=True)
    table.insert(2, "fold", [split.fold for split in splits for _ in split.test])
    scores = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes])
    table = pd.concat([table[["id", "patient", "fold", "truth"]], scores, table[samples.subgroups]], axis=1)
    write_csv(folder / "predictions.csv", table.iloc[np.argsort(tested)])

    details = [result.details for result in results]
    history = [{"fold": s.fold} | row for s, own in zip(splits, details, strict=True) for row in own.get("history", ())]
    if history:
        write_csv(folder / "history.csv", pd.DataFrame(history))
    worst = _worst_mistakes(table, probabilities, samples.labels[tested])
    pictures = np.array([task.picture(index) for index in tested[worst]], np.uint8)
    ids = table["id"].to_numpy(str)[worst]
    write_arrays(folder / "pictures.npz", {"mistakes": pictures, "ids": ids, "kernels": results[0].kernels})

    info = read_json(folder / "run.json")
    info["versions"] |= details[0].get("versions", {})
    info |= {"device": details[0].get("device", "CPU"), "precision": details[0].get("precision", "float64")}
    info["parameters"] = details[0].get("parameters")
    info["models"] = [name for name in info["models"] if (folder / name).exists()]
    for record, own in zip(info["splits"], details, strict=True):
        record |= {key: own[key] for key in ("chosen", "temperature", "threshold", "seconds") if key in own}
    write_json(folder / "run.json", info)

    # Scored from the file, so that anyone who recomputes a figure gets the same.
    figures = metrics.summarise(read_csv(folder / "predictions.csv"), classes, task.positive_classes)
    for name in details[0].get("less_input", ()):
        reduced = table.copy()
        reduced[scores.columns] = np.concatenate([own["less_input"][name] for own in details])
        summary = metrics.summarise(reduced, classes, task.positive_classes)
        figures.setdefault("less_input", {})[name] = {k: summary[k] for k in ("auc", "accuracy", "ece", "intervals")}
    if pixels := [counts for own in details for counts in own.get("pixels", {}).values()]:
        figures |= metrics.summarise_dice(np.array(pixels), classes)
    if all(own.get("threshold") is not None for own in details):
        thresholds = np.repeat([own["threshold"] for own in details], [len(split.test) for split in splits])
        positive = np.isin(classes, task.positive_classes)
        called = probabilities[:, positive].sum(axis=1) >= thresholds
        reached = metrics.rates(metrics.confusion(positive[samples.labels[tested]], called, 2))
        figures["operating_point"] = {name: float(reached[name][1]) for name in ("sensitivity", "specificity")}
    figures |= {"synthetic": info["synthetic"], "notes": info["notes"]}
    write_text(folder / "model-card.md", model_card(runs.Run(folder, info, figures)))
    write_json(folder / "metrics.json", figures)
    shutil.rmtree(folder / runs.PROGRESS, ignore_errors=True)


def _worst_mistakes(table: pd.DataFrame, probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The most confident wrong answers: at most two a patient, and taking the classes in turn."""
    wrong = table.assign(truth=truth, sure=probabilities.max(axis=1))[probabilities.argmax(axis=1) != truth]
    wrong = wrong.sort_values("sure", ascending=False).groupby("patient").head(2)
    return wrong.groupby("truth").cumcount().sort_values(kind="stable").index[:MISTAKES].to_numpy(int)
