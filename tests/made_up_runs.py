"""Run folders with made-up predictions, on the record of a released run, so that nothing is trained."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from common.evaluation import metrics
from common.files import write_arrays, write_csv, write_json, write_text
from common.runs import Run

RELEASED = Path(__file__).parent / "released/format-1.zip"


def predictions(truth, probabilities, patients, classes):
    table = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes])
    ids = [f"sample{index:05}" for index in range(len(table))]
    return table.assign(
        id=ids, patient=[f"p{patient}" for patient in patients], fold="1", truth=np.array(list(classes))[truth]
    )


def noisy(truth, patients, classes, skill, seed):
    """Predictions whose true class's logit is `skill` standard deviations above the others."""
    logits = skill * np.eye(len(classes))[truth] + np.random.default_rng(seed).normal(size=(len(truth), len(classes)))
    return predictions(truth, softmax(logits, axis=1), patients, classes)


def made_up_run(folder, table, *, positive=(), subgroups=(), info=None, figures=None):
    """A breast run if there are `positive` classes, and else a lung run. `info` and `figures` replace keys."""
    classes = tuple(column.removeprefix("p_") for column in table if column.startswith("p_"))
    with zipfile.ZipFile(RELEASED) as archive:
        record = json.loads(archive.read("breast/run.json" if positive else "lung-unet/run.json"))
    summary = metrics.summarise(table, classes, positive)
    record |= {"classes": classes, "positive_classes": positive, "notes": [], "models": [], "folds": 1} | (info or {})
    counts = {name: {key: summary["per_class"][name][key] for key in ("samples", "patients")} for name in classes}
    record["data"] |= {"per_class": counts, "subgroups": subgroups}
    folder.mkdir(parents=True)
    write_json(folder / "run.json", record)
    write_csv(folder / "predictions.csv", table)
    write_arrays(folder / "pictures.npz", {name: np.zeros(0) for name in ("mistakes", "ids", "kernels")})
    write_arrays(folder / "prints.npz", {"codes": np.zeros(0)})
    write_text(folder / "model-card.md", "")
    write_json(folder / "metrics.json", summary | {"synthetic": True, "notes": []} | (figures or {}))
    return Run.open(folder)
