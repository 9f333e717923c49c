"""Train the shipped pattern model from public data: `python -m lungild.builtin.train_patterns FOLDER`."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import typer

from common.files import write_text
from common.loaders.tables import read_table
from common.networks.trained import TrainedModel
from lungild import api
from lungild.data.annotated import PICTURE_COLUMNS
from lungild.data.healthy import HEALTHY
from lungild.recipes import LungRecipe

# `best` for three times as long, and slower to call lung diseased. Of three epochs, only the last can be kept.
SETTINGS = {"epochs": 3, "per_class": 4000, "healthy_share": 0.35, "disease_odds": 1, "calibrate": False}
# Model-labelled from the pictures: the slices that show lung, and no opacity.
CLEAR_TCGA = (
    *(0, 1, 3, 4, 5, 7, 8, 9, 11, 15, 18, 20, 21, 23, 24, 32, 35, 36),
    *(38, 40, 44, 46, 49, 54, 58, 59, 60, 67, 69, 75, 81, 88, 90),
)
# Every run has a validation and a test set. One clear slice each leaves all labelled disease to learn from.
TOKEN_FOLDS = {"TCGA-17-Z034": "val", "TCGA-17-Z011": "test"}
CAUTIONS = (
    "The built-in model knows healthy lung, ground glass and consolidation only. It has not learned fibrosis: "
    "it reads reticulation and honeycombing as one of those three, so it can neither find nor exclude fibrosis.",
    "It learned disease from 82 slices of 35 patients with COVID-19. It reads tumours and collapse as consolidation, "
    "and may miss faint, even ground glass.",
)


def write_manifest(data: Path, folder: Path, folds: Mapping[str, str] | None = None) -> Path:
    """MedSeg's labelled slices and the healthy scans, as one data set. With `folds`, all other patients train."""
    data = data.resolve()
    medseg = read_table(data / "medseg/manifest.csv", ("patient", "image", "labels", "lungs", *PICTURE_COLUMNS))
    for column in ("image", "labels", "lungs"):
        medseg[column] = [str(data / "medseg" / name) for name in medseg[column]]

    tcga = read_table(data / "ct/tcga/manifest.csv", ("patient", "image", *PICTURE_COLUMNS))
    is_clear = tcga["image"].isin([f"slice{number:03}.png" for number in CLEAR_TCGA])
    tcga = tcga.loc[is_clear, ["patient", "image", *PICTURE_COLUMNS]]
    tcga["image"] = [str(data / "ct/tcga" / name) for name in tcga["image"]]

    scans = healthy_chests(data)
    chests = pd.DataFrame({"patient": list(scans), "image": [str(path) for path in scans.values()]})
    table = pd.concat([medseg, chests.assign(labels=HEALTHY), tcga.assign(labels=HEALTHY)])
    if folds is not None:
        table["fold"] = [folds.get(patient, "train") for patient in table["patient"]]
    write_text(folder / "manifest.csv", table.to_csv(index=False))
    write_text(folder / "classes.csv", (data / "medseg/classes.csv").read_text())
    return folder


def healthy_chests(data: Path) -> dict[str, Path]:
    """The whole scans without diffuse disease, by patient."""
    lctsc = {f"s1-{number}": data / f"lctsc/s1-{number}.nii.gz" for number in (101, 103, 104, 202, 203)}
    return lctsc | {"rider-thin": data / "ct/rider-thin.nii.gz"}


def train(data: Path, run: Path = Path("runs/builtin-patterns"), out: Path = LungRecipe.BUILTIN) -> None:
    """Train into the folder RUN, going on from where it stopped, and write the model to OUT."""
    manifest = write_manifest(data, run.with_name(f"{run.name}-data"), TOKEN_FOLDS)
    api.train(manifest, run, recipe="best", settings=SETTINGS)
    TrainedModel.open(run, LungRecipe).save_as(out, cautions=CAUTIONS, trained_on="MedSeg, LCTSC, RIDER and TCGA")


if __name__ == "__main__":
    typer.run(train)
