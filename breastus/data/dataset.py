"""A manifest of lesions as samples for one task."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from breastus import labels
from breastus.data import layouts
from breastus.labels import HISTOLOGY, MALIGNANCY, Diagnosis
from breastus.lesions import shape
from breastus.lesions.regions import BOX_COLUMNS, lesion_of_row, stored_px
from breastus.recipes import BreastRecipe
from common.data.duplicates import Prints, image_print
from common.data.samples import Samples, gather
from common.errors import InputError
from common.files import digest
from common.loaders.manifests import Manifest, Row, open_manifest
from common.loaders.tables import canonical

COLUMNS = ("image", "label", "pathology", "mask", "frame", *BOX_COLUMNS)


@dataclass(frozen=True, eq=False)
class Lesions:
    """Per sample."""

    regions: np.ndarray  # (n, side, side) uint8, with slack
    measures: np.ndarray  # (n, shape.MEASURES); NaN without an outline
    masks: np.ndarray  # like `regions`, and only for the hand-crafted features
    histologies: np.ndarray  # (n, histology) targets of a second head; no columns without one
    malignant_classes: list[str]


@dataclass(frozen=True, eq=False)
class _Reading:
    diagnosis: Diagnosis
    region: np.ndarray
    measures: np.ndarray
    mask: np.ndarray | None
    prints: list[np.ndarray]


def read_lesions(
    data: Path, recipe: BreastRecipe, classes: tuple[str, ...] | None = None, keep: Sequence[str] = ()
) -> tuple[Samples, Lesions]:
    """`classes` are a trained model's; without them they come from the data. `keep` names further columns."""
    manifest = open_manifest(data, ("patient", "image", "label"), layouts.PUBLISHED)
    manifest.kept(keep)  # a mistyped column is refused before the images are read
    own_classes = _own_classes(manifest) | set(classes or ())

    def read(row: Row) -> _Reading:
        faults = []
        try:
            diagnosis = labels.diagnose(row["label"], row.get("pathology", ""), own_classes)
            if recipe.task == "malignancy" and not diagnosis.side:
                raise InputError(f"label {row['label']!r} needs a pathology column saying benign or malignant.")
        except InputError as error:
            faults.append(error)
        try:
            lesion = lesion_of_row(manifest, row)
            if recipe.network == "features" and lesion.mask is None:
                raise InputError("the nine features need a mask.")
        except InputError as error:
            faults.append(error)
        if faults:
            raise InputError(" Also, ".join(map(str, faults)))
        region = lesion.region(recipe)
        x, y, width, height = map(round, lesion.bounds(1))
        # The whole image finds a copy with another box; the lesion finds one that was cropped.
        prints = [image_print(lesion.picture.grey), image_print(lesion.picture.grey[y : y + height, x : x + width])]
        mask = lesion.region(recipe, lesion.mask) if recipe.network == "features" else None
        return _Reading(diagnosis, region, lesion.measures() if recipe.outline else _NO_MEASURES, mask, prints)

    readings = manifest.read_each(read)
    found = {number: reading.diagnosis for number, reading in readings.items()}
    learns_coarsely = recipe.coarse_labels and classes is None
    second_head = recipe.histology_head and recipe.task == "malignancy" and classes is None
    classes = classes or _classes(manifest, list(found.values()), recipe)
    malignant = [name for name in classes if name in labels.MALIGNANT] + sorted(
        {own.histology for own in found.values() if own.side == "malignant"} & set(classes) - set(labels.MALIGNANT)
    )
    sided = all(own.side for own in found.values())
    truths = {n: own.side if classes == MALIGNANCY else own.histology for n, own in found.items()}
    coarse = [number for number, truth in truths.items() if truth not in classes]
    on_side = {"malignant": np.isin(classes, malignant), "benign": ~np.isin(classes, malignant)}
    helpers = {n for n in coarse if learns_coarsely and sided and on_side[found[n].side].any()}
    if coarse:
        use = "help training as benign or malignant, and are not tested on" if helpers else "are left out"
        manifest.notes.append(f"{len(coarse)} images have a label outside the {len(classes)} classes. They {use}.")
    kept = [number for number, truth in truths.items() if truth in classes or number in helpers]

    ids = sample_ids(manifest)
    table = pd.DataFrame({"id": ids[kept], "truth": ["" if n in helpers else truths[n] for n in kept], "row": kept})
    targets = [on_side[found[n].side] if n in helpers else np.equal(classes, truths[n]) for n in kept]
    side = stored_px(recipe)
    lesions = Lesions(
        np.array([readings[n].region for n in kept], np.uint8).reshape(-1, side, side),
        np.array([readings[n].measures for n in kept], np.float32),
        np.array([readings[n].mask for n in kept if readings[n].mask is not None], bool),
        _histology_targets([found[n] for n in kept]) if second_head else np.empty((len(kept), 0), np.float32),
        malignant if sided and 0 < len(malignant) < len(classes) else [],
    )
    samples = gather(
        manifest,
        table,
        classes,
        Prints.of({number: readings[number].prints for number in kept}),
        fingerprint=digest(lesions.regions, lesions.measures, lesions.masks, *[lesions.histologies] * second_head),
        used_columns=COLUMNS,
        keep=keep,
        targets=np.array(targets).reshape(len(kept), len(classes)),
    )
    return samples, lesions


_NO_MEASURES = np.full(len(shape.MEASURES), np.nan, np.float32)


def _histology_targets(diagnoses: list[Diagnosis]) -> np.ndarray:
    """An image with no histology may be any on its side. Fewer than three say no more than benign or malignant."""
    known = sorted({(own.histology, own.side) for own in diagnoses if own.histology})
    known = known if len(known) > 2 else []
    targets = [[own.side == side and own.histology in ("", name) for name, side in known] for own in diagnoses]
    return np.array(targets, np.float32).reshape(len(diagnoses), len(known))


def sample_ids(manifest: Manifest) -> pd.Series:
    """The `id` column, or else the image's file name; with the row number where that is not unique."""
    rows = manifest.rows
    ids = rows["image"].map(lambda text: PureWindowsPath(text).stem)
    if "id" in rows:
        ids = rows["id"].where(rows["id"] != "", ids)
    return ids.where(~ids.duplicated(keep=False), ids + "#" + rows.index.astype(str))


def _own_classes(manifest: Manifest) -> set[str]:
    if found := manifest.table_beside("classes", ("name",)):
        return set(found[1]["name"].map(canonical))
    return labels.own_vocabulary(manifest.rows["label"])


def _classes(manifest: Manifest, diagnoses: list[Diagnosis], recipe: BreastRecipe) -> tuple[str, ...]:
    present = {diagnosis.histology for diagnosis in diagnoses} - {""}
    if recipe.task == "malignancy":
        return MALIGNANCY
    if diagnoses and not present:
        manifest.notes.append("The labels say only benign or malignant, so those are the classes.")
        return MALIGNANCY
    return (*(name for name in HISTOLOGY if name in present), *sorted(present - set(HISTOLOGY)))
