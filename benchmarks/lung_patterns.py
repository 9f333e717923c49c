"""The figures of docs/lung-patterns.md, from the public sets.

python benchmarks/lung_patterns.py left-out DATA OUT 101 102 103 104 105
python benchmarks/lung_patterns.py shipped DATA
"""

from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import typer

from common.evaluation import agreement, metrics
from common.loaders.geometry import Scan, to_hu
from common.loaders.scans import read_scan
from common.networks.trained import TrainedModel
from lungild import api
from lungild.builtin.train_patterns import healthy_chests, write_manifest
from lungild.data import healthy
from lungild.lungs import finding
from lungild.patterns import mappers
from lungild.recipes import BEST, LungRecipe

DISEASES = ["ground_glass", "consolidation"]
TEST_SCANS = ("siemens-8mm", "siemens-8mm-sharp.nii.gz", "ricord-hrct", "lung1-002/ct")
app = typer.Typer(add_completion=False)


def sharpened(scan: Scan) -> Scan:
    """An unsharp mask that doubles detail finer than 1 mm."""
    sigma = 1 / scan.grid.spacing_mm[0]
    return replace(scan, hu=to_hu(np.stack([2 * hu - cv2.GaussianBlur(hu, (0, 0), sigma) for hu in scan.hu * 1.0])))


def averaged_to_5_mm(scan: Scan) -> Scan:
    count = round(5 / scan.grid.gaps_mm.mean())

    def averaged(array: np.ndarray) -> np.ndarray:
        return array[: len(array) // count * count].reshape(-1, count, *array.shape[1:]).mean(axis=1)

    grid = replace(scan.grid, origins_mm=averaged(scan.grid.origins_mm), thickness_mm=5)
    return replace(scan, hu=to_hu(averaged(scan.hu)), grid=grid)


@cache
def with_lungs(path: Path, version: str = "as is") -> tuple[Scan, np.ndarray]:
    scan = read_scan(path)
    if version != "as is":
        scan = {"sharpened": sharpened, "5 mm": averaged_to_5_mm}[version](scan)
    return scan, finding.segment(scan) > 0


def percentages(model: TrainedModel[LungRecipe], scan: Scan, lung: np.ndarray) -> dict[str, float]:
    """Each disease's share of the lung, their sum, and their sum with masses and collapse aside."""
    mapper, spacing = mappers.mapper(model.networks, model.recipe), scan.grid.spacing_mm
    whole, clear = np.zeros((2, len(model.classes)))
    for index in np.flatnonzero(lung.any(axis=(1, 2))):
        labels = mapper(scan.hu[index], lung[index], spacing).argmax(axis=1)
        is_clear = ~healthy.opacities(scan.hu[index], lung[index], spacing)[lung[index]]
        whole += np.bincount(labels, minlength=len(whole)) * scan.grid.voxel_ml[index]
        clear += np.bincount(labels[is_clear], minlength=len(whole)) * scan.grid.voxel_ml[index]
    diseases = [model.classes.index(name) for name in DISEASES]
    return dict(zip(DISEASES, 100 * whole[diseases] / whole.sum(), strict=True)) | {
        "disease": 100 * whole[diseases].sum() / whole.sum(),
        "masses_aside": 100 * clear[diseases].sum() / clear.sum(),
    }


def figures_of_seed(data: Path, out: Path, seed: int, disease_odds: float) -> dict[str, float]:
    manifest = write_manifest(data, out / "data")
    settings = {"disease_odds": disease_odds}
    run = api.cross_validate(manifest, out / f"seed-{seed}", recipe="best", settings=settings, seed=seed)
    (task,) = api.APPLICATION.prepare(manifest, [BEST])
    chests, medseg = healthy_chests(data), set(pd.read_csv(data / "medseg/manifest.csv")["patient"])
    pixels, figures = {}, {}
    for split, file in zip(task.splits(run.info["folds"], seed), run.model_files, strict=True):
        model = TrainedModel.open(file, LungRecipe)
        tested = task.test(model, split).details["pixels"]
        pixels |= {patient: counts for patient, counts in tested.items() if patient in medseg}
        for patient in tested.keys() & chests.keys():
            found = percentages(model, *with_lungs(chests[patient]))
            figures |= {f"{patient}, {key}": found[key] for key in ("disease", "masses_aside")}
            for version in ("5 mm", "sharpened") if patient == "rider-thin" else ():
                changed = percentages(model, *with_lungs(chests[patient], version))
                figures |= {f"{patient}, {version}, change in {name}": changed[name] - found[name] for name in DISEASES}

    dice = metrics.summarise_dice(np.array(list(pixels.values())), run.classes)["dice"]
    errors = agreement.summarise(pixels, run.classes)
    for name in DISEASES:
        low, high = errors[name]["limits_of_agreement"]
        of_class = {"Dice": dice[name], "bias": errors[name]["bias"], "limit, lower": low, "limit, upper": high}
        figures |= {f"medseg, {name}, {key}": value for key, value in of_class.items()}
    return figures


@app.command()
def left_out(data: Path, out: Path, seeds: list[int], disease_odds: float = BEST.disease_odds) -> None:
    """Cross-validate `best` on the shipped model's data. Each figure is of patients that a fold never saw."""
    table = pd.DataFrame({seed: figures_of_seed(data, out, seed, disease_odds) for seed in seeds}).sort_index()
    print(table.join(table.agg(["mean", "min", "max"], axis=1)).round(3).to_string())


@app.command()
def shipped(data: Path, model: str = "builtin") -> None:
    """Map the scans that the model never saw, and the healthy chests that it learned from."""
    trained = TrainedModel.open(model, LungRecipe)
    scans = [(data / "ct" / name, "as is") for name in TEST_SCANS]
    scans += [(data / "ct" / name, "sharpened") for name in ("siemens-8mm", "ricord-hrct", "lung1-002/ct")]
    scans += [(data / "ct/lung1-002/ct", "5 mm"), *((path, "as is") for path in healthy_chests(data).values())]
    scans += [(data / "ct/rider-thin.nii.gz", version) for version in ("5 mm", "sharpened")]
    rows = {(str(path.relative_to(data)), how): percentages(trained, *with_lungs(path, how)) for path, how in scans}
    print(pd.DataFrame(rows).T.sort_index().round(2).to_string())


if __name__ == "__main__":
    app()
