"""A manifest of lesions as samples for one task."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from breastus import birads, labels
from breastus.data import targets
from breastus.data.conflicts import Appearance, find_conflicts
from breastus.data.manifests import COLUMNS, open_lesion_manifest, sample_ids
from breastus.labels import Diagnosis
from breastus.lesions import shape
from breastus.lesions.boxes import has_box
from breastus.lesions.regions import Lesion, lesion_of_row, stored_px
from breastus.recipes import BreastRecipe
from common.data.duplicates import Prints, image_print
from common.data.samples import Samples, gather
from common.errors import InputError
from common.files import digest
from common.loaders.manifests import Manifest, Row, row_list
from common.loaders.tables import canonical

_NO_MEASURES = np.full(len(shape.MEASURES), np.nan, np.float32)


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
    appearance: Appearance


def read_lesions(
    data: Path, recipe: BreastRecipe, classes: tuple[str, ...] | None = None, keep: Sequence[str] = ()
) -> tuple[Samples, Lesions]:
    """`classes` are a trained model's; without them they come from the data. `keep` names further columns."""
    manifest = open_lesion_manifest(data, ("patient", "image", "label"))
    manifest.kept(keep)  # a mistyped column is refused before the images are read
    if birads.COLUMN in manifest.rows:  # so that 4A and BI-RADS 4a are one subgroup
        manifest.rows[birads.COLUMN] = manifest.rows[birads.COLUMN].map(lambda text: birads.category(text) or text)
    user_classes = _user_classes(manifest) | set(classes or ())
    readings = manifest.read_each(lambda row: _read_row(manifest, row, recipe, user_classes))
    diagnoses = {number: reading.diagnosis for number, reading in readings.items()}
    appearances = {number: reading.appearance for number, reading in readings.items()}
    manifest.problems += find_conflicts(manifest.rows, diagnoses, appearances)

    trains = classes is None
    classes = classes or targets.choose_classes(manifest, diagnoses.values(), recipe.task)
    malignant_classes = targets.malignant_classes(manifest, diagnoses, classes)
    truths, allowed = targets.assign(diagnoses, classes, malignant_classes, coarse=trains and recipe.coarse_labels)
    kept = list(truths)
    untested = _untested(manifest, [number for number in readings if not truths.get(number)], kept, len(classes))

    side = stored_px(recipe)
    second_head = trains and recipe.histology_head and recipe.task == "malignancy"
    histologies = np.empty((len(kept), 0), np.float32)
    if second_head:
        histologies = targets.histology_targets([diagnoses[number] for number in kept])
    lesions = Lesions(
        np.array([readings[number].region for number in kept], np.uint8).reshape(-1, side, side),
        np.array([readings[number].measures for number in kept], np.float32),
        np.array([readings[number].mask for number in kept if readings[number].mask is not None], bool),
        histologies,
        malignant_classes if malignant_classes and len(malignant_classes) < len(classes) else [],
    )
    fingerprinted = [lesions.regions, lesions.measures, lesions.masks]
    if second_head:
        fingerprinted.append(histologies)
    samples = gather(
        manifest,
        pd.DataFrame({"id": sample_ids(manifest)[kept], "truth": list(truths.values()), "row": kept}),
        classes,
        Prints.of({number: [appearances[number].image_hash, appearances[number].lesion_hash] for number in kept}),
        fingerprint=digest(*fingerprinted),
        used_columns=COLUMNS,
        targets=allowed,
        keep=keep,
        details=[_markings(manifest), *untested],
        why_left_out="the label fits no class",
    )
    return samples, lesions


def _user_classes(manifest: Manifest) -> set[str]:
    if found := manifest.table_beside("classes", ("name",)):
        _, table = found
        return set(table["name"].map(canonical))
    return labels.user_vocabulary(manifest.rows["label"])


def _read_row(manifest: Manifest, row: Row, recipe: BreastRecipe, user_classes: Collection[str]) -> _Reading:
    """A fault of the label and one of the files are reported together."""
    faults = []
    try:
        diagnosis = labels.diagnose(row["label"], row.get("pathology", ""), user_classes)
        if recipe.task == "malignancy" and not diagnosis.side:
            raise InputError(f"label {row['label']!r} needs a pathology column saying benign or malignant.")
    except InputError as error:
        faults.append(error)
    try:
        lesion = lesion_of_row(manifest, row)
        if lesion.picture.looks_like_mask:
            raise InputError(f"image {row['image']} has two tones, like a mask. Are image and mask swapped?")
        if recipe.network == "features" and lesion.mask is None:
            raise InputError("the nine features need a mask.")
    except InputError as error:
        faults.append(error)
    if faults:
        raise InputError(" Also, ".join(map(str, faults)))
    measures = lesion.measures() if recipe.outline else _NO_MEASURES
    mask = lesion.region(recipe, lesion.mask) if recipe.network == "features" else None
    return _Reading(diagnosis, lesion.region(recipe), measures, mask, _appearance(lesion))


def _appearance(lesion: Lesion) -> Appearance:
    """The whole image's hash finds a copy with another box; the lesion's finds one that was cropped."""
    grey = lesion.picture.grey
    x, y, width, height = map(round, lesion.bounds(1))
    corners = np.array([x, y, x + width, y + height]) / np.tile(grey.shape[::-1], 2)
    return Appearance(image_print(grey), image_print(grey[y : y + height, x : x + width]), corners)


def _markings(manifest: Manifest) -> str:
    rows = manifest.rows.to_dict("records")
    counts = Counter("mask" if row.get("mask") else "box" if has_box(row) else "neither" for row in rows)
    line = f"Rows with a mask: {counts['mask']:,}; with a box: {counts['box']:,}; with neither: {counts['neither']:,}"
    return f"{line} (the whole image is taken as the lesion's region)" if counts["neither"] else line


def _untested(manifest: Manifest, numbers: list[int], kept: Collection[int], classes: int) -> list[str]:
    """Note the labels that are in no class, and return a line for each that names its rows."""
    if not numbers:
        return []
    written = manifest.rows["label"][numbers]
    rows_of = {label: written.index[written == label] for label in written.value_counts().index}
    named = [f"{label!r} ({row_list(rows, 3)})" for label, rows in rows_of.items()]
    if len(named) > 5:
        named[5:] = [f"and {len(named) - 5} more, which `check` lists"]
    use = "They are left out"
    if helping := len(set(numbers) & set(kept)):
        use = "They help" if helping == len(numbers) else f"{helping} of them help"
        use += " training as benign or malignant, and are not tested on"
    manifest.notes.append(
        f"{len(numbers)} images have a label outside the {classes} classes: {', '.join(named)}. {use}."
    )
    return [f"Not tested on: {label!r}, {row_list(rows, len(rows))}" for label, rows in rows_of.items()]
