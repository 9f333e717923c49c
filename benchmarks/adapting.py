"""Fine-tuning against training from scratch, on a little real data: python benchmarks/adapting.py lung|breast DATA OUT

DATA is the folder of public data. Each seed draws other patients to learn from, and both ways are tested on the rest.
The lung source is `best` trained on 20 of medseg's patients, as the built-in model has learned from all of them.
"""

import shutil
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import breastus.api
import lungild.api

SEEDS = (11, 12, 13)
SOURCE_PATIENTS, NEW_PATIENTS, NEW_LESIONS = 20, 5, 100


def manifest(folder):
    table = pd.read_csv(folder / "manifest.csv", dtype=str, keep_default_na=False)
    for column in {"image", "mask", "labels", "lungs"} & set(table):
        table[column] = f"{folder.resolve()}/" + table[column]
    return table


def saved(table, folder, classes=None):
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(folder / "manifest.csv", index=False)
    if classes:
        shutil.copyfile(classes, folder / "classes.csv")
    return folder


def with_folds(table, learners):
    return table.assign(fold=np.where(table["patient"].isin(learners), "train", "test"))


def lung(data, out):
    table, classes = manifest(data / "medseg"), data / "medseg/classes.csv"
    patients = np.random.default_rng(0).permutation(table["patient"].unique())
    known = table["patient"].isin(patients[:SOURCE_PATIENTS])
    # `train` needs someone to test on, so two of the 20 serve for that.
    first = saved(with_folds(table[known], patients[2:SOURCE_PATIENTS]), out / "source-data", classes)
    source = lungild.api.train(first, out / "source", recipe="best")
    for seed in SEEDS:
        learners = np.random.default_rng(seed).choice(patients[SOURCE_PATIENTS:], NEW_PATIENTS, replace=False)
        new = saved(with_folds(table[~known], learners), out / f"data-{seed}", classes)
        yield from compared(lungild.api, source, new, out, seed, {})


def breast(data, out):
    settings = {"task": "malignancy"}
    source = breastus.api.train(data / "BUSBRA", out / "source", recipe="best", settings=settings)
    table = manifest(data / "BUS-UCLM")
    # Patients who share an image count as one.
    table["patient"] = table["patient"].replace(breastus.api.load(data / "BUS-UCLM", settings=settings).group_of)
    for seed in SEEDS:
        lesions = table["patient"].value_counts().sort_index().sample(frac=1, random_state=seed)
        new = saved(with_folds(table, lesions.index[lesions.cumsum() <= NEW_LESIONS]), out / f"data-{seed}")
        yield from compared(breastus.api, source, new, out, seed, settings)


def compared(api, source, data, out, seed, settings):
    table, classes = pd.read_csv(data / "manifest.csv", dtype=str), next(data.glob("classes.csv"), None)
    tested = saved(table[table["fold"] == "test"], out / f"test-{seed}", classes)
    ways = {
        "the source unchanged": partial(api.evaluate, source, tested),
        "fine-tuned": partial(api.train, data, start_from=source, settings=settings, seed=seed),
        "from scratch": partial(api.train, data, recipe="best", settings=settings, seed=seed),
    }
    for way, call in ways.items():
        started = time.perf_counter()
        run = call(out / f"{way}-{seed}")
        figures = {key: run.metrics[key] for key in ("f_avg", "auc")} | run.metrics.get("dice", {})
        yield {"way": way, "seed": seed, **figures, "seconds": time.perf_counter() - started}


if __name__ == "__main__":
    rows = pd.DataFrame({"lung": lung, "breast": breast}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3])))
    print(rows.round(3).to_string(index=False))
    print(rows.drop(columns="seed").groupby("way").mean().round(3).to_string())
