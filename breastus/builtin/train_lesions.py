"""Train the shipped breast model from public data: `python -m breastus.builtin.train_lesions FOLDER`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from breastus import api
from breastus.data.manifests import open_lesion_manifest
from breastus.recipes import BreastRecipe
from common.files import write_csv
from common.networks.compact import compact
from common.networks.trained import TrainedModel

SETTINGS = {"finder": True, "input_px": 112, "epochs": 28, "partner_epochs": 12}
TRAINED_ON = "BUS-BRA and BUS-UCLM"
CAUTIONS = ("The model's class noninvasive rests on four patients, so it hardly ever gives that answer.",)
SPOT_CHECK_PATIENTS = 12  # every run tests on someone


def public_rows(data: Path) -> pd.DataFrame:
    """Both data sets as one manifest. `part` deals each set's patients into fifths, from 1."""
    tables = []
    for site, name in (("BUS-BRA", "BUSBRA"), ("BUS-UCLM", "BUS-UCLM"), ("BUS-UCLM", "BUS-UCLM/normal.csv")):
        manifest = open_lesion_manifest(data / name, ("patient", "image", "label"))
        rows = manifest.rows.filter(["id", "patient", "image", "mask", "label", "pathology", "official_fold"])
        for column in set(rows) & {"image", "mask"}:
            rows[column] = [str(manifest.folder.resolve() / path) for path in rows[column]]
        tables.append(rows.assign(site=site))
    rows = pd.concat(tables, ignore_index=True).fillna("")
    uclm = rows[rows["site"] == "BUS-UCLM"]
    by_cancers = (uclm["label"] == "malignant").groupby(uclm["patient"]).sum().sort_values(kind="stable").index
    part_of = {patient: str(rank % 5 + 1) for rank, patient in enumerate(by_cancers)}
    return rows.assign(part=rows["patient"].map(part_of).fillna(rows.pop("official_fold")))


def write_manifest(path: Path, rows: pd.DataFrame, tested: Collection[str]) -> Path:
    """With these patients as the test set, and any who share an image with one of them."""
    write_csv(path, rows.drop(columns="part"))
    group_of = api.load(path, settings={"task": "malignancy"}).group_of
    groups = rows["patient"].map(lambda patient: group_of.get(patient, patient))
    is_tested = groups.isin(groups[rows["patient"].isin(tested)])
    write_csv(path, rows.drop(columns="part").assign(fold=is_tested.map({True: "test", False: "train"})))
    return path


def train(
    data: Path,
    runs: Path = Path("runs/builtin-lesions"),
    out: Path = BreastRecipe.BUILTIN,
    twin: Annotated[bool, typer.Option(help="Train the twin that gives the card's figures, and ship nothing.")] = False,
) -> None:
    """Train into the folder RUNS, going on from where it stopped, and write the model to OUT."""
    rows = public_rows(data)
    is_uclm = rows["site"] == "BUS-UCLM"
    if twin:  # parts 1 and 2 served to choose the settings
        tested = rows["patient"][(rows["part"] == "5") | (is_uclm & (rows["part"] == "4"))]
    else:
        tested = rows["patient"][~is_uclm & (rows["part"] == "5")].drop_duplicates()[:SPOT_CHECK_PATIENTS]
    name = "twin" if twin else "shipped"
    manifest = write_manifest(runs / f"{name}.csv", rows, tested)
    run = api.train(manifest, runs / name, recipe="best", settings=SETTINGS, seed=201 if twin else 202)
    out = runs / "twin.keras" if twin else out
    TrainedModel.open(run, BreastRecipe).save_as(out, trained_on=TRAINED_ON, cautions=CAUTIONS)
    compact(out)


if __name__ == "__main__":
    typer.run(train)
